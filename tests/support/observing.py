"""Run agents under `halo observe`, and read what was recorded."""

import json
import os
import subprocess
import sys
import textwrap
import time
from pathlib import Path

from tests.support.environments import environment

AGENTS = Path(__file__).parents[1] / "observe" / "agents"

_FOREIGN = ("HALO_", "OPENAI_", "OTEL_", "LANGSMITH_", "LANGCHAIN_", "PYTHONDONTWRITEBYTECODE")


def bare_python():
    return environment("bare", python="3.10")


def old_langchain_python():
    pins = ["langgraph==0.5.4", "langgraph-checkpoint==2.1.2", "langgraph-prebuilt==0.5.2"]
    return environment("langchain-0.3", [*pins, "langchain-core==0.3.74", "langchain-openai==0.2.14"], "3.10")


def mem0_python():
    return environment("mem0", ["mem0ai==2.2.1"], compile_all=True)


def script(text, name="agent.py"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(textwrap.dedent(text), encoding="utf-8")
    return name


def observe_command(*command, flags=()):
    return [sys.executable, "-m", "halo_cli", "observe", *map(str, flags), "--", *map(str, command)]


def clean_environment(server=None, **variables):
    kept = {name: value for name, value in os.environ.items() if not name.startswith(_FOREIGN)}
    model = {"OPENAI_BASE_URL": server.url, "OPENAI_API_KEY": "none"} if server else {}
    return {**kept, "MEM0_TELEMETRY": "False", **model, **variables}


def observe(*command, flags=(), server=None, env=None, status=0, **options):
    """Run COMMAND under `halo observe` with `flags`."""
    environment = clean_environment(server, **(env or {}))
    words = observe_command(*command, flags=flags)
    done = subprocess.run(words, capture_output=True, text=True, env=environment, **options)
    assert done.returncode == status, f"exit {done.returncode}\n{done.stdout}\n{done.stderr}"
    return done


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


class Spans(list):
    """Rows of the store in the order of their start. A row's attributes are keys of it too."""

    def where(self, key, *values):
        return Spans(span for span in self if span.get(key) in values)

    def named(self, start):
        return Spans(span for span in self if span["name"].startswith(start))

    def column(self, key):
        return [span.get(key) for span in self]

    def labels(self):
        """Each crossing's site, with its channel or step."""
        crossings = [span for span in self if "halo.site" in span]
        return [(span["halo.site"], span.get("halo.channel") or span.get("halo.step")) for span in crossings]

    def linked_from(self, span):
        return self.where("span_id", *(link["span_id"] for link in span["links"]))

    def parent_of(self, span):
        [parent] = self.where("span_id", span["parent_id"])
        return parent


def recorded(kind="daily", traces="traces"):
    files = Path(traces, kind).glob("segments/*.jsonl")
    lines = [line for file in files for line in file.read_bytes().splitlines(keepends=True)]
    rows = [json.loads(line) for line in lines if line.endswith(b"\n")]
    return Spans(sorted(({**row["attributes"], **row} for row in rows), key=lambda row: row["start_ns"]))


def all_bytes(folder="traces"):
    return b"".join(path.read_bytes() for path in Path(folder).rglob("*") if path.is_file())
