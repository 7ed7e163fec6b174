"""Slow calls on several threads, in a way that Ctrl-C ends at once."""

import threading
import time
from collections.abc import Callable, Sequence
from queue import Empty, SimpleQueue
from typing import TypeVar

Task = TypeVar("Task")
Answer = TypeVar("Answer")

# After one call stops the run, those in flight are already paid for: they get this long to arrive.
_GRACE_SECONDS = 5.0


def in_parallel(
    call: Callable[[Task], Answer], tasks: Sequence[Task], done: Callable[[Task, Answer], None], workers: int
) -> None:
    """`done` runs in this thread. The threads are daemons, since an executor's would hold up the exit."""
    waiting = SimpleQueue[Task]()
    for task in tasks:
        waiting.put(task)
    answers = SimpleQueue[tuple[Task, Answer] | None]()
    errors: list[BaseException] = []
    stop = threading.Event()

    def work() -> None:
        try:
            while not stop.is_set():
                try:
                    task = waiting.get_nowait()
                except Empty:
                    return
                answers.put((task, call(task)))
        except BaseException as error:
            errors.append(error)
            stop.set()
        finally:
            answers.put(None)

    threads = min(workers, len(tasks))
    try:
        for _ in range(threads):
            threading.Thread(target=work, daemon=True).start()
        _collect(answers, threads, stop, done)
    except KeyboardInterrupt:
        stop.set()
        while not answers.empty():
            if answer := answers.get():
                done(*answer)
        raise
    finally:
        stop.set()
    if errors:
        raise errors[0]


def _collect(
    answers: SimpleQueue[tuple[Task, Answer] | None],
    threads: int,
    stop: threading.Event,
    done: Callable[[Task, Answer], None],
) -> None:
    """Until each thread has sent its closing None, or the grace after a stop has run out."""
    give_up = float("inf")
    while threads and time.monotonic() < give_up:
        if stop.is_set():
            give_up = min(give_up, time.monotonic() + _GRACE_SECONDS)
        try:
            # A wait without a timeout would not see Ctrl-C on Windows.
            answer = answers.get(timeout=0.2)
        except Empty:
            continue
        if answer is None:
            threads -= 1
        else:
            done(*answer)
