"""Identify the code under test: digests of the agent's files, and the commit of its checkout."""

import contextlib
import importlib.util
import os
import subprocess
import threading
from collections.abc import Iterable
from pathlib import Path

from halo_cli.base.files import file_digest
from halo_cli.base.records import Checkout
from halo_cli.base.wording import first_listed
from halo_cli.case.code import case_files
from halo_cli.case.model import Case, Source
from halo_cli.sandbox.permissions import permissions
from halo_cli.sandbox.state import copied_files, state_places
from halo_plugin.isolation.policies import original_folder

_SYSTEM = ("/proc", "/sys", "/dev", "/etc", "/run", "/usr/share", "/usr/lib", "/private/etc", "/System")


class CodeFiles:
    """Collects file digests from any thread. A file inside the case is named relative to its folder."""

    def __init__(self, case: Case, snapshot: Path, originals: Path, run_folder: Path) -> None:
        """Trials get some files from the `snapshot` or a replay's `originals`. Daily use may change those."""
        self._folder, self._originals = case.folder, originals
        self._ignored = [*map(Path, _SYSTEM), *map(Path, permissions(case).paths), originals, run_folder]
        self._seen: set[str] = set()
        self._digests: dict[str, str] = {}
        self._lock = threading.Lock()
        for real, place in state_places(case).items():
            self._ignored += [real, real.resolve()]
            for file, copy in copied_files(real, snapshot / place):
                self._add_digest(file, copy)
        self.add(map(str, case_files(case.folder)))

    def add(self, paths: Iterable[str]) -> None:
        with self._lock:
            for path in set(paths) - self._seen:
                self._seen.add(path)
                file = _source_of(path)
                if any(file.is_relative_to(folder) for folder in self._ignored):
                    continue
                if not os.path.isdir(original_folder(str(self._originals), path)):
                    self._add_digest(file, file)

    def _add_digest(self, file: Path, copy: Path) -> None:
        if found := file_digest(copy):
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


def describe_source(source: Source) -> Checkout:
    """Ask git for the checkout's commit, and for the files that differ from it."""
    top = _git(source.path, "rev-parse", "--show-toplevel")
    # An unpacked copy inside some other repository, such as HALO's, must not borrow that one's commit.
    if not top or not _git(source.path, "ls-files"):
        return Checkout(commit=None, changed=[])
    status = _git(source.path, "status", "--porcelain", ".") or ""
    changed = [line[3:] for line in status.splitlines() if "__pycache__" not in line]
    commit = (_git(source.path, "rev-parse", "HEAD") or "").strip()
    return Checkout(commit=commit or None, changed=changed)


def source_warnings(source: Source) -> list[str]:
    found = describe_source(source)
    warnings = []
    if source.commit and not found.commit:
        warnings.append(
            f"The source is not a git checkout, so it may differ from the pinned {source.commit[:12]}."
        )
    elif source.commit and found.commit and not found.commit.startswith(source.commit.lower()):
        warnings.append(f"The source is at commit {found.commit[:12]}, not the pinned {source.commit[:12]}.")
    if changed := found.changed:
        warnings.append(f"The source has changes that are not committed: {first_listed(changed, 3)}.")
    return warnings


def _git(folder: Path, *arguments: str) -> str | None:
    # Without this, `git status` rewrites the index.
    variables = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    variables["GIT_OPTIONAL_LOCKS"] = "0"
    try:
        done = subprocess.run(["git", "-C", folder, *arguments], capture_output=True, env=variables)
    except FileNotFoundError:
        return None
    return done.stdout.decode(errors="replace") if done.returncode == 0 else None
