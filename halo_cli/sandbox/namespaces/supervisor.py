"""The first process in the namespaces. When it ends, the kernel ends all others and drops the mounts."""

import contextlib
import gc
import json
import os
import signal
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from multiprocessing.connection import Connection
from multiprocessing.reduction import recv_handle, send_handle
from typing import NoReturn

from halo_cli.sandbox import linux, seccomp
from halo_cli.sandbox.messages import Findings, Layout
from halo_cli.sandbox.namespaces.mounts import ROOT
from halo_cli.sandbox.namespaces.network import Network
from halo_cli.sandbox.namespaces.refusals import Refusals
from halo_cli.sandbox.namespaces.view import View
from halo_cli.sandbox.processes import Processes
from halo_cli.sandbox.servers import SYSTEM_SOCKETS, is_socket
from halo_cli.sandbox.supervisor import Supervisor, connect_to_halo, supervise_in_child
from halo_plugin.isolation import kernel
from halo_plugin.isolation.files import is_within
from halo_plugin.isolation.folders import remove_scratch

_PROC = f"{ROOT}/proc"


class NamespaceSupervisor(Supervisor):
    def __init__(self, halo: Connection, layout: Layout) -> None:
        super().__init__(halo, layout, Processes(_PROC, _running))
        halo.send(None)
        halo.recv()  # HALO has mapped the user into the namespace.
        network = Network(layout.servers)
        self._refusals = Refusals()
        # The paths of the Unix sockets to which the trial has tried to connect.
        self._sockets: set[str] = set()
        self._files = self._view = View(layout, network.hosts_file())
        halo.send([server for server, _ in network.listeners])
        for _, listener in network.listeners:
            with listener:
                send_handle(halo, listener.fileno(), 0)

    def fork_supervisor(self) -> int:
        """Start another sandbox inside this one. Its connection to HALO follows. Return its process."""
        connection = recv_handle(self._halo)
        # The workers that are forked from this one's need listeners of their own, and there can be only one.
        self._drop_listener()
        if process := os.fork():
            os.close(connection)
            return process
        try:
            signal.set_wakeup_fd(-1)
            os.closerange(3, connection)
            os.closerange(connection + 1, max(map(int, os.listdir("/proc/self/fd"))) + 1)
            # The new sandbox is built from the machine's own mounts.
            os.chdir("/")
            linux.unshare(linux.NEW_MOUNTS)
            linux.set_propagation("/", linux.PRIVATE | linux.RECURSIVE)
            linux.unmount(os.path.join(self._layout.folder, "sandbox"))
            halo = Connection(connection)
            _supervise(halo, halo.recv())
        finally:
            os._exit(0)

    def map_users(self, process: int) -> None:
        linux.map_users(process, _PROC)

    def admit_fork(self) -> None:
        """Let in a worker that is forked from a template. A connection to it follows."""
        self._files.renew(forget_imported=True)
        self._drop_listener()
        with socket.socket(fileno=recv_handle(self._halo)) as worker:
            # A thread can have mounts of its own, and costs far less than a process.
            with ThreadPoolExecutor(1) as thread:
                sending = thread.submit(self._send_namespaces, worker)
            if not sending.exception():
                with contextlib.suppress(ConnectionError):
                    self._take_listener(worker)

    def _send_namespaces(self, worker: socket.socket) -> None:
        self._view.enter()
        with contextlib.ExitStack() as stack:
            files = [stack.enter_context(open(f"/proc/thread-self/ns/{name}")) for name in kernel.NAMESPACES]
            call, steps = seccomp.compile_filter(seccomp.unix_connections())
            socket.send_fds(
                worker, [json.dumps([call, steps.hex()]).encode()], [file.fileno() for file in files]
            )

    def exceeded_limit(self, disk_used: int) -> str | None:
        self._refusals.collect()
        return "disk" if self._view.is_full() else super().exceeded_limit(disk_used)

    def _other_findings(self, changed: list[str]) -> Findings:
        sockets = [path for path in sorted(self._sockets) if self._was_refused(path) and path not in changed]
        self._sockets = set()
        return replace(self._refusals.take(), sockets=sockets, is_full=self._view.is_full())

    def _was_refused(self, path: str) -> bool:
        """Whether it is a socket of the real machine's. Through an overlay, no connection reaches one."""
        if path.startswith(SYSTEM_SOCKETS) or is_within(path, *self._layout.shared):
            return False
        # The trial may have started a server of its own in its copy of the state.
        is_own = is_within(path, *self._layout.copies) and is_socket(ROOT + path)
        return is_socket(path) and not (is_own or is_within(path, self._layout.folder))

    def _decide(self, call: seccomp.SystemCall) -> None:
        """Only take note. An agent may carry on without the server, and nothing else would show that."""
        with contextlib.suppress(OSError):
            address = call.read(call.arguments[1], min(call.arguments[2], seccomp.LONGEST_PATH))
            path = os.fsdecode(address[2:].partition(b"\0")[0])
            if int.from_bytes(address[:2], sys.byteorder) == socket.AF_UNIX and path:
                self._sockets.add(os.path.realpath(os.path.join(os.readlink(call.descriptor(-1)), path)))

    def _enter(self) -> None:
        self._view.enter()
        with contextlib.suppress(OSError, KeyError):  # The kernel or the processor may not allow it.
            self._filter_calls(seccomp.unix_connections())
        kernel.drop_control_of_namespaces()


def _running() -> set[int]:
    return {int(name) for name in os.listdir(_PROC) if name.isdigit()} - {1}


def _supervise(halo: Connection, layout: Layout) -> bool:
    """Make the namespaces, and wait until their supervisor ends. Return whether HALO was killed."""
    try:
        linux.unshare(
            linux.NEW_USERS | linux.NEW_MOUNTS | linux.NEW_PROCESSES | linux.NEW_IPC | linux.NEW_NETWORK
        )
    except OSError as error:
        halo.send(error)
        os._exit(1)
    # Only a child enters the new namespace of processes.
    return supervise_in_child(halo, lambda: NamespaceSupervisor(halo, layout))


def main() -> NoReturn:
    gc.freeze()  # A fork that looked for garbage would copy every page.
    halo, layout = connect_to_halo()
    if _supervise(halo, layout):
        with contextlib.suppress(OSError):
            linux.unmount(os.path.join(layout.folder, "sandbox"))
        remove_scratch(layout.folder)
    os._exit(0)
