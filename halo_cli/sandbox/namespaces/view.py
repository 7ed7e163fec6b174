"""The files as a trial sees them: the machine's own behind overlays, its state, and what the case allows."""

import os
import shutil
import stat
from collections.abc import Iterator
from pathlib import Path

from halo_cli.sandbox import linux
from halo_cli.sandbox.messages import Layout
from halo_cli.sandbox.namespaces.machine import Machine, read_mount_points
from halo_cli.sandbox.namespaces.mounts import (
    FIXED,
    ROOT,
    WRITTEN,
    Bind,
    Mount,
    Overlay,
    copy_permissions,
)
from halo_cli.sandbox.namespaces.writes import keep_bytecode, writes_in
from halo_plugin.isolation.files import is_within

# An overlay copies a whole file when a trial opens it to write. So a larger one is linked to its copy.
_LARGEST_FILE_IN_A_LAYER = 8 * 10**6


class View:
    """Builds the view in the supervisor's mount namespace. Later changes propagate to the worker's."""

    def __init__(self, layout: Layout, hosts_file: str) -> None:
        self._layout = layout
        linux.set_propagation("/", linux.PRIVATE | linux.RECURSIVE)
        self._base = os.path.join(layout.folder, "sandbox")
        mount_points = list(read_mount_points())
        for path, source in layout.own_files.items():
            linux.bind(source, path)
        self._make_base()
        machine = Machine(mount_points)
        self._mounts = {mount.path: mount for mount in machine.mounts if not self._is_replaced(mount.path)}
        run_folder = os.path.dirname(layout.folder)
        self._mounts[run_folder] = Overlay(run_folder, shows_real=False)
        # An allowed path that does not exist yet can be bound only once a trial has made it.
        self._awaited = [path for path in layout.shared if not os.path.exists(path)]
        self._mounts |= {path: Bind(path, path) for path in layout.shared if path not in self._awaited}
        self._add_hosts_file(hosts_file)
        folders = {real: copy for real, copy in layout.copies.items() if os.path.isdir(copy)}
        self._mounts |= {real: Bind(real, copy) for real, copy in folders.items()}
        self._fill_given_layers(machine.links)
        for real in layout.copies.keys() - folders.keys():
            self._add_state_file(real, layout.copies[real])
        for path in sorted(self._mounts):
            self._mounts[path].mount()

    def enter(self) -> None:
        """Make the view all that the caller can see. Call it in a new process or thread."""
        linux.unshare(linux.NEW_MOUNTS)
        linux.set_propagation("/", linux.SLAVE | linux.RECURSIVE)
        linux.make_read_only(ROOT)
        linux.change_root(ROOT)
        os.chdir(self._layout.work)

    def writes(self) -> tuple[list[str], list[str]]:
        """Return the real files that were changed or deleted, and the files that were made."""
        changed: list[str] = []
        new: list[str] = []
        for overlay in filter(Overlay.is_written, self._overlays()):
            for path, is_new in writes_in(overlay):
                if not self._is_replaced(path) and not is_within(path, *self._awaited):
                    (new if is_new else changed).append(path)
        return sorted(changed), sorted(new)

    def is_full(self) -> bool:
        return os.statvfs(WRITTEN).f_bfree == 0

    def renew(self, *, keep_as_imported: bool = False, forget_imported: bool = False) -> None:
        """Drop what has been written. Only the mounts that were written to are made again."""
        stale = {path for path, bind in self._mounts.items() if isinstance(bind, Bind) and bind.is_stale()}
        stale |= self._share_awaited_paths()
        for overlay in self._overlays():
            if overlay.is_written() or (overlay.imported and forget_imported):
                stale.add(overlay.path)
        outermost = [path for path in stale if not is_within(path, *(stale - {path}))]
        for path in outermost:
            linux.unmount(ROOT + path)
        for path in sorted(path for path in self._mounts if is_within(path, *outermost)):
            mount = self._mounts[path]
            if isinstance(mount, Overlay):
                keep_bytecode(mount)
                if forget_imported:
                    mount.forget_imported()
                if keep_as_imported and mount.is_written():
                    mount.keep_as_imported()
            mount.mount()

    def _make_base(self) -> None:
        """Make the folders in memory that hold the layers, and work in them from now on."""
        os.makedirs(self._base, exist_ok=True)
        linux.mount("tmpfs", self._base)
        linux.set_propagation(self._base, linux.UNBINDABLE)
        os.chdir(self._base)
        for name in (ROOT, FIXED, WRITTEN):
            os.mkdir(name)
        linux.mount("tmpfs", FIXED)
        linux.mount("tmpfs", WRITTEN, f"size={self._layout.disk_limit}")
        linux.mount("tmpfs", ROOT, "mode=755")
        linux.set_propagation(ROOT, linux.SHARED)

    def _is_replaced(self, path: str) -> bool:
        """Whether the case's state, or a path that it allows, replaces the machine's."""
        return is_within(path, *self._layout.copies, *self._layout.shared)

    def _add_hosts_file(self, text: str) -> None:
        source, path = os.path.join(self._base, FIXED, "hosts"), os.path.realpath("/etc/hosts")
        Path(source).write_text(text)
        self._mounts[path] = Bind(path, source, read_only=True)

    def _fill_given_layers(self, links: dict[str, str]) -> None:
        for path, mount in self._mounts.items():
            self._add_mount_point(path, mount)
        for path, target in links.items():
            if not self._is_replaced(path) and (place := self._place_for(path)):
                os.symlink(target, place)
        # An overlay cannot copy up a folder whose owner the namespace does not know, such as /var/tmp for
        # an ordinary user. The folders of the `given` layer are the user's own, so they can be copied.
        for folder in self._layout.likely_folders:
            if os.path.isdir(folder) and not self._is_replaced(folder):
                self._place_for(os.path.join(folder, "any"))

    def _add_mount_point(self, path: str, mount: Mount) -> None:
        place = self._place_for(path)
        if place is None or os.path.lexists(place):
            return
        if isinstance(mount, Bind) and not os.path.isdir(mount.source):
            Path(place).touch()
        else:
            os.mkdir(place)

    def _add_state_file(self, real: str, copy: str) -> None:
        """Put a file's copy in its place. A mount would forbid the agent to replace or delete the file."""
        if not os.path.isdir(os.path.dirname(real)):
            return
        holder, place = self._holder_of(real), self._place_for(real)
        if place is None:
            raise OSError(f"{real} lies in a folder that cannot be overlaid")
        if isinstance(holder, Overlay):
            holder.holds_state = True
        if not os.path.exists(copy):
            if holder:
                os.mknod(place, stat.S_IFCHR, 0)  # To an overlay, this device means "no such file".
            return
        # A file of the case's folder is also in the working folder, and both names must lead to one file.
        has_two_names = is_within(copy, self._layout.work)
        if holder is None or has_two_names or os.path.getsize(copy) > _LARGEST_FILE_IN_A_LAYER:
            os.symlink(copy, place)
        else:
            shutil.copy2(copy, place)
            copy_permissions(copy, place)

    def _share_awaited_paths(self) -> set[str]:
        """Make real each allowed path that a trial has made. Return the mounts that must be made again."""
        stale = set()
        for path in list(self._awaited):
            made, holder = ROOT + path, self._holder_of(path)
            if os.path.exists(made) and not os.path.exists(path):
                os.makedirs(os.path.dirname(path), exist_ok=True)
                if os.path.isdir(made):
                    shutil.copytree(made, path, symlinks=True, dirs_exist_ok=True)
                else:
                    shutil.copy(made, path)
            if os.path.exists(path) and isinstance(holder, Overlay):
                self._awaited.remove(path)
                self._mounts[path] = Bind(path, path)
                self._add_mount_point(path, self._mounts[path])
                stale.add(holder.path)
        return stale

    def _holder_of(self, path: str) -> Mount | None:
        """Return the innermost mount above `path`, or None if that is the root."""
        above = (self._mounts.get(str(folder)) for folder in Path(path).parents)
        return next(filter(None, above), None)

    def _place_for(self, path: str) -> str | None:
        """Return where to put something so that it shows at `path`, or None if no layer lies there."""
        holder = self._holder_of(path)
        if holder is None:
            os.makedirs(os.path.dirname(ROOT + path), exist_ok=True)
            return ROOT + path
        return holder.place_for(path) if isinstance(holder, Overlay) else None

    def _overlays(self) -> Iterator[Overlay]:
        return (mount for mount in self._mounts.values() if isinstance(mount, Overlay))
