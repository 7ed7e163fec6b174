"""The processes that a command has started, including daemons that have detached from it."""

import contextlib
import ctypes
import os
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence

import psutil

_PR_SET_CHILD_SUBREAPER = 36
_POLL_SECONDS = 0.5


class CommandProcesses:
    """They are this process's descendants, and any process that has `secret` in its environment.

    On Linux a daemon stays a descendant whatever it does. The environment finds daemons on other systems,
    and programs that a running manager such as pm2 starts for the command.
    """

    def __init__(self, secret: str) -> None:
        self._secret = secret

    def start(self, words: Sequence[str], environment: Mapping[str, str]) -> int:
        """Start the command, and return its process id. Raises OSError or ValueError."""
        if sys.platform == "linux":
            # A process whose parent ends then becomes a child of this one.
            ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))
        self._command = subprocess.Popen(words, env=environment, close_fds=False)
        return self._command.pid

    def wait_for_command(self) -> int:
        """Return its exit status, or minus the signal that ended it."""
        if sys.platform != "linux":
            return self._command.wait()
        while True:
            # Adopted processes must be waited for too, or they would stay as zombies.
            pid, status = os.wait()
            if pid == self._command.pid:
                self._command.returncode = os.waitstatus_to_exitcode(status)
                return self._command.returncode

    def wait_for_all(self) -> None:
        if sys.platform == "linux":
            with contextlib.suppress(ChildProcessError):
                while True:
                    os.wait()
        # One search can miss a daemon that is just forking, so two in a row must find nothing.
        was_empty = False
        while (living := self.living()) or not was_empty:
            was_empty = not living
            time.sleep(_POLL_SECONDS)
            while any(map(_is_alive, living)):
                time.sleep(_POLL_SECONDS)

    def living(self) -> list[psutil.Process]:
        found = psutil.Process().children(recursive=True)
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error, OSError):
                if any(self._secret in value for value in process.environ().values()):
                    found.append(process)
        return list(filter(_is_alive, dict.fromkeys(found)))

    def own_connection(self, from_port: int, to_port: int) -> bool:
        """Whether one of the processes holds the TCP connection between these ports."""
        for process in self.living():
            with contextlib.suppress(psutil.Error):
                for connection in process.net_connections("tcp"):
                    ports = connection.raddr and (connection.laddr.port, connection.raddr.port)
                    if ports == (from_port, to_port):
                        return True
        return False


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
