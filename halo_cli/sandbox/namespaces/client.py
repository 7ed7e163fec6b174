"""HALO's side of the namespaces."""

import contextlib
import os
import socket
from collections.abc import Callable
from multiprocessing import reduction
from pathlib import Path
from typing import IO

from halo_cli.sandbox import linux
from halo_cli.sandbox.client import SupervisorClient
from halo_cli.sandbox.messages import Layout, Server


class NamespaceClient(SupervisorClient):
    def __init__(
        self,
        layout: Layout,
        serve: Callable[[Server, socket.socket], None],
        outer: "NamespaceClient | None" = None,
    ) -> None:
        """`serve` gets each socket on which trials will connect, with the server that it stands for.

        `outer` is a template's sandbox. This one then lies inside it, and ends with it.
        """
        self._serve, self._outer = serve, outer
        super().__init__("halo_cli.sandbox.namespaces.supervisor", layout)

    def fork_worker(self, template: IO[bytes], printed: Path) -> tuple[IO[bytes], IO[bytes]]:
        """Like `launch`, but the worker is forked by the template that has this standard input."""
        supervisors_end, workers_end = socket.socketpair()
        with supervisors_end, self._streams(printed) as (ours, theirs):
            # If the template has died, HALO finds the worker's output closed.
            with workers_end, socket.socket(fileno=os.dup(template.fileno())) as commands:  # noqa: SIM117
                with contextlib.suppress(ConnectionError):
                    socket.send_fds(commands, [b"."], [*theirs, workers_end.fileno()])
            self._call("admit_fork", descriptors=[supervisors_end.fileno()])
        return ours

    def _start_supervisor(self, module: str, connection: int) -> int:
        if self._outer:
            return int(self._outer._call("fork_supervisor", descriptors=[connection]))
        return super()._start_supervisor(module, connection)

    def _finish_start(self) -> None:
        if self._outer:
            self._outer._call("map_users", self._process_id)
        else:
            linux.map_users(self._process_id)
        for server in self._exchange(None):
            self._serve(server, socket.socket(fileno=reduction.recv_handle(self._connection)))
