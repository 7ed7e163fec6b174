"""What a run costs, beside Inspect AI against the same scripted model server.

    python -m benchmarks.speed --inspect PATH [trial] [rate] [import] [help] [scale]

PATH is the `inspect` command of an environment with `inspect-ai` and `openai`. CPU is that of the whole
process tree. A cost for each trial is the slope between a small and a large run, so start-up is left out.
"""

import argparse
import contextlib
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.report import measure
from tests.support.cases import ONE_PATH, recalling, write_case
from tests.support.model_server import ModelServer

RECALL = "def recall(item): return [item['fact']]\n"
AGENTS = {
    "standard library": ONE_PATH,
    "openai": f"""{RECALL}
import openai
client = openai.OpenAI()
def run(item):
    messages = [{{"role": "user", "content": f"{{recall(item)}} {{item['question']}}"}}]
    return client.chat.completions.create(model="any", messages=messages).choices[0].message.content
""",
    "LangGraph": f"""{RECALL}
from langchain_openai import ChatOpenAI
from langgraph.graph import StateGraph
model = ChatOpenAI(model="any")
def reply(item): return {{"output": model.invoke(f"{{recall(item)}} {{item['question']}}").content}}
run = StateGraph(dict).add_node(reply).set_entry_point("reply").compile().invoke
""",
}
TASK = """
from inspect_ai import Task, task
from inspect_ai.dataset import Sample

@task
def lockers(samples: int):
    return Task(dataset=[Sample(input=f"What opens locker {n}?") for n in range(samples)])
"""
# One item is three trials: original, control and one cut.
TRIALS_AN_ITEM = 3


def run_halo(server, agent, items, *flags):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        return measure("-m", "halo_cli", "run", write_case(server, agent, items=items), *flags)


def run_inspect(inspect, server, samples):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        Path("task.py").write_text(TASK)
        model = ["--model", "openai-api/scripted/any", "--model-base-url", server.url]
        return measure(
            "eval", "task.py", "-T", f"samples={samples}", *model, "--display", "none", program=inspect
        )


def trial(inspect):
    """Every reply is the same, so that no pair needs the judge: Inspect's task has no scorer either."""
    small, large = 30, 630
    with ModelServer(lambda request: "Fine.") as server:
        run_inspect(inspect, server, 1)  # A first run compiles its modules, which would flatten the slope.
        costs = [run_inspect(inspect, server, samples).cpu for samples in (small, large)]
        peer = (costs[1] - costs[0]) / (large - small)
        print(f"Inspect AI: {peer * 1000:.1f} ms of CPU a sample")
        for name, agent in AGENTS.items():
            costs = [run_halo(server, agent, trials // TRIALS_AN_ITEM).cpu for trials in (small, large)]
            own = (costs[1] - costs[0]) / (large - small)
            print(f"HALO, {name}: {own * 1000:.1f} ms a trial, {own / peer:.2f} times Inspect's")


def rate(inspect):
    def slowly(request):
        time.sleep(1)
        return recalling(request)

    with ModelServer(slowly) as server:
        wall = run_halo(server, ONE_PATH, 192, "--workers", 16).wall
        ideal = len(server.requests) / 16
    print(f"{len(server.requests)} calls of 1 s, 16 workers: {wall:.1f} s, {ideal / wall:.0%} of ideal")


def slow_import(inspect):
    with ModelServer(recalling) as server:
        quick, slow = (
            run_halo(server, f"import time\ntime.sleep({seconds})\n{ONE_PATH}", 20).wall for seconds in (0, 3)
        )
    print(f"A 3 s import adds {slow - quick:.1f} s to 60 trials: {(slow - quick) / 3:.1f} imports")


def help_text(inspect):
    halo = Path(sys.executable).with_name("halo")
    own, peer = (
        statistics.median(measure("--help", program=each).wall for _ in range(7)) for each in (halo, inspect)
    )
    print(f"halo --help: {own:.3f} s, {own / peer:.3f} of inspect --help ({peer:.2f} s)")


def scale(inspect):
    costs = []
    for trials in (1_000, 10_000):
        with ModelServer(recalling) as server:
            costs.append(cost := run_halo(server, ONE_PATH, -(-trials // TRIALS_AN_ITEM), "--workers", 2))
        print(f"{trials} trials, judged: {cost.wall:.1f} s, {cost.cpu:.1f} s of CPU, {cost.megabytes:.0f} MB")
    print(f"Ten times the work takes {costs[1].wall / costs[0].wall:.1f} times as long")


PARTS = {"trial": trial, "rate": rate, "import": slow_import, "help": help_text, "scale": scale}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--inspect", required=True, type=os.path.abspath)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}; default: all")
    given = parser.parse_args()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ.update(SCRIPTED_API_KEY="unused", OPENAI_API_KEY="unused", DO_NOT_TRACK="1")
    for part in given.parts or PARTS:
        PARTS[part](given.inspect)


if __name__ == "__main__":
    main()
