"""Notice when a command has finished starting: it reads its input, listens, reaches out or falls idle."""

import io
import os
import signal
import socket
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

_REACHING_OUT = frozenset(
    {"socket.connect", "socket.getaddrinfo", "socket.sendto"}
    | {"subprocess.Popen", "os.system", "os.exec", "os.fork", "os.posix_spawn", "os.spawn", "os.kill"}
)
_TICK_SECONDS = 0.5
_IDLE_CPU_SECONDS = 0.005
_SERVER_IDLE_TICKS = 10


class Waiting:
    """Calls `on_pause` at each such moment, and `on_serving` once a server has been idle for a while."""

    def __init__(self, on_pause: Callable[[], None], on_serving: Callable[[], None]) -> None:
        self._on_pause, self._on_serving = on_pause, on_serving
        self._listens = False
        self._idle_ticks = 0
        self._used = time.process_time()

    def install(self) -> None:
        sys.stdin = io.TextIOWrapper(io.BufferedReader(_NoInput(self._on_pause)))
        sys.addaudithook(lambda event, args: self._on_pause() if event in _REACHING_OUT else None)
        bind, listen = socket.socket.bind, socket.socket.listen

        def listening(server: socket.socket, *args: Any) -> None:
            self._listens = True
            self._on_pause()
            listen(server, *args)

        socket.socket.listen = listening  # type: ignore[assignment,method-assign]
        socket.socket.bind = lambda server, address: bind(server, _private_address(server, address))  # type: ignore[method-assign]
        if hasattr(signal, "setitimer"):
            signal.signal(signal.SIGALRM, self._tick)
            signal.setitimer(signal.ITIMER_REAL, _TICK_SECONDS, _TICK_SECONDS)

    def stop(self) -> None:
        if hasattr(signal, "setitimer"):
            signal.setitimer(signal.ITIMER_REAL, 0)

    def _tick(self, *_: Any) -> None:
        idle = time.process_time() - self._used < _IDLE_CPU_SECONDS
        self._idle_ticks = self._idle_ticks + 1 if idle else 0
        if idle:
            self._on_pause()
        if self._listens and self._idle_ticks >= _SERVER_IDLE_TICKS:
            self._on_serving()
        self._used = time.process_time()


class _NoInput(io.RawIOBase):
    def __init__(self, on_read: Callable[[], None]) -> None:
        self._on_read = on_read

    def readable(self) -> bool:
        return True

    def fileno(self) -> int:
        return 0

    def readinto(self, buffer: Any) -> int:
        self._on_read()
        return 0


def _private_address(server: Any, address: Any) -> Any:
    """Return a private address to bind. The daily instance may hold the real one, and has real users."""
    if isinstance(address, tuple):
        return ("::1" if server.family == socket.AF_INET6 else "127.0.0.1", 0)
    return os.path.join(tempfile.mkdtemp(), "socket")
