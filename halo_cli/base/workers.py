"""Decide how many tasks run at once.

With no fixed number, HALO measures how much of each resource a task uses: cores, memory, disk, and each
model's capacity. It runs as many tasks as the scarcest resource holds.
"""

import contextlib
import shutil
import tempfile
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterator
from typing import Protocol

from halo_cli.base import machine

MOST = 128
# Until a trial has worked, nothing says what one takes, or whether all will fail.
FIRST = 8
_ASSUMED_BYTES = 10**9
_FILES_A_WORKER = 12
_LOOK_SECONDS = 0.05
_MOST_ADDED_A_LOOK = 6
# Above these shares, the cores or HALO's own process have no time to spare.
_BUSY_CORES, _BUSY_PROCESS = 0.75, 0.8
_SHARE_OF_SPACE = 0.7
_TASKS, _WAITING, _CORES = "tasks", "waiting", "cores"


class ModelLoad(Protocol):
    """See `Throttle`."""

    @property
    def calls(self) -> int: ...
    @property
    def capacity(self) -> float: ...
    @property
    def is_slow(self) -> bool: ...
    @property
    def holds_calls(self) -> bool: ...
    @property
    def may_queue_calls(self) -> bool: ...


class Workers:
    """Lets threads start tasks. What it has learnt lasts from one batch of tasks to the next."""

    def __init__(
        self,
        fixed: int | None,
        models: Callable[[], Collection[ModelLoad]] = tuple,
        count_waiting: Callable[[], int] | None = None,
    ) -> None:
        """`count_waiting` says how many tasks wait for a model. Without it, a task is only a model call."""
        self._is_fixed, self._models, self._count_waiting = fixed is not None, models, count_waiting
        self._cores = machine.cores()
        self.most = fixed or int(max(1, min(MOST, machine.most_open_files() / _FILES_A_WORKER)))
        self.has_worked = count_waiting is None
        self.running = self.peak = 0
        # How many workers there are, once some have been started ahead of their tasks.
        self._started_ahead = 0
        # For how long tasks may have been slowed down: by each other, or by a rate limit.
        self.crowded_seconds = 0.0
        self._limit = fixed or 1
        self._changed = threading.Condition()
        self._waiting_to_be_alone = 0
        self._cpu, self._looked_at = machine.CpuGauge(), time.monotonic()
        self._spaces = [_Space(machine.free_memory), _Space(_free_disk)] if count_waiting else []
        # The totals of each resource's use at each look, going back as far as a task lasts.
        self._history: deque[tuple[float, Counter[object]]] = deque([(self._looked_at, Counter())])
        self._task_seconds = 0.0

    @contextlib.contextmanager
    def slot(self) -> Iterator[None]:
        """Wait until another task may run."""
        with self._changed:
            while self._waiting_to_be_alone or self.running >= min(self._limit, self.most):
                self._changed.wait()
            self.running += 1
            self.peak = max(self.peak, self.running)
        began = time.monotonic()
        try:
            yield
        finally:
            with self._changed:
                self.running -= 1
                self._task_seconds = max(time.monotonic() - began, 0.9 * self._task_seconds)
                self._wake()

    @contextlib.contextmanager
    def alone(self) -> Iterator[None]:
        """Within a slot: wait until all other tasks have ended, and let none start."""
        with self._changed:
            self._waiting_to_be_alone += 1
            self.running -= 1
            self._changed.notify_all()
            self._changed.wait_for(lambda: not self.running)
            self.running += 1
        try:
            yield
        finally:
            with self._changed:
                self._waiting_to_be_alone -= 1

    def watch(self, done: threading.Event) -> None:
        """Measure, and adjust the limit, until `done` is set. Several threads may do so."""
        while not done.wait(_LOOK_SECONDS):
            with self._changed:
                if time.monotonic() - self._looked_at > _LOOK_SECONDS / 2:
                    self._look()
                    self._wake()

    def _wake(self) -> None:
        """Wake only as many threads as may start a task. Waking all would cost more than a model call."""
        if self._waiting_to_be_alone:
            self._changed.notify_all()
        else:
            self._changed.notify(max(0, min(self._limit, self.most) - self.running))

    def add_spares(self, add_worker: Callable[[], None], tasks: int, done: threading.Event) -> None:
        """While the first tasks wait for a model, use an idle core to start the workers for later tasks.

        Several threads may do so.
        """
        # A worker that got only one task would not repay its start.
        most = min(self.most, tasks // 2, FIRST * FIRST)
        while not (self.has_worked or self._is_fixed or done.is_set()):
            if self._reserve_spare(most):
                add_worker()
            else:
                done.wait(_LOOK_SECONDS)

    def _reserve_spare(self, most: int) -> bool:
        with self._changed:
            started = max(self.peak, self._started_ahead)
            fitting = min(space.tasks_that_fit(started) for space in self._spaces)
            are_all_waiting = self._count_waiting is not None and self._count_waiting() >= FIRST
            if not (are_all_waiting and started < min(most, fitting)):
                return False
            self._started_ahead = started + 1
            return True

    def _look(self) -> None:
        now, running, models = time.monotonic(), self.running, self._models()
        seconds, self._looked_at = min(now - self._looked_at, 10 * _LOOK_SECONDS), now
        busy_cores, own_share = self._cpu.read()
        working = self._count_working(models, busy_cores)
        competes_for_cores = working > 1 and busy_cores >= _BUSY_CORES * self._cores
        competes_for_model = running > 1 and any(model.may_queue_calls for model in models)
        if competes_for_cores or competes_for_model or any(model.holds_calls for model in models):
            self.crowded_seconds += seconds
        if self._is_fixed:
            return
        # HALO's own work, such as an import, says nothing about a task's. More tasks would only wait for it.
        room = 0.0
        if own_share < _BUSY_PROCESS:
            # A short queue for the cores keeps them busy. Only a long one counts against more tasks.
            room = min(2 * self._cores - working, _MOST_ADDED_A_LOOK)
            cores = min(working, self._cores) if room >= -self._cores else working
            in_use = {_TASKS: running, _WAITING: running - working, _CORES: cores}
            self._record(in_use | {model: model.calls for model in models})
        wanted = max(running + room, min(2, self._cores))
        self._limit = max(1, int(min(wanted, self.most, *self._bounds(models))))

    def _count_working(self, models: Collection[ModelLoad], busy_cores: float) -> float:
        """Estimate how many tasks want a core. If cores are idle, some of the others sleep."""
        waiting = 0
        if any(model.is_slow for model in models):
            waiting = self._count_waiting() if self._count_waiting else sum(model.calls for model in models)
        working = max(0, self.running - waiting)
        return min(working, busy_cores) if busy_cores < _BUSY_CORES * self._cores else working

    def _record(self, in_use: dict[object, float]) -> None:
        totals = self._history[-1][1].copy()
        totals.update(in_use)
        self._history.append((self._looked_at, totals))
        while self._history[1][0] < self._looked_at - max(self._task_seconds, 4 * _LOOK_SECONDS):
            self._history.popleft()

    def _bounds(self, models: Collection[ModelLoad]) -> Iterator[float]:
        """Yield how many tasks each resource holds."""
        used = self._history[-1][1] - self._history[0][1]
        if used[_CORES]:
            # Tasks that wait get twice their share, or the cores would often be idle by chance.
            yield self._cores * (1 + 2 * used[_WAITING] / used[_CORES])
        for model in models:
            if used[model]:
                yield model.capacity * used[_TASKS] / used[model]
        for space in self._spaces:
            yield space.tasks_that_fit(max(self.peak, self._started_ahead))
        if not self.has_worked:
            yield min(FIRST, self._spaces[0].free_at_start / _ASSUMED_BYTES)


class _Space:
    """Memory or disk. Whatever has gone since the start is put down to the tasks."""

    def __init__(self, free_bytes: Callable[[], int]) -> None:
        self._free_bytes = free_bytes
        self.free_at_start = free_bytes()
        self._bytes_a_task = 1.0

    def tasks_that_fit(self, workers: int) -> float:
        gone = self.free_at_start - self._free_bytes()
        self._bytes_a_task = max(self._bytes_a_task, gone / max(workers, 1))
        return _SHARE_OF_SPACE * self.free_at_start / self._bytes_a_task


def _free_disk() -> int:
    return shutil.disk_usage(tempfile.gettempdir()).free
