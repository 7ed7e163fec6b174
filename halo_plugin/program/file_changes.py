"""Record what turns change in a trial's files, and make the same changes in another trial."""

import base64
import os
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from halo_plugin.isolation.folders import remove

# The most to read after each turn, and to keep of all turns. Each file counts as at least a block.
_MOST_BYTES = 32_000_000
_BLOCK_BYTES = 4096

# For each path that has changed: its mode, its time and its content in base64, or None if it is gone.
Changes = dict[str, Any]


class _Entry(NamedTuple):
    mode: int
    modified_ns: int
    # A file's bytes, or a link's target.
    content: bytes


class FileWatch:
    """Compares contents, since a time can miss a change. Raises OSError for what it could not copy."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._paths = set(paths)
        self._entries = self._read()
        self._changed_bytes = 0

    def changes(self, new_paths: Iterable[str]) -> Changes:
        """Return what has changed since the last call. `new_paths` did not exist when the watch began."""
        self._paths.update(new_paths)
        before, self._entries = self._entries, self._read()
        changes: Changes = dict.fromkeys(before.keys() - self._entries.keys())
        for path, entry in self._entries.items():
            if entry != before.get(path):
                changes[path] = [entry.mode, entry.modified_ns, base64.b64encode(entry.content).decode()]
                self._changed_bytes += len(entry.content)
        if self._changed_bytes > _MOST_BYTES:
            raise OSError("The changes are too large.")
        return changes

    def _read(self) -> dict[str, _Entry]:
        entries, size = {}, 0
        for path, status in _walk(filter(os.path.lexists, self._paths)):
            size += max(status.st_size, _BLOCK_BYTES)
            if size > _MOST_BYTES:
                raise OSError("The files are too large.")
            entries[path] = _Entry(status.st_mode, status.st_mtime_ns, _content_of(path, status))
        return entries


def _walk(paths: Iterable[str]) -> Iterator[tuple[str, os.stat_result]]:
    left = list(paths)
    while left:
        path = left.pop()
        status = os.lstat(path)
        yield path, status
        if stat.S_ISDIR(status.st_mode):
            left += [os.path.join(path, name) for name in os.listdir(path)]


def _content_of(path: str, status: os.stat_result) -> bytes:
    if stat.S_ISDIR(status.st_mode):
        return b""
    if stat.S_ISLNK(status.st_mode):
        return os.fsencode(os.readlink(path))
    if stat.S_ISREG(status.st_mode) and status.st_nlink == 1:
        return Path(path).read_bytes()
    raise OSError(f"{path} is a socket, a pipe, or a file with two names.")


def apply_changes(changes: Changes) -> None:
    kept = {path: entry for path, entry in changes.items() if entry}
    for path in changes.keys() - kept.keys():
        remove(path)
    # In this order, a folder comes before what it holds.
    for path, (mode, _, content) in sorted(kept.items()):
        _make(path, mode, base64.b64decode(content))
    # Filling a folder changes its time, and its mode may forbid that.
    for path, (mode, modified_ns, _) in sorted(kept.items(), reverse=True):
        if not stat.S_ISLNK(mode):
            os.chmod(path, stat.S_IMODE(mode))
        os.utime(path, ns=(modified_ns, modified_ns), follow_symlinks=False)


def _make(path: str, mode: int, content: bytes) -> None:
    if os.path.lexists(path):
        if stat.S_ISLNK(mode) or stat.S_IFMT(os.lstat(path).st_mode) != stat.S_IFMT(mode):
            remove(path)
        else:
            os.chmod(path, stat.S_IRWXU)
    if stat.S_ISDIR(mode):
        os.makedirs(path, exist_ok=True)
    elif stat.S_ISLNK(mode):
        os.symlink(os.fsdecode(content), path)
    else:
        Path(path).write_bytes(content)
