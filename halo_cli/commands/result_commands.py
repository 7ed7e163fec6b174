"""The commands for runs that have ended: `halo runs`, `compare`, `table`, `judge` and `cleanup`."""

from pathlib import Path

import click

from halo_cli.base.errors import BadInput
from halo_cli.commands import options


@click.command("runs")
@click.argument("case", required=False, type=options.PATH)
@options.format_option("table", "json")
@options.runs_option
def runs_command(case: Path | None, form: str, runs: Path) -> None:
    """List runs, finished or not, of every case or of one."""
    from halo_cli.results.saved import COLUMNS, list_runs
    from halo_cli.store.output import table_lines, to_json

    rows = list_runs(runs, case.absolute().name if case else None)
    if form == "json":
        text = to_json(rows, indent=2)
    elif rows:
        for row in rows:
            row["began"] = (row["began"] or "")[:16].replace("T", " ")
            row["verdicts"] = ", ".join(map(" ".join, (row["verdicts"] or {}).items()))
        header = ["began (UTC)" if name == "began" else name for name in COLUMNS]
        text = "\n".join(table_lines(header, (list(row.values()) for row in rows)))
    else:
        click.echo(f"There are no runs in {runs}. Start one with: halo run CASE", err=True)
        return
    click.echo(text.encode(errors="backslashreplace"))


@click.command("compare")
@click.argument("given", metavar="RUN RUN", nargs=2)
@options.format_option("text", "json")
@options.runs_option
def compare_command(given: tuple[str, str], form: str, runs: Path) -> None:
    """Show which effects changed between two runs, and what else differed.

    RUN is a folder, CASE/NAME, or a unique name.
    """
    from halo_cli.report.comparison import print_comparison
    from halo_cli.results.compare import compare
    from halo_cli.results.saved import find_run, open_run
    from halo_cli.store.output import to_json

    comparison = compare(*(open_run(find_run(run, runs)) for run in given))
    if form == "json":
        click.echo(to_json(comparison.to_json(), indent=2).encode(errors="backslashreplace"))
    else:
        print_comparison(comparison)


@click.command("table")
@click.argument("given", metavar="RUN...", nargs=-1, required=True)
@options.format_option("text", "markdown", "csv", "latex", "json")
@options.runs_option
def table_command(given: tuple[str, ...], form: str, runs: Path) -> None:
    """Set runs side by side: a verdict for each channel and step, and the level that each proves.

    RUN is a folder, CASE/NAME, or a unique name.
    """
    from halo_cli.base.wording import printable
    from halo_cli.report.agents import print_table
    from halo_cli.results.table import read_rows

    for note in print_table(read_rows(given, runs), form):
        click.echo(printable(note), err=True)


@click.command("judge")
@click.argument("given", metavar="RUN")
@click.option("--judge", metavar="MODEL", help="Another model to compare the outputs.")
@click.option("--judge-url", metavar="URL", help="Its endpoint. Default: the first judge's.")
@click.option("--rubric", metavar="TEXT", help="Another rubric.")
@click.option("--human", is_flag=True, help="Judge blind in the browser.")
@click.option("--name", help="With --human: who judges, if several people do.")
@click.option("--port", type=options.PORT, default=0, help="With --human. Default: a free one.")
@options.workers_option
@options.max_calls_option
@options.max_cost_option
@options.traces_option
@options.runs_option
def judge_command(
    given: str,
    judge: str | None,
    judge_url: str | None,
    rubric: str | None,
    human: bool,
    name: str | None,
    port: int,
    workers: int | None,
    traces: Path,
    runs: Path,
    max_calls: int | None,
    max_cost: float | None,
) -> None:
    """Judge a run's outputs again, and show how far its judges agree.

    RUN is a folder, CASE/NAME, or a unique name. The same flags resume a judging. With none, this shows
    the judgings so far.
    """
    if human and (judge, judge_url) != (None, None):
        raise BadInput("--human and --judge name two judges. Run the command once for each.")
    if not human and (name is not None or port):
        raise BadInput("--name and --port are for a person who judges. Add --human, or leave them out.")

    from halo_cli.backbone.cache import ReplyCache
    from halo_cli.backbone.meter import Meter
    from halo_cli.base.progress import say
    from halo_cli.case.model import Overrides
    from halo_cli.report.overview import print_overview, save_overview
    from halo_cli.report.terminal import print_summary
    from halo_cli.results.judgings import PERSON, claim_judging, discard_if_unused
    from halo_cli.results.saved import find_run, open_run
    from halo_cli.run import again

    run = open_run(find_run(given, runs))
    if not human and (judge, judge_url, rubric) == (None, None, None):
        print_overview(run)
        say("To judge again, pass --judge MODEL, --rubric TEXT or --human.")
        return
    settings = again.choose_settings(run, Overrides(judge=judge, judge_url=judge_url), rubric, human=human)
    if not human and again.repeats_the_first(run, settings):
        print_overview(run)
        say("That is the judge and the rubric of judging 1, so there is nothing new to ask.")
        return

    judging = claim_judging(run, settings, ((name or "").strip() or PERSON) if human else None)
    meter = Meter(max_calls=max_calls, max_cost=max_cost)
    with judging.folder.locked():
        try:
            if human:
                summary = again.ask_person(run, judging, port, traces)
            else:
                # A run that was given by its folder uses the cache beside it, if there is one.
                beside = run.folder.path.parent.parent / ".cache"
                cache = ReplyCache(beside if beside.is_dir() else runs / ".cache")
                judged = again.ask_model(run, judging, cache, meter, workers)
                summary = again.conclude(run, judging, judged, meter.usage(), traces)
        finally:
            if not discard_if_unused(judging):
                save_overview(run)
                if judging.summary(run) is None:
                    say("This judging is unfinished and has no verdict. The same command resumes it.")
    print_summary(summary)
    print_overview(run)
    say(f"Saved in {judging.folder.path}")
    if any(arm.verdict == "failed" for arm in summary.arms):
        raise click.exceptions.Exit(1)


@click.command("cleanup")
@click.argument("case_path", metavar="[CASE]", type=options.PATH, required=False)
@options.runs_option
def cleanup_command(case_path: Path | None, runs: Path) -> None:
    """Remove what an interrupted boundary test left in a product.

    With CASE, clean up after that case alone, using its requests as they are now.
    """
    from halo_cli.base.progress import say
    from halo_cli.case.kinds.boundary import BoundaryCase
    from halo_cli.case.load import load_any_case
    from halo_cli.case.model import Overrides
    from halo_cli.subjects.boundary.cleanup import clean_all, clean_case

    if case_path is None:
        clean = clean_all(runs, say, click.echo)
    elif isinstance(case := load_any_case(case_path, Overrides()), BoundaryCase):
        clean = clean_case(case, runs, say, click.echo)
    else:
        raise BadInput(f"{case_path} is not a boundary case, so it leaves nothing in a product.")
    if not clean:
        raise click.exceptions.Exit(1)
