"""The cache of converted models and pinned file lists, shared by all of the user's runs."""

import shutil
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from halo_cli.base.errors import Stopped
from halo_plugin.spans.private import private_folder

# Part of the path, so that versions of HALO that convert differently never read each other's files.
FORMAT = 1


def cache_folder() -> Path:
    return user_cache_path("halo", appauthor=False) / f"models-{FORMAT}"


def build_once(folder: Path, fill: Callable[[Path], object]) -> Path:
    """Return `folder`. If it is missing, one process fills a draft and renames it while the others wait."""
    if folder.is_dir():
        return folder
    draft = folder.with_name(f"{folder.name}.draft")
    try:
        private_folder(folder.parent)
        with FileLock(folder.with_name(f"{folder.name}.lock")):
            if not folder.is_dir():
                shutil.rmtree(draft, ignore_errors=True)  # left by a process that was killed
                try:
                    fill(private_folder(draft))
                    draft.rename(folder)
                finally:
                    shutil.rmtree(draft, ignore_errors=True)
    except OSError as error:
        raise Stopped(f"Cannot write {folder}: {error}. Check the disk's free space and rights.") from error
    return folder
