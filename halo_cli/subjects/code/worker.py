"""Start, talk to and stop one worker process. The process itself runs halo_plugin.worker.main."""

import contextlib
import errno
import json
import os
import shutil
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from halo_cli.base.spare_packages import PLUGIN_FOLDER, spare_packages
from halo_cli.subjects.code.scratch import Scratch
from halo_plugin.trial import messages
from halo_plugin.trial.messages import AnyMessage, Ready, RunTrial, TrialEnd, WorkerSettings

# The working folder leaves the import path first, or a file of the agent's could shadow the plugin's imports.
_BOOT = """import sys
sys.path[:] = filter(None, sys.path)
import runpy
runpy.run_path(sys.argv.pop(1), run_name="halo_worker")"""
_KEPT_PRINTED_BYTES = 8000
_TRACEBACK_SECONDS = 0.2
_NEARLY_FULL_BYTES = 1 << 20
_POSIX = os.name == "posix"


# Starts a worker as the leader of a process group, with pipes for input and output.
Launcher = Callable[[list[str], Mapping[str, str], Scratch, int], subprocess.Popen[bytes]]


def launch_directly(
    argv: list[str], env: Mapping[str, str], scratch: Scratch, lifeline: int
) -> subprocess.Popen[bytes]:
    with scratch.printed.open("ab") as printed:
        return subprocess.Popen(
            argv,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=printed,
            cwd=scratch.work,
            env=env,
            pass_fds=[lifeline] if _POSIX else [],
            start_new_session=True,
        )


@dataclass(frozen=True, kw_only=True)
class ProcessExit:
    """How a trial or a failed import ended, and what it left."""

    end: TrialEnd
    printed: str
    spans: list[dict[str, Any]]


@dataclass(kw_only=True)
class Worker:
    """One thread at a time may use a worker. Only `kill` is safe from any thread."""

    launcher: Launcher
    python: Path
    variables: dict[str, str]
    settings: WorkerSettings
    scratch: Scratch
    secrets: list[str]

    def __post_init__(self) -> None:
        # None while the worker must be started, or started again.
        self.ready: Ready | None = None
        self.killed = False
        self._process: subprocess.Popen[bytes] | None = None
        self._trial_pid: int | None = None
        self._lifeline = -1
        self._timed_out = False

    @property
    def _worker_pid(self) -> int | None:
        return process.pid if (process := self._process) else None

    def start(self, timeout: float) -> ProcessExit | None:
        """Start the process and import the agent. Return how that failed, or None if it went well."""
        self.scratch.reset()
        lifeline, self._lifeline = os.pipe()
        boot_file = PLUGIN_FOLDER / "worker" / "boot.py"
        argv = [str(word) for word in (self.python, "-c", _BOOT, boot_file, PLUGIN_FOLDER, spare_packages())]
        try:
            self._process = self.launcher(argv, self.variables, self.scratch, lifeline)
        finally:
            os.close(lifeline)
        with self._time_limit(timeout):
            self._send(replace(self.settings, lifeline=lifeline))
            self.ready = self._receive(Ready)
        if self.ready is None:
            return self._read_report(self.stop(), timeout)
        if self.ready.forks and self.ready.shared:
            self.scratch.fill(self.scratch.private)
        self.scratch.clear_report()
        return None

    def run(self, trial: RunTrial, timeout: float) -> ProcessExit:
        """Run one trial. A worker that does not fork ends with it."""
        assert self.ready
        assert self._process
        exited = None
        with self._time_limit(timeout):
            self._send(trial)
            if started := self._receive(messages.Started):
                self._trial_pid = started.process
            if self.killed:
                self.kill()
            if self.ready.forks:
                exited = self._receive(messages.Exited)
            else:
                self._process.wait()
        if exited is None:
            return self._read_report(self.stop(), timeout)
        self._trial_pid = None
        process_exit = self._read_report(exited.status, timeout)
        self.scratch.reset()
        return process_exit

    def kill(self) -> None:
        """End the worker and its trial at once, and any process that is started later."""
        self.killed = True
        _kill_group(self._trial_pid)
        _kill_group(self._worker_pid)

    def stop(self) -> int:
        """End the process and all that it started, and return its exit status."""
        process, self.ready = self._process, None
        if process is None:
            return 0
        _kill_group(self._trial_pid)
        _kill_group(process.pid)
        self._process = self._trial_pid = None
        os.close(self._lifeline)
        with contextlib.suppress(BrokenPipeError), process:
            pass  # Leaving the context closes the pipes.
        return process.wait()

    def _send(self, message: messages.Message) -> None:
        assert self._process
        assert self._process.stdin
        if self.killed:
            self.kill()
        with contextlib.suppress(BrokenPipeError):
            self._process.stdin.write(message.to_json() + b"\n")
            self._process.stdin.flush()

    def _receive(self, kind: type[AnyMessage]) -> AnyMessage | None:
        """Wait for the next answer. Return None if the process ends first."""
        assert self._process
        assert self._process.stdout
        for line in self._process.stdout:
            if line.startswith(messages.ANSWER_PREFIX) and line.endswith(b"\n"):
                return kind.from_json(line.removeprefix(messages.ANSWER_PREFIX))
        return None

    @contextlib.contextmanager
    def _time_limit(self, seconds: float) -> Iterator[None]:
        self._timed_out = False
        timer = threading.Timer(seconds, self._time_out)
        timer.daemon = True
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
            timer.join()

    def _time_out(self) -> None:
        self._timed_out = True
        target = self._trial_pid or self._worker_pid
        if target and _POSIX:
            with contextlib.suppress(ProcessLookupError):
                os.kill(target, signal.SIGUSR1)  # The process prints where it hangs.
            time.sleep(_TRACEBACK_SECONDS)
        _kill_group(target)

    def _read_report(self, status: int, timeout: float) -> ProcessExit:
        with self.scratch.printed.open("rb") as file:
            size = file.seek(0, os.SEEK_END)
            file.seek(max(0, size - _KEPT_PRINTED_BYTES))
            printed = self._without_keys(file.read())
        spans, end = [], None
        whole_lines = self._without_keys(self.scratch.report.read_bytes()).split("\n")[:-1]
        for line in whole_lines:
            kind, _, data = line.partition(" ")
            if kind == "span":
                spans.append(json.loads(data))
            elif end is None:
                end = TrialEnd.from_json(data)
        end = end or self._unreported_end(status, timeout, printed)
        if end.status != "ok" and shutil.disk_usage(self.scratch.folder).free < _NEARLY_FULL_BYTES:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(self.scratch.folder))
        return ProcessExit(end=end, printed=printed, spans=spans)

    def _unreported_end(self, status: int, timeout: float, printed: str) -> TrialEnd:
        if self._timed_out:
            error = f"It did not finish in {timeout:g} s (`timeout:`).\n{printed}"
            return TrialEnd(status="timed_out", error=error)
        how = f"was ended by signal {-status}" if status < 0 else f"exited with status {status}"
        return TrialEnd(status="crashed", error=f"The process {how}.\n{printed}")

    def _without_keys(self, data: bytes) -> str:
        """Decode the data and hide HALO's keys, which the agent may have read from a file of its own."""
        text = data.decode(errors="replace")
        for secret in self.secrets:
            text = text.replace(secret, "[key]")
        return text


def _kill_group(leader: int | None) -> None:
    with contextlib.suppress(OSError):
        if leader and _POSIX:
            os.killpg(leader, signal.SIGKILL)
        elif leader:
            os.kill(leader, signal.SIGTERM)
