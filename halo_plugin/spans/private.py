"""Folders and files that only their owner can read, and that git ignores."""

import contextlib
import os
from pathlib import Path

_IGNORE_ALL = "*\n"


def private_folder(path: Path) -> Path:
    """Make `path` if it is missing. Every folder made here is owner-only."""
    if not path.is_dir():
        private_folder(path.parent)
        path.mkdir(mode=0o700, exist_ok=True)
    return path


def ignored_folder(path: Path) -> Path:
    """A private folder that git ignores wherever it lies. Only for folders that are HALO's alone."""
    private_folder(path)
    with contextlib.suppress(FileExistsError), open(path / ".gitignore", "x", opener=owner_only) as file:
        file.write(_IGNORE_ALL)
    return path


def is_ignored_folder(path: Path) -> bool:
    """Whether `ignored_folder` made it. A `.gitignore` of the user's own is seldom owner-only."""
    ignores = path / ".gitignore"
    if not ignores.is_file() or ignores.stat().st_mode & 0o077:
        return False
    return ignores.read_bytes() == _IGNORE_ALL.encode()


def owner_only(path: str, flags: int) -> int:
    """An `opener` for `open`."""
    return os.open(path, flags, 0o600)
