"""`halo view`"""

import os
from pathlib import Path

import click

from halo_cli.commands import options


@click.command()
@click.option("--port", type=options.PORT, default=4320, show_default=True, help="0 picks a free one.")
@click.option("--host", default="127.0.0.1", show_default=True, help="Any but loopback needs HALO_TOKEN.")
@options.traces_option
@options.runs_option
def command(port: int, host: str, traces: Path, runs: Path) -> None:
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
