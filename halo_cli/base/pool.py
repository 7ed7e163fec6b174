"""Run tasks on several threads, and stop them in an orderly way.

The threads are daemons. Those of `concurrent.futures` would keep the process alive after Ctrl-C.
"""

import contextlib
import math
import threading
import time
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import TypeVar

from halo_cli.base.series import TaskQueue

Task = TypeVar("Task")
Result = TypeVar("Result")

# A wait with no timeout would not see Ctrl-C on Windows.
_POLL_SECONDS = 0.2


@dataclass(frozen=True, kw_only=True)
class StopPolicy:
    """What happens to running tasks when the pool stops. By default they finish, but Ctrl-C abandons them."""

    # How long running tasks get to finish after another task has failed.
    wait_seconds: float = math.inf
    # Called on Ctrl-C to end the running tasks. The pool then waits for their threads.
    kill: Callable[[], None] | None = None
    # Once this is set, no further task starts. The pool sets it when a task fails, and a caller may too.
    stop: threading.Event = field(default_factory=threading.Event)


def run_parallel(
    tasks: Iterable[Task],
    work: Callable[[Task], Result],
    done: Callable[[Task, Result], None] = lambda task, result: None,
    *,
    workers: int,
    policy: StopPolicy,
    use_calling_thread: bool = False,
    series_of: Callable[[Task], Hashable] | None = None,
) -> None:
    """Call `work` for each task, and pass its result to `done`. Raise the first error of either.

    Calls of `done` never overlap, and none is made after this function has returned.
    With `use_calling_thread` this thread is one of the workers, for objects that are tied to their thread.
    """
    pending = TaskQueue(tasks, series_of)
    errors: list[BaseException] = []
    done_lock = threading.Lock()
    accepting_results = True

    def take_tasks(caught: type[BaseException]) -> None:
        while not policy.stop.is_set():
            try:
                task = pending.popleft()
            except IndexError:
                return
            try:
                result = work(task)
                with done_lock:
                    if accepting_results:
                        done(task, result)
            except caught as error:
                errors.append(error)
                policy.stop.set()

    thread_count = min(workers, len(pending))
    if use_calling_thread:
        thread_count -= 1
    threads = []
    try:
        for _ in range(thread_count):
            thread = threading.Thread(target=take_tasks, args=[BaseException], daemon=True)
            threads.append(thread)
            thread.start()
        if use_calling_thread:
            take_tasks(Exception)  # Ctrl-C must pass through.
        _wait(threads, policy)
    except BaseException:
        policy.stop.set()
        if policy.kill:
            policy.kill()
            _wait(threads, policy)
        raise
    finally:
        with done_lock:
            accepting_results = False
    if errors:
        raise errors[0]


def _wait(threads: list[threading.Thread], policy: StopPolicy) -> None:
    """Wait until the threads have ended, or until the policy's time after a stop has run out."""
    deadline = math.inf
    for thread in threads:
        while thread.is_alive() and time.monotonic() < deadline:
            thread.join(_POLL_SECONDS)
            if policy.stop.is_set():
                deadline = min(deadline, time.monotonic() + policy.wait_seconds)


@contextlib.contextmanager
def alongside(work: Callable[[], None], done: threading.Event) -> Iterator[None]:
    """Run `work` on a thread while the block runs. Then set `done`, and wait for it to return."""
    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
