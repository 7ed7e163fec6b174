"""The `halo` command. Its subcommands import nothing heavy until they run, so that it starts quickly."""

import atexit
import errno
import gc
import io
import logging
import sys
from typing import Any

import click

from halo_cli.base.errors import BadInput, Stopped
from halo_cli.commands import case_command, replay_command, run_command, sessions_command
from halo_cli.commands.doctor_command import doctor_command
from halo_cli.commands.intake_commands import import_command, mcp_command, observe_command, serve_command
from halo_cli.commands.result_commands import (
    cleanup_command,
    compare_command,
    judge_command,
    runs_command,
    table_command,
)
from halo_cli.commands.store_commands import report_command, sql_command, trace_command, view_command

_COMMANDS = [
    *(
        case_command.command,
        run_command.command,
        run_command.trim_command,
        replay_command.command,
        sessions_command.command,
    ),
    *(observe_command, serve_command, import_command, mcp_command),
    *(report_command, trace_command, sql_command, view_command),
    *(runs_command, compare_command, table_command, judge_command, cleanup_command, doctor_command),
]


class _Commands(click.Group):
    """Turns errors into a message and an exit status."""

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
        from halo_plugin.language.secrets import without_secrets

        click.echo(without_secrets(message), err=True)
        raise click.exceptions.Exit(status)


def _explain(error: OSError) -> str:
    where = f"{error.filename}: " if error.filename else ""
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return f"{where}The disk is full. What was finished is kept: free some space and run this again."
    return f"{where}{error.strerror or error}"


@click.group(cls=_Commands, commands=_COMMANDS, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="halo-harness", prog_name="halo")
def main() -> None:
    """Find out whether a part of an LLM agent's loop really matters."""
    # What happens deep inside a run, such as a download, is logged. From Python it stays quiet.
    log = logging.getLogger("halo")
    log.handlers, log.propagate = [logging.StreamHandler()], False
    log.setLevel(logging.INFO)
    # Looking for garbage among the libraries' objects, as they load and at exit, slows a short run.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # For characters that the terminal lacks.
