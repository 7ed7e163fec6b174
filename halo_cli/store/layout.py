"""The store's folders and files. A span moves from `segments` to `sealed` to `parts`, and never back."""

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
class SpanFolder:
    """One of the store's two folders of spans: `traces/daily` or `traces/test`."""

    path: Path

    def segments(self) -> list[Path]:
        """List the files that writers may still append to."""
        return self._list("segments", ".jsonl")

    def sealed(self) -> list[Path]:
        """List the segments that a compaction has taken."""
        return self._list("sealed", ".jsonl")

    def parts(self) -> list[Path]:
        return self._list("parts", ".parquet")

    def _list(self, name: str, suffix: str) -> list[Path]:
        folder = self.path / name
        try:
            names = sorted(os.listdir(folder))
        except FileNotFoundError:
            return []
        return [folder / file for file in names if file.endswith(suffix) and not file.startswith(".")]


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
    """Raise OSError if the store cannot be written, so that a server fails before its first request."""
    tempfile.TemporaryFile(dir=ignored_folder(traces / kind)).close()


def size_of(path: Path) -> int:
    """Return the file's size, or 0 if a compaction has just moved it."""
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0


def note_if_empty(traces: Path) -> str | None:
    """Return a hint if nothing was ever recorded here, since the user may be in the wrong folder."""
    if any((traces / kind / "format").exists() for kind in KINDS):
        return None
    return f"{traces} holds no traces. Record some with `halo observe`, or name another store with --traces."
