"""Run tasks on several threads, and stop them in an orderly way.

The threads are daemons. Those of `concurrent.futures` would keep the process alive after Ctrl-C.
"""

import contextlib
import itertools
import math
import threading
import time
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar

from halo_cli.base.series import TaskQueue
from halo_cli.base.workers import Workers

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
    workers: int | Workers,
    policy: StopPolicy,
    use_calling_thread: bool = False,
    series_of: Callable[[Task], Hashable] | None = None,
) -> None:
    """Call `work` for each task, and pass its result to `done`. Raise the first error of either.

    Calls of `done` never overlap, and none is made after this function has returned.
    With `use_calling_thread` this thread is one of the workers, for objects that are tied to their thread.
    """
    gate = Workers(workers) if isinstance(workers, int) else workers
    pending = TaskQueue(tasks, series_of)
    errors: list[BaseException] = []
    done_lock = threading.Lock()
    accepting_results = True
    threads = _Threads(most=min(gate.most, len(pending)) - use_calling_thread)

    def take_tasks(caught: type[BaseException] = BaseException) -> None:
        """With its first task, each thread starts the next, which waits until there is room for it."""
        for turn in itertools.count():
            with gate.slot():
                if policy.stop.is_set():
                    return
                try:
                    task = pending.popleft()
                except IndexError:
                    return
                try:
                    if not turn:
                        threads.add(take_tasks)
                    result = work(task)
                    with done_lock:
                        if accepting_results:
                            done(task, result)
                except caught as error:
                    errors.append(error)
                    policy.stop.set()

    ended = threading.Event()
    try:
        with alongside(partial(gate.watch, ended), ended):
            if use_calling_thread:
                take_tasks(Exception)  # Ctrl-C must pass through.
            else:
                threads.add(take_tasks)
            threads.wait(policy)
    except BaseException:
        policy.stop.set()
        if policy.kill:
            policy.kill()
            threads.wait(policy)
        raise
    finally:
        with done_lock:
            accepting_results = False
    if errors:
        raise errors[0]


class _Threads:
    """It counts them itself: once Ctrl-C has interrupted `Thread.join`, that thread passes for ended."""

    def __init__(self, most: int) -> None:
        self._left_to_start, self._running = most, 0
        self._changed = threading.Condition()

    def add(self, work: Callable[[], None]) -> None:
        def run() -> None:
            try:
                work()
            finally:
                with self._changed:
                    self._running -= 1
                    self._changed.notify_all()

        with self._changed:
            if self._left_to_start > 0:
                self._left_to_start -= 1
                self._running += 1
                try:
                    threading.Thread(target=run, daemon=True).start()
                except RuntimeError:  # The system allows no more threads.
                    self._running -= 1
                    raise

    def wait(self, policy: StopPolicy) -> None:
        """Wait until all have ended, or until the policy's time after a stop has run out."""
        deadline = math.inf
        with self._changed:
            while self._running and time.monotonic() < deadline:
                self._changed.wait(_POLL_SECONDS)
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
