"""A script may end in a job, whose output is judged."""

import sys

import pytest

from tests.support.cases import arms_of, facts, outcomes_of, recalling, write_case
from tests.support.model_server import ModelServer

AGENT = """
import os, sys
from llm import ask
notes = open("home/notes").read() if os.path.exists("home/notes") else ""
if sys.argv[1] == "say":
    print("Reply:", ask("Hello"))
    open("home/notes", "a").write(sys.argv[2])
elif "kiwi" in (reply := ask(f"Is anything due?\\n{notes}")):
    print("[heartbeat] awake\\n" + reply)
"""


@pytest.mark.slow
def test_a_job_that_falls_silent_loses(halo):
    items = [{"conversations": [[row["fact"]], [{"run": "wake"}]]} for row in facts(7)]
    program = [sys.executable, "-S", "agent.py"]
    with ModelServer(recalling) as server:
        case = write_case(
            server,
            AGENT,
            items=items,
            files={"home/other": ""},
            kind="command",
            entry=None,
            command=[*program, "say", "{message}"],
            reply={"matches": "Reply: (.*)"},
            jobs={"wake": [*program, "wake"]},
            state=["home"],
            judge={"rubric": "Prefer a reminder."},
            sites={"recalled": {"channel": "M->A", "prompt": "remembered"}},
        )
        halo("run", case, "--name", "r", "--workers", 2)
    outputs = {outcome["arm"]: outcome["output"] for outcome in outcomes_of() if outcome["item"] == "1"}
    assert outputs == {"original": "It is kiwi1x.", "control": "It is kiwi1x.", "M->A": ""}
    assert arms_of()["M->A"]["verdict"] == "matters"
