"""`halo compare`."""

from pathlib import Path

import click

from halo_cli.commands import options


@click.command("compare")
@click.argument("given", metavar="RUN RUN", nargs=2)
@options.format_option("text", "json")
@options.runs_option
def command(given: tuple[str, str], form: str, runs: Path) -> None:
    """Show which effects changed between two runs, and what else differed.

    RUN is a folder, CASE/NAME, or a unique name.
    """
    from halo_cli.report.comparison import print_comparison
    from halo_cli.results.compare import compare
    from halo_cli.results.saved import find_run, open_run
    from halo_cli.store.output import to_json

    comparison = compare(*(open_run(find_run(each, runs)) for each in given))
    if form == "json":
        click.echo(to_json(comparison.to_json(), indent=2).encode(errors="backslashreplace"))
    else:
        print_comparison(comparison)
