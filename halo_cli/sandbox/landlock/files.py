"""Answer a trial's calls on files. Where a path is redirected, the supervisor makes the call itself."""

import ctypes
import errno
import os
import re

from halo_cli.sandbox import linux
from halo_cli.sandbox.landlock.overlay import Overlay
from halo_cli.sandbox.seccomp import LONGEST_PATH, SystemCall
from halo_cli.sandbox.system_calls import FILE_CALLS, Action
from halo_plugin.isolation.files import WRITING

_AT_NO_FOLLOW = 0x100
_TIMES_BYTES = 32
_OUTPUT_BYTES = {"stat": 144 if os.uname().machine == "x86_64" else 128, "statx": 256, "statfs": 120}
# These are left to the kernel and Landlock, since what they show depends on who asks.
_OF_THE_KERNEL = re.compile(r"/(proc|sys|dev(?!/shm))(/|$)")
_OWN_DESCRIPTOR = re.compile(r"^/(?:proc/self|proc/thread-self|dev)(?=/fd/)")


def answer_file_call(call: SystemCall, overlay: Overlay) -> int | None:
    """Return the call's result, or None to let it go on. Raises the call's OSError."""
    kind = FILE_CALLS[call.name]
    words = kind.arguments.split()
    values = dict(zip(words, call.arguments, strict=False))
    if kind.action is Action.OPEN:
        return _open(call, overlay, words, values)
    follows_links = kind.follows_links and not values.get("at", 0) & _AT_NO_FOLLOW
    targets = {}
    is_redirected = False
    for position, word in enumerate(words):
        if word == "file":
            _check_open_file(call.descriptor(values["file"]), overlay)
        elif word == "path":
            path = _path_at(call, words, position)
            targets[position], is_elsewhere = _target(call, overlay, path, follows_links=follows_links)
            is_redirected = is_redirected or is_elsewhere
    if not is_redirected:
        return None
    if "attribute" in words:
        raise OSError(errno.ENOTSUP, "extended attributes are not redirected")
    return _make_call(call, words, targets)


def absolute(call: SystemCall, path: str, folder: int = -1) -> str:
    return path if path.startswith("/") else os.path.join(os.readlink(call.descriptor(folder)), path)


def _path_at(call: SystemCall, words: list[str], position: int) -> str:
    """An empty path stands for the descriptor before it."""
    path = call.read_text(call.arguments[position])
    folder = call.arguments[position - 1] if position and words[position - 1] == "folder" else -1
    if path:
        return absolute(call, path, folder)
    if ctypes.c_int(folder).value < 0 and FILE_CALLS[call.name].action is not Action.READ:
        raise OSError(errno.ENOENT, "the path is empty")
    return call.descriptor(folder)


def _target(call: SystemCall, overlay: Overlay, path: str, *, follows_links: bool) -> tuple[str, bool]:
    """Return the file on which the call is to act, and whether the kernel would take another."""
    action = FILE_CALLS[call.name].action
    if _OF_THE_KERNEL.match(path):
        path = _OWN_DESCRIPTOR.sub(f"/proc/{call.thread}", path)
        if action is Action.CHANGE and os.path.exists(path):
            _check_open_file(path, overlay)
        return path, False
    resolved, is_redirected = overlay.resolve(path, follows_links=follows_links)
    if action is Action.ENTER:
        if is_redirected:
            overlay.prepare_to_enter(path, resolved)
        return path, False
    if action is Action.READ:
        target = overlay.to_read(resolved, lists=False)
    else:
        target = overlay.to_change(resolved, removes=action is Action.REMOVE)
        is_redirected = is_redirected or overlay.needs_supervisor(target)
    return target, is_redirected or target != resolved


def _check_open_file(link: str, overlay: Overlay) -> None:
    """Landlock lets a process change the mode, owner or times of a file that it has opened only to read."""
    path = os.path.realpath(link)
    is_on_disk = os.path.isfile(path) or os.path.isdir(path)
    if is_on_disk and not overlay.is_writable(path):
        overlay.deny(path)


def _open(call: SystemCall, overlay: Overlay, words: list[str], values: dict[str, int]) -> int | None:
    path = _path_at(call, words, words.index("path"))
    if _OF_THE_KERNEL.match(path):
        return None
    flags = ctypes.c_int(values.get("flags", os.O_CREAT | os.O_WRONLY | os.O_TRUNC)).value
    resolved, is_redirected = overlay.resolve(path, follows_links=not flags & os.O_NOFOLLOW)
    if flags & WRITING and not _OF_THE_KERNEL.match(resolved):
        target = overlay.to_change(resolved)
        is_redirected = is_redirected or overlay.needs_supervisor(target)
    else:
        target = overlay.to_read(resolved, lists=True)
    if target == resolved and not is_redirected:
        return None
    # The supervisor must not wait for the other end of a pipe, and cannot pass on an O_PATH descriptor.
    descriptor = os.open(target, (flags | os.O_NONBLOCK) & ~os.O_PATH, values["mode"] & 0o7777)
    try:
        os.set_blocking(descriptor, not flags & os.O_NONBLOCK)
        return call.give(descriptor, flags)
    finally:
        os.close(descriptor)


def _make_call(call: SystemCall, words: list[str], targets: dict[int, str]) -> int:
    """Make the same call here, with `targets` for its paths, and copy its output to the waiting thread."""
    arguments: list[int | str | bytes] = [*call.arguments]
    output = ctypes.create_string_buffer(LONGEST_PATH)
    for position, word in enumerate(words):
        given = call.arguments[position]
        if word == "path":
            arguments[position] = targets[position]
        elif word == "text":
            arguments[position] = call.read_text(given)
        elif word == "times" and given:
            arguments[position] = call.read(given, _TIMES_BYTES)
        elif word == "size":
            arguments[position] = min(given & 0xFFFFFFFF, LONGEST_PATH)
        elif word == "target" or word in _OUTPUT_BYTES:
            arguments[position] = ctypes.addressof(output)
    result = linux.call(call.name, linux.libc.syscall, call.number, *arguments)
    for word, address in zip(words, call.arguments, strict=False):
        if word == "target" or word in _OUTPUT_BYTES:
            call.write(address, output.raw[: _OUTPUT_BYTES.get(word, result)])
    return result
