"""The Linux system calls that both a sandbox's supervisor and a worker make. Each raises OSError."""

import contextlib
import ctypes
import os
import struct
from collections.abc import Iterator

# From <linux/prctl.h>, <linux/capability.h> and <linux/seccomp.h>.
_DROP_CAPABILITY, _CAPABILITY_VERSION = 24, 0x20080522
_NET_ADMIN, _SYS_PTRACE, _SYS_ADMIN = 12, 19, 21
_SET_FILTER, _NEW_LISTENER, _IGNORE_SIGNALS_WHILE_WAITING = 1, 1 << 3, 1 << 5
_BYTES_A_STEP = 8
# The user namespace comes first, since it gives the right to enter the others.
NAMESPACES = ("user", "mnt", "net", "ipc", "pid")

libc = ctypes.CDLL(None, use_errno=True)


def start_filter(seccomp_call: int, steps: bytes) -> int:
    """Filter the calling thread and all that it starts. Return the descriptor on which its calls arrive."""
    program = ctypes.create_string_buffer(steps)
    where = struct.pack("HP", len(steps) // _BYTES_A_STEP, ctypes.addressof(program))
    start = ("starting seccomp", libc.syscall, seccomp_call, _SET_FILTER)
    with contextlib.suppress(OSError):  # It needs Linux 5.19.
        return call(*start, _NEW_LISTENER | _IGNORE_SIGNALS_WHILE_WAITING, where)
    return call(*start, _NEW_LISTENER, where)


def drop_control_of_namespaces() -> None:
    """Keep the next program from changing mounts or the network, which it could if the user is root."""
    for capability in (_NET_ADMIN, _SYS_PTRACE, _SYS_ADMIN):
        call("dropping capabilities", libc.prctl, _DROP_CAPABILITY, capability, 0, 0, 0)


@contextlib.contextmanager
def entering(namespaces: list[int]) -> Iterator[None]:
    """Enter these namespaces for good. The capabilities that this gives last only for the block."""
    header, before = struct.pack("Ii", _CAPABILITY_VERSION, 0), ctypes.create_string_buffer(24)
    call("reading capabilities", libc.capget, header, ctypes.addressof(before))
    for namespace in namespaces:
        call("entering a namespace", libc.setns, namespace, 0)
        os.close(namespace)
    yield
    drop_control_of_namespaces()
    call("dropping capabilities", libc.capset, header, ctypes.addressof(before))


def call(what: str, function: "ctypes._NamedFuncPointer", *arguments: int | str | bytes) -> int:
    values = [ctypes.c_long(given) if isinstance(given, int) else os.fsencode(given) for given in arguments]
    result: int = function(*values)
    if result < 0:
        number = ctypes.get_errno()
        raise OSError(number, f"{what} failed ({os.strerror(number)})")
    return result
