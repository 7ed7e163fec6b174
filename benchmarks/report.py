"""`halo report` on a large compacted store, against one bare DuckDB self-join on the same files.

    python -m benchmarks.report [--spans 10000000] [--store DIR]

Each side is a whole process, start-up included. The spans are synthetic: turns of ten spans, with a
linked memory read in each and an evidence chain in one of a hundred. Linux and macOS only.
"""

import argparse
import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from halo_plugin.spans.segments import SegmentWriter

SELF_JOIN = """
import duckdb, sys
print(duckdb.execute('''
    SELECT p.name, c.name, count(*) FROM read_parquet($1) c
    JOIN read_parquet($1) p ON c.parent_id = p.span_id AND c.trace_id = p.trace_id GROUP BY ALL
''', [sys.argv[1]]).fetchall())
"""
COMPACT = """
import pathlib, sys
from halo_cli.store.compact import compact
compact(pathlib.Path(sys.argv[1]), force=True)
"""


class Cost(NamedTuple):
    wall: float
    cpu: float
    megabytes: float
    output: str

    def __str__(self) -> str:
        return f"{self.wall:7.2f} s wall {self.cpu:7.2f} s CPU {self.megabytes:6.0f} MB peak"


def measure(*arguments: object, program: object = sys.executable) -> Cost:
    start = time.perf_counter()
    with tempfile.TemporaryFile("w+") as output:
        process = subprocess.Popen(list(map(str, [program, *arguments])), stdout=output)
        _, status, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - start
        if status:
            sys.exit(f"failed: {arguments}")
        output.seek(0)
        peak = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
        return Cost(wall, usage.ru_utime + usage.ru_stime, peak, output.read())


def turns(count: int, session: dict[str, str]) -> Iterator[dict[str, Any]]:
    earlier: dict[str, Any] = {}
    for turn in range(count):
        trace, root = os.urandom(16).hex(), os.urandom(8).hex()
        revising = turn % 100 == 99
        # A name, its labels, and the name of the span that it links to.
        steps = [
            ("turn", {}, None),
            ("message", {"halo.channel": "S->A"}, None),
            ("search", {"gen_ai.operation.name": "search_memory"}, "save"),
            ("recall", {"gen_ai.operation.name": "search_memory", "halo.channel": "M->A"}, "rule"),
            ("chat", {"gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": turn % 900}, None),
            ("tool", {"gen_ai.operation.name": "execute_tool", "halo.channel": "A->S"}, None),
            ("save", {"gen_ai.operation.name": "upsert_memory", "halo.channel": "S->M"}, None),
            ("log", {"gen_ai.operation.name": "upsert_memory", "halo.channel": "A->M"}, None),
            ("feedback", {"halo.step": "outcome"}, "chat") if revising else ("plan", {}, None),
            ("rule", {"halo.step": "revision"}, "feedback") if revising else ("reply", {}, None),
        ]
        for place, (name, labels, target) in enumerate(steps):
            ids = {"trace_id": trace, "span_id": os.urandom(8).hex() if place else root}
            start = 1_750_000_000 * 10**9 + (turn * 10 + place) * 10**8
            site = {"halo.site": name, "halo.labelled_by": "inferred"} if labels and name != "chat" else {}
            own = {"session.id": f"{session['halo.session.kind']}-{turn // 20}", **session}
            yield {
                **ids,
                "parent_id": root if place else None,
                "name": name,
                "start_ns": start,
                "end_ns": start + 10**7,
                "agent": f"agent-{turn // 1000 % 3}",
                "status": "unset",
                "attributes": {**own, **labels, **site, "halo.value.digest": os.urandom(16).hex()},
                "links": [earlier[target]] if target in earlier else [],
            }
            earlier[name] = ids


def read_options(description: str | None, repeats: int) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--spans", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=repeats)
    parser.add_argument("--store", type=Path, help="Build the store in this folder once, and keep it.")
    return parser.parse_args()


@contextlib.contextmanager
def compacted_store(options: argparse.Namespace, daily_spans: Iterator[dict[str, Any]]) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        traces = options.store or Path(folder)
        print(f"{options.spans:,} daily spans and 10,000 test spans")
        if not (traces / "daily").exists():
            SegmentWriter(traces / "daily").append(daily_spans)
            trial = {"halo.session.kind": "test", "halo.case": "c", "halo.run": "r"}
            SegmentWriter(traces / "test").append(turns(1000, trial))
            print(f"compaction       {measure('-c', COMPACT, traces)}", flush=True)
        yield traces


def main() -> None:
    options = read_options(__doc__, repeats=3)
    with compacted_store(options, turns(options.spans // 10, {"halo.session.kind": "daily"})) as traces:
        halo, store = ("-m", "halo_cli"), ("--traces", traces)
        one_run = "SELECT count(*) FROM crossings WHERE case_name = 'c' AND run = 'r'"
        commands = {
            "bare self-join": ("-c", SELF_JOIN, traces / "daily/parts/*.parquet"),
            "halo report": (*halo, "report", "--format", "json", *store),
            "one run's spans": (*halo, "sql", one_run, "--scope", "test", *store),
        }
        rounds = [[measure(*command) for command in commands.values()] for _ in range(options.repeats)]
    medians = [
        Cost(*(statistics.median(cost[i] for cost in costs) for i in range(3)), costs[0].output)
        for costs in zip(*rounds, strict=True)
    ]
    for name, cost in zip(commands, medians, strict=True):
        print(f"{name:17}{cost}")
    bare, report, _ = medians
    agents = json.loads(report.output)["agents"]
    if sum(a["spans"] for a in agents) != options.spans or not all(a["chain"]["observed"] for a in agents):
        sys.exit("The report is wrong.")
    print(f"report / self-join: {report.wall / bare.wall:.1f}x wall, {report.cpu / bare.cpu:.1f}x CPU")


if __name__ == "__main__":
    main()
