"""What the worker does differently in a sandbox, which already keeps real files and servers from it."""

import contextlib
import errno
import os
import socket
import stat
from collections.abc import Collection
from typing import Any

from halo_plugin.isolation.files import like_built_in
from halo_plugin.isolation.ports import servers_at


def is_real_data(path: str, began_ns: int) -> bool:
    """Whether the path is surely a real file or socket, and not one that the trial has made.

    Where this is not sure, the call goes ahead, and the sandbox tells afterwards whether it changed a file.
    """
    try:
        status = os.lstat(path)
    except OSError:
        return False
    # An empty file is most often a lock.
    holds_data = stat.S_ISREG(status.st_mode) and status.st_size > 0
    return (holds_data or stat.S_ISSOCK(status.st_mode)) and status.st_ctime_ns < began_ns


def is_served_in_namespace(port: int) -> bool:
    """Whether some process listens on that port, such as a server that the agent has started."""
    with contextlib.suppress(OSError):
        return bool(servers_at(port, "tcp", "tcp6"))
    return False


def is_served_by_trial(port: int) -> bool:
    """Ask Landlock's supervisor. It lets a UDP socket connect, which sends nothing, only to such a port."""
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def has_other_processes() -> bool:
    """Whether this process has a child, or the supervisor has adopted one."""
    parents = {os.getpid(), os.getppid()}
    for process in set(filter(str.isdigit, os.listdir("/proc"))) - {str(os.getpid())}:
        with contextlib.suppress(OSError), open(f"/proc/{process}/stat", "rb") as status:
            _, parent, *_ = status.read().rpartition(b")")[2].split()
            if int(parent) in parents:
                return True
    return False


def let_state_folders_be_removed(folders: Collection[str]) -> None:
    """Let an agent remove a `state:` folder and make it again. As a mount point, it can only be emptied."""
    rmdir, mkdir = os.rmdir, os.mkdir
    removed: set[str] = set()

    def removing(path: Any, **options: Any) -> None:
        try:
            rmdir(path, **options)
        except OSError as error:
            folder = os.path.realpath(os.fsdecode(path))
            if error.errno != errno.EBUSY or folder not in folders or os.listdir(folder):
                raise
            removed.add(folder)

    def making(path: Any, *args: Any, **options: Any) -> None:
        try:
            mkdir(path, *args, **options)
        except FileExistsError:
            folder = os.path.realpath(os.fsdecode(path))
            if folder not in removed:
                raise
            removed.remove(folder)

    os.rmdir, os.mkdir = like_built_in(removing, rmdir), like_built_in(making, mkdir)
