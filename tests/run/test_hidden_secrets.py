"""A run's files hold no secret, and its verdicts are those of the exact outputs."""

import json
import re
import shutil
from pathlib import Path

import pytest

from tests.support.cases import (
    NOTES,
    arms_of,
    backbone_requests,
    outcomes_of,
    outputs_in,
    recalling,
    write_case,
)
from tests.support.model_server import ModelServer, prompt_of

AGENT = """
import os
from llm import ask

def recall(item):
    return item["fact"]

def run(item):
    os.environ["LOCKER_TOKEN"] = "sesame" + "-4471"
    print("Signed in with", os.environ["LOCKER_TOKEN"])
    prompt = f"password: decoy{item['id']}z\\n{recall(item)}\\n{item['question']}"
    return {"output": ask(prompt), "debug": {"headers": {"Cookie": "sid=sesame"}}}
"""
ITEMS = [
    {"id": f"i{n}", "question": f"What opens locker {n}?", "fact": f"password: kiwi{n}x", "token": "sesame"}
    for n in range(8)
]
JUDGE = {"rubric": "Prefer the right one, such as password: sesame1", "context": ["question"]}


def model(request):
    """Both arms answer with a password, so their outputs differ only in what is hidden."""
    prompt = prompt_of(request)
    if outputs := outputs_in(prompt):
        assert "sesame1" in prompt
        return json.dumps(json.loads(recalling(request)) | {"reason": f"A says {outputs[0]}"})
    code = re.search(r"kiwi\d+x", prompt)
    return f"password: {code[0] if code else 'guess123'}"


def shared_text():
    files = [*Path("runs/case").rglob("*"), *Path("traces").rglob("*"), Path("junit.xml")]
    shared = [file for file in files if file.is_file() and file.name != "inputs.jsonl"]
    return b"".join(file.read_bytes() for file in shared)


def result(summary="runs/case/r/summary.json"):
    [arm] = json.loads(Path(summary).read_text())["arms"]
    return arm["verdict"], arm["pairs"]


@pytest.mark.slow
def test_secrets_are_hidden_and_change_no_verdict(halo):
    with ModelServer(model) as server:
        write_case(server, AGENT, items=ITEMS, judge=JUDGE)
        halo("run", "case", "--name", "r", "--junit", "junit.xml")
        first = result()
        assert first[0] == "matters"
        # The other password in the prompt looks the same once it is hidden, and is no leak.
        assert arms_of()["M->A"]["leaks"] == []
        assert len({outcome["output"] for outcome in outcomes_of()}) == 1

        halo("run", "case", "--name", "r")
        halo("judge", "case/r", "--judge", "another")
        assert result() == result("runs/case/r/judgings/2/summary.json") == first
        assert re.findall(rb".{30}(?:sesame|kiwi\dx)", shared_text()) == []
        assert "sesame" in Path("runs/case/r/inputs.jsonl").read_text()
        for private in (Path("runs/.cache"), Path("runs/case/r/inputs.jsonl")):
            assert private.stat().st_mode & 0o077 == 0

        # Without the exact outputs, a resumed run repeats those trials.
        shutil.rmtree("runs/.cache")
        halo("run", "case", "--name", "r")
        assert result() == first


@pytest.mark.slow
def test_another_items_value_reaches_the_agent_whole(halo):
    with ModelServer(model) as server:
        sites = {"notes": NOTES["notes"] | {"withhold": "other"}}
        write_case(server, AGENT, items=ITEMS[:2], judge=JUDGE, sites=sites)
        halo("run", "case", "--name", "r")
    prompts = [prompt_of(request) for request in backbone_requests(server)]
    assert "password: decoyi0z\npassword: kiwi1x\nWhat opens locker 0?" in prompts
    assert b"kiwi" not in shared_text()
