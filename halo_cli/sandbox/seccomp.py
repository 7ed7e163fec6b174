"""Stop a process at certain system calls, and answer them from another. See seccomp_unotify(2)."""

import contextlib
import ctypes
import errno
import fcntl
import os
import select
import signal
import struct
from collections.abc import Callable

from halo_cli.sandbox import system_calls

# From <linux/seccomp.h>, <linux/filter.h> and <linux/audit.h>.
_ALLOW, _NOTIFY, _FAIL = 0x7FFF0000, 0x7FC00000, 0x00050000
_RECEIVE, _SEND, _ADD_DESCRIPTOR, _SET_FLAGS = 0xC0502100, 0xC0182101, 0x40182103, 0x40082104
_CONTINUE, _WAKE_ON_SAME_CORE = 1, 1
_LOAD, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x15, 0x35, 0x06
_NUMBER, _ARCHITECTURE, _FIRST_ARGUMENT, _THIRD_ARGUMENT = 0, 4, 16, 32
_ARCHITECTURES = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}
_SET_DUMPABLE = 4
_NOTIFICATION = struct.Struct("QI4xi12x6q")
LONGEST_PATH = 4096

# An operation, how many steps to skip if it holds and if not, and an operand.
Step = tuple[int, int, int, int]


class SystemCall:
    """A system call in which a thread waits. Reading or writing its memory raises OSError."""

    def __init__(self, listener: int, notification: bytearray, names: dict[int, str], proc: str) -> None:
        self._listener, self._proc = listener, proc
        self.id, self.thread, self.number, *arguments = _NOTIFICATION.unpack(notification)
        self.name = names[self.number]
        self.arguments: list[int] = arguments

    def read(self, address: int, size: int) -> bytes:
        memory = os.open(f"{self._proc}/{self.thread}/mem", os.O_RDONLY)
        try:
            return os.pread(memory, size, address)
        finally:
            os.close(memory)

    def read_text(self, address: int) -> str:
        return os.fsdecode(self.read(address, LONGEST_PATH).partition(b"\0")[0]) if address else ""

    def write(self, address: int, data: bytes) -> None:
        with open(f"{self._proc}/{self.thread}/mem", "r+b", buffering=0) as memory:
            os.pwrite(memory.fileno(), data, address)

    def descriptor(self, argument: int) -> str:
        """Return the link in /proc for a descriptor. AT_FDCWD stands for the working folder."""
        number = ctypes.c_int(argument).value
        return f"{self._proc}/{self.thread}/cwd" if number < 0 else f"{self._proc}/{self.thread}/fd/{number}"

    def give(self, descriptor: int, flags: int) -> int:
        """Copy one of this process's descriptors into the waiting one, and return its number there."""
        request = struct.pack("Q4I", self.id, 0, descriptor, 0, flags & os.O_CLOEXEC)
        return int(fcntl.ioctl(self._listener, _ADD_DESCRIPTOR, bytearray(request)))


class Listener:
    def __init__(self, descriptor: int, proc: str) -> None:
        """`proc` is where /proc is mounted for the filtered processes."""
        self.descriptor, self._proc = descriptor, proc
        self._poller = select.poll()
        self._poller.register(descriptor, select.POLLIN)
        self._names = {number: name for name, number in system_calls.numbers().items()}
        with contextlib.suppress(OSError):  # It needs Linux 6.6.
            fcntl.ioctl(descriptor, _SET_FLAGS, _WAKE_ON_SAME_CORE)

    def answer(self, decide: Callable[[SystemCall], int | None]) -> None:
        """Answer one call. `decide` returns its result, raises its error, or with None lets it go on.

        Raises EOFError once all filtered processes have ended.
        """
        events = dict(self._poller.poll(0)).get(self.descriptor, 0)
        if events & select.POLLHUP:
            raise EOFError
        if not events & select.POLLIN:
            return
        notification = bytearray(_NOTIFICATION.size)
        try:
            fcntl.ioctl(self.descriptor, _RECEIVE, notification)
        except FileNotFoundError:
            return  # The thread has been interrupted or killed.
        call = SystemCall(self.descriptor, notification, self._names, self._proc)
        try:
            result = decide(call)
            answer = (0, 0, _CONTINUE) if result is None else (result, 0, 0)
        except OSError as error:
            answer = (0, -(error.errno or errno.EIO), 0)
        except (ValueError, OverflowError, struct.error):
            answer = (0, -errno.EINVAL, 0)
        with contextlib.suppress(FileNotFoundError):
            fcntl.ioctl(self.descriptor, _SEND, struct.pack("QqiI", call.id, *answer))


def compile_filter(steps: list[Step]) -> tuple[int, bytes]:
    """Return the number of the seccomp call, and the program that it takes."""
    return system_calls.numbers()["seccomp"], b"".join(struct.pack("HBBI", *step) for step in steps)


def unix_connections() -> list[Step]:
    """Stop at `connect`, unless its address has the length of an IPv4 or IPv6 one."""
    allow = (_RETURN, 0, 0, _ALLOW)
    steps = [(_LOAD, 0, 0, _ARCHITECTURE), (_IF_EQUAL, 1, 0, _ARCHITECTURES[os.uname().machine]), allow]
    steps += [(_LOAD, 0, 0, _NUMBER), (_IF_EQUAL, 1, 0, system_calls.numbers()["connect"]), allow]
    steps += [(_LOAD, 0, 0, _THIRD_ARGUMENT), (_IF_EQUAL, 0, 1, 16), allow, (_IF_EQUAL, 0, 1, 28), allow]
    return [*steps, (_RETURN, 0, 0, _NOTIFY)]


def paths_and_addresses() -> list[Step]:
    """Stop at each call that names a path, an address or a process."""
    numbers = system_calls.numbers()
    unavailable = (_RETURN, 0, 0, _FAIL | errno.ENOSYS)
    steps = [(_LOAD, 0, 0, _ARCHITECTURE), (_IF_EQUAL, 1, 0, _ARCHITECTURES[os.uname().machine]), unavailable]
    steps += [(_LOAD, 0, 0, _NUMBER), (_IF_AT_LEAST, 0, 1, system_calls.FIRST_UNKNOWN), unavailable]
    for number in system_calls.UNAVAILABLE:
        steps += [(_IF_EQUAL, 0, 1, number), unavailable]
    for name in numbers.keys() & {*system_calls.FILE_CALLS, *system_calls.NETWORK_CALLS, "kill"}:
        steps += [(_IF_EQUAL, 0, 1, numbers[name]), (_RETURN, 0, 0, _NOTIFY)]
    # The supervisor could not read the memory of a process that is not dumpable. That call does nothing.
    by_first_argument = [("prctl", _SET_DUMPABLE, _FAIL | 0), ("rt_sigaction", signal.SIGCHLD, _NOTIFY)]
    for name, argument, verdict in by_first_argument:
        steps += [(_IF_EQUAL, 0, 4, numbers[name]), (_LOAD, 0, 0, _FIRST_ARGUMENT)]
        steps += [(_IF_EQUAL, 0, 1, argument), (_RETURN, 0, 0, verdict), (_RETURN, 0, 0, _ALLOW)]
    return [*steps, (_RETURN, 0, 0, _ALLOW)]
