"""Find out whether forked trials would share something that the agent's import left behind."""

import contextlib
import os
import stat
import threading


class ImportWatch:
    """Compares the files, descriptors and threads from before the import with those after it."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._files = self._listing()
        self._descriptors = _open_files()

    def shared(self, databases: list[str]) -> str | None:
        """Say what the import left to be shared, in words that follow "the import", or return None."""
        if databases:
            return f"opens the database {databases[0]}"
        if opened := _open_files().items() - self._descriptors.items():
            return f"leaves {min(opened)[1]} open"
        if written := self._listing().items() - self._files.items():
            return f"leaves {os.path.basename(min(written)[0])} behind"
        if threads := [thread for thread in threading.enumerate() if thread is not threading.main_thread()]:
            return f"leaves the thread {threads[0].name} running"
        return None

    def _listing(self) -> dict[str, tuple[int, int]]:
        listing: dict[str, tuple[int, int]] = {}
        for folder, folders, files in os.walk(self._folder):
            listing |= {os.path.join(folder, name): (0, 0) for name in folders}
            for name in files:
                status = os.lstat(path := os.path.join(folder, name))
                listing[path] = (status.st_size, status.st_mtime_ns)
        return listing


def _open_files() -> dict[int, str]:
    """Name each open file. One that is only read counts too, since forks share its position."""
    found = {}
    for descriptor in map(int, os.listdir("/dev/fd") if os.path.isdir("/dev/fd") else ()):
        with contextlib.suppress(OSError):
            if stat.S_ISREG(os.fstat(descriptor).st_mode):
                found[descriptor] = "a file"
                found[descriptor] = os.path.basename(os.readlink(f"/dev/fd/{descriptor}"))
    return found
