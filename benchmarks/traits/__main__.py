"""How often HALO's verdicts are right on untidy agents whose true verdicts are known.

    python -m benchmarks.traits [--agents 300] [--seed 0] [--release PATH] [--route NAME] [--only N ...]

Each agent is drawn from traits (agents.py), and tested with `halo` commands alone (routes.py). The models are
scripted and deterministic, so no verdict is wrong by chance. Each arm gets one grade (truth.py):

    right       its true verdict, which is `inconclusive` if the inputs are a single observation
    withheld    no verdict, on an agent that has an obstacle which only its user can remove
    undecided   no verdict on any other agent
    wrong       any other verdict

The exit status is 1 if this checkout gives a wrong verdict.
"""

import argparse
import contextlib
import os
import queue
import sys
import tempfile
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from benchmarks.traits import product, scripted
from benchmarks.traits.agents import ROUTES, Agent, draw
from benchmarks.traits.routes import Experiment, Halo
from benchmarks.traits.truth import GRADES, Graded, grade_run
from tests.support.model_server import ModelServer


class Result(NamedTuple):
    agent: Agent
    arms: list[Graded]
    cpu: float
    folder: Path


def measure(agents, python, *, jobs, keep=False):
    """Test the agents with the HALO that this Python has. Yield their results in order."""
    idle = queue.SimpleQueue()

    def test(agent):
        halo = idle.get()
        try:
            return _test(agent, halo, keep)
        finally:
            idle.put(halo)

    with contextlib.ExitStack() as stack:
        for _ in range(jobs):
            idle.put(stack.enter_context(contextlib.closing(Halo(python))))
        pool = ThreadPoolExecutor(jobs)
        stack.callback(pool.shutdown, cancel_futures=True)
        yield from pool.map(test, agents)


def _test(agent, halo, keep):
    with contextlib.ExitStack() as stack:
        prefix = f"traits-{agent.number}-"
        if keep:
            folder = tempfile.mkdtemp(prefix=prefix)
        else:
            folder = stack.enter_context(
                tempfile.TemporaryDirectory(prefix=prefix, ignore_cleanup_errors=True)
            )
        models = stack.enter_context(ModelServer(scripted.reply))
        product_url = stack.enter_context(product.serving(agent))
        experiment = Experiment(agent, halo, Path(folder), models.url, product_url)
        summary = experiment.run()
        graded = grade_run(agent, summary, experiment.status, experiment.sites())
    return Result(agent, graded, experiment.cpu, experiment.folder)


def show_agent(result, *, in_full):
    arms = [arm for arm in result.arms if in_full or arm.grade != "right"]
    if in_full:
        print((result.folder / "halo.log").read_text(), f"Kept in {result.folder}", sep="\n")
    if arms:
        print(result.agent)
    for arm in arms:
        print(f"    {arm.grade:9}  {arm.arm}: {arm.got}; expected {arm.expected}", flush=True)


def show_counts(version, results):
    by_route = defaultdict(list)
    for result in results:
        by_route[result.agent.route].append(result)
    rows = {route: by_route[route] for route in ROUTES if route in by_route} | {"all": results}
    print(
        f"\n{version:14} agents  arms" + "".join(f"{grade:>11}" for grade in GRADES) + "  right  CPU an agent"
    )
    for route, some in rows.items():
        counts = Counter(arm.grade for result in some for arm in result.arms)
        cells = "".join(f"{counts[grade]:11}" for grade in GRADES)
        right, cpu = counts["right"] / counts.total(), sum(result.cpu for result in some) / len(some)
        print(f"{route:14} {len(some):6} {counts.total():5}{cells} {right:6.1%} {cpu:11.1f} s")


def read_arguments():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--agents", type=int, default=300)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--release", type=Path, help="another checkout, with a .venv, to measure as well")
    parser.add_argument("--route", choices=ROUTES, help="only those of the agents that take this route")
    parser.add_argument("--only", type=int, nargs="+", metavar="N", help="show and keep all of these agents")
    parser.add_argument("--list", action="store_true", help="print the agents, and run nothing")
    parser.add_argument("--jobs", type=int, default=os.cpu_count() + 1, help="agents tested at a time")
    given = parser.parse_args()
    if given.release and not (given.release / ".venv/bin/python").exists():
        parser.error(f"--release: {given.release} has no .venv/bin/python. Install HALO there first.")
    drawn = [draw(given.seed, number) for number in given.only or range(given.agents)]
    agents = [agent for agent in drawn if given.route in (None, agent.route)]
    if not agents:
        parser.error("That selects no agent. Raise --agents.")
    return given, agents


def main():
    given, agents = read_arguments()
    if given.list:
        print(*agents, sep="\n")
        return 0
    pythons = {"this checkout": sys.executable}
    if given.release:
        pythons["release"] = given.release.absolute() / ".venv/bin/python"
    results = defaultdict(list)
    for version, python in pythons.items():
        print(f"== {version}", flush=True)
        for result in measure(agents, python, jobs=min(given.jobs, len(agents)), keep=bool(given.only)):
            show_agent(result, in_full=bool(given.only))
            results[version].append(result)
    for version in pythons:
        show_counts(version, results[version])
    return int(any(arm.grade == "wrong" for result in results["this checkout"] for arm in result.arms))


if __name__ == "__main__":
    sys.exit(main())
