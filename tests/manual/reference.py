"""Write docs/commands.md from the commands themselves: `python -m tests.manual.reference`."""

from pathlib import Path

import click

from halo_cli.commands.main import main

PAGE = Path(__file__).parents[2] / "docs" / "commands.md"
_TOP = """# Commands

Written from each command's `--help` by `python -m tests.manual.reference`. The keys of a case are in the
[case reference](case-reference.md).

Exit status: 0 done; 1 the result cannot be used or an expectation failed; 2 bad input; 130 interrupted.
"""


def _sections(group, parent):
    for name in group.list_commands(parent):
        command = group.get_command(parent, name)
        context = click.Context(command, parent, name, terminal_width=100)
        yield f"## {context.command_path}\n\n```text\n{command.get_help(context)}\n```\n"
        if isinstance(command, click.Group):
            yield from _sections(command, context)


def render():
    top = click.Context(main, info_name="halo", **main.context_settings)
    return "\n".join([_TOP, *_sections(main, top)])


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
