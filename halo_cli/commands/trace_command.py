"""`halo trace`"""

from pathlib import Path

import click

from halo_cli.commands import options
from halo_cli.commands.printing import echo_lines


@click.command()
@click.argument("given", metavar="[ID]", required=False)
@click.option("--full", is_flag=True, help="Print texts whole. With a span's id, only that span's.")
@options.traces_option
def command(given: str | None, full: bool, traces: Path) -> None:
    """Print one trace as a tree, with its crossings and how to cut them.

    ID is the start of a trace, span or session id, as `halo report` and `halo sessions` show them. A
    session of several traces is listed. So are the latest daily traces, if you give no ID.
    """
    from halo_cli.report import tree
    from halo_cli.store import layout, query

    with query.connect(traces, "daily" if given is None else "all") as db:
        if note := layout.note_if_empty(traces):
            click.echo(note, err=True)
        lines = tree.latest(db) if given is None else tree.shown(db, given, full=full)
        echo_lines(lines)
