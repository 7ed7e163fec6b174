"""Serve an ASGI application with uvicorn: until a signal arrives, or on a thread beside other work."""

import asyncio
import socket
import threading
from collections.abc import Mapping
from typing import Any

import uvicorn
from starlette.types import ASGIApp, Scope
from uvicorn.server import ServerState


def serve_until_signal(
    app: ASGIApp, listener: socket.socket, headers: Mapping[str, str] | None = None
) -> None:
    """Serve on this thread. `headers` are added to every answer."""
    config = _config(app, headers=list((headers or {}).items()), log_level="warning")
    uvicorn.Server(config).run([listener])


class BackgroundServer:
    """Serves on a thread, and adds no header. `options` are those of `uvicorn.Config`.

    It runs its own event loop, since `uvicorn.Server` takes no new socket once started and stops slowly.
    """

    def __init__(self, app: ASGIApp, **options: Any) -> None:
        self._config = _config(app, proxy_headers=False, log_config=None, **options)
        self._config.load()
        self._state = ServerState()
        self._stop = asyncio.Event()
        self._listeners: list[asyncio.Server] = []
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def listen(self, listener: socket.socket, **state: str) -> None:
        """Accept connections on a bound socket, which the server closes. Each request gets `state`."""
        starting = self._loop.create_server(
            lambda: self._new_connection(dict(state)), sock=listener, backlog=512
        )
        self._listeners.append(asyncio.run_coroutine_threadsafe(starting, self._loop).result())

    def close(self) -> None:
        """Stop at once, and drop the connections of requests that are still in flight."""
        self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join()

    def _new_connection(self, app_state: dict[str, Any]) -> asyncio.Protocol:
        protocol_class: Any = self._config.http_protocol_class
        protocol: asyncio.Protocol = protocol_class(self._config, self._state, app_state)
        app_state["protocol"] = protocol
        return protocol

    def _run(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._stop.wait())
            for listener in self._listeners:
                listener.close()
            for connection in list(self._state.connections):
                connection.transport.abort()


def transport_of(scope: Scope) -> asyncio.Transport:
    """Return the connection on which a request came to a `BackgroundServer`."""
    transport: asyncio.Transport = scope["state"]["protocol"].transport
    return transport


def _config(app: ASGIApp, **options: Any) -> uvicorn.Config:
    return uvicorn.Config(app, interface="asgi3", ws="none", timeout_graceful_shutdown=5, **options)
