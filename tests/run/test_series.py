"""Tasks of one series stay on one thread."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from halo_cli.base.series import TaskQueue


def test_a_thread_keeps_to_its_series_until_another_has_nothing_else_to_do():
    queue = TaskQueue(["a1", "b1", "a2", "a3", "b2", "c1"], series_of=lambda task: task[0])
    with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other:
        taken = [thread.submit(queue.popleft).result() for thread in (one, other, other, other, other, one)]
    assert taken == ["a1", "b1", "b2", "c1", "a2", "a3"]
    with pytest.raises(IndexError):
        queue.popleft()


def test_without_series_the_order_stays():
    queue = TaskQueue("abba")
    assert [queue.popleft() for _ in range(len(queue))] == list("abba")
