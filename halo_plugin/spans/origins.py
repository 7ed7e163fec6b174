"""Which span wrote what, kept on disk as keyed digests."""

import contextlib
import struct
from collections.abc import Container, Iterable
from pathlib import Path

from halo_plugin.spans.private import owner_only, private_folder
from halo_plugin.spans.tracing import SpanContext

# An origin: a keyed digest of the thing written, a time, a trace id and a span id. It holds no text.
Origin = tuple[bytes, int, str, str]
_RECORD = struct.Struct(">16sQ16s8s")


class OriginIndex:
    """Lets a read link to a write of an earlier process.

    The records are spread over 32 files by digest, so that a search reads little. Appends need no lock.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder / "origins"
        # Each file is read once, until `refresh`.
        self._read: dict[str, bytes] = {}

    def refresh(self) -> None:
        """From now on, `find` also sees the records that were added meanwhile."""
        self._read = {}

    def add(self, records: Iterable[Origin]) -> None:
        """Append the records. Raises OSError."""
        shards: dict[str, list[bytes]] = {}
        for digest, time_ns, trace_id, span_id in records:
            packed = _RECORD.pack(digest, time_ns, bytes.fromhex(trace_id), bytes.fromhex(span_id))
            shards.setdefault(_shard(digest), []).append(packed)
        for shard, blocks in shards.items():
            with open(private_folder(self._folder) / shard, "ab", buffering=0, opener=owner_only) as file:
                # After a full disk the last record may be torn. `erase` needs the later ones in their places.
                padding = bytes(-file.tell() % _RECORD.size)
                file.write(padding + b"".join(blocks))

    def latest(self) -> dict[bytes, SpanContext]:
        """Return the ids of the latest span for every digest."""
        found = {}
        for file in self._folder.glob("*"):
            for digest, _, trace_id, span_id in _records(file.read_bytes()):
                found[digest] = trace_id.hex(), span_id.hex()
        return found

    def erase(self, span_ids: Container[str]) -> None:
        """Overwrite the records of these spans in place, since other processes may be appending."""
        for path in self._folder.glob("*"):
            with path.open("r+b") as file:
                for place, (_, _, _, span_id) in enumerate(_records(file.read())):
                    if span_id.hex() in span_ids:
                        file.seek(place * _RECORD.size)
                        file.write(bytes(_RECORD.size))

    def find(self, digest: bytes, before_ns: int) -> list[SpanContext]:
        """Return the ids of the spans that last wrote the thing with this digest, up to `before_ns`."""
        shard = _shard(digest)
        if shard not in self._read:
            self._read[shard] = b""
            with contextlib.suppress(OSError):
                self._read[shard] = (self._folder / shard).read_bytes()
        data = self._read[shard]
        found = []
        latest, end = 0, len(data) - _RECORD.size + len(digest)
        # By search and not by position, so that a torn record spoils no other.
        while end > 0 and (start := data.rfind(digest, 0, end)) >= 0:
            _, time_ns, trace_id, span_id = _RECORD.unpack_from(data, start)
            if time_ns < latest:
                break
            if time_ns <= before_ns:
                latest = time_ns
                found.append((trace_id.hex(), span_id.hex()))
            end = start
        return found


def _shard(digest: bytes) -> str:
    return f"{digest[0] % 32:02x}"


def _records(data: bytes) -> Iterable[tuple[bytes, int, bytes, bytes]]:
    return _RECORD.iter_unpack(data[: len(data) - len(data) % _RECORD.size])
