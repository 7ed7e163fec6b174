"""Which span wrote what, on disk, so that a read can link to a write of an earlier process.

A record holds a keyed digest of the thing written, a time and a span's ids: no text.
"""

import contextlib
import struct
from collections.abc import Iterable
from pathlib import Path

from halo_plugin.private import owner_only, private_folder

_RECORD = struct.Struct(">16sQ16s8s")


class Origins:
    """Appends need no lock. The first byte of a digest picks one of 256 files, which keeps each small."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder / "origins"

    def add(self, records: Iterable[tuple[bytes, int, str, str]]) -> None:
        """Each is a digest, a time, a trace id and a span id. Raises OSError."""
        shards: dict[int, list[bytes]] = {}
        for digest, time_ns, trace_id, span_id in records:
            packed = _RECORD.pack(digest, time_ns, bytes.fromhex(trace_id), bytes.fromhex(span_id))
            shards.setdefault(digest[0], []).append(packed)
        for shard, blocks in shards.items():
            with open(private_folder(self._folder) / f"{shard:02x}", "ab", 0, opener=owner_only) as file:
                file.write(b"".join(blocks))

    def find(self, digest: bytes, before_ns: int) -> list[dict[str, str]]:
        """The ids of the spans that wrote it last."""
        data = b""
        with contextlib.suppress(OSError):
            data = (self._folder / f"{digest[0]:02x}").read_bytes()
        found: list[dict[str, str]] = []
        latest, end = 0, len(data) - _RECORD.size + len(digest)
        # By search and not by position, so that a torn record spoils no other.
        while end > 0 and (start := data.rfind(digest, 0, end)) >= 0:
            _, time_ns, trace_id, span_id = _RECORD.unpack_from(data, start)
            if time_ns < latest:
                break
            if time_ns <= before_ns:
                latest = time_ns
                found.append({"trace_id": trace_id.hex(), "span_id": span_id.hex()})
            end = start
        return found
