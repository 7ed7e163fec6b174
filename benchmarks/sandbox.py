"""What the sandbox costs, beside the same run with `--sandbox off`.

    python -m benchmarks.sandbox [cpu] [state]

CPU is that of the whole process tree. A cost for each trial is the slope between a small and a large run,
so start-up is left out.
"""

import argparse
import contextlib
import os
import shutil
import sqlite3
import statistics
import tempfile
import time
from pathlib import Path

from benchmarks.report import measure
from tests.support.cases import ONE_PATH, write_case
from tests.support.model_server import ModelServer

# One item is three trials: original, control and one cut.
TRIALS_AN_ITEM = 3
ROUNDS = 3
CACHING = f"""{ONE_PATH}
import pathlib
reply = run
def run(item):
    (pathlib.Path.home() / "cache.txt").write_text("new")
    return reply(item)
"""
WRITING = """
import pathlib, sqlite3
def recall(item): return item["fact"]
def run(item):
    with sqlite3.connect(pathlib.Path.home() / "agent" / "notes.db") as db:
        db.execute("INSERT INTO notes VALUES (?)", [recall(item)])
    return "Fine."
"""


def cost_of_a_trial(server, agent, sizes, **settings):
    """Return the seconds of CPU and of waiting. Every reply is the same, so no pair needs the judge."""
    costs = []
    for trials in sizes:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            case = write_case(server, agent, items=trials // TRIALS_AN_ITEM, **settings)
            costs.append(measure("-m", "halo_cli", "run", case))
    (small, large), added = costs, sizes[1] - sizes[0]
    return (large.cpu - small.cpu) / added, (large.wall - small.wall) / added


def cpu(server, home):
    settings = {
        "no sandbox": (ONE_PATH, "off"),
        "sandbox": (ONE_PATH, "required"),
        "sandbox, and a new file in the home folder": (CACHING, "required"),
    }
    found = {name: [] for name in settings}
    for _ in range(ROUNDS):
        for name, (agent, sandbox) in settings.items():
            found[name].append(cost_of_a_trial(server, agent, (30, 630), sandbox=sandbox)[0] * 1000)
    peer = statistics.median(found["no sandbox"])
    for name, costs in found.items():
        own = statistics.median(costs)
        print(f"{name}: {own:.1f} ms of CPU a trial ({own - peer:+.1f} ms, {own / peer:.2f} times)")


def state(server, home):
    (home / "agent").mkdir()
    with contextlib.closing(sqlite3.connect(home / "agent" / "notes.db")) as db, db:
        db.execute("CREATE TABLE notes (text)")
        db.executemany("INSERT INTO notes VALUES (randomblob(1000000))", [()] * 1000)
    began = time.monotonic()
    shutil.copytree(home / "agent", home / "copy")
    peer = time.monotonic() - began
    shutil.rmtree(home / "copy")
    print(f"One copy of the 1 GB state: {peer * 1000:.0f} ms")
    for name, agent, sizes in (("leaves it alone", ONE_PATH, (30, 330)), ("adds a row", WRITING, (3, 33))):
        _, wall = cost_of_a_trial(server, agent, sizes, sandbox="required", state=["~/agent"])
        print(f"A trial that {name}: {wall * 1000:.0f} ms, {wall / peer:.2f} of a copy")


PARTS = {"cpu": cpu, "state": state}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}; default: all")
    parts = parser.parse_args().parts or PARTS
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    with ModelServer(lambda request: "Fine.") as server, tempfile.TemporaryDirectory() as home:
        os.environ["HOME"] = home
        for part in parts:
            PARTS[part](server, Path(home))


if __name__ == "__main__":
    main()
