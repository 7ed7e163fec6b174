"""The pages of `halo view` on a large compacted store, against one bare DuckDB scan of the same files.

    python -m benchmarks.viewer [--spans 1000000] [--store DIR]

The scan reads every column of every span, on a new connection. A page is one HTTP request to a running
viewer, which keeps nothing between requests. The spans are those of benchmarks/report.py, with text.
"""

import json
import random
import re
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import duckdb
import httpx2

from benchmarks.report import compacted_store, read_options, turns
from tests.support.browser import serving

SCAN = "SELECT max(hash(span)) FROM read_parquet($1) span"
WORDS = [f"word{number}" for number in range(5000)]


def with_text(spans: Iterator[dict[str, Any]], records: int) -> Iterator[dict[str, Any]]:
    chance = random.Random(0)

    def said(role: str, words: int) -> dict[str, Any]:
        return {
            "role": role,
            "parts": [{"type": "text", "content": " ".join(chance.choices(WORDS, k=words))}],
        }

    for span in spans:
        attributes = span["attributes"]
        if span["name"] == "chat":
            attributes["gen_ai.input.messages"] = json.dumps([said("system", 60), said("user", 12)])
            attributes["gen_ai.output.messages"] = json.dumps([said("assistant", 30)])
        elif "halo.site" in attributes:
            attributes["halo.value"] = " ".join(chance.choices(WORDS, k=8))
        if span["name"] == "save":
            # A put into a LangGraph store, whose records get about ten versions each.
            key = str(chance.randrange(records))
            put = {"namespace": {"value": ["notes"]}, "key": key, "value": {"text": attributes["halo.value"]}}
            attributes |= {"halo.memory.records": [key], "halo.recorded.request": json.dumps({"value": put})}
            span["name"] = "langgraph.store.put"
        yield span


def seconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def open_page(client: httpx2.Client, path: str, expected: str) -> None:
    if not re.search(expected, client.get(path).raise_for_status().text):
        sys.exit(f"{path} lacks {expected}")


def main() -> None:
    options = read_options(__doc__, repeats=5)
    pages = {
        "conversations": ("/daily/sessions", "20 turns"),
        "a conversation": ("/daily/conversation?session=daily-7&agent=agent-0", "Turn 20.*written"),
        "memories": ("/daily/memories", "memories, by latest change"),
        "never read": ("/daily/memories?read=never", "memories, by latest change"),
        "traces": ("/daily/traces", "traces, newest first"),
        "search, one word": ("/daily/search?q=word4242", "<mark>word4242"),
        "search, two words": ("/daily/search?q=word4242+word1717", "<mark>word"),
    }
    spans = with_text(turns(options.spans // 10, {"halo.session.kind": "daily"}), options.spans // 300)
    with (
        compacted_store(options, spans) as traces,
        serving("view", "--port", 0, "--traces", traces, "--runs", traces / "runs") as address,
        httpx2.Client(base_url=address, trust_env=False, timeout=300) as client,
    ):
        actions: dict[str, Callable[[], object]] = {
            "bare scan": lambda: (
                duckdb.connect().execute(SCAN, [f"{traces}/daily/parts/*.parquet"]).fetchall()
            )
        }
        for name, (path, expected) in pages.items():
            actions[name] = partial(open_page, client, path, f"(?s){expected}")
        rounds = [[seconds(action) for action in actions.values()] for _ in range(options.repeats)]
    medians = [statistics.median(times) for times in zip(*rounds, strict=True)]
    for name, median in zip(actions, medians, strict=True):
        print(f"{name:20}{median:6.2f} s {median / medians[0]:5.1f}x")


if __name__ == "__main__":
    main()
