"""Remove the folders in which trials ran."""

import contextlib
import os
import shutil
import stat
from collections.abc import Callable
from pathlib import Path
from typing import Any

_ATTEMPTS = 20


def remove(path: str | Path) -> None:
    """Remove a file or folder if it exists, even if the agent has made parts of it read-only."""

    def unlock(_: Callable[..., Any], failed: str, __: Any) -> None:
        for entry in (os.path.dirname(failed), failed):
            if Path(entry).is_relative_to(path) and os.path.exists(entry) and not os.path.islink(entry):
                os.chmod(entry, stat.S_IRWXU)

    if os.path.islink(path) or not os.path.isdir(path):
        Path(path).unlink(missing_ok=True)
        return
    for _ in range(_ATTEMPTS):
        shutil.rmtree(path, onerror=unlock)
        if not os.path.exists(path):
            return
    shutil.rmtree(path)


def remove_scratch(folder: str) -> None:
    """Remove a worker's scratch folder. The last worker also removes the run's folder around it."""
    with contextlib.suppress(OSError):
        remove(folder)
        os.rmdir(os.path.dirname(folder))
