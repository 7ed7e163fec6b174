"""The system calls that Python 3.11 does not offer. Each raises OSError."""

import ctypes
import os
import struct

# The values are those of <sched.h>, <sys/mount.h>, <fcntl.h> and <linux/capability.h>.
NEW_MOUNTS, NEW_IPC, NEW_USERS = 0x20000, 0x8000000, 0x10000000
NEW_PROCESSES, NEW_NETWORK = 0x20000000, 0x40000000
RECURSIVE, UNBINDABLE, PRIVATE, SLAVE, SHARED = 1 << 14, 1 << 17, 1 << 18, 1 << 19, 1 << 20
NO_PROGRAMS = 2 | 4 | 8  # nosuid, nodev, noexec
_DETACH = 2
_OPEN_TREE, _MOVE_MOUNT, _MOUNT_SETATTR = 428, 429, 442
_CURRENT_FOLDER, _EMPTY_PATH, _WHOLE_TREE = -100, 0x1000, 0x8000
_CLONE_TREE, _FROM_DESCRIPTOR, _READ_ONLY = 1, 4, 1
_DROP_CAPABILITY, _SET_CHILD_SUBREAPER, _SET_NO_NEW_PRIVILEGES = 24, 36, 38
_NET_ADMIN, _SYS_PTRACE, _SYS_ADMIN = 12, 19, 21
# What a trial may use in /dev. The last four are graphics cards, for agents that run a model.
DEVICES = ("null", "zero", "full", "random", "urandom", "tty", "nvidia*", "dri", "kfd", "dxg")

libc = ctypes.CDLL(None, use_errno=True)


def unshare(namespaces: int) -> None:
    call("making namespaces", libc.unshare, namespaces)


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


def drop_control_of_namespaces() -> None:
    """Keep the next program from changing mounts or the network, which it could if the user is root."""
    for capability in (_NET_ADMIN, _SYS_PTRACE, _SYS_ADMIN):
        call("dropping capabilities", libc.prctl, _DROP_CAPABILITY, capability, 0, 0, 0)


def adopt_orphans() -> None:
    """Become the parent of each descendant whose own parent ends, as a daemon's does."""
    call("adopting orphans", libc.prctl, _SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def forbid_new_privileges() -> None:
    call("giving up privileges", libc.prctl, _SET_NO_NEW_PRIVILEGES, 1, 0, 0, 0)


def _set_read_only(descriptor: int, path: str, flags: int) -> None:
    attributes = struct.pack("4Q", _READ_ONLY, 0, 0, 0)
    what = "making a mount read-only"
    call(what, libc.syscall, _MOUNT_SETATTR, descriptor, path, flags, attributes, len(attributes))


def call(what: str, function: "ctypes._NamedFuncPointer", *arguments: int | str | bytes) -> int:
    values = [ctypes.c_long(given) if isinstance(given, int) else os.fsencode(given) for given in arguments]
    result: int = function(*values)
    if result < 0:
        number = ctypes.get_errno()
        raise OSError(number, f"{what} failed ({os.strerror(number)})")
    return result
