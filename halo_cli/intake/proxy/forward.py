"""Forward each request and its answer unchanged, piece by piece, and hand on a copy afterwards."""

import contextlib
import hmac
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from time import time_ns

import anyio
import httpx2
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.types import Receive, Scope, Send

from halo_cli.intake.proxy.targets import version_of
from halo_plugin.gate.gate import warn

# These describe one connection, and not the request or the answer.
_OF_THE_CONNECTION = {b"host", b"connection", b"keep-alive", b"transfer-encoding", b"te", b"expect"}
_SESSION_HEADERS = ("x-session-id", "session-id", "session_id", "x-claude-code-session-id")
_MAX_KEPT_BYTES = 64 << 20
_NO_WEBSOCKET = "the proxy does not carry WebSockets. Use the program's HTTP mode, or run it without --proxy."


@dataclass(kw_only=True)
class Exchange:
    """A request and its answer. It holds no header, query or password, since those may be keys."""

    host: str
    path: str
    session: str | None
    request: bytes
    request_encoding: str
    start_ns: int = field(default_factory=time_ns)
    end_ns: int = 0
    answer: bytearray = field(default_factory=bytearray)
    answer_encoding: str = ""
    # The HTTP status, or the name of the exception, if the call failed.
    error: str | None = None


class Forwarder:
    """An ASGI application. Its paths are /SECRET/VARIABLE/..., and only the command has the secret."""

    def __init__(self, secret: str, targets: Mapping[str, str], record: Callable[[Exchange], None]) -> None:
        self._secret, self._targets, self._record = secret, targets, record
        # The program's own time limits apply.
        self._client = httpx2.AsyncClient(timeout=None, limits=httpx2.Limits(max_connections=None))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        url = self._target_of(scope)
        if url is None:
            await _refusal(403, "this proxy serves only the command that it observes.")(scope, receive, send)
        elif "upgrade" in request.headers and request.headers["upgrade"].lower() == "websocket":
            warn(_NO_WEBSOCKET)
            await _refusal(426, _NO_WEBSOCKET)(scope, receive, send)
        else:
            with contextlib.suppress(ClientDisconnect):
                await self._forward(request, url, send)

    def _target_of(self, scope: Scope) -> httpx2.URL | None:
        _, secret, variable, rest = [*scope["raw_path"].decode("latin-1").split("/", 3), "", "", ""][:4]
        if not hmac.compare_digest(secret.encode(), self._secret.encode()) or variable not in self._targets:
            return None
        base, query = self._targets[variable], scope["query_string"].decode("latin-1")
        return httpx2.URL(f"{base.removesuffix(version_of(base))}/{rest}" + (f"?{query}" if query else ""))

    async def _forward(self, request: Request, url: httpx2.URL, send: Send) -> None:
        headers = [(name, value) for name, value in request.headers.raw if name not in _OF_THE_CONNECTION]
        exchange = Exchange(
            host=url.host,
            path=url.path,
            session=next(filter(None, map(request.headers.get, _SESSION_HEADERS)), None),
            request=await request.body(),
            request_encoding=request.headers.get("content-encoding", ""),
        )
        outgoing = httpx2.Request(request.method, url, headers=headers, content=exchange.request)

        async def end_when_the_program_leaves() -> None:
            while (await request.receive())["type"] != "http.disconnect":
                pass
            tasks.cancel_scope.cancel()

        async with anyio.create_task_group() as tasks:
            tasks.start_soon(end_when_the_program_leaves)
            try:
                await self._relay(outgoing, exchange, request, send)
            finally:
                exchange.end_ns = time_ns()
                if request.method == "POST":
                    self._record(exchange)
                tasks.cancel_scope.cancel()

    async def _relay(
        self, outgoing: httpx2.Request, exchange: Exchange, request: Request, send: Send
    ) -> None:
        try:
            response = await self._client.send(outgoing, stream=True)
        except httpx2.HTTPError as error:
            exchange.error = type(error).__name__
            await _refusal(502, f"{exchange.host} gave no answer ({exchange.error}).")(
                request.scope, request.receive, send
            )
            return
        try:
            exchange.error = str(response.status_code) if response.is_error else None
            exchange.answer_encoding = response.headers.get("content-encoding", "")
            headers = [pair for pair in response.headers.raw if pair[0].lower() not in _OF_THE_CONNECTION]
            await send({"type": "http.response.start", "status": response.status_code, "headers": headers})
            async for piece in response.aiter_raw():
                if len(exchange.answer) < _MAX_KEPT_BYTES:
                    exchange.answer += piece
                await send({"type": "http.response.body", "body": piece, "more_body": True})
            await send({"type": "http.response.body", "body": b""})
        except httpx2.HTTPError as error:
            # The answer is left unfinished, so the server breaks the connection as the provider did.
            exchange.error = type(error).__name__
        finally:
            with anyio.CancelScope(shield=True):
                await response.aclose()


def _refusal(status: int, message: str) -> JSONResponse:
    return JSONResponse(
        {"type": "error", "error": {"type": "api_error", "message": f"HALO: {message}"}}, status
    )
