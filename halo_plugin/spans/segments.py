"""Append spans to this process's own segment of the trace store.

No lock is shared with another process. The compactor takes a segment by moving it away. A writer that
finds its segment gone after a write repeats that write in a new one, and a repeated span counts once.
"""

import base64
import contextlib
import json
import math
import os
import threading
import weakref
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from time import time_ns
from typing import Any

from halo_plugin.language.secrets import needs_filtering, without_secrets
from halo_plugin.language.values import Traversal
from halo_plugin.spans.private import ignored_folder, owner_only, private_folder

Row = Mapping[str, Any]

FORMAT = 1
TRUNCATED = "halo.truncated"
# Their sum is under the 16 MiB that DuckDB reads as one line, whatever a power cut leaves of a segment.
SEGMENT_BYTES = 4 << 20
LINE_BYTES = 8 << 20

_encode = json.JSONEncoder(
    ensure_ascii=False, allow_nan=False, check_circular=False, separators=(",", ":")
).encode


class FormatError(OSError):
    """The store is in a format that this version must neither read nor write."""


def check_format(folder: Path) -> None:
    """Refuse a `traces/daily` or `traces/test` that a newer HALO made."""
    try:
        found = (folder / "format").read_text(errors="replace").strip()
    except FileNotFoundError:
        return
    # It is empty while another process is making it.
    if found not in ("", str(FORMAT)):
        raise FormatError(
            f"{folder / 'format'}: this store has format {found[:20]!r}, and this HALO knows format {FORMAT}."
            " Upgrade HALO, or use another folder with --traces."
        )


class SegmentWriter:
    """Writes rows under `folder`, which is `traces/daily` or `traces/test`. Safe across threads and forks.

    No file stays open between appends. With `durable`, rows are on the disk when `append` returns.
    """

    _path: Path | None

    def __init__(self, folder: Path, *, durable: bool = False) -> None:
        self._folder = folder.absolute()  # The agent may change its working folder.
        self._durable = durable
        self._start_afresh()
        _writers.add(self)

    def append(self, rows: Iterable[Row]) -> None:
        """Raises OSError if the rows could not be written. It is safe to append them again."""
        for block in _blocks(rows):
            with self._lock:
                while not self._write(block):
                    pass

    def close(self) -> None:
        """End the segment. A later append starts another."""
        with self._lock:
            self._path = None

    def _start_afresh(self) -> None:
        self._lock = threading.Lock()
        self._path = None

    def _write(self, block: bytes) -> bool:
        """Append `block`. Returns False if the compactor took the segment meanwhile."""
        # After a failed write the last line may be torn, so a segment is kept only on success.
        path = self._path or self._new_segment()
        self._path = None
        try:
            with open(path, "ab", opener=_existing) as file:
                file.write(block)
                file.flush()
                if self._durable:
                    getattr(os, "fdatasync", os.fsync)(file.fileno())
                size = file.tell()
            path.stat()
        except FileNotFoundError:
            return False
        if size < SEGMENT_BYTES:
            self._path = path
        return True

    def _new_segment(self) -> Path:
        check_format(self._folder)
        segments = private_folder(ignored_folder(self._folder) / "segments")
        with (
            contextlib.suppress(FileExistsError),
            open(self._folder / "format", "x", opener=owner_only) as file,
        ):
            file.write(f"{FORMAT}\n")
        path = segments / f"{time_ns()}-{os.getpid()}-{os.urandom(4).hex()}.jsonl"
        open(path, "xb", opener=owner_only).close()
        if self._durable:
            for folder in (segments, self._folder, self._folder.parent):
                sync_folder(folder)
        return path


def sync_folder(folder: Path) -> None:
    """Make the names in `folder` outlive a power cut, on systems that can open a folder."""
    with contextlib.suppress(OSError):
        handle = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(handle)
        finally:
            os.close(handle)


def _existing(path: str, flags: int) -> int:
    return os.open(path, flags & ~os.O_CREAT)


def _blocks(rows: Iterable[Row]) -> Iterator[bytes]:
    lines: list[bytes] = []
    size = 0
    for line in map(_line, rows):
        if lines and size + len(line) > SEGMENT_BYTES:
            yield b"".join(lines)
            lines, size = [], 0
        lines.append(line)
        size += len(line)
    if lines:
        yield b"".join(lines)


def _line(row: Row) -> bytes:
    """Every route into the store passes here, so this is where secrets are hidden."""
    return _bounded_line(without_secrets(row) if needs_filtering(row) else row)


def _bounded_line(row: Row) -> bytes:
    """The row as one line of JSON, shortened until it is under LINE_BYTES."""
    try:
        line = _encode(row).encode()
    except (TypeError, ValueError, RecursionError):
        line = _encode(_StrictJson(LINE_BYTES).walk(row)).encode()
    limit = LINE_BYTES
    while len(line) >= LINE_BYTES and limit > 64:
        limit //= 2
        short = _StrictJson(limit).walk(row)
        short["attributes"] = {**(short.get("attributes") or {}), TRUNCATED: True}
        line = _encode(short).encode()
    if len(line) >= LINE_BYTES:
        # Only a deep tree of short values gets here.
        short["attributes"] = {k: v for k, v in short["attributes"].items() if not isinstance(v, list | dict)}
        line = _encode({**short, "resource": {}, "events": [], "links": []}).encode()
    return line + b"\n"


class _StrictJson(Traversal):
    """Makes strict JSON data in valid Unicode, with no text or collection longer than `limit`."""

    leaves = (*Traversal.leaves, bytes, bytearray)
    max_depth = 39

    def __init__(self, limit: int) -> None:
        super().__init__()
        self._limit = limit

    def leaf(self, value: Any) -> Any:
        if isinstance(value, str):
            # This joins the halves of a surrogate pair, which `valid_text` would replace.
            return value[: self._limit].encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        if isinstance(value, bytes | bytearray):
            return base64.b64encode(value).decode()[: self._limit]
        return json.dumps(value) if isinstance(value, float) and not math.isfinite(value) else value

    def branch(self, value: Any) -> Any:
        if isinstance(value, Mapping):
            # HALO's own keys come first, so that a shortened span keeps its labels.
            keys = sorted(value, key=lambda key: not str(key).startswith(("halo.", "session.", "user.")))
            return {self.leaf(str(key)): self.walk(value[key]) for key in keys[: self._limit]}
        if isinstance(value, list | tuple):
            return [self.walk(element) for element in value[: self._limit]]
        return self.past_limit(value)

    def past_limit(self, value: Any) -> str:
        return f"<{type(value).__name__}>"


def _after_fork() -> None:
    for writer in _writers:
        writer._start_afresh()


_writers: "weakref.WeakSet[SegmentWriter]" = weakref.WeakSet()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
