"""Decide which file a trial's path leads to: the real one, or a private copy that is made at its first write.

A path means the same in the private tree as outside it. So ~/notes.db leads to the same copy whether the
agent builds it from $HOME, which lies in the tree, or has the real path in its settings.
"""

import contextlib
import errno
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import NoReturn

from halo_cli.sandbox.messages import Layout
from halo_cli.sandbox.namespaces.writes import differs
from halo_cli.sandbox.tree import TREE, PrivateTree
from halo_plugin.isolation.files import is_within
from halo_plugin.isolation.folders import remove

_MOST_LINKS = 8


class Overlay:
    """Apart from private files, the tree holds empty placeholders. They serve only to list a folder."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._tree = PrivateTree(os.path.join(layout.private, TREE), layout.copies)
        self._state = dict(layout.copies)
        for real in layout.copies:
            # The snapshot has the folders above the state, even those that the machine lacks.
            for folder in map(str, Path(real).parents):
                if not os.path.lexists(folder):
                    self._state[folder] = self._tree.place_of(folder)
        self._shared_folders = list(filter(os.path.isdir, layout.shared))
        self._imported = self._state
        self.renew()

    def renew(self, *, keep_as_imported: bool = False, forget_imported: bool = False) -> None:
        """Forget what has been written. HALO itself resets the files."""
        if keep_as_imported:
            self._imported = self._private
        if forget_imported:
            self._imported = self._state
        # The place of each real path that is private, with all below it. A missing place is a deleted file.
        self._private: dict[str, str] = dict(self._imported)
        self._above_private = set(map(os.path.dirname, self._private))
        # Real paths with which the trial tried something that cannot be redirected.
        self.denied: set[str] = set()

    def resolve(self, path: str, *, follows_links: bool) -> tuple[str, bool]:
        """Return the file that an absolute path means, and whether the kernel would find another."""
        is_redirected = False
        meant = self._meaning_of(path)
        for _ in range(_MOST_LINKS):
            is_redirected = is_redirected or meant != path
            path = _without_links(meant, follows_links)
            if (meant := self._meaning_of(path)) == path:
                return path, is_redirected
        raise OSError(errno.ELOOP, path)

    def is_writable(self, resolved: str) -> bool:
        return is_within(resolved, *self._layout.shared)

    def needs_supervisor(self, resolved: str) -> bool:
        """Landlock cannot let a trial make or replace an allowed path, but only use one that exists."""
        if is_within(resolved, self._layout.private):
            return False
        return not is_within(resolved, *self._shared_folders)

    def to_read(self, resolved: str, *, lists: bool) -> str:
        """A real folder with a private entry is shown as its place in the tree."""
        if resolved not in self._above_private or not os.path.isdir(resolved):
            return resolved
        place = self._make_folder(resolved)
        if lists:
            self._add_placeholders(resolved)
        return place

    def to_change(self, resolved: str, *, removes: bool = False) -> str:
        """Make a private copy if there is none yet, and return its place. Raises the call's OSError."""
        folder = os.path.dirname(resolved)
        if self.is_writable(resolved):
            if resolved in self._layout.shared:
                os.makedirs(folder, exist_ok=True)
            return resolved
        is_link = os.path.islink(resolved)
        if os.path.isdir(resolved) and not is_link:
            if removes:
                self.deny(resolved)
            return self._make_folder(resolved)
        exists = os.path.lexists(resolved)
        if not os.path.isdir(folder):
            raise OSError(errno.ENOENT, folder)
        may_change = (is_link or os.path.isfile(resolved)) if exists else os.access(folder, os.W_OK)
        if not may_change or "__pycache__" in resolved:
            raise OSError(errno.EACCES, resolved)
        self._make_folder(folder)
        place = self._tree.place_of(resolved)
        remove(place)
        if exists:
            shutil.copy2(resolved, place, follow_symlinks=False)
        self._private[resolved] = place
        self._above_private.add(folder)
        return place

    def prepare_to_enter(self, path: str, resolved: str) -> None:
        """Let the kernel itself find a folder, program or socket by `path`. Raises the call's OSError."""
        os.stat(resolved)
        named = os.path.normpath(path)
        real = self._tree.real_path(named)
        if real == named:
            # A real folder will do, since each path in it is redirected. A real socket will not.
            if not os.path.exists(path) or (
                Path(resolved).is_socket() and not os.path.samefile(path, resolved)
            ):
                self.deny(real)
        elif self._private_place(real) == named:
            return
        elif os.path.isdir(resolved):
            self._make_folder(real)
        else:
            self._make_folder(os.path.dirname(real))
            remove(named)
            os.symlink(resolved, named)

    def prepare_to_bind(self, path: str, resolved: str) -> None:
        """Only the process itself can make a socket, so its path must lead to a place where it may write."""
        place = self.to_change(resolved)
        if _without_links(path, False) != place:
            self.deny(os.path.dirname(self._tree.real_path(path)))

    def deny(self, real: str) -> NoReturn:
        self.denied.add(real)
        raise OSError(errno.EACCES, real)

    def has_written(self) -> bool:
        return len(self._private) > len(self._state)

    def writes(self) -> tuple[list[str], list[str]]:
        """Return the real files that were changed or deleted, and the files that were made."""
        changed: list[str] = []
        new: list[str] = []
        for real in self._private.keys() - self._state.keys():
            place = self._private[real]
            if not os.path.lexists(real):
                new += map(self._tree.real_path, _files_at(place))
            elif not os.path.lexists(place) or differs(place, os.lstat(place), real):
                changed.append(real)
        return sorted(changed), sorted(new)

    def _meaning_of(self, path: str) -> str:
        named = os.path.normpath(path)
        place = self._private_place(self._tree.real_path(named))
        if place is None:
            return self._tree.real_path(path)
        return path if place == named else place

    def _private_place(self, real: str) -> str | None:
        if is_within(real, self._layout.folder):
            return None
        above = real
        while above and above not in self._private:
            above = above.rpartition("/")[0]
        if not above or (above not in self._layout.copies and self.is_writable(real)):
            return None
        return self._private[above] + real.removeprefix(above)

    def _make_folder(self, real: str) -> str:
        """Make a folder's place. A link on the way is replaced, since it would lead out of the tree."""
        place = self._tree.place_of(real)
        if real != "/":
            self._make_folder(os.path.dirname(real))
        if os.path.islink(place) or not os.path.isdir(place):
            remove(place)
            os.mkdir(place)
        return place

    def _add_placeholders(self, folder: str) -> None:
        state = [real for real in self._state if os.path.dirname(real) == folder]
        for real in [*(os.path.join(folder, name) for name in os.listdir(folder)), *state]:
            shown, place = self._private.get(real, real), self._tree.place_of(real)
            if shown == place:
                continue
            with contextlib.suppress(FileExistsError):
                if os.path.islink(shown):
                    os.symlink("placeholder", place)
                elif os.path.isdir(shown):
                    os.mkdir(place)
                elif os.path.exists(shown):
                    os.mknod(place)


def _without_links(path: str, follows_last: bool) -> str:
    """Do as `os.path.realpath`, but let the kernel do the work. This runs for each file that is opened."""
    folder, _, name = path.rpartition("/")
    is_plain_name = name not in ("", ".", "..")
    if is_plain_name and not (follows_last and os.path.islink(path)):
        return os.path.join(_without_links(f"{folder}/", True), name)
    try:
        descriptor = os.open(path, os.O_PATH)
    except OSError:
        return os.path.realpath(path)
    try:
        return os.readlink(f"/proc/self/fd/{descriptor}")
    finally:
        os.close(descriptor)


def _files_at(place: str) -> Iterator[str]:
    if os.path.islink(place) or os.path.isfile(place):
        yield place
        return
    for folder, _, names in os.walk(place):
        yield from (os.path.join(folder, name) for name in names if "__pycache__" not in folder)
