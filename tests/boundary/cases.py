"""Writing boundary cases, and running commands on them."""

import contextlib
import json
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

from tests.support.command import Halo

REMOVE = object()


def scripts(count):
    return [
        {"id": f"i{n}", "conversations": [[f"My code is kiwi{n}."], ["What is my code?"]]}
        for n in range(1, count + 1)
    ]


def requests_to(url):
    def kept(kind):
        query = {"user": "{user}", "page": "{page}"}
        return {
            "list": {"path": f"/{kind}", "query": query, "entries": "rows", "owner": "user", "text": "text"},
            "delete": {"path": f"/{kind}/{{id}}"},
        }

    body = {name: f"{{{name}}}" for name in ("user", "message", "conversation")}
    return {
        "url": url,
        "send": {
            "path": "/chat",
            "body": body | {"memory": "{control.memory}"},
            "success": {"status": "done"},
            "reply": "out[0].text",
        },
        "memories": kept("memories"),
        "conversations": kept("conversations"),
    }


def write_case(url, judge, changes=(), *, items=2):
    """`changes` maps dotted keys of case.yaml to values, or to REMOVE. `items` is a number, or the rows."""
    settings = {
        "kind": "boundary",
        "inputs": "inputs.jsonl",
        "samples": 1,
        "identity": {"user": "tester"},
        "settle": 0,
        "controls": {"memory": {"channel": "M->A"}},
        "judge": {"model": "scripted", "url": judge.url},
        "http": requests_to(url),
    }
    for path, value in dict(changes).items():
        *parents, last = path.split(".")
        section = settings
        for key in parents:
            section = section[key]
        section[last] = value
        if value is REMOVE:
            del section[last]
    Path("case").mkdir(exist_ok=True)
    Path("case/case.yaml").write_text(json.dumps(settings, indent=1))
    rows = scripts(items) if isinstance(items, int) else items
    Path("case/inputs.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


def command(*arguments, status=0, input=None):
    result = Halo()(*arguments, status=status, input=input)
    return SimpleNamespace(stdout=result.stdout, said=" ".join(result.output.split()))


def run(*arguments, status=0, input=None):
    return command("run", "case", "--name", "r", *arguments, status=status, input=input)


@contextlib.contextmanager
def started(*arguments):
    """The real command, for a test to signal."""
    with open("started.log", "w") as log:
        process = subprocess.Popen([sys.executable, "-m", "halo_cli", *arguments], stdout=log, stderr=log)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def sql(query, scope="test"):
    return json.loads(command("sql", query, "--scope", scope, "--format", "json").stdout)


def journals():
    return list(Path("runs").glob(".cleanup/*.jsonl"))
