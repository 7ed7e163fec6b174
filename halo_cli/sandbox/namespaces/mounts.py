"""The kinds of mount from which a sandbox's view of the files is made."""

import contextlib
import itertools
import os
import shutil
import stat
from dataclasses import dataclass

from halo_cli.sandbox import linux

# These are relative to the supervisor's working folder, so that mount options need no escaping.
ROOT, FIXED, WRITTEN = "root", "fixed", "written"
_numbers = itertools.count()


@dataclass
class Bind:
    """Shows the file or folder `source` at `path`."""

    path: str
    source: str
    read_only: bool = False

    def mount(self) -> None:
        try:
            self._inode = os.stat(self.source).st_ino
            linux.bind(self.source, ROOT + self.path, read_only=self.read_only)
        except OSError:
            # What the user cannot read, or has just deleted, stays empty.
            if not self.read_only:
                raise

    def is_stale(self) -> bool:
        """Whether the source has been replaced, so that the mount shows one that is deleted."""
        if self.read_only or not os.path.exists(self.source):
            return False
        return os.stat(self.source).st_ino != self._inode


@dataclass
class Kernel:
    """A file system of the kernel's own, such as /proc."""

    path: str
    kind: str
    options: str = ""
    flags: int = 0

    def mount(self) -> None:
        linux.mount(self.kind, ROOT + self.path, self.options, self.flags)


class Overlay:
    """Shows a folder, and sends all writes to a private one. From the top, its layers are:

    - `upper`: what the current trial has written;
    - `imported`: what the agent's import wrote, which each forked trial starts with;
    - `given`: what HALO adds or hides, and the bytecode of installed packages;
    - the real folder, unless `shows_real` is false.
    """

    def __init__(self, path: str, *, shows_real: bool = True) -> None:
        self.path = path
        self.shows_real = shows_real
        # Whether `given` holds state, so that the real folder must never be shown in the overlay's place.
        self.holds_state = False
        self.given = _new_folder(FIXED)
        self.imported: str | None = None
        self.upper: str | None = None
        self._work = ""

    def mount(self) -> None:
        """Mount the overlay with an empty upper layer."""
        for used in filter(None, (self.upper, self._work)):
            _discard(used)
        self.upper, self._work = _new_folder(WRITTEN), _new_folder(WRITTEN)
        copy_permissions(self.path, self.upper)
        try:
            self._mount_layers()
        except OSError:
            if self.holds_state or not self.shows_real:
                raise
            # Some file systems, such as FAT, cannot be a layer.
            Bind(self.path, self.path, read_only=True).mount()

    def is_written(self) -> bool:
        return bool(self.upper and os.listdir(self.upper))

    def keep_as_imported(self) -> None:
        self.imported, self.upper = self.upper, None

    def forget_imported(self) -> None:
        if self.imported:
            shutil.rmtree(self.imported)
        self.imported = None

    def place_for(self, path: str) -> str:
        """Return where `path` belongs in the `given` layer, and make the folders above it."""
        place, real = self.given, self.path
        for name in os.path.relpath(path, self.path).split(os.sep):
            if not os.path.isdir(place):
                os.mkdir(place)
                copy_permissions(real, place)
            place, real = os.path.join(place, name), os.path.join(real, name)
        return place

    def _mount_layers(self) -> None:
        with contextlib.ExitStack() as stack:
            lower = [self.imported, self.given] if self.imported else [self.given]
            if self.shows_real:
                real = os.open(self.path, os.O_PATH)
                stack.callback(os.close, real)
                lower.append(f"/proc/self/fd/{real}")
            layers = f"lowerdir={':'.join(lower)},upperdir={self.upper},workdir={self._work}"
            linux.mount("overlay", ROOT + self.path, f"{layers},userxattr,index=off")


Mount = Bind | Kernel | Overlay


def copy_permissions(real: str, copy: str) -> None:
    """Copy the mode, and the owner where that is possible: only root's sandbox knows other users."""
    with contextlib.suppress(OSError):
        status = os.stat(real)
        os.chmod(copy, stat.S_IMODE(status.st_mode))
        os.chown(copy, status.st_uid, status.st_gid)


def _discard(layer: str) -> None:
    """Empty each file first. If the worker still uses the old mount, a removed file would keep its room."""
    for _, _, names, folder in os.fwalk(layer):
        for name in names:
            if stat.S_ISREG(os.lstat(name, dir_fd=folder).st_mode):
                with contextlib.suppress(OSError):
                    os.close(os.open(name, os.O_WRONLY | os.O_TRUNC | os.O_NOFOLLOW, dir_fd=folder))
    shutil.rmtree(layer)


def _new_folder(parent: str) -> str:
    folder = f"{parent}/{next(_numbers)}"
    os.mkdir(folder)
    return folder
