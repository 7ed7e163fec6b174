"""The `halo` command."""

import atexit
import errno
import gc
import importlib
from pathlib import Path
from typing import Any

import click

from halo_cli.base.errors import BadInput, Stopped


class _Commands(click.Group):
    """Each `NAME_command.py` beside this file holds `command`, and imports nothing heavy until it runs."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        files = Path(__file__).parent.glob("*_command.py")
        return sorted(file.name.removesuffix("_command.py") for file in files)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = importlib.import_module(f"{__package__}.{cmd_name}_command").command
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BadInput as error:
            status, message = 2, str(error)
        except Stopped as error:
            status, message = 1, str(error)
        except KeyboardInterrupt:
            status, message = 130, "Interrupted."
        except OSError as error:
            if error.errno == errno.EPIPE:
                raise
            status, message = 1, _explain(error)
        click.echo(message, err=True)
        raise click.exceptions.Exit(status)


def _explain(error: OSError) -> str:
    where = f"{error.filename}: " if error.filename else ""
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return f"{where}The disk is full. What was finished is kept: free some space and run this again."
    return f"{where}{error.strerror or error}"


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="halo-harness", prog_name="halo")
def main() -> None:
    """Find out whether a part of an LLM agent's loop really matters."""
    # Looking for garbage among the libraries' objects, as they load and at exit, slows a short run.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
