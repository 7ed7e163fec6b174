"""The rows that run on a small and on a tenfold input, with a model that answers at once.

Each function takes a Bench, and returns HALO's cost and that of a peer or a floor.
"""

import contextlib
import json
import shutil
import sys

from benchmarks.speed import agents
from benchmarks.traits import product
from benchmarks.traits.agents import Agent
from tests.support import apiary
from tests.support.cluster import Cluster
from tests.support.otlp import otlp_json

INSPECT, OWN_TURNS, OWN_CALLS = "Inspect AI", "its own turns", "its own calls"
BARE_CALLS, SCAN = "bare calls", "a scan"
_PROGRAM = [sys.executable, "program.py", "{message}"]
# For each name, the function and what its peer is.
ROWS = {}


def row(name, peer):
    return lambda function: ROWS.setdefault(name, (function, peer))[0]


@row("run", INSPECT)
def run(bench):
    _, cost, calls = bench.first_run
    return cost, bench.inspect(calls)


@row("run-cached", "the first run")
def run_cached(bench):
    return bench.second_run, bench.first_run[1]


@row("run-openai", INSPECT)
def run_openai(bench):
    return bench.halo(bench.case(agents.ON_OPENAI), "run", "case"), bench.inspect(bench.calls)


@row("run-langgraph", INSPECT)
def run_langgraph(bench):
    return bench.halo(bench.case(agents.ON_LANGGRAPH), "run", "case"), bench.inspect(bench.calls)


@row("run-60-turns", OWN_CALLS)
def run_many_turns(bench):
    """Most of this is the audit and the proofs, which read every prompt."""
    folder = bench.case(agents.OF_MANY_TURNS, bench.items(1))
    return bench.halo(folder, "run", "case"), bench.python(folder / "case", agents.OWN_CALLS, 3)


@row("run-dask", INSPECT)
def run_on_dask(bench):
    """The CPU and memory are those of the process that starts the run."""
    with Cluster(bench.folder()) as cluster:
        cluster.add_worker(threads=2)
        cost = bench.halo(bench.case(), "run", "case", "--dask", cluster.address)
    return cost, bench.inspect(bench.calls)


@row("python-api", INSPECT)
def python_api(bench):
    cost = bench.python(bench.case(), "import halo_cli; halo_cli.run_case('case')")
    return cost, bench.inspect(bench.calls)


@row("plan", OWN_CALLS)
def plan(bench):
    folder = bench.case()
    return bench.halo(folder, "run", "case", "--plan"), bench.python(folder / "case", agents.OWN_CALLS, 1)


@row("check", OWN_CALLS)
def check(bench):
    folder = bench.case()
    return bench.halo(folder, "case", "check", "case"), bench.python(folder / "case", agents.OWN_CALLS, 1)


@row("run-command", OWN_TURNS)
def run_command(bench, program=agents.PROGRAM):
    folder = _command_case(bench, program)
    # The original, control and two cuts.
    arms = 4
    return bench.halo(folder, "run", "case"), bench.python(folder / "case", agents.OWN_TURNS, arms, *_PROGRAM)


@row("run-command-openai", OWN_TURNS)
def run_command_on_openai(bench):
    return run_command(bench, agents.PROGRAM_ON_OPENAI)


@row("run-node", OWN_TURNS)
def run_node(bench):
    """Its scripts and its three cuts are like those that `halo case init` writes."""
    scripts = []
    for number, item in enumerate(bench.items(3)):
        fact, chat, question = item["fact"], item["chat"], item["question"]
        conversations = [[fact, chat], [question]] if number % 2 else [[fact], [chat, question]]
        scripts.append({"conversations": conversations})
    sites = {
        "recalled": {"channel": "M->A", "prompt": "remembered"},
        "known": {"channel": "M->A", "prompt": {"section": "## Known"}},
        "saved": {"channel": "S->M", "writes": "home/notes.json"},
    }
    command = ["node", apiary.AGENT, "home", "{conversation}", "{message}"]
    folder = bench.case(
        items=scripts,
        files={"home/ledger.txt": apiary.LEDGER},
        kind="command",
        entry=None,
        command=command,
        state=["home"],
        sites=sites,
        arms=list(sites),
        judge={"rubric": "Prefer the right code."},
    )
    cost = bench.halo(folder, "run", "case")
    [outputs] = folder.glob("runs/case/*/outputs.jsonl")
    arms = len(outputs.read_text().splitlines()) // len(scripts)
    return cost, bench.python(folder / "case", agents.OWN_TURNS, arms, *command)


def _command_case(bench, program=agents.PROGRAM):
    scripts = [
        {"conversations": [[item["fact"]], [item["chat"]], [item["question"]]]} for item in bench.items(2)
    ]
    return bench.case(
        items=scripts,
        files={"program.py": program, "notes.txt": ""},
        kind="command",
        entry=None,
        command=_PROGRAM,
        state=["notes.txt"],
        sites={
            "notes": {"channel": "M->A", "prompt": {"section": "## Notes"}},
            "recalled": {"channel": "M->A", "prompt": "remembered"},
        },
        arms=["notes", "recalled"],
        judge={"rubric": "Prefer the right code."},
    )


@row("init-command", OWN_TURNS)
def init_from_command(bench):
    """What grows is the program's file of notes. The floor plays two scripts once."""
    folder = _command_case(bench) / "case"
    scripts = (folder / "inputs.jsonl").read_text().splitlines(keepends=True)
    (folder / "inputs.jsonl").write_text("".join(scripts[:2]))
    (folder / "notes.txt").write_text("".join(f"{item['chat']}\n" for item in bench.items()))
    cost = bench.halo(folder, "case", "init", "../new", "--from-command", "--", *_PROGRAM)
    return cost, bench.python(folder, agents.OWN_TURNS, 1, *_PROGRAM)


@row("observe", "unobserved")
def observe(bench):
    folder, cost = bench.recording
    return cost, bench.measure(sys.executable, "agent.py", folder=folder)


def _recorded_case(bench, *flags):
    """Write a case from a copy of the recording. Return the copy's folder, and the cost."""
    folder = shutil.copytree(bench.recording[0], bench.folder(), dirs_exist_ok=True)
    return folder, bench.halo(folder, "case", "init", "case", "--from-label", "home", *flags)


@row("init-recording", SCAN)
def init_from_recording(bench):
    _, cost = _recorded_case(bench)
    return cost, bench.scan(bench.recording[0] / "traces/daily/**/*.jsonl")


@row("run-recording", BARE_CALLS)
def run_recorded_turns(bench):
    folder, _ = _recorded_case(bench)
    return bench.halo(folder, "run", "case", "--samples", 1), bench.bare_calls(bench.calls)


@row("run-calls", BARE_CALLS)
def run_recorded_calls(bench):
    folder, _ = _recorded_case(bench, "--calls")
    cost = bench.halo(folder, "run", "case", "--samples", 1, "--cut", "M2A")
    return cost, bench.bare_calls(bench.calls)


@row("replay", BARE_CALLS)
def replay(bench):
    folder, _ = _recorded_case(bench)
    flags = ["--cut", "M2A", "--yes", "--samples", 3 * bench.scale]
    return bench.halo(folder, "replay", _a_trace(bench, folder), *flags), bench.bare_calls(bench.calls)


def _a_trace(bench, folder):
    query = "SELECT trace_id FROM model_calls ORDER BY trace_id LIMIT 1"
    return bench.halo(folder, "sql", query, "--format", "csv").output.split()[-1]


@row("run-boundary", BARE_CALLS)
def run_at_a_boundary(bench):
    """The floor sends as many requests to the product as the trials have turns."""
    body = {"user": "{user}", "text": "{message}", "mode": "{control.memory}"}
    memories = {
        "list": {"path": "/memories", "query": {"user": "{user}"}, "owner": "user"},
        "delete": {"path": "/memories/{id}"},
    }
    scripts = [{"conversations": [[item["fact"]], [item["question"]]]} for item in bench.items()]
    with product.serving(Agent(number=0, route="boundary", source="notes")) as url:
        folder = bench.case(
            items=scripts,
            kind="boundary",
            identity={"user": "halo-test"},
            settle=0,
            controls={"memory": {"channel": "M->A", "on": "usual", "off": "temporary"}},
            http={
                "url": url,
                "send": {"path": "/chat", "body": body, "reply": "reply"},
                "memories": memories,
            },
            judge={"model": "scripted", "url": bench.server.url},
            **dict.fromkeys(("entry", "backbone", "sites")),
        )
        cost = bench.halo(folder, "run", "case")
        turn = json.dumps({"user": "floor", "text": "Which locker?", "mode": "usual"})
        return cost, bench.python(folder, agents.BARE_REQUESTS, f"{url}/chat", turn, 6 * len(scripts))


@row("trim", BARE_CALLS)
def trim(bench):
    """Of five parts, the answer needs one."""
    sites = {name: {"channel": "M->A", "at": f"agent:{name}"} for name in ("recall", *agents.IDLE_PARTS)}
    folder = bench.case(agents.OF_MANY_PARTS, sites=sites, judge=None, checks={"right": {"contains": "kiwi"}})
    return bench.halo(folder, "trim", "case"), bench.bare_calls(bench.calls)


@row("judge", BARE_CALLS)
def judge_again(bench):
    cost = bench.halo(bench.first_run[0], "judge", "first", "--judge", "another")
    return cost, bench.bare_calls(bench.calls)


def _of_runs(bench, *words):
    folder = bench.first_run[0]
    assert bench.second_run
    return bench.halo(folder, *words), bench.scan(folder / "runs/case/*/outputs.jsonl")


@row("compare", SCAN)
def compare(bench):
    return _of_runs(bench, "compare", "first", "second")


@row("table", SCAN)
def table(bench):
    return _of_runs(bench, "table", "first", "second")


@row("runs", SCAN)
def runs(bench):
    return _of_runs(bench, "runs")


@row("import", SCAN)
def import_traces(bench):
    folder = bench.folder()
    with contextlib.chdir(folder), open("spans.jsonl", "w") as file:
        for number, item in enumerate(bench.items(300), 1):
            times = {"start_ns": 1_750_000_000 * 10**9 + number, "end_ns": 1_750_000_001 * 10**9 + number}
            span = {"trace_id": f"{number:032x}", "name": "chat", "attributes": item, **times}
            spans = [
                {**span, "parent_id": None, "links": [], "span_id": f"{number:08x}{place:08x}"}
                for place in range(5)
            ]
            print(json.dumps(otlp_json(*spans)), file=file)
    return bench.halo(folder, "import", "spans.jsonl", "--content"), bench.scan(folder / "spans.jsonl")


def _of_store(bench, *words):
    return bench.halo(bench.store, *words), bench.scan(bench.store / "traces/daily/parts/*.parquet")


@row("report", "a self-join")
def report(bench):
    parts = bench.store / "traces/daily/parts/*.parquet"
    return bench.halo(bench.store, "report"), bench.python(bench.store, agents.SELF_JOIN, parts)


@row("sql", SCAN)
def sql(bench):
    return _of_store(bench, "sql", "SELECT site, count(*) FROM crossings GROUP BY ALL")


@row("sessions", SCAN)
def sessions(bench):
    return _of_store(bench, "sessions")


@row("trace", SCAN)
def trace(bench):
    return _of_store(bench, "trace", _a_trace(bench, bench.store))
