"""Let the agent work in a mirror of the user's folders: it reads the real files, and changes only copies.

The working folder is always in the mirror, so native code that these wrappers miss finds no real file by a
relative path. What Python code gets past them still meets the guard.
"""

import builtins
import contextlib
import functools
import hashlib
import io
import os
import pathlib
import shutil
import sqlite3
import tempfile
import threading
from collections.abc import Callable, Sequence
from typing import Any

from halo_plugin.isolation.copying import copy_at_rest
from halo_plugin.isolation.guard import WRITING
from halo_plugin.isolation.wrapping import (
    PATH_KEYWORDS,
    SQLITE_SIDE_FILES,
    database_at,
    database_file,
    is_within,
    like_built_in,
)

# It gets a path as the real one and its copy, and returns the one to use, or None for the path as given.
_Choice = Callable[["_Place"], "str | None"]


class _Place:
    def __init__(self, path: str, root: str) -> None:
        self.in_mirror = is_within(path, root)
        self.real = (path[len(root) :] or os.sep) if self.in_mirror else path
        self.copy = root + os.path.splitdrive(self.real)[1]


class Mirror:
    """`originals` keeps each file as the run first copied it, so that daily use cannot set arms apart."""

    def __init__(self, *, root: str, folder: str, originals: str, untouched: Sequence[str]) -> None:
        self._root, self._originals, self._untouched = root, originals, [*untouched, "/dev", "/proc"]
        self._folder = folder
        self._taken: set[str] = set()
        self._lock = threading.RLock()
        self._busy = False
        # Programs open logs and lock files as they start. Within the turn, such a write meets the guard,
        # unless it is in the working `folder`, where an agent keeps its files by either kind of path.
        self.copies_any_file = True

    def install(self) -> None:
        builtins.open = io.open = self._wrap(io.open, self._by_mode)
        choices: dict[tuple[str, ...], _Choice] = {
            ("listdir", "scandir"): self._to_read,
            ("stat", "lstat", "access", "readlink", "listxattr", "getxattr"): self._to_look_at,
            ("mkdir", "rmdir", "remove", "unlink", "chmod", "utime", "truncate", "setxattr"): self._to_change,
            ("rename", "replace", "link"): self._to_change,
            ("chdir",): self._take,
        }
        # Python 3.10's pathlib keeps its own references to these functions.
        for owner in (os, getattr(pathlib, "_NormalAccessor", None)):
            for names, choice in choices.items():
                for name in filter(functools.partial(hasattr, owner), names):
                    setattr(owner, name, self._wrap_os(getattr(owner, name), choice, "rename" in names))
        os.open = self._wrap(os.open, self._by_flags)
        sqlite3.connect = sqlite3.dbapi2.connect = functools.partial(self._connect, sqlite3.connect)

    def _wrap_os(self, function: Any, choice: _Choice, two_paths: bool) -> Any:
        return self._wrap(function, lambda *args, **kwargs: choice, 2 if two_paths else 1)

    def _wrap(self, function: Any, choose: Callable[..., _Choice], paths: int = 1) -> Any:
        def redirected(*args: Any, **kwargs: Any) -> Any:
            if any(name.endswith("dir_fd") and held is not None for name, held in kwargs.items()):
                return function(*args, **kwargs)
            move = functools.partial(self._moved, choose(*args[1:], **kwargs))
            kwargs |= {name: move(kwargs[name]) for name in PATH_KEYWORDS if name in kwargs}
            given = args[:paths] if args or kwargs else (os.curdir,)
            return function(*map(move, given), *args[paths:], **kwargs)

        return like_built_in(redirected, function)

    def _by_mode(self, mode: str = "r", *args: Any, **kwargs: Any) -> _Choice:
        return self._to_change if set(mode) & set("wax+") else self._to_read

    def _by_flags(self, flags: int, *args: Any, **kwargs: Any) -> _Choice:
        return self._to_change if flags & WRITING else self._to_read

    def _moved(self, choice: _Choice, path: Any) -> Any:
        if not path or not isinstance(path, str | bytes | os.PathLike):
            return path
        with self._lock:
            place = _Place(os.path.abspath(os.fsdecode(path)), self._root)
            if self._busy:
                return path
            if any(is_within(place.real, folder) for folder in self._untouched):
                return place.real if place.in_mirror else path
            self._busy = True  # The choice itself uses the wrapped functions.
            try:
                return choice(place) or path
            finally:
                self._busy = False

    def _to_read(self, place: _Place) -> str | None:
        if place.real in self._taken or (os.path.lexists(place.copy) and not os.path.lexists(place.real)):
            return place.copy
        return place.real if place.in_mirror and os.path.lexists(place.real) else None

    def _to_look_at(self, place: _Place) -> str | None:
        """A folder of the mirror is a folder, also where the real one is a link."""
        return None if place.in_mirror and os.path.lexists(place.copy) else self._to_read(place)

    def _to_change(self, place: _Place) -> str | None:
        in_new_folder = os.path.dirname(place.real) in self._taken
        at_home = place.in_mirror or is_within(place.real, self._folder)
        if at_home or self.copies_any_file or place.real in self._taken or in_new_folder:
            return self._take(place)
        return None

    def _take(self, place: _Place) -> str:
        """From now on the copy stands for the real path, which need not exist."""
        if os.path.isdir(place.real):
            os.makedirs(place.copy, exist_ok=True)
        elif place.real not in self._taken:
            if os.path.isdir(os.path.dirname(place.real)):
                os.makedirs(os.path.dirname(place.copy), exist_ok=True)
                copy_at_rest(self._original(place.real), place.copy)
            self._taken |= {place.real + suffix for suffix in ("", *SQLITE_SIDE_FILES)}
        return place.copy

    def _original(self, real: str) -> str:
        folder = os.path.join(self._originals, hashlib.sha256(os.fsencode(real)).hexdigest())
        if not os.path.isdir(folder):
            os.makedirs(self._originals, exist_ok=True)
            draft = tempfile.mkdtemp(dir=self._originals)
            copy_at_rest(real, os.path.join(draft, "file"))
            pathlib.Path(draft, "whole").touch()
            with contextlib.suppress(OSError):  # Another worker was first.
                os.rename(draft, folder)
            shutil.rmtree(draft, ignore_errors=True)
        return os.path.join(folder, "file")

    def _connect(self, connect: Any, database: Any, *args: Any, **kwargs: Any) -> Any:
        if path := database_file(database):
            database = database_at(database, self._moved(self._take, path))
        connection = connect(database, *args, **kwargs)
        connection.set_authorizer(self._authorise)
        return connection

    def _authorise(self, action: int, name: str | None, *others: Any) -> int:
        """ATTACH and VACUUM INTO open a file without an audit event. A bound parameter has no `name`."""
        if action != sqlite3.SQLITE_ATTACH or (name is not None and not database_file(name)):
            return sqlite3.SQLITE_OK
        path = name and database_file(name)
        if path and _Place(os.path.abspath(path), self._root).in_mirror:
            self._moved(self._take, path)
            return sqlite3.SQLITE_OK
        return sqlite3.SQLITE_DENY
