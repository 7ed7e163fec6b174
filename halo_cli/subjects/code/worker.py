"""HALO's handle on one worker process, whose own side is halo_plugin.worker.main."""

import contextlib
import errno
import json
import os
import shutil
import signal
import subprocess
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from halo_cli.base.spare_packages import PLUGIN_FOLDER, spare_packages
from halo_cli.subjects.code.scratch import Scratch

# The working folder leaves the import path first, or a file of the agent's could shadow the plugin's imports.
_BOOT = """import sys
sys.path[:] = filter(None, sys.path)
import runpy
runpy.run_path(sys.argv.pop(1), run_name="halo_worker")"""
_KEPT_PRINTED_BYTES = 8000
_TRACEBACK_SECONDS = 0.2
_NEARLY_FULL_BYTES = 1 << 20
_POSIX = os.name == "posix"


@dataclass(kw_only=True)
class ProcessExit:
    """How a trial or an import ended. `result` is what the process itself said, and always has `status`."""

    result: dict[str, Any]
    printed: str
    spans: list[dict[str, Any]] = field(default_factory=list)


class Worker:
    """Used by one thread, except for `kill`."""

    def __init__(
        self,
        *,
        python: Path,
        variables: dict[str, str],
        settings: dict[str, Any],
        scratch: Scratch,
        secrets: list[str],
    ) -> None:
        self._python, self._variables, self._settings = python, variables, settings
        self._scratch, self._secrets = scratch, secrets
        self._process: subprocess.Popen[bytes] | None = None
        self._lifeline = -1
        self._trial_process: int | None = None
        self._timed_out = False
        self._killed = False
        # What the worker said after its import: `forks`, `shared` and `reads`.
        self.ready: dict[str, Any] | None = None

    @property
    def _worker_process(self) -> int | None:
        return process.pid if (process := self._process) else None

    def start(self, timeout: float) -> ProcessExit | None:
        """Import the agent. The result is None if that went well."""
        scratch = self._scratch
        scratch.reset()
        lifeline, self._lifeline = os.pipe()
        arguments = [PLUGIN_FOLDER / "worker" / "boot.py", PLUGIN_FOLDER, spare_packages()]
        try:
            with scratch.printed.open("ab") as printed:
                self._process = subprocess.Popen(
                    [self._python, "-c", _BOOT, *arguments],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=printed,
                    cwd=scratch.work,
                    env=self._variables,
                    pass_fds=[lifeline] if _POSIX else [],
                    start_new_session=True,
                )
        finally:
            os.close(lifeline)
        places = {
            "folder": scratch.folder,
            "private": scratch.private,
            "work": scratch.work,
            "report": scratch.report,
        }
        with self._time_limit(timeout):
            self._send({**self._settings, **places, "copies": scratch.copies, "lifeline": lifeline})
            self.ready = self._receive()
        if self.ready is None:
            return self._ending(self.stop(), timeout)
        if self.ready["forks"] and self.ready["shared"]:
            scratch.fill(scratch.private)
        scratch.clear_report()
        return None

    def run(self, trial: dict[str, Any], timeout: float) -> ProcessExit:
        """Afterwards `ready` is None if the worker must be started again."""
        assert self.ready
        with self._time_limit(timeout):
            self._send(trial)
            self._trial_process = (self._receive() or {}).get("process")
            if self._killed:
                self.kill()
            ended = self._receive() if self.ready["forks"] else None
            if ended is None and not self.ready["forks"] and self._process:
                self._process.wait()
        if ended:
            self._trial_process = None
        ending = self._ending(ended["exit"] if ended else self.stop(), timeout)
        if ended:
            self._scratch.reset()
        return ending

    def kill(self) -> None:
        """End everything now, and for good."""
        self._killed = True
        for group in (self._trial_process, self._worker_process):
            _kill_group(group)

    def stop(self) -> int:
        """End the process and all that it started. The result is its exit status."""
        process, self.ready = self._process, None
        if process is None:
            return 0
        for group in (self._trial_process, process.pid):
            _kill_group(group)
        self._process = self._trial_process = None
        os.close(self._lifeline)
        with contextlib.suppress(BrokenPipeError), process:
            pass
        return process.wait()

    def _send(self, message: dict[str, Any]) -> None:
        assert self._process
        assert self._process.stdin
        if self._killed:
            self.kill()
        with contextlib.suppress(BrokenPipeError):
            self._process.stdin.write(json.dumps(message, default=str).encode() + b"\n")
            self._process.stdin.flush()

    def _receive(self) -> dict[str, Any] | None:
        assert self._process
        assert self._process.stdout
        for line in self._process.stdout:
            # A sitecustomize may print before the worker has taken standard output for itself.
            if line.startswith(b'{"halo": ') and line.endswith(b"\n"):
                message: dict[str, Any] = json.loads(line)["halo"]
                return message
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
        target = self._trial_process or self._worker_process
        if target and _POSIX:
            with contextlib.suppress(ProcessLookupError):
                os.kill(target, signal.SIGUSR1)  # The process prints where it hangs.
            time.sleep(_TRACEBACK_SECONDS)
        _kill_group(target)

    def _ending(self, status: int, timeout: float) -> ProcessExit:
        lines = self._scrubbed(self._scratch.report.read_bytes()).split("\n")[:-1]
        records = [json.loads(line) for line in lines]
        with self._scratch.printed.open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - _KEPT_PRINTED_BYTES))
            printed = self._scrubbed(file.read())
        if self._timed_out:
            unsaid = {
                "status": "timed_out",
                "error": f"It did not finish in {timeout:g} s (`timeout:`).\n{printed}",
            }
        else:
            how = f"was ended by signal {-status}" if status < 0 else f"exited with status {status}"
            unsaid = {"status": "crashed", "error": f"The process {how}.\n{printed}"}
        result = next((record["end"] for record in records if "end" in record), unsaid)
        if result["status"] != "ok" and shutil.disk_usage(self._scratch.folder).free < _NEARLY_FULL_BYTES:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(self._scratch.folder))
        return ProcessExit(
            result=result, printed=printed, spans=[record["span"] for record in records if "span" in record]
        )

    def _scrubbed(self, data: bytes) -> str:
        """HALO passes no key, but the agent may have read one from a file of its own."""
        text = data.decode(errors="replace")
        for secret in self._secrets:
            text = text.replace(secret, "[key]")
        return text


def _kill_group(leader: int | None) -> None:
    with contextlib.suppress(OSError):
        if leader and _POSIX:
            os.killpg(leader, signal.SIGKILL)
        elif leader:
            os.kill(leader, signal.SIGTERM)
