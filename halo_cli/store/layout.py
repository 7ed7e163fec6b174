"""Where the store keeps what. A span only ever moves forwards: segments, sealed, parts."""

import os
import tempfile
from dataclasses import dataclass
from pathlib import Path

from halo_cli.base.errors import BadInput
from halo_plugin.language.vocabulary import DAILY, TEST
from halo_plugin.spans import segments
from halo_plugin.spans.private import ignored_folder

KINDS = (DAILY, TEST)
SCOPES = (*KINDS, "all")


@dataclass(frozen=True)
class Shelf:
    """`traces/daily` or `traces/test`."""

    folder: Path

    def segments(self) -> list[Path]:
        """Files that writers may still append to."""
        return self._list("segments", ".jsonl")

    def sealed(self) -> list[Path]:
        """Segments that a compaction has taken."""
        return self._list("sealed", ".jsonl")

    def parts(self) -> list[Path]:
        return self._list("parts", ".parquet")

    def _list(self, name: str, suffix: str) -> list[Path]:
        try:
            names = os.listdir(self.folder / name)
        except FileNotFoundError:
            return []
        return [
            self.folder / name / file for file in sorted(names) if file.endswith(suffix) and file[0] != "."
        ]


def check_format(traces: Path) -> None:
    """Refuse a store that a newer HALO made."""
    if traces.exists() and not traces.is_dir():
        raise BadInput(f"{traces}: this is a file. Give the folder of a trace store.")
    try:
        for kind in KINDS:
            segments.check_format(traces / kind)
    except segments.FormatError as error:
        raise BadInput(str(error)) from None


def check_writable(traces: Path, kind: str = DAILY) -> None:
    """Raise OSError now, and not at a server's first request, if nothing can be written."""
    tempfile.TemporaryFile(dir=ignored_folder(traces / kind)).close()


def size_of(path: Path) -> int:
    """0 for a file that has just been moved on."""
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0


def note_if_empty(traces: Path) -> str | None:
    """What to tell a user who may be in the wrong folder."""
    if any((traces / kind / "format").exists() for kind in KINDS):
        return None
    return f"{traces} holds no traces. Record some with `halo observe`, or name another store with --traces."
