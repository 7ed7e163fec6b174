"""The gateway's HTTP server. Uvicorn and Starlette speak HTTP, and threads answer the requests."""

import asyncio
import contextlib
import math
import select
import socket
from collections.abc import Callable
from functools import partial

import anyio.to_thread
import starlette.requests
import starlette.responses
from starlette.types import Receive, Scope, Send

from halo_cli.backbone.dialects.base import HttpRequest, Response
from halo_cli.base.serving import BackgroundServer, transport_of

_HEADERS = {
    # A connection that stayed open would be inherited by the worker's next trial.
    "Connection": "close",
    # The gateway has already retried as often as is useful.
    "X-Should-Retry": "false",
}


class GatewayServer(BackgroundServer):
    def __init__(self, answer: Callable[[HttpRequest], Response]) -> None:
        self._answer = answer
        self._no_limit = anyio.CapacityLimiter(math.inf)
        super().__init__(self._app, log_level="error")

    async def _app(self, scope: Scope, receive: Receive, send: Send) -> None:
        http = starlette.requests.Request(scope, receive)
        # A killed trial can disconnect at any point, and `close` cancels the requests in flight.
        with contextlib.suppress(starlette.requests.ClientDisconnect, asyncio.CancelledError):
            request = HttpRequest(
                method=http.method,
                path=scope["path"],
                query=http.query_params,
                headers=http.headers,
                body=await http.body(),
                client_connected=partial(_is_connected, transport_of(scope)),
                entrance=scope["state"].get("entrance", ""),
            )
            answer = await anyio.to_thread.run_sync(self._answer, request, limiter=self._no_limit)
            headers = {**_HEADERS, "Content-Type": answer.content_type}
            await starlette.responses.Response(answer.body, answer.status, headers)(scope, receive, send)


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
