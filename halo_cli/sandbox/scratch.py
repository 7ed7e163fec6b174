"""The private folder in which a worker's trials run, with their copy of the case's `state:`."""

import contextlib
import os
import shutil
from pathlib import Path

from halo_cli.sandbox.copies import FolderCopy
from halo_cli.sandbox.tree import TREE, PrivateTree


class Scratch:
    """One worker's folder. Its paths stay the same from trial to trial, since an import may keep them."""

    def __init__(
        self, folder: Path, places: dict[Path, Path], snapshot: Path, own: Path | None = None
    ) -> None:
        """A worker that is forked from a template has its files in `own`, and sees them at `folder`."""
        self.folder, self.own = folder, own or folder
        self.private = folder / "trial"
        self.work = self.private / "work"
        self.temporary = self.private / "tmp"
        self.report = self.own / "report.jsonl"
        self.printed = self.own / "printed.txt"
        self.copies = {
            spelling: str(self.private / place)
            for real, place in places.items()
            for spelling in (str(real), os.path.realpath(real))
        }
        self.tree = PrivateTree(str(self.private / TREE), self.copies)
        self.own_private = self.own / self.private.name
        # The worker's own files, by the paths under which it finds them.
        written = (self.own_private, self.report, self.printed)
        self.own_files = {str(folder / path.name): str(path) for path in written}
        self._snapshot = self._start = FolderCopy(snapshot, self.own_private)
        self.reset()
        self._size_at_start = _size_of(self.own_private)

    def start_from_snapshot(self) -> None:
        self._start = self._snapshot
        self.reset()

    def start_from_here(self) -> None:
        """Let each trial start from the files as they are, which an import has changed."""
        imported = self.own / "imported"
        FolderCopy(self.own_private, imported).update()
        self._start = FolderCopy(imported, self.own_private)

    def reset(self) -> None:
        self._start.update()
        self.clear_report()

    def clear_report(self) -> None:
        for file in (self.report, self.printed):
            file.write_bytes(b"")

    def growth(self) -> int:
        """Return how many bytes the agent has added."""
        return _size_of(self.own_private) - self._size_at_start

    def free_space(self) -> int:
        return shutil.disk_usage(self.folder).free


def _size_of(folder: str | Path) -> int:
    """Count only what is on the disk: some databases reserve a huge file and leave it empty."""
    size = 0
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                size += _size_of(entry.path)
            else:
                status = entry.stat(follow_symlinks=False)
                size += status.st_size if os.name == "nt" else status.st_blocks * 512
    return size
