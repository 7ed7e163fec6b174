"""Wait until a program has finished what it does after its reply, such as saving a memory.

A process that it left behind is waited for until it ends. A server or a daemon never ends, so HALO
watches the first trial for how late it still works, and lets the other trials wait that long.
"""

import contextlib
import ctypes
import os
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from halo_plugin.isolation.copying import SIDE_FILES
from halo_plugin.program.process import Surroundings
from halo_plugin.trial.questions import ask_halo

# The gateway answers with the number of this trial's model calls that are in progress.
ROUTE = "/halo/calls"

_POLL_SECONDS = 0.02
_SECONDS_FOR_A_PROCESS = 30.0
_SECONDS_FOR_A_SERVER = 8.0
_SECONDS_BETWEEN_TURNS = 1.0
_LEAST_SECONDS = 0.1
_PR_SET_CHILD_SUBREAPER = 36


class Waiter:
    def __init__(self, state: Sequence[str], settle: float | None, surroundings: Surroundings) -> None:
        """`settle` is how long to wait for a process that does not end. With None, that is measured."""
        self.settle = settle
        # The id of the program's server, if it is one.
        self.server: int | None = None
        # Whether a process other than the server was still running when a wait ended.
        self.was_outlived = False
        self._state, self._surroundings = state, surroundings
        if sys.platform == "linux":
            # A process that detaches itself becomes a child of this one, and so can still be found.
            ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)

    def after_turn(self) -> None:
        """A user takes a moment to type the next message."""
        self._wait(min(_LEAST_SECONDS if self.server else _SECONDS_BETWEEN_TURNS, self._usual_wait()))

    def after_conversation(self) -> None:
        latest_work = self._wait(self._usual_wait())
        self.was_outlived |= bool(self._running() - {self.server})
        if self.settle is None and self._running():
            self.settle = 1.5 * latest_work + _LEAST_SECONDS

    def after_script(self) -> None:
        """Nothing later can change the reply. But a call that is left unanswered would fail the trial."""
        self._wait(0)

    @property
    def is_at_rest(self) -> bool:
        return not self._running()

    def _usual_wait(self) -> float:
        if self.settle is not None:
            return self.settle
        return _SECONDS_FOR_A_SERVER if self.server else _SECONDS_FOR_A_PROCESS

    def _wait(self, seconds: float) -> float:
        """Wait until no process is left, or no model call was in progress for so many seconds.

        Return the longest time that passed before a model call or a change to a file.
        """
        since, latest_work = time.monotonic(), 0.0
        # Most of the trial's time is left for the turns, also if the program calls its model all the time.
        deadline = since + self._surroundings.seconds_left() / 3
        files = None
        while self._running() and time.monotonic() < deadline:
            waited = time.monotonic() - since
            files_before, files = files, self._file_versions() if self.settle is None else None
            if files_before not in (None, files):
                latest_work = max(latest_work, waited)
            if ask_halo(ROUTE):
                since, latest_work = time.monotonic(), max(latest_work, waited)
            elif waited >= seconds:
                break
            time.sleep(_POLL_SECONDS)
        return latest_work

    def _file_versions(self) -> dict[Path, int]:
        versions = {}
        for entry in map(Path, self._state):
            beside = [Path(f"{entry}{suffix}") for suffix in SIDE_FILES]
            for path in (entry, *entry.rglob("*"), *beside):
                with contextlib.suppress(OSError):
                    versions[path] = path.stat().st_mtime_ns
        return versions

    def _running(self) -> set[int]:
        """The program's processes that have no running parent in the program."""
        return _children() if sys.platform == "linux" else _marked_processes()


def _children() -> set[int]:
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return set()  # There is none, which saves reading about every process.
    children = set()
    for file in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            state, parent = file.read_bytes().rpartition(b")")[2].split()[:2]
            if int(parent) == os.getpid() and state != b"Z":
                children.add(int(file.parent.name))
    return children


def _marked_processes() -> set[int]:
    """Other systems give an orphan to their first process. Its environment still has this trial's token."""
    if os.name != "posix":
        return set()
    listing = subprocess.run(["ps", "-axEww", "-o", "pid=,ppid=,command="], capture_output=True, env={})
    marked = {}
    for line in listing.stdout.splitlines():
        if os.environ["HALO_GATEWAY_TOKEN"].encode() in line:
            process, parent = map(int, line.split()[:2])
            marked[process] = parent
    return {process for process, parent in marked.items() if parent in (1, os.getpid())} - {os.getppid()}
