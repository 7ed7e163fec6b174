"""`halo observe`"""

from pathlib import Path

import click

from halo_cli.commands import options


@click.command(context_settings={"allow_interspersed_args": False})
@options.label_option
@options.test_option
@options.content_option
@click.option("--sites", metavar="FILE", type=options.PATH, help="A YAML file with `sites:`. A case will do.")
@options.traces_option
@click.argument("words", metavar="-- COMMAND...", nargs=-1, required=True, type=click.UNPROCESSED)
def command(
    label: str | None, test: bool, content: bool, sites: Path | None, traces: Path, words: tuple[str, ...]
) -> None:
    """Run an agent, and record what crosses its loop.

    COMMAND and every Python process that it starts are observed. The agent needs no edit, and nothing is
    installed in its environment. For example: halo observe -- python my_agent.py
    """
    from halo_cli.intake.observe import become, observed_environment

    become(words, observed_environment(traces, label=label, test=test, content=content, sites=sites))
