"""The commands that read the trace store: `halo report`, `trace`, `sql` and `view`."""

import os
import sys
from pathlib import Path

import click

from halo_cli.commands import options


@click.command("report")
@click.option("--label", metavar="GLOB", help="Only spans whose session label matches.")
@click.option("--since", metavar="WHEN", help="An age (12h, 7d), today, yesterday, or an ISO date or time.")
@options.format_option("text", "json", "html")
@options.traces_option
def report_command(label: str | None, since: str | None, form: str, traces: Path) -> None:
    """Show which channels and evidence steps occur in daily use."""
    import dataclasses

    from halo_cli.report import daily, daily_text
    from halo_cli.store import layout, output, times

    report = daily.daily_report(traces, label, None if since is None else times.parse_time("--since", since))
    if form == "html":
        from halo_cli.report.html.pages import daily_values, render

        # The page says that it is UTF-8, whatever the terminal is.
        click.echo(render("daily.html", **daily_values(report)).encode())
    elif form == "json":
        click.echo(output.to_json(dataclasses.asdict(report), indent=2))
    else:
        click.echo(daily_text.render(report))
    if note := layout.note_if_empty(traces):
        click.echo(note, err=True)


@click.command("trace")
@click.argument("given", metavar="[ID]", required=False)
@click.option("--full", is_flag=True, help="Print texts whole. With a span's id, only that span's.")
@options.traces_option
def trace_command(given: str | None, full: bool, traces: Path) -> None:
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
        print(*lines, sep="\n")


@click.command("sql")
@click.argument("query")
@click.option(
    "--scope", type=options.SCOPE, default="daily", show_default=True, help="Which spans the views hold."
)
@click.option("--label", metavar="GLOB", help="Only spans whose session label matches.")
@options.format_option("table", "csv", "json")
@options.traces_option
def sql_command(query: str, scope: str, label: str | None, form: str, traces: Path) -> None:
    """Query the traces with DuckDB's SQL.

    The views are spans, crossings, sessions, model_calls, links, memories and memory_versions.
    "DESCRIBE spans" lists a view's columns. With - as QUERY, the query is read from standard input.
    """
    from halo_cli.store import layout, output, user_sql

    if query == "-":
        query = sys.stdin.buffer.read().decode("utf-8-sig", errors="surrogateescape")
    with user_sql.executed(traces, query, scope, label) as result:
        output.print_result(result, form)
    if note := layout.note_if_empty(traces):
        click.echo(note, err=True)


@click.command("view")
@click.option("--port", type=options.PORT, default=4320, show_default=True, help="0 picks a free one.")
@click.option("--host", default="127.0.0.1", show_default=True, help="Any but loopback needs HALO_TOKEN.")
@options.traces_option
@options.runs_option
def view_command(port: int, host: str, traces: Path, runs: Path) -> None:
    """Browse daily use, runs and traces on a local web page.

    If HALO_TOKEN is set, the browser asks for it as the password, under any user name.
    """
    from halo_cli.base.access import TOKEN_VARIABLE, Access
    from halo_cli.store.layout import check_format
    from halo_cli.viewer.routes import Viewer
    from halo_cli.viewer.server import serve_pages

    def announce(address: str) -> None:
        click.echo(address)
        click.echo(f"Open that in a browser to see {traces} and {runs}. Stop with Ctrl-C.", err=True)

    check_format(traces)
    access = Access(host, os.environ.get(TOKEN_VARIABLE, "").strip(), for_browsers=True)
    serve_pages(Viewer(traces, runs).routes(), access, port=port, say=announce)
