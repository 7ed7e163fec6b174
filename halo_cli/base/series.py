"""Hand out tasks so that those of one series stay on one thread, unless another thread would be idle."""

import threading
from collections import deque
from collections.abc import Callable, Hashable, Iterable
from typing import Generic, TypeVar

Task = TypeVar("Task")


class TaskQueue(Generic[Task]):
    """Tasks with an equal `series_of` form a series. Without it, tasks are handed out in their order.

    Of a1, a2, b1 and b2, one thread takes a1 and a2, and another b1 and b2. A third would take a2 at once.
    """

    def __init__(self, tasks: Iterable[Task], series_of: Callable[[Task], Hashable] | None = None) -> None:
        series: dict[Hashable, deque[Task]] = {}
        for number, task in enumerate(tasks):
            series.setdefault(series_of(task) if series_of else number, deque()).append(task)
        self._left = sum(map(len, series.values()))
        self._not_begun = deque(series.values())
        # The series that are begun and have tasks left, by the id of their thread.
        self._begun: dict[int, deque[Task]] = {}
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return self._left

    def popleft(self) -> Task:
        """Take the calling thread's next task. Raises IndexError if none is left."""
        owner = threading.get_ident()
        with self._lock:
            if owner not in self._begun:
                if self._not_begun or not self._begun:
                    self._begun[owner] = self._not_begun.popleft()
                else:
                    owner = next(iter(self._begun))
            task = self._begun[owner].popleft()
            if not self._begun[owner]:
                del self._begun[owner]
            self._left -= 1
            return task
