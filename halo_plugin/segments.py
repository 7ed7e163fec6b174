"""Append spans to this process's own segment of the trace store."""

import json
import os
import threading
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, BinaryIO

from halo_plugin.private import ignored_folder, owner_only, private_folder

Row = Mapping[str, Any]


class SegmentWriter:
    """Writes rows under `folder`, which is `traces/daily` or `traces/test`. Safe across threads and forks."""

    def __init__(self, folder: Path, *, durable: bool = False) -> None:
        self._folder = folder
        self._durable = durable
        self._lock = threading.Lock()
        self._file: BinaryIO | None = None

    def append(self, rows: Iterable[Row]) -> None:
        """Raises OSError if the rows could not be written."""
        data = b"".join(json.dumps(row, ensure_ascii=False).encode(errors="replace") + b"\n" for row in rows)
        with self._lock:
            if self._file is None:
                segments = private_folder(ignored_folder(self._folder) / "segments")
                name = f"{time.time_ns()}-{os.getpid()}-{os.urandom(4).hex()}.jsonl"
                self._file = open(segments / name, "xb", opener=owner_only)  # noqa: SIM115
            self._file.write(data)
            self._file.flush()
            if self._durable:
                os.fsync(self._file.fileno())

    def close(self) -> None:
        with self._lock:
            if self._file is not None:
                self._file.close()
                self._file = None
