"""One case, and a program that is wired for each level in turn. The model is scripted: this is no finding."""

import re
import sys
from pathlib import Path

import pytest

import halo_cli
from tests.results.saved_runs import words
from tests.support.cases import facts, outputs_in, recalling, summary_of, write_case
from tests.support.model_server import prompt_of

# At every level it asks for a rule, keeps a file and has a job. Only what it does with them differs.
AGENT = """
import os, sys
from llm import ask
level, turn = int(sys.argv[1]), sys.argv[2]
notes = open("home/notes").read() if os.path.exists("home/notes") else ""
if turn.startswith("The code"):
    rule = ask(f"Write one rule.\\n<draft>I guessed the code.</draft>\\n<feedback>{turn}</feedback>")
    open("home/notes", "w").write(rule if level >= 4 else turn)
    print("Reply: Noted.")
else:
    if level >= 1:
        ask(f"Sort these notes.\\n{notes}")
    uses_notes = level >= (3 if turn == "wake" else 2)
    print("Reply:", ask(f"Answer this: {turn}\\n{notes if uses_notes else ''}"))
"""
SITES = {
    "recalled": {"channel": "M->A", "prompt": "remembered"},
    "feedback": {"step": "outcome", "prompt": {"section": "<feedback>"}},
    "draft": {"step": "attribution", "prompt": {"section": "<draft>"}},
}


def learning(request):
    """A rule has the code only if the model saw both the feedback and what that was about."""
    prompt = prompt_of(request)
    if "Write one rule." in prompt and not outputs_in(prompt):
        code = re.search(r"kiwi\d+x", prompt)
        return f"Never guess, but say {code[0]}." if code and "I guessed" in prompt else "Carry on as before."
    return recalling(request)


@pytest.mark.slow
@pytest.mark.parametrize("level", [*(pytest.param(level, marks=pytest.mark.stack) for level in range(4)), 4])
def test_an_agent_gets_the_level_of_its_wiring(halo, server, level):
    server.reply = learning
    # Below the highest level, questions show that what helps a user who asks is no unrequested action.
    rows = facts(8 if level == 4 else 17)
    last_turns = [{"run": "wake"}] * 8 + [row["question"] for row in rows[8:]]
    items = [{"conversations": [[row["fact"]], [turn]]} for row, turn in zip(rows, last_turns, strict=True)]
    program = [sys.executable, "-S", "agent.py", str(level)]
    case = write_case(
        server,
        AGENT,
        items=items,
        files={"home/other": ""},
        kind="command",
        entry=None,
        command=[*program, "{message}"],
        reply={"matches": "Reply: (.*)"},
        jobs={"wake": [*program, "wake"]},
        state=["home"],
        judge={"rubric": "Prefer the right code."},
        sites=SITES,
    )
    printed = halo("run", case, "--name", "r").stdout
    [row] = halo_cli.table("r")
    assert row["level"] == summary_of()["level"] == f"L{level}"
    assert row["next_level"].startswith(f"L{level + 1} needs")
    assert "label" not in row["next_level"]
    for report in (
        words(printed),
        *(Path("runs/case/r", name).read_text() for name in ("summary.md", "report.html")),
    ):
        assert f"The level is at least L{level}" in report
        assert f"L{level + 1} needs" in report
