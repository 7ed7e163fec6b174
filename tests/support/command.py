"""Run the `halo` command from a test."""

import subprocess
import sys

from click.testing import CliRunner

from halo_cli.commands.main import main

# These replace their process, serve until they are stopped, or read the real standard input.
_NEED_A_PROCESS = ("observe", "serve", "view", "mcp")


class Halo:
    """Each call checks the exit status, unless `status` is None, and returns a `CompletedProcess`."""

    def __call__(self, *arguments, status=0, input=None, **process_options):
        """Run the command in this process, which saves a second. Options for `subprocess.run` start one."""
        words = [str(argument) for argument in arguments]
        if process_options or words[0] in _NEED_A_PROCESS or words[:2] == ["import", "-"]:
            return self.process(*words, status=status, input=input, **process_options)
        result = CliRunner().invoke(main, words, input=input, catch_exceptions=False, prog_name="halo")
        done = subprocess.CompletedProcess(words, result.exit_code, result.stdout, result.stderr)
        done.output = result.output
        return _checked(done, status)

    def process(self, *arguments, status=0, **options):
        """Run the command in a process of its own, as a test of signals or start-up needs."""
        command = [sys.executable, "-m", "halo_cli", *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, **options)
        done.output = done.stderr + done.stdout
        return _checked(done, status)


def _checked(done, status):
    assert status in (None, done.returncode), f"exit {done.returncode}\n{done.output}"
    return done
