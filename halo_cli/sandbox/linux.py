"""The system calls that Python 3.11 does not offer. Each raises OSError."""

import os
import struct
from pathlib import Path

from halo_plugin.isolation.kernel import call as call
from halo_plugin.isolation.kernel import libc as libc

# The values are those of <sched.h>, <sys/mount.h>, <fcntl.h> and <linux/prctl.h>.
NEW_MOUNTS, NEW_IPC, NEW_USERS = 0x20000, 0x8000000, 0x10000000
NEW_PROCESSES, NEW_NETWORK = 0x20000000, 0x40000000
RECURSIVE, UNBINDABLE, PRIVATE, SLAVE, SHARED = 1 << 14, 1 << 17, 1 << 18, 1 << 19, 1 << 20
NO_PROGRAMS = 2 | 4 | 8  # nosuid, nodev, noexec
_DETACH = 2
_OPEN_TREE, _MOVE_MOUNT, _MOUNT_SETATTR = 428, 429, 442
_CURRENT_FOLDER, _EMPTY_PATH, _WHOLE_TREE = -100, 0x1000, 0x8000
_CLONE_TREE, _FROM_DESCRIPTOR, _READ_ONLY = 1, 4, 1
_SET_CHILD_SUBREAPER, _SET_NO_NEW_PRIVILEGES = 36, 38
# What a trial may use in /dev. The last four are graphics cards, for agents that run a model.
DEVICES = ("null", "zero", "full", "random", "urandom", "tty", "nvidia*", "dri", "kfd", "dxg")


def unshare(namespaces: int) -> None:
    call("making namespaces", libc.unshare, namespaces)


def map_users(process: int, proc: str = "/proc") -> None:
    """Give the user the same id in the process's namespace. Root needs every id, to read others' files."""
    folder = Path(proc, str(process))
    for name, own_id in (("uid_map", os.geteuid()), ("gid_map", os.getegid())):
        known = [line.split() for line in Path(proc, "self", name).read_text().splitlines()]
        try:
            (folder / name).write_text("".join(f"{first} {first} {count}\n" for first, _, count in known))
        except PermissionError:
            (folder / "setgroups").write_text("deny")
            (folder / name).write_text(f"{own_id} {own_id} 1")


def mount(kind: str, target: str, options: str = "", flags: int = 0) -> None:
    call(f"mounting {kind}", libc.mount, kind, target, kind, flags, options)


def set_propagation(target: str, flags: int) -> None:
    call("separating mounts", libc.mount, 0, target, 0, flags, 0)


def unmount(target: str) -> None:
    """Remove a mount with all below it, even if files in it are open."""
    call(f"unmounting {target}", libc.umount2, target, _DETACH)


def bind(source: str, target: str, *, read_only: bool = False) -> None:
    """Show `source` at `target`. It is made read-only first, since a later change would not propagate."""
    what = f"binding {source}"
    flags = _CLONE_TREE | _WHOLE_TREE | os.O_CLOEXEC
    tree = call(what, libc.syscall, _OPEN_TREE, _CURRENT_FOLDER, source, flags)
    try:
        if read_only:
            _set_read_only(tree, "", _EMPTY_PATH | _WHOLE_TREE)
        call(what, libc.syscall, _MOVE_MOUNT, tree, "", _CURRENT_FOLDER, target, _FROM_DESCRIPTOR)
    finally:
        os.close(tree)


def make_read_only(target: str) -> None:
    _set_read_only(_CURRENT_FOLDER, target, 0)


def change_root(folder: str) -> None:
    """Make `folder` the root of this mount namespace, and drop the old root."""
    os.chdir(folder)
    call("changing the root", libc.pivot_root, ".", ".")
    unmount(".")


def adopt_orphans() -> None:
    """Become the parent of each descendant whose own parent ends, as a daemon's does."""
    call("adopting orphans", libc.prctl, _SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def forbid_new_privileges() -> None:
    call("giving up privileges", libc.prctl, _SET_NO_NEW_PRIVILEGES, 1, 0, 0, 0)


def _set_read_only(descriptor: int, path: str, flags: int) -> None:
    attributes = struct.pack("4Q", _READ_ONLY, 0, 0, 0)
    what = "making a mount read-only"
    call(what, libc.syscall, _MOUNT_SETATTR, descriptor, path, flags, attributes, len(attributes))
