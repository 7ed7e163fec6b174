"""Run the agent's program without a shell, and say why it has failed."""

import contextlib
import re
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import dataclass, field
from typing import IO, Any

from halo_plugin.trial.execute import TrialFailed

_TERMINAL_CODES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\))")
_WANTS_A_TERMINAL = re.compile(
    r"not a (tty|terminal)|/dev/tty|raw ?mode|inappropriate ioctl|EOFError"
    r"|(interactive|requires an?|needs an?) (tty|terminal)",
    re.IGNORECASE,
)
# Node and Java print these after the error's own line, and would push it out of view.
_STACK_FRAME = re.compile(r"^[ \t]+at \S.*\n", re.MULTILINE)
_SHOWN_LINES = 9
_SHOWN_CHARACTERS = 3000
# The trial must still have time to say what hung, before HALO ends it.
_SECONDS_TO_REPORT = 1.5


@dataclass(frozen=True)
class Surroundings:
    """What all programs of one trial share."""

    folder: str
    timeout: float
    began: float
    # The standard error of each program that has ended.
    errors: list[str] = field(default_factory=list)

    def seconds_left(self) -> float:
        allowed = max(self.timeout - _SECONDS_TO_REPORT, self.timeout / 2)
        return max(0.001, self.began + allowed - time.monotonic())


class Process:
    """Its input and output are files, since a child that it leaves running would keep a pipe open."""

    def __init__(self, words: list[str], surroundings: Surroundings, given: str = "") -> None:
        self.name, self._surroundings = words[0], surroundings
        with contextlib.ExitStack() as files:
            stdin, self._stdout, self._stderr = (
                files.enter_context(tempfile.TemporaryFile()) for _ in range(3)
            )
            stdin.write(given.encode())
            stdin.seek(0)
            try:
                self._process = subprocess.Popen(
                    words,
                    stdin=stdin,
                    stdout=self._stdout,
                    stderr=self._stderr,
                    cwd=surroundings.folder,
                )
            except (OSError, ValueError) as error:
                raise TrialFailed(f"The command {self.name} could not be started: {error}") from None
            self._files = files.pop_all()

    def __enter__(self) -> "Process":
        return self

    def __exit__(self, *error: Any) -> None:
        self._process.kill()
        self._process.wait()
        # What a trial prints is kept with its outcome.
        errors = _text_in(self._stderr)[-_SHOWN_CHARACTERS:]
        print(errors, end="", file=sys.stderr)
        self._surroundings.errors.append(errors)
        self._files.close()

    @property
    def id(self) -> int:
        return self._process.pid

    @property
    def has_ended(self) -> bool:
        return self._process.poll() is not None

    def finish(self) -> str:
        """Wait for the program, and return its standard output. Raises TrialFailed."""
        timer = threading.Timer(self._surroundings.seconds_left(), self._process.kill)
        timer.start()
        status = self._process.wait()
        timer.cancel()
        if status and self._surroundings.seconds_left() <= 0.001:
            raise self.too_slow("hangs, or is slow: it was still running")
        if status:
            raise self.failure(
                f"was ended by signal {-status}." if status < 0 else f"exited with status {status}."
            )
        return _text_in(self._stdout)

    def too_slow(self, what: str) -> TrialFailed:
        limit = f"{self._surroundings.timeout:g} s (`timeout:`)"
        return self.failure(f"{what} at the end of the trial's {limit}.", "timed_out")

    def failure(self, what: str, status: str = "crashed") -> TrialFailed:
        """`what` goes on from "The command"."""
        errors, output = _text_in(self._stderr).strip(), _text_in(self._stdout).strip()
        lines = [f"The command {self.name} {what}"]
        if _WANTS_A_TERMINAL.search(f"{errors}\n{output}"):
            lines.append(
                "It seems to wait for a terminal, and a trial has none. Use the program's option for "
                "answering one message and ending, with {message} for that message."
            )
        if errors or output:
            lines.append(f"The end of its standard {'error' if errors else 'output'}:")
            lines += _STACK_FRAME.sub("", errors or output)[-_SHOWN_CHARACTERS:].splitlines()[-_SHOWN_LINES:]
        return TrialFailed("\n".join(lines), status)


def _text_in(file: IO[bytes]) -> str:
    """Read what was printed, without colours and the spaces with which lines are padded."""
    file.seek(0)
    text = _TERMINAL_CODES.sub("", file.read().decode(errors="replace"))
    return "\n".join(line.rstrip() for line in text.split("\n"))
