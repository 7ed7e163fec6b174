"""Whether kills and a failing model server change a run's result.

    python -m benchmarks.faults [--kills 50] [--seed 0]

The scripted replies depend only on the request, so any difference from the unbroken run is HALO's.
"""

import argparse
import contextlib
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter

from tests.support.cases import outputs_in, recalling, summary_of, write_case
from tests.support.model_server import CUT_OFF, NO_ANSWER, Fault, ModelServer, prompt_of

RUN = [sys.executable, "-m", "halo_cli", "run", "case", "--name", "r", "--workers", "4"]
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
FAULTS = [Fault(429, "slow down", {"Retry-After": "0.1"}), Fault(500), CUT_OFF, NO_ANSWER]


def forgetful(request):
    """Wrong for a fifth of its seeds, so that a lost or repeated trial would show in the tallies."""
    slips = not outputs_in(prompt_of(request)) and random.Random(request["seed"]).random() < 0.2
    return "I forget." if slips else recalling(request)


def finish():
    """The summary, less what says how much came from the cache."""
    subprocess.run(RUN, check=True, **QUIET)
    summary = {key: value for key, value in summary_of().items() if key != "usage"}
    for folder in ("runs", "traces"):
        shutil.rmtree(folder)
    return summary


def kill_once(seconds):
    """Whether the run was still going."""
    with subprocess.Popen(RUN, **QUIET) as run, contextlib.suppress(subprocess.TimeoutExpired):
        try:
            run.wait(seconds)
        finally:
            run.kill()
    return run.returncode != 0


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    luck = random.Random(given.seed)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder), ModelServer(forgetful) as server:
        write_case(server, items=24, samples=3)
        began = time.monotonic()
        unbroken = finish()
        seconds = time.monotonic() - began
        same = Counter()
        while same.total() < given.kills:
            killed = kill_once(luck.uniform(0, seconds))
            matches = finish() == unbroken
            same[matches] += killed
        print(f"Killed at a random moment and resumed: {same[True]} of {same.total()} gave the same summary")

        sent = Counter()

        def failing(request):
            sent[fails := luck.random() < 0.3] += 1
            return luck.choice(FAULTS) if fails else forgetful(request)

        server.reply = failing
        survived = finish() == unbroken
        print(f"{sent[True]} of {sent.total()} calls failed: {'same' if survived else 'DIFFERENT'} summary")
    sys.exit(bool(same[False]) or not survived)


if __name__ == "__main__":
    main()
