"""`halo run`."""

from pathlib import Path
from typing import Any

import click

from halo_cli.commands import options

_OTHER_HOST = "With another host than the case's, the key is read from OPENAI_API_KEY."


@click.command("run")
@click.argument("case_path", metavar="CASE", type=options.PATH)
@options.workers_option
@options.name_option
@click.option(
    "--cut",
    "cuts",
    metavar="SELECTOR",
    multiple=True,
    help="An arm, in place of the case's: M2A, a step, SITE, SITE#2, span:ID, or several joined by +.",
)
@click.option("--pairs", is_flag=True, help="Add a joint cut wherever one cut leaks through another site.")
@click.option("--items", type=options.COUNT, help="Use only the first N items.")
@click.option("--samples", type=options.COUNT, help="Repeats of each item.")
@options.seed_option
@click.option("--plan", is_flag=True, help="Print the trials, likely calls and cost. Call no model.")
@click.option("--backbone", metavar="MODEL", help="The model that answers every call of the agent's.")
@click.option("--backbone-url", metavar="URL", help=f"Its OpenAI-compatible endpoint. {_OTHER_HOST}")
@click.option("--judge", metavar="MODEL", help="The model that compares outputs.")
@click.option("--judge-url", metavar="URL", help="Its endpoint. Default: the backbone's.")
@click.option("--source", metavar="DIR", type=options.PATH, help="Your checkout of the system.")
@options.sandbox_option
@options.max_calls_option
@options.max_cost_option
@click.option(
    "--expect",
    metavar="ARM=VERDICT",
    multiple=True,
    help="Exit 1 unless the arm gets this verdict, or one of several joined by commas. Repeatable.",
)
@click.option(
    "--junit", type=click.Path(dir_okay=False, path_type=Path), help="Write the result as JUnit XML."
)
@options.traces_option
@options.runs_option
def command(case_path: Path, plan: bool, expect: tuple[str, ...], junit: Path | None, **given: Any) -> None:
    """Cut parts of an agent's loop, and judge whether that matters.

    CASE is a folder with a case.yaml.
    """
    from dataclasses import fields, replace

    from halo_cli.case.model import Overrides
    from halo_cli.report.junit import begin_junit, write_junit
    from halo_cli.subjects.boundary.load import load_any_case

    if junit and not plan:
        begin_junit(junit, case_path)

    overrides = Overrides(**{each.name: given.pop(each.name) for each in fields(Overrides)})
    case = load_any_case(case_path, overrides)

    from halo_cli.base.progress import ON_STDERR, say
    from halo_cli.base.wording import printable
    from halo_cli.report.terminal import print_summary
    from halo_cli.results.expectations import read_expectations
    from halo_cli.run.cuts import resolve_spans
    from halo_cli.run.pipeline import RunOptions, run_case
    from halo_cli.run.preview import forecast
    from halo_cli.run.subjects import make_subject

    run_options = RunOptions(**given)
    planning = run_options.context("plan", say)
    case = resolve_spans(case, planning)
    for span, selector in case.spans.items():
        say(f"{span} is {selector}")
    expected, unchecked = read_expectations(case, expect, own_arms=not overrides.cuts)
    case = replace(case, warnings=(*case.warnings, *unchecked))
    if plan:
        for warning in case.warnings:
            say(f"Warning: {warning}")
        lines = forecast(case, make_subject(case, planning))
        click.echo("\n".join(map(printable, lines)))
        return
    summary = run_case(case, replace(run_options, expected=expected), ON_STDERR)
    if junit:
        write_junit(junit, summary)
    print_summary(summary)
    say(f"Saved in {run_options.runs / summary.case / summary.name}")
    for failure in summary.unmet_expectations:
        say(failure)
    if not summary.passed:
        raise click.exceptions.Exit(1)
