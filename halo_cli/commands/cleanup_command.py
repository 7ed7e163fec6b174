"""`halo cleanup`."""

from pathlib import Path

import click

from halo_cli.commands import options


@click.command("cleanup")
@click.argument("case_path", metavar="[CASE]", type=options.PATH, required=False)
@options.runs_option
def command(case_path: Path | None, runs: Path) -> None:
    """Remove what an interrupted boundary test left in a product.

    With CASE, clean up after that case alone, using its requests as they are now.
    """
    from halo_cli.base.errors import BadInput
    from halo_cli.base.progress import say
    from halo_cli.case.model import Overrides
    from halo_cli.subjects.boundary.cleanup import clean_all, clean_case
    from halo_cli.subjects.boundary.load import load_any_case
    from halo_cli.subjects.boundary.model import BoundaryCase

    if case_path is None:
        clean = clean_all(runs, say, click.echo)
    elif isinstance(case := load_any_case(case_path, Overrides()), BoundaryCase):
        clean = clean_case(case, runs, say, click.echo)
    else:
        raise BadInput(f"{case_path} is not a boundary case, so it leaves nothing in a product.")
    if not clean:
        raise click.exceptions.Exit(1)
