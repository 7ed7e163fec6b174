"""`halo sql`"""

import sys
from pathlib import Path

import click

from halo_cli.commands import options


@click.command()
@click.argument("query")
@click.option(
    "--scope", type=options.SCOPE, default="daily", show_default=True, help="Which spans the views hold."
)
@click.option("--label", metavar="GLOB", help="Only spans whose session label matches.")
@options.format_option("table", "csv", "json")
@options.traces_option
def command(query: str, scope: str, label: str | None, form: str, traces: Path) -> None:
    """Query the traces with DuckDB's SQL.

    The views are spans, crossings, sessions, model_calls and links. "DESCRIBE spans" lists a view's
    columns. With - as QUERY, the query is read from standard input.
    """
    from halo_cli.store import layout, output, user_sql

    if query == "-":
        query = sys.stdin.buffer.read().decode("utf-8-sig", errors="surrogateescape")
    with user_sql.executed(traces, query, scope, label) as result:
        output.print_result(result, form)
    if note := layout.note_if_empty(traces):
        click.echo(note, err=True)
