"""What the wrappers of Python's file functions have in common."""

import functools
import os
from collections.abc import Callable
from typing import Any
from urllib.parse import parse_qs, quote, unquote, urlsplit

PATH_KEYWORDS = ("file", "path", "src", "dst", "database")
SQLITE_SIDE_FILES = ("-wal", "-shm", "-journal")


def like_built_in(wrapper: Callable[..., Any], built_in: Any) -> Any:
    """A partial, like the built-in that it replaces, does not bind when a class keeps it."""
    return functools.update_wrapper(functools.partial(wrapper), built_in)


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip(os.sep) + os.sep)


def database_file(database: Any) -> str | None:
    """The file that `sqlite3.connect(database)` opens, or None for one in memory."""
    name = os.fsdecode(database)
    if name.startswith("file:"):
        parts = urlsplit(name)
        name = "" if parse_qs(parts.query).get("mode") == ["memory"] else unquote(parts.path)
    return None if name in ("", ":memory:") else name


def database_at(database: Any, file: str) -> str:
    """`database` with another `file`, and with the options that it has if it is a URI."""
    uri, mark, query = os.fsdecode(database).partition("?")
    return f"file:{quote(file)}{mark}{query}" if uri.startswith("file:") else file
