import signal
import threading

import pytest

from halo_cli.base.pool import StopPolicy, run_parallel


def test_every_task_runs_once_and_on_several_threads():
    meeting, results = threading.Barrier(3, timeout=30), {}

    def square(number):
        meeting.wait()
        return number * number

    run_parallel(range(6), square, results.__setitem__, workers=3, policy=StopPolicy())
    assert results == {number: number * number for number in range(6)}


def test_a_single_worker_can_be_the_calling_thread():
    threads = []
    run_parallel(
        "ab",
        lambda task: threads.append(threading.current_thread()),
        workers=1,
        policy=StopPolicy(),
        use_calling_thread=True,
    )
    assert threads == [threading.current_thread()] * 2


def test_after_an_error_running_tasks_finish_and_no_other_starts():
    policy, results = StopPolicy(), {}

    def work(task):
        if task == "fails":
            raise ValueError(task)
        return policy.stop.wait(30)

    with pytest.raises(ValueError, match="fails"):
        run_parallel(["slow", "fails", "later"], work, results.__setitem__, workers=2, policy=policy)
    assert results == {"slow": True}


def test_a_result_that_comes_after_the_brief_wait_is_dropped():
    release, threads, results = threading.Event(), [], {}

    def work(task):
        if task == "fails":
            raise ValueError(task)
        threads.append(threading.current_thread())
        release.wait(30)

    with pytest.raises(ValueError, match="fails"):
        run_parallel(
            ["slow", "fails"], work, results.__setitem__, workers=2, policy=StopPolicy(wait_seconds=0)
        )
    release.set()
    threads[0].join()
    assert results == {}


def test_ctrl_c_kills_the_running_tasks_and_waits_for_their_threads():
    killed, ended = threading.Event(), []

    def work(task):
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        ended.append((task, killed.wait(30)))

    with pytest.raises(KeyboardInterrupt):
        run_parallel(["first", "second"], work, workers=1, policy=StopPolicy(kill=killed.set))
    assert ended == [("first", True)]
