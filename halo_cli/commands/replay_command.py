"""`halo replay`"""

import sys
from typing import TYPE_CHECKING, Any

import click

from halo_cli.base.errors import BadInput
from halo_cli.commands import options

if TYPE_CHECKING:
    from halo_cli.results.model import Summary

_OVERRIDES = ("samples", "seed", "backbone", "backbone_url", "judge", "judge_url", "sandbox")


@click.command("replay")
@click.argument("trace", metavar="TRACE_ID")
@click.option(
    "--cut",
    "cuts",
    metavar="SELECTOR",
    multiple=True,
    help="An arm: span:ID (that one crossing), M2A, a step, SITE, SITE#2, or several joined by +.",
)
@click.option("--each", is_flag=True, help="Cut every crossing in turn, and rank them.")
@click.option("--calls", is_flag=True, help="Send the turn's last model call again, and run no code.")
@options.entry_option
@options.sites_option
@click.option("--yes", is_flag=True, help="Do not ask first.")
@click.option("--samples", type=options.COUNT, help="Repeats of the turn in each arm. Default: 3.")
@options.seed_option
@options.workers_option
@options.name_option
@click.option("--backbone", metavar="MODEL", help="The model that answers. Default: the recorded one.")
@click.option("--backbone-url", metavar="URL", help="Its endpoint. Default: OPENAI_BASE_URL, else OpenAI's.")
@click.option("--judge", metavar="MODEL", help="The model that compares outputs. Default: the backbone.")
@click.option("--judge-url", metavar="URL", help="Its endpoint. Default: the backbone's.")
@options.sandbox_option
@options.max_calls_option
@options.max_cost_option
@options.traces_option
@options.runs_option
@click.argument("words", metavar="-- COMMAND...", nargs=-1, type=click.UNPROCESSED)
def command(trace: str, cuts: tuple[str, ...], each: bool, calls: bool, yes: bool, **given: Any) -> None:
    """Run one recorded turn again, uncut and cut, apart from your real state.

    TRACE_ID is the start of the id of a trace, or of one of its spans, recorded with `halo observe
    --content`. For example: halo replay 5f3a --cut M2A

    COMMAND starts your agent. Default: the command that was recorded.
    """
    agent = {name: given.pop(name) for name in ("words", "entry", "sites")}
    if bool(cuts) == each:
        raise BadInput(
            "Say what to cut: either --cut SELECTOR, or --each. To see the crossings: halo trace ID"
        )
    if calls and any(agent.values()):
        raise BadInput("With --calls no code runs. Leave out COMMAND, --entry and --sites.")

    from halo_cli.base.progress import ON_STDERR, say
    from halo_cli.case.model import Overrides
    from halo_cli.report.terminal import print_summary
    from halo_cli.run.pipeline import RunOptions, run_case
    from halo_cli.run.subjects import check_needs, make_subject
    from halo_cli.store.query import connect
    from halo_cli.subjects.calls.new_case import TAKING_CALLS, replay_call
    from halo_cli.subjects.replay.one_turn import replay_turn
    from halo_cli.subjects.replay.recording import find_recording

    overrides = Overrides(**{name: given.pop(name) for name in _OVERRIDES})
    run_options = RunOptions(**given)
    with connect(run_options.traces, "all") as db:
        if turn := None if calls else find_recording(db, trace, cuts):
            case, notices, texts = replay_turn(
                turn, db, cuts, overrides, run_options.runs, run_options.name, **agent
            )
        else:
            case, notices, texts = replay_call(db, trace, cuts, overrides, run_options.runs)
            if not calls:
                say(TAKING_CALLS)
    check_needs(case, make_subject(case, run_options.context("check", say)))
    for line in [*(f"{span} is {selector}" for span, selector in case.spans.items()), *notices]:
        say(line)
    if not yes:
        _ask()
    summary = run_case(case, run_options, ON_STDERR)
    print_summary(summary)
    if each:
        _print_ranking(summary, texts)
    say(f"Saved in {run_options.runs / summary.case / summary.name}")
    if not summary.passed:
        raise click.exceptions.Exit(1)


def _ask() -> None:
    if not (sys.stdin and sys.stdin.isatty()):
        raise BadInput("Nothing was run: there is no terminal on which to ask. If you agree, add --yes.")
    click.confirm("Go on?", abort=True, err=True)


def _print_ranking(summary: "Summary", texts: dict[str, tuple[str, str]]) -> None:
    """Print the ranking with each crossing's span and text, which a summary may not quote."""
    from halo_cli.base.wording import excerpt
    from halo_cli.store.output import table_lines

    assert summary.replay
    rows = []
    for ranked in summary.replay.ranking:
        span, text = texts[ranked.arm]
        rows.append((summary.replay.rank(ranked), ranked.score, span, ranked.arm, excerpt(text)))
    if rows:
        click.echo(
            "\n".join(["", *table_lines(("rank", "beyond control", "span", "crossing", "text"), rows)])
        )
