"""The two path policies: private copies for a case's `state:`, and a mirror for a replay."""

import contextlib
import hashlib
import os
import pathlib
import shutil
import sqlite3
import tempfile
import threading
from collections.abc import Mapping, Sequence
from typing import Any

from halo_plugin.isolation.copying import copy_at_rest
from halo_plugin.isolation.files import SQLITE_SIDE_FILES, Access, PathPolicy, database_file, is_within


class PrivateCopies(PathPolicy):
    def __init__(self, copies: Mapping[str, str]) -> None:
        """`copies` maps each `state:` path, in each spelling, to the trial's copy."""
        self._copies = dict(copies)

    def redirect(self, path: str, access: Access) -> str | None:
        if access == "enter":
            return None  # The working folder keeps its real name, which may go into a prompt.
        for real, copy in self._copies.items():
            is_side_file = any(path == real + suffix for suffix in SQLITE_SIDE_FILES)
            if is_within(path, real) or is_side_file:
                return copy + path[len(real) :]
        return None


def original_folder(originals: str, real: str) -> str:
    """Return the folder in which a replay keeps its first copy of a real file."""
    return os.path.join(originals, hashlib.sha256(os.fsencode(real)).hexdigest())


class _Location:
    """One path in both its forms: among the user's real files, and in the mirror."""

    def __init__(self, path: str, root: str) -> None:
        self.in_mirror = is_within(path, root)
        self.real = (path[len(root) :] or os.sep) if self.in_mirror else path
        self.copy = root + os.path.splitdrive(self.real)[1]


class Mirror(PathPolicy):
    """Lets the agent read the user's real files, and change only copies under `root`.

    The working folder is always in the mirror, so native code finds no real file by a relative path.
    `originals` keeps each file as the run first copied it, so that all arms start from the same files.
    """

    def __init__(
        self, *, root: str, folder: str, originals: str, untouched: Sequence[str], sandboxed: bool
    ) -> None:
        self._sandboxed = sandboxed
        self._root = root
        self._folder = folder
        self._originals = originals
        self._untouched = [*untouched, "/dev", "/proc"]
        self._copied: set[str] = set()
        self._lock = threading.RLock()
        self._deciding = False
        # Programs open logs and lock files as they start. Within the turn, such a write meets the guard,
        # unless it is in the working `folder`, where an agent keeps its files by either kind of path.
        self.copies_any_file = True

    def install(self) -> None:
        if self._sandboxed:
            # These lead to the trial's state, so that native code finds that by a relative path too.
            for path in sorted(self._untouched):
                link = _Location(path, self._root).copy
                is_reachable = os.path.lexists(link) or not is_within(os.path.realpath(link), self._root)
                if is_within(path, self._folder) and not is_reachable and not is_within(self._root, path):
                    os.makedirs(os.path.dirname(link), exist_ok=True)
                    os.symlink(path, link)
        super().install()

    def redirect(self, path: str, access: Access) -> str | None:
        with self._lock:
            if self._deciding:  # The decision itself uses the wrapped functions.
                return None
            self._deciding = True
            try:
                return self._decide(_Location(path, self._root), access)
            finally:
                self._deciding = False

    def on_connect(self, connection: sqlite3.Connection) -> None:
        connection.set_authorizer(self._authorise)

    def _decide(self, location: _Location, access: Access) -> str | None:
        if is_within(location.real, *self._untouched):
            return location.real if location.in_mirror else None
        if access == "inspect" and location.in_mirror and os.path.lexists(location.copy):
            return None  # A folder of the mirror is a folder, even where the real one is a link.
        if access in ("read", "inspect"):
            return self._path_to_read(location)
        if access == "change" and not self._may_change(location):
            return None
        return self._copy(location)

    def _path_to_read(self, location: _Location) -> str | None:
        if location.real in self._copied:
            return location.copy
        if os.path.lexists(location.real):
            return location.real if location.in_mirror else None
        return location.copy if os.path.lexists(location.copy) else None

    def _may_change(self, location: _Location) -> bool:
        is_agents_own = location.in_mirror or is_within(location.real, self._folder)
        is_copied = location.real in self._copied or os.path.dirname(location.real) in self._copied
        return is_agents_own or is_copied or self.copies_any_file

    def _copy(self, location: _Location) -> str:
        """Make the copy stand for the real path from now on. The real path need not exist."""
        if os.path.isdir(location.real):
            os.makedirs(location.copy, exist_ok=True)
        elif location.real not in self._copied:
            if os.path.isdir(os.path.dirname(location.real)):
                os.makedirs(os.path.dirname(location.copy), exist_ok=True)
                copy_at_rest(self._original(location.real), location.copy)
            self._copied |= {location.real + suffix for suffix in ("", *SQLITE_SIDE_FILES)}
        return location.copy

    def _original(self, real: str) -> str:
        """Return the run's snapshot of a real file, and take it if no trial has yet."""
        folder = original_folder(self._originals, real)
        if not os.path.isdir(folder):
            os.makedirs(self._originals, exist_ok=True)
            temporary = tempfile.mkdtemp(dir=self._originals)
            copy_at_rest(real, os.path.join(temporary, "file"))
            # This also keeps the folder from being empty, and so from being replaced by a rename.
            pathlib.Path(temporary, "name").write_bytes(os.fsencode(os.path.basename(real)))
            with contextlib.suppress(OSError):  # Another worker was first.
                os.rename(temporary, folder)
            shutil.rmtree(temporary, ignore_errors=True)
        return os.path.join(folder, "file")

    def _authorise(self, action: int, name: str | None, *others: Any) -> int:
        """Keep ATTACH and VACUUM INTO, which open a file without an audit event, inside the mirror."""
        if action != sqlite3.SQLITE_ATTACH:
            return sqlite3.SQLITE_OK
        elsewhere = sqlite3.SQLITE_OK if self._sandboxed else sqlite3.SQLITE_DENY
        if name is None:  # The file is a bound parameter, so it cannot be checked.
            return elsewhere
        if file := database_file(name):
            path = os.path.abspath(file)
            if not is_within(path, self._root):
                return elsewhere
            self.redirect(path, "database")
        return sqlite3.SQLITE_OK
