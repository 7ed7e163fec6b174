"""The private folders in which trials run, with their copies of the case's `state:`."""

import os
import shutil
import stat
from pathlib import Path
from typing import Any

from halo_cli.case.model import Case, in_case
from halo_plugin.isolation.copying import SIDE_FILES, copy_at_rest

_ATTEMPTS = 20


def state_places(case: Case) -> dict[Path, Path]:
    """Map each `state:` path to the place of its copy in a trial's private folder."""
    places: dict[Path, Path] = {}
    reals = sorted({Path(os.path.abspath(in_case(case.folder, entry))) for entry in case.settings.state})
    for index, real in enumerate(reals):
        if any(real.is_relative_to(outer) for outer in places):
            continue
        if real.is_relative_to(case.folder):
            places[real] = "work" / real.relative_to(case.folder)
        else:
            places[real] = Path("state", str(index), real.name)
    return places


class Scratch:
    """One worker's folder. Its paths stay the same from trial to trial, since an import may keep them."""

    def __init__(self, folder: Path, places: dict[Path, Path]) -> None:
        self.folder = folder
        self.private = folder / "trial"
        self.work = self.private / "work"
        self.temporary = self.private / "tmp"
        self.report = folder / "report.jsonl"
        self.printed = folder / "printed.txt"
        self.copies = {
            spelling: str(self.private / place)
            for real, place in places.items()
            for spelling in (str(real), os.path.realpath(real))
        }
        self._template = folder / "template"

    def fill(self, source: Path) -> None:
        """Let each trial start from a copy of `source`."""
        remove(self._template)
        shutil.copytree(source, self._template, symlinks=True)

    def reset(self) -> None:
        if not (_is_bare(self.private) and _is_bare(self._template)):
            remove(self.private)
            shutil.copytree(self._template, self.private, symlinks=True)
        self.clear_report()

    def clear_report(self) -> None:
        for file in (self.report, self.printed):
            file.write_bytes(b"")


def _is_bare(private: Path) -> bool:
    """Whether the folder holds no file. Most agents write none, and then it need not be made again."""
    try:
        folders = sorted(os.listdir(private))
        return folders == ["tmp", "work"] and not any(os.listdir(private / name) for name in folders)
    except OSError:
        return False


def snapshot_state(places: dict[Path, Path], folder: Path) -> None:
    """Copy the state once, so that every trial starts from the same one while daily use goes on."""
    for name in ("work", "tmp"):
        (folder / name).mkdir(parents=True)
    for real, place in places.items():
        (folder / place).parent.mkdir(parents=True, exist_ok=True)
        if real.is_dir():
            # Links are followed: a link in the copy would lead back to the real file.
            shutil.copytree(
                real,
                folder / place,
                ignore=shutil.ignore_patterns("*-shm", *(f"*{suffix}" for suffix in SIDE_FILES)),
                copy_function=copy_at_rest,
                ignore_dangling_symlinks=True,
                dirs_exist_ok=True,
            )
        else:
            copy_at_rest(str(real), str(folder / place))


def remove(folder: Path) -> None:
    """Remove the folder, even if the agent has made parts of it read-only."""

    def unlock(_: Any, path: str, __: Any) -> None:
        for each in (os.path.dirname(path), path):
            if Path(each).is_relative_to(folder) and os.path.exists(each) and not os.path.islink(each):
                os.chmod(each, stat.S_IRWXU)

    for _ in range(_ATTEMPTS):
        if not folder.exists():
            return
        shutil.rmtree(folder, onerror=unlock)
    shutil.rmtree(folder)
