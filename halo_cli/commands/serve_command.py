"""`halo serve`"""

import os
from pathlib import Path

import click

from halo_cli.commands import options


@click.command()
@click.option(
    "--port", type=options.PORT, default=4318, show_default=True, help="For HTTP. 0 picks a free one."
)
@click.option("--grpc-port", type=options.PORT, help="For gRPC. Default: 4317, if it is free.")
@click.option("--host", default="127.0.0.1", show_default=True, help="Any but loopback needs HALO_TOKEN.")
@click.option("--content", is_flag=True, help="Keep the text of daily spans, not just sizes and digests.")
@options.traces_option
def command(port: int, grpc_port: int | None, host: str, content: bool, traces: Path) -> None:
    """Receive OTLP traces and logs over HTTP and gRPC, and steps over MCP.

    A request is answered once its spans are on the disk. If HALO_TOKEN is set, each must carry it as a
    bearer token.
    """
    from halo_cli.base.access import TOKEN_VARIABLE, Access
    from halo_cli.intake.serve import serve

    def announce(addresses: str) -> None:
        click.echo(addresses)
        kept = "with their text" if content else "without their text (--content keeps it)"
        click.echo(f"Storing in {traces}, daily spans {kept}. Stop with Ctrl-C.", err=True)

    access = Access(host, os.environ.get(TOKEN_VARIABLE, "").strip())
    serve(traces, access, port=port, grpc_port=grpc_port, content=content, say=announce)
