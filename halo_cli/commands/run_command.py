"""`halo run` and `halo trim`."""

from pathlib import Path
from typing import Any

import click

from halo_cli.commands import options

_OTHER_HOST = "With another host than the case's, the key is read from OPENAI_API_KEY."


def _shared_options(command: options.Command) -> options.Command:
    """Add the options that a run and a trim have in common."""
    shared = [
        click.option("--dask", metavar="ADDRESS", help="Run the trials on this Dask scheduler's workers."),
        click.option("--items", type=options.COUNT, help="Use only the first N items."),
        click.option("--samples", type=options.COUNT, help="Repeats of each item."),
        options.seed_option,
        click.option("--plan", is_flag=True, help="Print the trials, likely calls and cost. Call no model."),
        click.option("--backbone", metavar="MODEL", help="The model that answers every call of the agent's."),
        click.option("--backbone-url", metavar="URL", help=f"Its OpenAI-compatible endpoint. {_OTHER_HOST}"),
        click.option("--judge", metavar="MODEL", help="The model that compares outputs."),
        click.option("--judge-url", metavar="URL", help="Its endpoint. Default: the backbone's."),
        click.option("--source", metavar="DIR", type=options.PATH, help="Your checkout of the system."),
        options.sandbox_option,
        options.max_calls_option,
        options.max_cost_option,
    ]
    for option in reversed(shared):
        command = option(command)
    return command


@click.command("run")
@click.argument("case_path", metavar="CASE", type=options.PATH)
@options.workers_option
@options.name_option
@click.option(
    "--cut",
    metavar="SELECTOR",
    multiple=True,
    help="An arm, in place of the case's: M2A, a step, SITE, SITE#2, span:ID, or several joined by +.",
)
@click.option("--pairs", is_flag=True, help="Add a joint cut for rare leaks through another site too.")
@click.option("--stop-early", is_flag=True, help="End each arm once its verdict is settled. For many items.")
@_shared_options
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
def command(case_path: Path, **given: Any) -> None:
    """Cut parts of an agent's loop, and judge whether that matters.

    CASE is a folder with a case.yaml.
    """
    from halo_cli.base.progress import ON_STDERR, say
    from halo_cli.base.wording import printable
    from halo_cli.report.terminal import print_summary
    from halo_cli.run import api

    flags = api.read_flags(given)
    if flags.plan:
        click.echo("\n".join(map(printable, api.plan(case_path, flags, ON_STDERR))))
        return
    summary = api.run(case_path, flags, ON_STDERR)
    print_summary(summary)
    say(f"Saved in {flags.runs / summary.case / summary.name}")
    for failure in summary.unmet_expectations:
        say(failure)
    if not summary.passed:
        raise click.exceptions.Exit(1)


@click.command("trim")
@click.argument("case_path", metavar="CASE", type=options.PATH)
@options.workers_option
@options.name_option
@click.option(
    "--cut", metavar="SELECTOR", multiple=True, help="A part to search, in place of all sites. Repeatable."
)
@_shared_options
@options.traces_option
@options.runs_option
def trim_command(case_path: Path, **given: Any) -> None:
    """Find the parts that an agent needs, and write a patch that drops the rest.

    CASE is a folder with a case.yaml. No file of yours is changed.
    """
    from halo_cli.base.progress import ON_STDERR, say
    from halo_cli.base.wording import printable
    from halo_cli.report.terminal import print_trim
    from halo_cli.run.api import read_flags
    from halo_cli.run.trim import api

    flags = read_flags(given)
    if flags.plan:
        click.echo("\n".join(map(printable, api.plan(case_path, flags, ON_STDERR))))
        return
    summary = api.trim(case_path, flags, ON_STDERR)
    print_trim(summary)
    say(f"Saved in {flags.runs / summary.case / summary.name}")
    if not summary.passed:
        raise click.exceptions.Exit(1)
