"""The gateway's HTTP server. Uvicorn and Starlette speak HTTP, and threads answer the requests."""

import asyncio
import contextlib
import queue
import select
import socket
import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any

import starlette.requests
import starlette.responses
import uvicorn
from starlette.types import Receive, Scope, Send
from uvicorn.protocols.http.auto import AutoHTTPProtocol
from uvicorn.server import ServerState

from halo_cli.backbone.dialects.base import Request, Response

_BACKLOG = 512
_HEADERS = {
    # A connection that stayed open would be inherited by the worker's next trial.
    "Connection": "close",
    # The gateway has already retried as often as is useful.
    "X-Should-Retry": "false",
}


class Server:
    """Serves any number of listening sockets from a background thread.

    It runs its own event loop, because `uvicorn.Server` takes no new socket once it has started,
    and needs 0.2 s to stop.
    """

    def __init__(self, answer: Callable[[Request], Response]) -> None:
        self._config = uvicorn.Config(
            self._app, interface="asgi3", ws="none", proxy_headers=False, log_config=None, log_level="error"
        )
        self._config.load()
        self._state = ServerState()
        self._threads = _AnsweringThreads(answer)
        self._listeners: list[asyncio.Server] = []
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    def listen(self, listener: socket.socket) -> None:
        """Accept connections on a bound socket. The server closes the socket when it stops."""
        new_connection = partial(_Connection, self._config, self._state, {})
        starting = self._loop.create_server(new_connection, sock=listener, backlog=_BACKLOG)
        self._listeners.append(asyncio.run_coroutine_threadsafe(starting, self._loop).result())

    def close(self) -> None:
        """Stop at once, and drop the connections of calls that are still in flight."""
        asyncio.run_coroutine_threadsafe(self._drop_connections(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
        self._threads.close()

    async def _drop_connections(self) -> None:
        for listener in self._listeners:
            listener.close()
        for connection in list(self._state.connections):
            connection.transport.abort()
        tasks = asyncio.all_tasks() - {asyncio.current_task()}
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _app(self, scope: Scope, receive: Receive, send: Send) -> None:
        http = starlette.requests.Request(scope, receive)
        # A killed trial can disconnect at any point, and `close` cancels the requests in flight.
        with contextlib.suppress(starlette.requests.ClientDisconnect, asyncio.CancelledError):
            request = Request(
                method=http.method,
                path=scope["path"],
                query=http.query_params,
                headers=http.headers,
                body=await http.body(),
                client_connected=http.state.client_connected,
            )
            answer = await self._threads.answer(request)
            headers = {**_HEADERS, "Content-Type": answer.content_type}
            await starlette.responses.Response(answer.body, answer.status, headers)(scope, receive, send)


class _AnsweringThreads:
    """One daemon thread for each request in flight. Those of a `ThreadPoolExecutor` would delay Ctrl-C."""

    def __init__(self, answer: Callable[[Request], Response]) -> None:
        self._answer = answer
        self._jobs: queue.SimpleQueue[tuple[Request, Future[Response]] | None] = queue.SimpleQueue()
        self._started = 0
        self._busy = 0

    async def answer(self, request: Request) -> Response:
        if self._busy == self._started:
            threading.Thread(target=self._work, daemon=True).start()
            self._started += 1
        future: Future[Response] = Future()
        future.set_running_or_notify_cancel()
        self._jobs.put((request, future))
        self._busy += 1
        try:
            return await asyncio.wrap_future(future)
        finally:
            self._busy -= 1

    def close(self) -> None:
        for _ in range(self._started):
            self._jobs.put(None)

    def _work(self) -> None:
        while job := self._jobs.get():
            request, future = job
            try:
                future.set_result(self._answer(request))
            except Exception as error:
                future.set_exception(error)


class _Connection(AutoHTTPProtocol):  # type: ignore[misc, valid-type]
    """Uvicorn's HTTP connection, which also lets any thread ask whether the client is still connected."""

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self.app_state = {"client_connected": partial(_is_connected, transport)}


def _is_connected(transport: asyncio.Transport) -> bool:
    """Ask the socket itself, since the event loop may notice a disconnect only during the next trial."""
    connection = transport.get_extra_info("socket")
    try:
        poller = select.poll()
        poller.register(connection, select.POLLIN)
        if poller.poll(0):
            with connection.dup() as copy:
                if not copy.recv(1, socket.MSG_PEEK):
                    return False
    except ConnectionError:
        return False
    except (OSError, ValueError):
        pass  # The event loop was quicker: it has read the data, or closed the socket.
    return not transport.is_closing()
