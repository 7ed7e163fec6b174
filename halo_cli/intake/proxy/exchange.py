"""The copy of a call that the proxy hands on to be recorded."""

import contextlib
from dataclasses import dataclass, field
from time import time_ns

import httpx2

_MAX_KEPT_BYTES = 64 << 20


@dataclass
class Body:
    """A body as it passed, with its Content-Encoding header."""

    encoding: str = ""
    raw: bytearray = field(default_factory=bytearray)

    def add(self, piece: bytes) -> None:
        if len(self.raw) < _MAX_KEPT_BYTES:
            self.raw += piece

    def decoded(self) -> bytes:
        """Undo gzip, deflate, br or zstd. A stream that was left before its end is read so far."""
        headers = {"content-encoding": self.encoding}
        response = httpx2.Response(200, headers=headers, stream=httpx2.ByteStream(bytes(self.raw)))
        plain = Body()
        with contextlib.suppress(httpx2.DecodingError):
            for piece in response.iter_bytes():
                plain.add(piece)
        return bytes(plain.raw)


@dataclass(kw_only=True)
class Exchange:
    """A request and its answer. It holds no header, query or password, since those may be keys."""

    host: str
    path: str
    session: str | None
    request: Body
    # The messages that boundary tests were sending when the call began, each with its conversation.
    test_messages: dict[str, str]
    answer: Body = field(default_factory=Body)
    start_ns: int = field(default_factory=time_ns)
    end_ns: int = 0
    # Whether the provider ended its answer. The program may have left before that.
    is_read_to_end: bool = False
    # The HTTP status, or the name of the exception, if the call failed.
    error: str | None = None
