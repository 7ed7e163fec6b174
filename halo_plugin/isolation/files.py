"""Wrap Python's file functions, so that a policy decides which path each call really uses.

A call that the wrappers miss still meets the guard, which stops the trial before a real file changes.
"""

import abc
import builtins
import functools
import io
import os
import pathlib
import shutil  # noqa: F401  (at import it looks `os` functions up by identity, so it must precede the wrappers)
from collections.abc import Callable
from typing import Any, Literal
from urllib.parse import parse_qs, quote, unquote, urlsplit

WRITING = os.O_WRONLY | os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_TRUNC
SQLITE_SIDE_FILES = ("-wal", "-shm", "-journal")

# What a call does with its path.
Access = Literal["read", "inspect", "change", "enter", "database"]

_TWO_PATHS = ("rename", "replace", "link")
_OS_FUNCTIONS: dict[Access, tuple[str, ...]] = {
    "read": ("listdir", "scandir"),
    "inspect": ("stat", "lstat", "access", "readlink", "listxattr", "getxattr"),
    "change": ("mkdir", "rmdir", "remove", "unlink", "chmod", "utime", "truncate", "setxattr", *_TWO_PATHS),
    "enter": ("chdir",),
}


class PathPolicy(abc.ABC):
    @abc.abstractmethod
    def redirect(self, path: str, access: Access) -> str | None:
        """Return the path to use in place of the absolute `path`, or None to leave the call as it is."""

    def on_connect(self, connection: Any) -> None:  # noqa: B027
        """Receive each SQLite connection that the agent opens."""

    def install(self) -> None:
        """Apply this policy for the rest of the process's life."""
        import sqlite3  # At the top, it would slow the start of each sandbox's supervisor.

        builtins.open = io.open = self._wrap(io.open, _access_by_mode)
        # In this private class, Python 3.10's pathlib keeps its own references to `os` functions.
        if accessor := getattr(pathlib, "_NormalAccessor", None):
            accessor.open = builtins.open
        for owner in filter(None, (os, accessor)):
            for access, names in _OS_FUNCTIONS.items():
                for name in names:
                    if function := getattr(owner, name, None):
                        setattr(owner, name, self._wrap(function, access, 2 if name in _TWO_PATHS else 1))
        os.open = self._wrap(os.open, _access_by_flags)
        sqlite3.connect = sqlite3.dbapi2.connect = self._wrap_connect(sqlite3.connect)

    def _wrap(self, function: Any, access: Access | Callable[..., Access], path_count: int = 1) -> Any:
        def redirected(*args: Any, **kwargs: Any) -> Any:
            if not args and not kwargs:
                args = (os.curdir,)  # The default of `listdir` and `scandir`.
            kind = access if isinstance(access, str) else access(*args[1:], **kwargs)
            has_dir_fd = any(name.endswith("dir_fd") and held is not None for name, held in kwargs.items())
            paths = [self._path_for(path, kind, has_dir_fd) for path in args[:path_count]]
            for name in kwargs.keys() & {"file", "path", "src", "dst"}:
                kwargs[name] = self._path_for(kwargs[name], kind, has_dir_fd)
            return function(*paths, *args[path_count:], **kwargs)

        return like_built_in(redirected, function)

    def _wrap_connect(self, connect: Any) -> Any:
        def redirected(database: Any, *args: Any, **kwargs: Any) -> Any:
            file = database_file(database)
            if file and (target := self._path_for(file, "database")) != file:
                database = _database_at(database, target)
            connection = connect(database, *args, **kwargs)
            self.on_connect(connection)
            return connection

        return like_built_in(redirected, connect)

    def _path_for(self, path: Any, access: Access, has_dir_fd: bool = False) -> Any:
        if not isinstance(path, str | bytes | os.PathLike) or not path:
            return path
        if has_dir_fd and not os.path.isabs(path):
            return path  # It is relative to a folder that was redirected when it was opened.
        try:
            absolute = os.path.abspath(os.fsdecode(path))
        except OSError:
            return path  # The working folder was deleted.
        return self.redirect(absolute, access) or path


def like_built_in(wrapper: Callable[..., Any], built_in: Any) -> Any:
    """Make `wrapper` behave like `built_in`, which does not become a method when a class keeps it."""
    return functools.update_wrapper(functools.partial(wrapper), built_in)


def is_within(path: str, *folders: str) -> bool:
    """Whether the path is one of the folders, or lies in one."""
    return any(path == folder or path.startswith(folder.rstrip(os.sep) + os.sep) for folder in folders)


def database_file(database: Any) -> str | None:
    """Return the file that `sqlite3.connect(database)` opens, or None for a database in memory."""
    name = os.fsdecode(database)
    if name.startswith("file:"):
        parts = urlsplit(name)
        name = "" if parse_qs(parts.query).get("mode") == ["memory"] else unquote(parts.path)
    return None if name in ("", ":memory:") else name


def _database_at(database: Any, file: str) -> str:
    """Point `database` at another file. A URI keeps its options."""
    uri, mark, query = os.fsdecode(database).partition("?")
    return f"file:{quote(file)}{mark}{query}" if uri.startswith("file:") else file


def _access_by_mode(mode: str = "r", *args: Any, **kwargs: Any) -> Access:
    return "change" if set(mode) & set("wax+") else "read"


def _access_by_flags(flags: int, *args: Any, **kwargs: Any) -> Access:
    return "change" if flags & WRITING else "read"
