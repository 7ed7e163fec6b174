"""The gateway's HTTP: one thread and one connection for each request."""

import contextlib
import selectors
import socket
import socketserver
from collections.abc import Callable
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl, unquote, urlsplit


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    query: dict[str, str]
    headers: Message
    body: bytes
    # Whether the client is still there.
    waiting: Callable[[], bool]


@dataclass(frozen=True)
class Response:
    status: int
    body: bytes
    content_type: str = "application/json"


class Server(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 512

    def __init__(self, answer: Callable[[Request], Response]) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answer = answer


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Server

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):  # a killed trial leaves in the middle of anything
            self.handle_one_request()

    def do_POST(self) -> None:
        try:
            body = self._read_body()
        except ValueError:
            self.send_error(400, "The length of the body is not a number")
            return
        address = urlsplit(self.path)
        query = dict(parse_qsl(address.query))
        response = self.server.answer(
            Request(self.command, unquote(address.path), query, self.headers, body, self._waiting)
        )
        head = (
            f"HTTP/1.1 {response.status} {self.responses[response.status][0]}\r\n"
            f"Content-Type: {response.content_type}\r\n"
            f"Content-Length: {len(response.body)}\r\n"
            # A connection kept open would be inherited by the worker's next trial.
            "Connection: close\r\n"
            # The gateway has already tried again as often as is useful.
            "X-Should-Retry: false\r\n\r\n"
        )
        self.wfile.write(head.encode() + response.body)

    do_GET = do_PUT = do_PATCH = do_DELETE = do_POST

    def log_message(self, format: str, *args: object) -> None:
        """Standard error belongs to the run's progress."""

    def _read_body(self) -> bytes:
        if self.headers.get("Transfer-Encoding", "").lower() != "chunked":
            return self.rfile.read(max(0, int(self.headers.get("Content-Length", 0))))
        chunks = []
        while size := int(self.rfile.readline().partition(b";")[0], 16):
            chunks.append(self.rfile.read(size))
            self.rfile.readline()
        self.rfile.readline()
        return b"".join(chunks)

    def _waiting(self) -> bool:
        try:
            with selectors.DefaultSelector() as selector:
                selector.register(self.connection, selectors.EVENT_READ)
                return not selector.select(0) or bool(self.connection.recv(1, socket.MSG_PEEK))
        except ConnectionError:
            return False
