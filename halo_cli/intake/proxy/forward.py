"""Forward each request and its answer unchanged, piece by piece, and hand on a copy afterwards."""

import asyncio
import contextlib
import hmac
import os
import secrets
import ssl
import threading
from collections.abc import Callable
from time import time_ns
from urllib.parse import urlsplit

import anyio
import anyio.lowlevel
import anyio.to_thread
import httpx2
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.types import Receive, Scope, Send

from halo_cli.base.hosts import origin_of
from halo_cli.base.serving import transport_of
from halo_cli.intake.proxy.exchange import Body, Exchange
from halo_cli.intake.proxy.processes import CommandProcesses
from halo_cli.intake.proxy.targets import ANTHROPIC_URL
from halo_cli.intake.proxy.websocket import tunnel
from halo_plugin.gate.gate import warn
from halo_plugin.spans.boundary_messages import announced

# These describe one connection, and not the request or the answer.
_OF_THE_CONNECTION = {
    *(b"host", b"connection", b"keep-alive", b"transfer-encoding"),
    *(b"te", b"expect", b"upgrade", b"http2-settings"),
}
_SESSION_HEADERS = ("x-session-id", "session-id", "session_id", "x-claude-code-session-id")
# Files of further certificates that the program's own client trusts. httpx2 reads SSL_CERT_FILE itself.
_CERTIFICATE_VARIABLES = ("NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")


class Forwarder:
    """An ASGI application. Each of its ports stands for one server, and keeps that server's paths.

    For https://llm.example/v1 the program is given http://127.0.0.1:PORT/SECRET/v1.
    """

    def __init__(self, record: Callable[[Exchange], None], traces: str) -> None:
        self._record = record
        self._traces = traces
        self._secret = secrets.token_hex(16)
        self.processes = CommandProcesses(self._secret)
        # The scheme and address of the server behind each port.
        self._servers: dict[int, str] = {}
        self._in_flight = 0
        # Set while every call so far has been handed to `record`.
        self.idle = threading.Event()
        self.idle.set()
        # The program's own time limits apply.
        limits = httpx2.Limits(max_connections=None)
        self._client = httpx2.AsyncClient(timeout=None, limits=limits, verify=_certificates())

    def add_target(self, port: int, url: str) -> str:
        """Forward this port to the server of `url`. Return the URL that the program uses in its place."""
        address = urlsplit(url)
        self._servers[port] = f"{address.scheme}://{address.netloc}"
        return self._proxy_url(port, url)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        url = await self._target_of(scope)
        headers = [(name, value) for name, value in request.headers.raw if name not in _OF_THE_CONNECTION]
        if url is None:
            await _refusal(403, "this proxy serves only the command that it observes.")(scope, receive, send)
        elif request.headers.get("upgrade", "").lower() != "websocket":
            # Closing the server cancels the requests in flight.
            with contextlib.suppress(ClientDisconnect, asyncio.CancelledError):
                outgoing = httpx2.Request(request.method, url, headers=headers, content=await request.body())
                await self._forward(request, outgoing, send)
        elif request.headers.get("originator", "").startswith("codex"):
            # At this status Codex makes the same calls over HTTP, where they can be recorded.
            await _refusal(426, "use HTTP.")(scope, receive, send)
        else:
            warn("calls over a WebSocket go through, but are not recorded.")
            headers += [(b"connection", b"Upgrade"), (b"upgrade", b"websocket")]
            await self._forward(request, httpx2.Request(request.method, url, headers=headers), send)

    def _proxy_url(self, port: int, url: str) -> str:
        address = urlsplit(url)
        path = f"/{self._secret}{address.path}"
        return address._replace(scheme="http", netloc=f"127.0.0.1:{port}", path=path).geturl()

    async def _target_of(self, scope: Scope) -> httpx2.URL | None:
        """Return the URL that a request stands for, or None if it is not the command's."""
        path, query, port = scope["raw_path"], scope["query_string"], scope["server"][1]
        prefix = f"/{self._secret}".encode()
        if hmac.compare_digest(path[: len(prefix)], prefix):
            path = path.removeprefix(prefix)
        # A client drops the secret if it joins its base URL with a whole path, such as "/v1/messages".
        elif not await anyio.to_thread.run_sync(self.processes.own_connection, scope["client"][1], port):
            return None
        return upstream_url(self._servers[port], path, query)

    async def _forward(self, request: Request, outgoing: httpx2.Request, send: Send) -> None:
        exchange = Exchange(
            host=outgoing.url.host,
            path=outgoing.url.path,
            session=next(filter(None, map(request.headers.get, _SESSION_HEADERS)), None),
            request=Body(request.headers.get("content-encoding", ""), bytearray(outgoing.content)),
            test_messages=announced(self._traces),
        )

        async def end_when_the_program_leaves() -> None:
            while (await request.receive())["type"] != "http.disconnect":
                pass
            tasks.cancel_scope.cancel()

        self._in_flight += 1
        self.idle.clear()
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(end_when_the_program_leaves)
            try:
                await self._relay(outgoing, exchange, request.scope, send)
            except httpx2.HTTPError as error:
                exchange.error = type(error).__name__
                warn(f"the connection to {exchange.host} failed ({exchange.error}).")
                # The program must see a broken connection too. It may handle that unlike any status.
                transport_of(request.scope).close()
            finally:
                exchange.end_ns = time_ns()
                if request.method == "POST":
                    self._record(exchange)
                self._in_flight -= 1
                if not self._in_flight:
                    self.idle.set()
                tasks.cancel_scope.cancel()

    async def _relay(self, outgoing: httpx2.Request, exchange: Exchange, scope: Scope, send: Send) -> None:
        response = await self._client.send(outgoing, stream=True)
        try:
            if response.status_code == httpx2.codes.SWITCHING_PROTOCOLS:
                await tunnel(transport_of(scope), response)
                return
            exchange.error = str(response.status_code) if response.is_error else None
            exchange.answer.encoding = response.headers.get("content-encoding", "")
            headers = self._answer_headers(response, scope["server"][1])
            await send({"type": "http.response.start", "status": response.status_code, "headers": headers})
            async for piece in response.aiter_raw():
                exchange.answer.add(piece)
                await send({"type": "http.response.body", "body": piece, "more_body": True})
                # Pieces that have come already need no wait, so nothing else would see the program leave.
                await anyio.lowlevel.checkpoint()
            exchange.is_read_to_end = True
            await send({"type": "http.response.body", "body": b""})
        finally:
            with anyio.CancelScope(shield=True):
                await response.aclose()

    def _answer_headers(self, response: httpx2.Response, port: int) -> list[tuple[bytes, bytes]]:
        """Keep a redirect within the server at the proxy: clients drop their key if the host changes."""
        headers = []
        for name, value in response.headers.raw:
            text = value.decode("latin-1")
            if name.lower() == b"location" and origin_of(text) == origin_of(self._servers[port]):
                headers.append((name, self._proxy_url(port, text).encode("latin-1")))
            elif name.lower() not in _OF_THE_CONNECTION:
                headers.append((name, value))
        return headers


def upstream_url(server: str, path: bytes, query: bytes) -> httpx2.URL:
    # Vercel's client adds /v1 only if it sees Anthropic's own address, which the proxy's has replaced.
    if server == ANTHROPIC_URL and not path.lstrip(b"/").startswith((b"v1/", b"api/")):
        path = b"/v1" + path
    if not path.startswith(b"/"):
        path = b"/" + path
    return httpx2.URL(server).copy_with(raw_path=path + b"?" + query if query else path)


def _certificates() -> ssl.SSLContext:
    context = httpx2.create_ssl_context()
    for file in filter(None, map(os.environ.get, _CERTIFICATE_VARIABLES)):
        with contextlib.suppress(OSError):
            context.load_verify_locations(file)
    return context


def _refusal(status: int, message: str) -> JSONResponse:
    return JSONResponse(
        {"type": "error", "error": {"type": "api_error", "message": f"HALO: {message}"}}, status
    )
