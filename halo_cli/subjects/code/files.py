"""Digests of the agent's own files: the case's code and state, and whatever else a trial reads."""

import contextlib
import importlib.util
import os
import threading
from collections.abc import Iterable
from pathlib import Path

from halo_cli.base.files import file_digest
from halo_cli.case.code import case_files
from halo_cli.case.model import Case
from halo_cli.subjects.code.environment import permissions
from halo_cli.subjects.code.scratch import state_places

_SYSTEM = ("/proc", "/sys", "/dev", "/etc", "/run", "/usr/share", "/usr/lib", "/private/etc", "/System")


class CodeFiles:
    """Collects file digests from any thread. A file inside the case is named relative to its folder."""

    def __init__(self, case: Case) -> None:
        self._folder = case.folder
        self._ignored = [*map(Path, _SYSTEM), *map(Path, permissions(case).paths)]
        self._seen: set[str] = set()
        self._digests: dict[str, str] = {}
        self._lock = threading.Lock()
        self.add(map(str, case_files(case.folder)))
        for real in state_places(case):
            files = real.rglob("*") if real.is_dir() else [real, Path(f"{real}-wal")]
            self.add(str(file) for file in files if not file.name.endswith("-shm"))

    def ignore(self, folder: Path) -> None:
        self._ignored.append(folder)

    def add(self, paths: Iterable[str]) -> None:
        with self._lock:
            for path in set(paths) - self._seen:
                self._seen.add(path)
                file = _source_of(path)
                if any(file.is_relative_to(folder) for folder in self._ignored):
                    continue
                if found := file_digest(file):
                    name = file.relative_to(self._folder) if file.is_relative_to(self._folder) else file
                    self._digests.setdefault(name.as_posix(), found)

    def digests(self) -> dict[str, str]:
        with self._lock:
            return dict(self._digests)


def _source_of(path: str) -> Path:
    with contextlib.suppress(ValueError):
        if f"__pycache__{os.sep}" in path:
            return Path(importlib.util.source_from_cache(path))
    return Path(path)
