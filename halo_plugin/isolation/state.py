"""Send the agent's use of a `state:` path to the trial's private copy.

What these wrappers miss still meets the guard, so a miss stops the trial and never changes the real file.
"""

import builtins
import contextlib
import io
import os
import pathlib
import shutil  # noqa: F401  (at import it looks `os` functions up by identity, so it must precede the wrappers)
from collections.abc import Callable, Mapping
from typing import Any

import wrapt

from halo_plugin.isolation.wrapping import (
    PATH_KEYWORDS,
    SQLITE_SIDE_FILES,
    database_at,
    database_file,
    is_within,
    like_built_in,
)

_ONE_PATH = ("open", "stat", "lstat", "access", "listdir", "scandir", "mkdir", "rmdir", "remove", "unlink")
_MORE = ("chmod", "utime", "truncate", "listxattr", "getxattr", "setxattr")
_TWO_PATHS = ("rename", "replace", "link")


class PrivateCopies:
    def __init__(self, copies: Mapping[str, str]) -> None:
        """`copies` maps each real path, in each spelling, to its copy."""
        self.copies = dict(copies)

    def install(self) -> None:
        builtins.open = io.open = self._wrap(io.open, 1)
        # Python 3.10's pathlib keeps its own references to these functions.
        accessor = getattr(pathlib, "_NormalAccessor", None)
        for name in (*_ONE_PATH, *_MORE, *_TWO_PATHS):
            for owner in (os, accessor):
                if hasattr(owner, name):
                    setattr(owner, name, self._wrap(getattr(owner, name), 2 if name in _TWO_PATHS else 1))
        wrapt.register_post_import_hook(self._wrap_sqlite, "sqlite3")

    def private(self, path: Any) -> Any:
        """Where `path` is in this trial."""
        if not isinstance(path, str | bytes | os.PathLike):
            return path
        with contextlib.suppress(OSError):
            absolute = os.path.abspath(os.fsdecode(path))
            for real, copy in self.copies.items():
                if is_within(absolute, real) or absolute in (real + suffix for suffix in SQLITE_SIDE_FILES):
                    return copy + absolute[len(real) :]
        return path

    def private_database(self, database: Any) -> Any:
        path = database_file(database)
        if path is None or self.private(path) is path:
            return database
        return database_at(database, self.private(path))

    def _wrap_sqlite(self, sqlite3: Any) -> None:
        sqlite3.connect = sqlite3.dbapi2.connect = self._wrap(sqlite3.connect, 1, self.private_database)

    def _wrap(self, function: Any, paths: int, redirect: Callable[[Any], Any] | None = None) -> Any:
        redirect = redirect or self.private

        def redirected(*args: Any, **kwargs: Any) -> Any:
            kwargs |= {name: redirect(kwargs[name]) for name in PATH_KEYWORDS if name in kwargs}
            return function(*map(redirect, args[:paths]), *args[paths:], **kwargs)

        return like_built_in(redirected, function)
