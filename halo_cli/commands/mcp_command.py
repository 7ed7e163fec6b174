"""`halo mcp`"""

from pathlib import Path

import click

from halo_cli.commands import options


@click.command()
@click.option("--agent", metavar="NAME", help="The agent's name in reports. Default: mcp.")
@options.label_option
@click.option("--user", metavar="ID", help="The user id of the steps, such as a test identity.")
@options.test_option
@options.content_option
@options.traces_option
def command(
    agent: str | None, label: str | None, user: str | None, test: bool, content: bool, traces: Path
) -> None:
    """Let a closed agent log its own steps, as an MCP server on standard input and output.

    The agent's host starts this. Give --traces in full there, since the host chooses the working folder.
    `halo serve` has the same tools at /mcp.
    """
    from halo_cli.intake.reported.log import Log, Reporter
    from halo_cli.intake.reported.server import serve_stdio
    from halo_cli.store.layout import check_format, check_writable
    from halo_plugin.language.vocabulary import DAILY, TEST

    check_format(traces)
    check_writable(traces, TEST if test else DAILY)
    click.echo(f"Storing {'a test' if test else 'daily use'} in {traces}. Waiting for an MCP host.", err=True)
    serve_stdio(Log(traces, content=content), Reporter(agent=agent, label=label, user=user, test=test))
