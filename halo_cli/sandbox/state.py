"""A case's `state:` and `hide:`: where their copies lie, and the snapshot from which every trial starts."""

import os
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

from halo_cli.base.errors import BadInput
from halo_cli.base.files import digest
from halo_cli.case.model import Case
from halo_cli.sandbox.copies import FolderCopy, is_sqlite_index
from halo_cli.sandbox.tree import TREE
from halo_plugin.isolation.copying import copy_at_rest, with_side_files
from halo_plugin.isolation.folders import remove


def state_places(case: Case) -> dict[Path, Path]:
    """Map each `state:` and `hide:` path to the place of its copy in a trial's private folder."""
    places: dict[Path, Path] = {}
    reals = _paths(case, [*case.settings.state, *case.settings.hide])
    for real in sorted(reals, key=os.path.realpath):
        if any(_lies_in(real, outer) for outer in places):
            continue
        # An entry starts in an empty folder, and finds the state of the case's folder there.
        if real.is_relative_to(case.folder) and case.kind != "command":
            places[real] = "work" / real.relative_to(case.folder)
        else:
            places[real] = Path(TREE, *real.resolve().parts[1:])
    return places


def state_files(case: Case) -> Iterator[Path]:
    """List the real files of which trials get a copy."""
    hidden = _paths(case, case.settings.hide)
    for real in _paths(case, case.settings.state):
        for file in real.rglob("*") if real.is_dir() else map(Path, with_side_files(str(real))):
            is_hidden = any(map(file.is_relative_to, hidden))
            if not is_hidden and file.is_file() and not is_sqlite_index(file.parent, file.name):
                yield file


def copied_files(real: Path, copy: Path) -> Iterator[tuple[Path, Path]]:
    """Yield the real path and the copy of each file and folder that a snapshot has for one entry."""
    for path in [copy, *copy.rglob("*")] if copy.is_dir() else map(Path, with_side_files(str(copy))):
        if path.exists():
            yield Path(str(real) + str(path).removeprefix(str(copy))), path


def snapshot_for_run(case: Case, temporary: Path, kept: Path | None, sent: Mapping[str, Path] = {}) -> Path:
    """Return the run's snapshot. A new one is taken in `temporary`, and moved into `kept` if that is given.

    It is not taken there at once, since the run folder may itself lie in the state.
    """
    places = state_places(case)
    if kept is None or not places:
        _take_snapshot(case, temporary, sent)
        return temporary
    # A case that has moved, or lists other paths, must not get a snapshot that lacks them.
    snapshot = kept / digest([list(map(str, places.values())), case.settings.hide])[:16]
    if not snapshot.exists():
        _take_snapshot(case, temporary, sent)
        kept.mkdir(mode=0o700, exist_ok=True)
        remove(kept / "unfinished")
        shutil.move(temporary, kept / "unfinished")
        (kept / "unfinished").rename(snapshot)
    return snapshot


def _take_snapshot(case: Case, folder: Path, sent: Mapping[str, Path]) -> None:
    """Copy the state once, so that every trial starts from the same one while daily use goes on.

    On a cluster's worker, `sent` says where the files of each entry lie. This machine's own are not read.
    """
    sources = {_paths(case, [entry])[0]: source for entry, source in sent.items()}
    for name in ("work", "tmp"):
        (folder / name).mkdir(parents=True)
    if case.kind == "command":
        folder.joinpath(TREE, *Path.home().resolve().parts[1:]).mkdir(parents=True)
    hidden = _paths(case, case.settings.hide)
    for real, place in state_places(case).items():
        if _lies_in(folder, real):
            raise BadInput(
                f"{case.where('state')}: {real} holds the folder in which HALO makes its copies. "
                "Name only the agent's own files, or set TMPDIR to a folder elsewhere."
            )
        copy = folder / place
        copy.parent.mkdir(parents=True, exist_ok=True)
        source = sources.get(real, real)
        if any(_lies_in(real, path) for path in hidden):
            if source.is_dir():
                copy.mkdir(exist_ok=True)
        elif source.is_dir():
            FolderCopy(source, copy, from_daily_use=True).update_until_at_rest()
            for path in hidden:
                if _lies_in(path, real):
                    _empty(copy / _relative(path, real))
        else:
            copy_at_rest(str(source), str(copy))


def _paths(case: Case, entries: list[str]) -> list[Path]:
    return sorted({case.path_of(entry) for entry in entries})


def _lies_in(path: Path, folder: Path) -> bool:
    return path.is_relative_to(folder) or path.resolve().is_relative_to(folder.resolve())


def _relative(path: Path, folder: Path) -> Path:
    if path.is_relative_to(folder):
        return path.relative_to(folder)
    return path.resolve().relative_to(folder.resolve())


def _empty(copy: Path) -> None:
    if copy.is_dir():
        remove(copy)
        copy.mkdir()
        return
    for file in filter(os.path.isfile, with_side_files(str(copy))):
        remove(file)
