"""How a worker's processes are started and ended: in a sandbox, or directly where there is none."""

import contextlib
import os
import signal
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Protocol

import psutil

from halo_cli.sandbox.messages import Findings, Layout

_POSIX = os.name == "posix"


class NoSandbox(Exception):
    """This system does not give a certain kind of sandbox. The message says why."""


class Launcher(Protocol):
    """Runs one worker at a time. `trial` is the id that the worker has reported for the running trial."""

    # The worker's descriptor of a pipe that closes when HALO ends, if it must watch for that itself.
    lifeline: int | None

    def launch(
        self, argv: list[str], variables: Mapping[str, str], printed: Path
    ) -> tuple[IO[bytes], IO[bytes]]:
        """Start the worker, and return its standard input and output."""

    def wait(self) -> int:
        """Wait for the worker to end, and return its exit status."""

    def ask_for_traceback(self, trial: int | None) -> None:
        """Make the trial, or with None the worker, print where it is."""

    def kill_trial(self, trial: int) -> None: ...

    def kill_all(self, trial: int | None) -> None: ...

    def exceeded_limit(self, disk_used: int) -> str | None:
        """Return "disk" or "memory" if the running trial is past that limit."""

    def review_import(self) -> Findings:
        return Findings()

    def review_trial(self) -> Findings:
        """End what the trial has left running, and say what it did."""
        return Findings()

    def renew(self, *, keep_as_imported: bool = False) -> None:
        """Drop what has been written outside the scratch folder, or keep it for each forked trial."""
        return

    def close(self) -> None: ...


class DirectLauncher(Launcher):
    """Uses process groups, and sees nothing. The guard lets Python write to the scratch folder only."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._process: subprocess.Popen[bytes] | None = None
        self._exit_status = 0
        self._pipe = os.pipe()
        self.lifeline = self._pipe[0] if _POSIX else None

    def launch(
        self, argv: list[str], variables: Mapping[str, str], printed: Path
    ) -> tuple[IO[bytes], IO[bytes]]:
        with printed.open("ab") as errors:
            self._process = subprocess.Popen(
                argv,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                cwd=self._layout.work,
                env=variables,
                pass_fds=[self.lifeline] if self.lifeline else [],
                start_new_session=True,
            )
        assert self._process.stdin
        assert self._process.stdout
        return self._process.stdin, self._process.stdout

    def wait(self) -> int:
        if process := self._process:
            self._exit_status = process.wait()
            _kill_group(process.pid)
            self._process = None
        return self._exit_status

    def ask_for_traceback(self, trial: int | None) -> None:
        if _POSIX and (process := self._process):
            with contextlib.suppress(ProcessLookupError):
                os.kill(trial or process.pid, signal.SIGUSR1)

    def kill_trial(self, trial: int) -> None:
        _kill_group(trial)

    def kill_all(self, trial: int | None) -> None:
        if process := self._process:
            _kill_group(trial)
            _kill_group(process.pid)

    def exceeded_limit(self, disk_used: int) -> str | None:
        if disk_used > self._layout.disk_limit:
            return "disk"
        with contextlib.suppress(psutil.Error):
            if process := self._process:
                worker = psutil.Process(process.pid)
                # Forks share their pages, so a sum would count those several times.
                largest = max(fork.memory_info().rss for fork in (worker, *worker.children(recursive=True)))
                return "memory" if largest > self._layout.memory_limit else None
        return None

    def close(self) -> None:
        for descriptor in self._pipe:
            os.close(descriptor)


def _kill_group(leader: int | None) -> None:
    with contextlib.suppress(OSError):
        if leader and _POSIX:
            os.killpg(leader, signal.SIGKILL)
        elif leader:
            os.kill(leader, signal.SIGTERM)
