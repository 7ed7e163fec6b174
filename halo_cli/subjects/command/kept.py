"""Tell from the files that a program wrote in its sandbox which of them it keeps."""

import os
import re
from collections.abc import Iterable, Sequence, Set
from pathlib import Path

from halo_plugin.isolation.copying import with_side_files

_CACHES = {"__pycache__", ".cache", ".npm", "node_modules"}
# In a home folder, each program has a folder of its own inside these.
_SHARED_BY_PROGRAMS = (".config", ".local/share", ".local/state", ".local")


def spelled(path: Path, case: Path | None) -> str:
    """Write a path for case.yaml, so that the case can move with its project, or to another home."""
    if case:
        case = case.resolve()
        if path.is_relative_to(Path.cwd()) and case.is_relative_to(Path.cwd()) and Path.cwd() != Path.home():
            return os.path.relpath(path, case)
    return str("~" / path.relative_to(Path.home()) if path.is_relative_to(Path.home()) else path)


def kept_places(written: Sequence[Sequence[str]], said: Set[str]) -> list[Path]:
    """`written` has the paths that each trial wrote. Where a name may differ by trial, its folder counts.

    A name may differ if it has a digit, or one of the words that the user or the model has `said`.
    """
    trials = [set(map(Path, filter(_is_kept, paths))) for paths in written]

    def is_fixed(path: Path) -> bool:
        writers = sum(any(other.is_relative_to(path) for other in trial) for trial in trials)
        words = re.findall(r"[^\W_]+", path.stem.casefold())
        is_plain = said.isdisjoint(words) and not re.search(r"\d", path.stem)
        return path.exists() or writers > 1 or (is_plain and is_fixed(path.parent))

    paths = set().union(*trials)
    # A folder that is new comes with the files in it, and those say more.
    files = paths - {folder for path in paths for folder in path.parents}
    places = {next(filter(is_fixed, (file, *file.parents))) for file in files}
    side_files = {Path(side) for place in places for side in with_side_files(str(place))[1:]}
    return sorted(place for place in places - side_files if place in files or not is_wide(place))


def own_folders(command: Sequence[str], written: Sequence[str]) -> list[Path]:
    """List the folders in which a program wrote, and those in the home folder that are named after it."""
    folders = [_own_folder(Path(path)) for path in written if _is_kept(path)]
    names = {Path(word).stem.casefold() for word in command[:3]} - {""}
    for pattern in (".*", ".config/*", "Library/Application Support/*"):
        named = sorted(Path.home().glob(pattern))
        folders += [path for path in named if names.intersection(re.split(r"[._-]", path.name.casefold()))]
    return [folder for folder in dict.fromkeys(folders) if folder and os.path.isdir(folder)]


def state_for(places: Iterable[Path], written: Sequence[Sequence[str]]) -> list[Path]:
    """Choose the paths of which trials get a copy: a program's own folder if there is one, else the file."""
    changed = [Path(path) for paths in written for path in paths if _is_kept(path) and os.path.exists(path)]
    chosen = {_own_folder(path) or path for path in (*places, *changed)}
    return sorted(path for path in chosen if not chosen.intersection(path.parents))


def _is_kept(path: str) -> bool:
    return os.path.exists(path) or not _CACHES.intersection(Path(path).parts)


def is_wide(folder: Path) -> bool:
    """Whether the folder holds far more than one program's files."""
    shared = [Path.home() / name for name in _SHARED_BY_PROGRAMS]
    return len(folder.parts) <= 2 or any(each.is_relative_to(folder) for each in (Path.cwd(), *shared))


def _own_folder(path: Path) -> Path | None:
    """Return the outermost folder above the path that is hidden or new, and so belongs to the program."""
    for folder in reversed(path.parents):
        in_shared = any(folder.parent == Path.home() / name for name in _SHARED_BY_PROGRAMS)
        if (folder.name.startswith(".") or in_shared or not folder.exists()) and not is_wide(folder):
            return folder
    return None
