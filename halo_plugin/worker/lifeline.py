"""End a worker and its trial when HALO itself is gone, even by kill -9."""

import os
import shutil
import signal
import threading
import time

_GRACE_SECONDS = 0.3


def watch(lifeline: int, kept: list[int], folder: str) -> None:
    """Start a watchdog on a pipe whose other end only HALO holds.

    It is a process, since a thread would forbid forking and cannot run while native code holds the GIL.
    """
    if os.fork():
        os.close(lifeline)
        return
    try:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        for descriptor in kept:
            os.close(descriptor)
        os.read(lifeline, 1)
        os.killpg(0, signal.SIGTERM)
        time.sleep(_GRACE_SECONDS)
        shutil.rmtree(folder, ignore_errors=True)
        os.killpg(0, signal.SIGKILL)
    finally:
        os._exit(0)


def watch_in_thread(commands: int) -> None:
    """Where there is no fork: end the trial when the pipe of commands closes."""

    def wait() -> None:
        os.read(commands, 1)
        os._exit(1)

    threading.Thread(target=wait, name="halo-lifeline", daemon=True).start()
