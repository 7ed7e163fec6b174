"""The commands that record spans: `halo observe`, `serve`, `import` and `mcp`."""

import os
from pathlib import Path

import click

from halo_cli.base.errors import BadInput
from halo_cli.commands import options


@click.command("observe", context_settings={"allow_interspersed_args": False})
@click.option(
    "--proxy", is_flag=True, help="Observe its model calls from outside: for any language or client."
)
@click.option(
    "--provider",
    "providers",
    type=click.Choice(["openai", "anthropic", "gemini", "groq", "ollama"], case_sensitive=False),
    multiple=True,
    help="With --proxy: a provider that the program calls at its own address. Repeat it for several.",
)
@options.label_option
@options.test_option
@options.content_option
@click.option("--sites", metavar="FILE", type=options.PATH, help="A YAML file with `sites:`. A case will do.")
@options.traces_option
@click.argument("words", metavar="-- COMMAND...", nargs=-1, required=True, type=click.UNPROCESSED)
def observe_command(
    proxy: bool,
    providers: tuple[str, ...],
    label: str | None,
    test: bool,
    content: bool,
    sites: Path | None,
    traces: Path,
    words: tuple[str, ...],
) -> None:
    """Run an agent, and record what crosses its loop.

    COMMAND and every Python process that it starts are observed. The agent needs no edit, and nothing is
    installed in its environment. For example: halo observe -- python my_agent.py
    """
    if proxy:
        from halo_cli.intake.proxy.run import observe_by_proxy

        if sites:
            raise BadInput(
                "--sites names Python functions, which a proxy cannot see. Leave out one of the two."
            )
        observe_by_proxy(words, traces, providers, label=label, test=test, content=content)
    if providers:
        raise BadInput("--provider says where the proxy forwards calls. Add --proxy, or leave it out.")

    from halo_cli.intake.observe import become, check_that_plugin_can_start, observed_environment

    check_that_plugin_can_start(words)
    become(words, observed_environment(traces, label=label, test=test, content=content, sites=sites))


@click.command("serve")
@click.option(
    "--port", type=options.PORT, default=4318, show_default=True, help="For HTTP. 0 picks a free one."
)
@click.option("--grpc-port", type=options.PORT, help="For gRPC. Default: 4317, if it is free.")
@click.option("--host", default="127.0.0.1", show_default=True, help="Any but loopback needs HALO_TOKEN.")
@click.option("--content", is_flag=True, help="Keep the text of daily spans, not just sizes and digests.")
@options.traces_option
def serve_command(port: int, grpc_port: int | None, host: str, content: bool, traces: Path) -> None:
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


@click.command("import")
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@click.option("--content", is_flag=True, help="Keep the text of daily spans, not just sizes and digests.")
@options.traces_option
def import_command(files: tuple[str, ...], content: bool, traces: Path) -> None:
    """Import traces and logs from OTLP JSON, or from an export of Langfuse, Phoenix, Jaeger or Tempo.

    A file may be gzipped, and - is standard input. A span that is imported twice counts once.
    """
    from halo_cli.base.wording import count, printable
    from halo_cli.intake.otlp.files import import_file

    problems = []
    daily = stored = 0
    for name in files:
        imported = import_file(traces, name, content=content)
        problems += imported.problems
        daily += imported.daily
        total = imported.daily + imported.test
        stored += total
        if total:
            counts = f"{count(total, 'span')}, {imported.daily} daily, {imported.test} test"
            skipped = (
                f". Left out: {count(imported.metrics, 'request')} of metrics" if imported.metrics else ""
            )
            click.echo(printable(f"{name}: {counts}{skipped}"))
    if daily and not content:
        click.echo("Daily spans were stored without their text. To keep it, import with --content.", err=True)
    if problems and stored:
        problems.append("The rest was imported. A corrected file can be imported again.")
    if problems:
        raise BadInput("\n".join(map(printable, problems)))


@click.command("mcp")
@click.option("--agent", metavar="NAME", help="The agent's name in reports. Default: mcp.")
@options.label_option
@click.option("--user", metavar="ID", help="The user id of the steps, such as a test identity.")
@options.test_option
@options.content_option
@options.traces_option
def mcp_command(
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
