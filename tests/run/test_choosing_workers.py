"""The limit that `Workers` sets, on machines and models whose readings are given."""

import itertools
import threading
from types import SimpleNamespace

import pytest

from halo_cli.backbone.meter import Meter
from halo_cli.base import machine
from halo_cli.base.pool import StopPolicy, run_parallel
from halo_cli.base.records import Outcome, TrialResult
from halo_cli.base.workers import FIRST, MOST, Workers
from halo_cli.run.crowding import CrowdGuard

GB = 10**9


class Model:
    is_slow, holds_calls, may_queue_calls = True, False, False

    def __init__(self, capacity):
        self.capacity, self.calls = capacity, 0


def settled_limit(monkeypatch, *, waiting, busy=1.0, own=0.1, capacity=999, bytes_each=0, has_worked=True):
    """Run as many tasks as the limit allows, of which the share `waiting` waits for the model."""
    model, workers, clock = Model(capacity), SimpleNamespace(running=0), itertools.count(step=0.05)
    monkeypatch.setattr("halo_cli.base.workers.time", SimpleNamespace(monotonic=clock.__next__))
    monkeypatch.setattr("halo_cli.base.workers._free_disk", lambda: 100 * GB)
    monkeypatch.setattr(machine, "cores", lambda: 4)
    monkeypatch.setattr(machine, "most_open_files", lambda: 10**6)
    monkeypatch.setattr(machine, "free_memory", lambda: 20 * GB - bytes_each * workers.running)
    monkeypatch.setattr(machine.CpuGauge, "read", lambda self: (4 * busy, own))
    workers = Workers(None, lambda: [model], lambda: model.calls)
    workers.has_worked = has_worked
    for _ in range(100):
        workers.running = workers._limit
        workers.peak, model.calls = max(workers.peak, workers.running), workers.running * waiting
        workers._look()
    return workers._limit


@pytest.mark.parametrize(
    ("readings", "expected"),
    [
        ({"waiting": 1}, MOST),
        ({"waiting": 0}, 4),
        ({"waiting": 0.5}, 15),
        # The tasks sleep, and leave the cores idle.
        ({"waiting": 0, "busy": 0.0}, MOST),
        ({"waiting": 1, "own": 1.0}, 2),
        ({"waiting": 1, "capacity": 3}, 3),
        ({"waiting": 1, "bytes_each": 2 * GB}, 7),
        ({"waiting": 1, "has_worked": False}, FIRST),
    ],
)
def test_the_scarcest_resource_sets_the_limit(monkeypatch, readings, expected):
    assert settled_limit(monkeypatch, **readings) == expected


@pytest.mark.parametrize(
    ("tasks", "waiting", "bytes_each", "spares"),
    [(40, FIRST, 0, 12), (1000, FIRST, 0, 56), (1000, FIRST, GB, 6), (1000, FIRST - 1, 0, 0)],
)
def test_spare_workers_start_while_the_first_tasks_wait_if_they_fit_and_will_be_used(
    monkeypatch, tasks, waiting, bytes_each, spares
):
    added = []
    monkeypatch.setattr(machine, "most_open_files", lambda: 10**6)
    monkeypatch.setattr(machine, "free_memory", lambda: 20 * GB)
    workers = Workers(None, count_waiting=lambda: waiting)
    workers.peak = FIRST
    workers._spaces[0]._free_bytes = lambda: 20 * GB - bytes_each * (FIRST + len(added))
    del workers._spaces[1]
    done = threading.Event()
    done.wait = lambda seconds: done.set()

    workers.add_spares(lambda: added.append(1), tasks, done)

    assert len(added) == spares


@pytest.mark.parametrize(
    ("own", "files"),
    [
        ("0::/job/step", {"job/cpu.max": "50000 100000", "job/step/cpu.max": "max 100000",
                          "job/memory.max": "900", "job/memory.current": "500",
                          "job/memory.stat": "anon 300\ninactive_file 200\n"}),
        ("4:memory:/docker/a1\n2:cpu,cpuacct:/docker/a1",
         {"cpu,cpuacct/cpu.cfs_quota_us": "50000\n", "cpu,cpuacct/cpu.cfs_period_us": "100000\n",
          "memory/memory.limit_in_bytes": "900", "memory/memory.usage_in_bytes": "500",
          "memory/memory.stat": "inactive_file 7\ntotal_inactive_file 200\n"}),
    ],
)  # fmt: skip
def test_a_container_has_only_what_its_cgroups_allow(monkeypatch, tmp_path, own, files):
    for name, text in {"own": own, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(machine, "CGROUPS", tmp_path)
    monkeypatch.setattr(machine, "OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(machine, "_cgroups_with", machine._cgroups_with.__wrapped__)
    assert (machine.cores(), machine.free_memory()) == (1, 600)


@pytest.mark.parametrize(
    ("error", "is_crowded", "statuses", "most"),
    [
        ("OSError: [Errno 48] Address already in use", False, ["ok"] * 4, {1, 2}),
        ("It did not finish in 5 s (`timeout:`).", True, ["ok"] * 4, {1, 2}),
        ("It did not finish in 5 s (`timeout:`).", False, ["crashed"] * 4, {4}),
        ("KeyError: 'notes'", True, ["crashed"] * 4, {4}),
    ],
)
def test_a_trial_that_others_may_have_made_fail_runs_again_alone(
    monkeypatch, error, is_crowded, statuses, most
):
    monkeypatch.setattr(Workers, "watch", lambda self, done: None)
    workers, together, results = Workers(4), threading.Barrier(4, timeout=30), {}
    tried = set()

    def run_trial(number):
        failure = None
        if number not in tried:
            tried.add(number)
            together.wait()
            workers.crowded_seconds += 1000 * is_crowded
            failure = error
        else:
            assert workers.running == 1
        status = "crashed" if failure else "ok"
        ids = {"arm": "original", "item": "i", "sample": 1, "session_id": "", "trace_id": ""}
        return TrialResult(outcome=Outcome(**ids, status=status, error=failure), spans=[])

    guard = CrowdGuard(run_trial, workers, SimpleNamespace(meter=Meter(), say=lambda text: None))
    policy = StopPolicy()
    run_parallel(
        range(4), lambda n: guard.run(n, policy.stop), results.__setitem__, workers=workers, policy=policy
    )
    assert [result.outcome.status for result in results.values()] == statuses
    assert workers.most in most
