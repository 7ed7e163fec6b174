"""The supervisor under Landlock. Between HALO's calls, it answers the system calls of the worker."""

import contextlib
import ctypes
import errno
import glob
import os
import struct
from dataclasses import replace
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NoReturn

from halo_cli.sandbox import linux, seccomp, system_calls
from halo_cli.sandbox.landlock import rules
from halo_cli.sandbox.landlock.files import answer_file_call
from halo_cli.sandbox.landlock.network import Network
from halo_cli.sandbox.landlock.overlay import Overlay
from halo_cli.sandbox.messages import Findings, Layout
from halo_cli.sandbox.processes import Processes
from halo_cli.sandbox.supervisor import Supervisor, connect_to_halo, supervise_in_child
from halo_plugin.isolation.folders import remove_scratch

_RESTART_CALLS = 0x10000000  # SA_RESTART


class LandlockSupervisor(Supervisor):
    def __init__(self, halo: Connection, layout: Layout) -> None:
        super().__init__(halo, layout, Processes("/proc", _descendants))
        system_calls.numbers()  # It raises on an unknown processor.
        if not os.path.exists("/proc/thread-self/children"):
            raise OSError("this kernel does not list the children of a process")
        linux.adopt_orphans()
        # It writes for the trial, so a mistake of its own must not reach real files either.
        rules.allow_writes_only_to([*map(_nearest_folder, layout.shared), "/proc"])
        self._files = self._overlay = Overlay(layout)
        self._network = Network(layout.servers, self._overlay, self._processes)
        halo.send(None)

    def _other_findings(self, changed: list[str]) -> Findings:
        denied, has_written = sorted(self._overlay.denied), self._overlay.has_written()
        return replace(self._network.take(), denied=denied, wrote_to_scratch=has_written)

    def _enter(self) -> None:
        os.chdir(self._layout.work)
        rules.allow_writes_only_to(self._layout.shared, keep_signals_inside=True)
        self._filter_calls(seccomp.paths_and_addresses())

    def _decide(self, call: seccomp.SystemCall) -> int | None:
        if call.name in system_calls.FILE_CALLS:
            return answer_file_call(call, self._overlay)
        if call.name in system_calls.NETWORK_CALLS:
            self._network.check(call)
        elif call.name == "kill":
            _check_signal(ctypes.c_int(call.arguments[0]).value)
        elif call.name == "rt_sigaction":
            _restart_calls_after_signal(call)
        return None


def _check_signal(target: int) -> None:
    """Hide other processes. A copy of the state may hold the id of the daily agent's, to stop it by."""
    own = {0}
    for process in _descendants():
        with contextlib.suppress(ProcessLookupError):
            own |= {process, -os.getpgid(process)}
    if target not in own:
        raise OSError(errno.ESRCH, "no such process in this trial")


def _restart_calls_after_signal(call: seccomp.SystemCall) -> None:
    """A child that ends while its parent waits for the supervisor would make even `stat` fail with EINTR."""
    if action := call.arguments[1]:
        handler, flags = struct.unpack("2Q", call.read(action, 16))
        call.write(action, struct.pack("2Q", handler, flags | _RESTART_CALLS))


def _descendants() -> set[int]:
    """The supervisor's own children are read last too, since it may have adopted some meanwhile."""
    found: set[int] = set()
    while waiting := _children(os.getpid()) - found:
        while waiting:
            found.add(process := waiting.pop())
            waiting |= _children(process) - found
    return found


def _children(process: int) -> set[int]:
    children: set[int] = set()
    for file in glob.glob(f"/proc/{process}/task/*/children"):
        with contextlib.suppress(OSError):
            children.update(map(int, Path(file).read_bytes().split()))
    return children


def _nearest_folder(path: str) -> str:
    while not os.path.isdir(path):
        path = os.path.dirname(path)
    return path


def main() -> NoReturn:
    halo, layout = connect_to_halo()
    linux.adopt_orphans()
    was_killed = supervise_in_child(halo, lambda: LandlockSupervisor(halo, layout))
    Processes("/proc", _descendants).end_all_but(set())
    if was_killed:
        remove_scratch(layout.folder)
    os._exit(0)
