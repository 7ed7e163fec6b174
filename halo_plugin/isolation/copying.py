"""Copy a file that may be a database in use."""

import errno
import os
import shutil
import stat
from contextlib import suppress
from pathlib import Path

# What SQLite and DuckDB keep beside a database. SQLite also keeps an index, `-shm`, which it rebuilds.
SIDE_FILES = ("-wal", "-journal", ".wal")
_ATTEMPTS = 20


def with_side_files(path: str) -> list[str]:
    return [path + suffix for suffix in ("", "-shm", *SIDE_FILES)]


def copy_at_rest(source: str, target: str) -> None:
    """Copy a file's bytes, and retry if it changed meanwhile. Opening a live database would alter it."""
    source = os.path.realpath(source)
    if not os.path.isfile(source):
        return
    for _ in range(_ATTEMPTS):
        before = _versions(source)
        with suppress(FileNotFoundError):
            for suffix in ("", *SIDE_FILES):
                Path(target + suffix).unlink(missing_ok=True)
                if suffix in before:
                    shutil.copy2(source + suffix, target + suffix)
            if _versions(source) == before:
                return
    advice = "It kept changing while it was copied. Pause what writes to it, and try again."
    raise OSError(errno.EBUSY, advice, source)


def _versions(path: str) -> dict[str, tuple[int, int]]:
    versions = {}
    for suffix in ("", *SIDE_FILES):
        with suppress(FileNotFoundError):
            status = os.stat(path + suffix)
            if stat.S_ISREG(status.st_mode):
                versions[suffix] = (status.st_size, status.st_mtime_ns)
    return versions
