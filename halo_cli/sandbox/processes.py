"""The processes in a sandbox, as its supervisor finds them in /proc."""

import contextlib
import glob
import os
import re
import signal
import stat
import time
from collections.abc import Callable, Iterator, Set
from pathlib import Path


class Processes:
    def __init__(self, proc: str, running: Callable[[], set[int]]) -> None:
        """`running` lists the sandbox's processes, without the supervisor. `proc` is where /proc lies."""
        self.proc, self.running = proc, running

    def end_all_but(self, spared: Set[int], meanwhile: Callable[[], None] = lambda: None) -> None:
        """Return once they are gone, so that none can write while the next trial's files are prepared."""
        while others := [process for process in self.running() - spared if not self._has_ended(process)]:
            for process in others:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(process, signal.SIGKILL)
            time.sleep(0.001)
            meanwhile()

    def hold_more_memory_than(self, limit: int) -> bool:
        # The first count is quick, but counts a page once for each process that shares it.
        quick = self._sum_of("status", rb"Rss(?:Anon|Shmem)")
        return quick > limit and self._sum_of("smaps_rollup", rb"Pss_(?:Anon|Shmem)") > limit

    def size_of_unnamed_files(self) -> int:
        """Add up the open files that no folder lists, such as those of `tempfile.TemporaryFile`."""
        sizes = {}
        for status in self.open_files():
            if stat.S_ISREG(status.st_mode) and status.st_nlink == 0:
                sizes[status.st_ino] = status.st_blocks * 512
        return sum(sizes.values())

    def open_files(self) -> Iterator[os.stat_result]:
        for process in self.running():
            for descriptor in glob.glob(f"{self.proc}/{process}/fd/*"):
                with contextlib.suppress(OSError):
                    yield os.stat(descriptor)

    def _has_ended(self, process: int) -> bool:
        status = self._read(process, "status")
        return not status or (b"State:\tZ" in status and b"Threads:\t1\n" in status)

    def _sum_of(self, file: str, fields: bytes) -> int:
        total = 0
        for process in self.running():
            kilobytes = re.findall(fields + rb":\s+(\d+) kB", self._read(process, file))
            total += 1024 * sum(map(int, kilobytes))
        return total

    def _read(self, process: int, file: str) -> bytes:
        try:
            return Path(self.proc, str(process), file).read_bytes()
        except OSError:
            return b""
