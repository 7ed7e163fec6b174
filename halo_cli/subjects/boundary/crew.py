"""Share work out among threads, so that Ctrl-C lets a message under way finish before the clean-up."""

import collections
import contextlib
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

Job = TypeVar("Job")


def run_parallel(
    jobs: Iterable[Job], work: Callable[[Job], None], workers: int, stop: threading.Event
) -> None:
    """This thread is the first worker: a product's class may be tied to the thread that made it."""
    pending = collections.deque(jobs)
    errors: list[Exception] = []

    def take() -> None:
        while not stop.is_set():
            try:
                job = pending.popleft()
            except IndexError:
                return
            try:
                work(job)
            except Exception as error:
                errors.append(error)
                stop.set()

    threads = [threading.Thread(target=take, daemon=True) for _ in range(workers - 1)]
    for thread in threads:
        thread.start()
    take()
    for thread in threads:
        thread.join()
    if errors:
        raise errors[0]


@contextlib.contextmanager
def stopping_gently(stop: threading.Event, say: Callable[[str], None]) -> Iterator[None]:
    """The first Ctrl-C or SIGTERM sets `stop`, and is raised on leaving. The second is raised at once."""
    asked = False

    def handle(*_: object) -> None:
        nonlocal asked
        if asked:
            raise KeyboardInterrupt
        asked = True
        stop.set()
        # Not from here: the signal may have come in the middle of a print.
        message = "Stopping after the messages under way, to clean up. Ctrl-C again leaves at once."
        threading.Thread(target=say, args=[message], daemon=True).start()

    in_main = threading.current_thread() is threading.main_thread()
    earlier = {number: signal.signal(number, handle) for number in (signal.SIGINT, signal.SIGTERM) if in_main}
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
    if asked:
        raise KeyboardInterrupt
