"""Measure the time, CPU and memory of a command, with all the processes that it starts."""

import contextlib
import os
import subprocess
import sys
import tempfile
import threading
import time
from typing import NamedTuple

import psutil

from halo_cli.base.pool import alongside

# Reading the memory of many processes takes time, so it may use only this share of a core.
_SHARE_FOR_SAMPLING = 0.02


class Cost(NamedTuple):
    seconds: float
    cpu: float
    megabytes: float
    output: str


def measure(*words, folder):
    """Run a command in `folder`, and exit if it fails."""
    samples, done = [], threading.Event()

    def sample_memory():
        pause = 0.3
        while not done.wait(pause):
            began = time.thread_time()
            samples.append(_bytes_held_by(process.pid))
            pause = max(0.3, (time.thread_time() - began) / _SHARE_FOR_SAMPLING)

    with tempfile.TemporaryFile("w+") as output:
        began = time.perf_counter()
        streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
        process = subprocess.Popen([str(word) for word in words], cwd=folder, **streams)
        with alongside(sample_memory, done):
            _, status, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - began
        output.seek(0)
        printed = output.read()
    if status:
        sys.exit(f"This failed: {words}\n{printed}")
    peak = max([usage.ru_maxrss * 1024, *samples])
    return Cost(seconds, usage.ru_utime + usage.ru_stime, peak / 10**6, printed)


def _bytes_held_by(process_id):
    """Add up the memory of a process and its descendants. A page that they share counts once."""
    total = 0
    with contextlib.suppress(psutil.Error):
        root = psutil.Process(process_id)
        for process in (root, *root.children(recursive=True)):
            with contextlib.suppress(psutil.Error):
                total += process.memory_full_info().pss
    return total
