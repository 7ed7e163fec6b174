"""Let Ctrl-C end a query. DuckDB does not always look for signals while it waits for more rows."""

import contextlib
import signal
import socket
import threading
from collections.abc import Iterator

import duckdb

_AGAIN_SECONDS = 0.05


@contextlib.contextmanager
def interruptible(db: duckdb.DuckDBPyConnection) -> Iterator[None]:
    """For the main thread. A signal writes to the wake-up socket even while no Python code can run there."""
    heard, told = socket.socketpair()
    told.setblocking(False)
    done = threading.Event()

    def watch() -> None:
        if heard.recv(1):
            # An interrupt that falls between two steps of the query is forgotten.
            while not done.wait(_AGAIN_SECONDS):
                db.interrupt()

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    earlier = signal.set_wakeup_fd(told.fileno())
    try:
        yield
    finally:
        # Closing the connection would wait for work that is still under way.
        db.interrupt()
        signal.set_wakeup_fd(earlier)
        done.set()
        told.close()
        watcher.join()
        heard.close()
