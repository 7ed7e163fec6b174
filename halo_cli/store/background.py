"""Compact beside a long-running process, in a child, so that DuckDB's memory is given back each time."""

import contextlib
import subprocess
import sys
import threading
from collections.abc import Iterator
from pathlib import Path

from halo_cli.store.compact import compact, is_due

_PAUSE_SECONDS = 10


@contextlib.contextmanager
def compacting(traces: Path) -> Iterator[None]:
    """Keep the store compact for as long as the block lasts."""
    done = threading.Event()
    thread = threading.Thread(target=_watch, args=(traces, done), daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def _watch(traces: Path, done: threading.Event) -> None:
    while not done.wait(_PAUSE_SECONDS):
        with contextlib.suppress(OSError):
            if is_due(traces):
                # -P keeps the user's own modules, in the working folder, off the import path.
                command = [sys.executable, "-P", "-m", __name__, str(traces)]
                with subprocess.Popen(command, stdin=subprocess.DEVNULL) as child:
                    while child.poll() is None:
                        if done.wait(0.2):
                            child.kill()


if __name__ == "__main__":
    with contextlib.suppress(KeyboardInterrupt):
        compact(Path(sys.argv[1]))
