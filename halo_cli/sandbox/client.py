"""HALO's side of a Linux sandbox: it starts the supervisor, and asks it to act."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from multiprocessing import Pipe, reduction
from pathlib import Path
from typing import IO, Any

from halo_cli.base.errors import Stopped
from halo_cli.sandbox.launcher import NoSandbox
from halo_cli.sandbox.messages import Findings, Layout

_BOOT = """import importlib, sys
sys.path.append(sys.argv.pop())
importlib.import_module(sys.argv.pop()).main()"""
_NEEDED = ("HOME", "LANG", "LC_", "LD_")


def supervisor_variables() -> dict[str, str]:
    """Return the variables that HALO's own Python needs to start. None holds a key."""
    return {name: value for name, value in os.environ.items() if name.startswith(_NEEDED)}


class SupervisorClient:
    """Implements `Launcher`. Any thread may call it. Creating it raises NoSandbox."""

    # The supervisor ends the sandbox when HALO ends.
    lifeline: int | None = None

    def __init__(self, module: str, layout: Layout) -> None:
        """`module` has the supervisor's `main`."""
        self._lock = threading.Lock()
        self._exit_pipe: IO[bytes] | None = None
        self._exit_status = 0
        self._process: subprocess.Popen[bytes] | None = None
        self._connection, theirs = Pipe()
        with theirs:
            self._process_id = self._start_supervisor(module, theirs.fileno())
        try:
            self._exchange(layout)
            self._finish_start()
        except (OSError, EOFError) as error:
            self.close()
            raise NoSandbox(getattr(error, "strerror", None) or str(error) or "it ended at once") from None

    def launch(
        self, argv: list[str], variables: Mapping[str, str], printed: Path
    ) -> tuple[IO[bytes], IO[bytes]]:
        with self._streams(printed) as (ours, theirs):
            self._call("launch", argv, dict(variables), descriptors=theirs)
        return ours

    def wait(self) -> int:
        if self._exit_pipe:
            with self._exit_pipe as pipe:
                self._exit_pipe = None
                self._exit_status = int(pipe.read() or -signal.SIGKILL)
        return self._exit_status

    def ask_for_traceback(self, trial: int | None) -> None:
        with contextlib.suppress(Stopped):
            self._call("send_signal", trial, signal.SIGUSR1)

    def kill_trial(self, trial: int) -> None:
        with contextlib.suppress(Stopped):
            self._call("send_signal", trial, signal.SIGKILL)

    def kill_all(self, trial: int | None) -> None:
        with contextlib.suppress(Stopped):
            self._call("end_all")

    def exceeded_limit(self, disk_used: int) -> str | None:
        with contextlib.suppress(Stopped):
            limit: str | None = self._call("exceeded_limit", disk_used)
            return limit
        return None

    def review_import(self) -> Findings:
        findings: Findings = self._call("review_import")
        return findings

    def review_trial(self) -> Findings:
        findings: Findings = self._call("review_trial")
        return findings

    def writes(self) -> tuple[list[str], list[str]]:
        changed, new = self._call("writes")
        return changed, new

    def renew(self, *, keep_as_imported: bool = False) -> None:
        self._call("renew", keep_as_imported)

    def close(self) -> None:
        with self._lock:
            with contextlib.suppress(OSError):
                self._connection.send(None)
            self._connection.close()
        if self._process:
            self._process.wait()

    def _start_supervisor(self, module: str, connection: int) -> int:
        self._process = subprocess.Popen(
            [sys.executable, "-I", "-c", _BOOT, str(connection), module, Path(__file__).parents[2]],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            env=supervisor_variables(),
            pass_fds=[connection],
            start_new_session=True,
        )
        return self._process.pid

    @contextlib.contextmanager
    def _streams(self, printed: Path) -> Iterator[tuple[tuple[IO[bytes], IO[bytes]], list[int]]]:
        """Yield HALO's ends of a worker's input and output, and the worker's streams with the exit pipe."""
        # Unlike a pipe, a socket can carry descriptors.
        their_input, commands = (end.detach() for end in socket.socketpair())
        answers, their_output = os.pipe()
        exit_pipe, their_exit_pipe = os.pipe()
        self._exit_pipe = os.fdopen(exit_pipe, "rb")
        theirs = [their_input, their_output, os.open(printed, os.O_WRONLY | os.O_APPEND), their_exit_pipe]
        try:
            yield (os.fdopen(commands, "wb"), os.fdopen(answers, "rb")), theirs
        finally:
            for descriptor in theirs:
                os.close(descriptor)

    def _finish_start(self) -> None:
        """Do what this kind of sandbox needs from outside."""

    def _call(self, method: str, *arguments: Any, descriptors: Sequence[int] = ()) -> Any:
        with self._lock:
            try:
                return self._exchange((method, arguments), descriptors)
            except BaseException as error:
                # After Ctrl-C too, the next answer could belong to this call. The supervisor ends on this.
                self._connection.close()
                if isinstance(error, OSError | EOFError):
                    raise Stopped(f"The sandbox has failed: {str(error) or 'its process ended'}.") from None
                raise

    def _exchange(self, message: object, descriptors: Sequence[int] = ()) -> Any:
        self._connection.send(message)
        for descriptor in descriptors:
            reduction.send_handle(self._connection, descriptor, 0)
        answer = self._connection.recv()
        if isinstance(answer, Exception):
            raise answer
        return answer
