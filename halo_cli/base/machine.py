"""The cores and memory that this process may use. In a container, they are fewer than the machine's."""

import contextlib
import math
import os
import re
import time
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import psutil

CGROUPS = Path("/sys/fs/cgroup")
OWN_CGROUPS = Path("/proc/self/cgroup")
# The files of cgroup versions 2 and 1.
_CPU_QUOTAS = (("cpu.max",), ("cpu.cfs_quota_us", "cpu.cfs_period_us"))
_MEMORY_LIMITS = (("memory.max", "memory.current"), ("memory.limit_in_bytes", "memory.usage_in_bytes"))


def cores() -> int:
    counts = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    for _, quota, period in _limits("cpu", _CPU_QUOTAS):
        counts.append(math.ceil(quota / period))
    return min(counts)


def free_memory() -> int:
    """Return how many more bytes can be had. Files that the kernel has cached count as free."""
    available = psutil.virtual_memory().available
    for folder, limit, used in _limits("memory", _MEMORY_LIMITS):
        if limit - used < available:
            cached = re.findall(r"inactive_file (\d+)", (folder / "memory.stat").read_text())
            available = min(available, limit - used + int(cached[-1]))
    return int(available)


def most_open_files() -> float:
    limit = os.sysconf("SC_OPEN_MAX") if os.name == "posix" else -1
    return limit if limit > 0 else math.inf


class CpuGauge:
    def __init__(self) -> None:
        self._last = (time.monotonic(), psutil.cpu_times().idle, time.process_time())

    def read(self) -> tuple[float, float]:
        """Return how many cores were busy since the last reading: in all, and in this process."""
        before, self._last = self._last, (time.monotonic(), psutil.cpu_times().idle, time.process_time())
        seconds, idle, own = (now - then for now, then in zip(self._last, before, strict=True))
        return max(0.0, (os.cpu_count() or 1) - idle / seconds), own / seconds


def _limits(controller: str, versions: tuple[tuple[str, ...], ...]) -> Iterator[tuple[Path, int, int]]:
    """Yield each cgroup that has a limit, with the two numbers in its files. "max" or -1 is no limit."""
    for folder, names in _cgroups_with(controller, versions):
        with contextlib.suppress(OSError, ValueError):
            limit, other = map(int, " ".join((folder / name).read_text() for name in names).split())
            if limit > 0:
                yield folder, limit, other


@cache
def _cgroups_with(
    controller: str, versions: tuple[tuple[str, ...], ...]
) -> list[tuple[Path, tuple[str, ...]]]:
    """List this process's cgroups and those above them, if they have the files of either version."""
    folders = []
    for line in OWN_CGROUPS.read_text().splitlines() if OWN_CGROUPS.exists() else ():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            own = Path(path.lstrip("/"))
            folders += [CGROUPS / controllers / folder for folder in (own, *own.parents)]
    return [(folder, names) for folder in folders for names in versions if (folder / names[0]).exists()]
