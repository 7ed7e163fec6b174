"""What a trial on a cluster costs the process that started the run, beside the same trial run locally.

    python -m benchmarks.cluster

A trial makes one model call. A cost for each trial is the slope between a small and a large run.
Locally it is that of the whole process tree. On the cluster, the scheduler and the worker do not count.
"""

import contextlib
import os
import tempfile

from benchmarks.report import measure
from tests.support.cases import write_case
from tests.support.cluster import Cluster
from tests.support.model_server import ModelServer

# One item is three trials: original, control and one cut.
TRIALS_AN_ITEM = 3
SIZES = (30, 630)


def cost_of_a_trial(server, *flags):
    costs = []
    for trials in SIZES:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            case = write_case(server, items=trials // TRIALS_AN_ITEM)
            costs.append(measure("-m", "halo_cli", "run", case, *flags).cpu)
    return (costs[1] - costs[0]) / (SIZES[1] - SIZES[0])


def main():
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    with (
        ModelServer(lambda request: "Fine.") as server,
        tempfile.TemporaryDirectory() as unused,
        Cluster(unused) as cluster,
    ):
        cluster.add_worker(threads=2)
        local, starter = cost_of_a_trial(server), cost_of_a_trial(server, "--dask", cluster.address)
    print(f"A local trial: {local * 1000:.1f} ms of CPU")
    print(f"The starter: {starter * 1000:.1f} ms a trial, {starter / local:.2f} times that")
    print(f"So one core can feed {1 / starter:.0f} worker threads whose trials take 1 s for each model call")


if __name__ == "__main__":
    main()
