"""Plan the mounts that show the machine's files to a trial, and let none of its writes through."""

import contextlib
import fnmatch
import os
import re
from collections.abc import Iterator
from pathlib import Path

from halo_cli.sandbox import linux
from halo_cli.sandbox.namespaces.mounts import Bind, Kernel, Mount, Overlay

_DEVICE = re.compile("|".join(map(fnmatch.translate, linux.DEVICES)))
_DEVICE_LINKS = {
    "/dev/fd": "/proc/self/fd",
    "/dev/stdin": "/proc/self/fd/0",
    "/dev/stdout": "/proc/self/fd/1",
    "/dev/stderr": "/proc/self/fd/2",
    "/dev/ptmx": "pts/ptmx",
}


class Machine:
    """`mounts` and `links` together rebuild the machine's tree of files.

    In a user namespace, a folder with a mount below it cannot be a layer of an overlay. Such a folder is
    rebuilt entry by entry: each folder in it gets its own overlay, and each file is bound read-only.
    """

    def __init__(self, mount_points: list[str]) -> None:
        self._mount_points = mount_points
        self.mounts: list[Mount] = [
            Kernel("/proc", "proc", flags=linux.NO_PROGRAMS),
            # Root could change the machine's settings through these.
            Bind("/proc/sys", "/proc/sys", read_only=True),
            Bind("/sys", "/sys", read_only=True),
            Overlay("/dev", shows_real=False),
            Kernel("/dev/pts", "devpts", "ptmxmode=0666"),
            Overlay("/dev/shm", shows_real=os.path.isdir("/dev/shm")),
        ]
        self.links = dict(_DEVICE_LINKS)
        for name in filter(_DEVICE.match, os.listdir("/dev")):
            self.mounts.append(Bind(f"/dev/{name}", f"/dev/{name}", read_only=True))
        self._above_mounts = {str(folder) for point in mount_points for folder in Path(point).parents}
        for path in self._entries("/") - {"/proc", "/sys", "/dev"}:
            self._add(path)

    def _add(self, path: str) -> None:
        if os.path.islink(path):
            self.links[path] = os.readlink(path)
        elif os.path.isfile(path):
            self.mounts.append(Bind(path, path, read_only=True))
        elif path in self._above_mounts and os.path.isdir(path):
            self.mounts.append(Overlay(path, shows_real=False))
            for entry in self._entries(path):
                self._add(entry)
        elif os.path.isdir(path):
            self.mounts.append(Overlay(path))

    def _entries(self, folder: str) -> set[str]:
        """List a folder. If the user may only pass through it, list what is known to be there."""
        with contextlib.suppress(OSError):
            return {os.path.join(folder, name) for name in os.listdir(folder)}
        home = Path(os.path.expanduser("~"))
        known = {*self._above_mounts, *self._mount_points, str(home), *map(str, home.parents)}
        return {path for path in known if os.path.dirname(path) == folder}


def read_mount_points() -> Iterator[str]:
    for line in Path("/proc/self/mountinfo").read_bytes().splitlines():
        # Spaces and the like are written in octal.
        point = re.sub(rb"\\(\d{3})", lambda digits: bytes([int(digits[1], 8)]), line.split()[4])
        yield os.fsdecode(point)
