"""`halo case init` and `halo case check`."""

import json
import sys
from pathlib import Path

import pytest

from halo_cli.case.load import load_case
from halo_cli.case.model import Overrides
from halo_cli.errors import BadInput
from halo_cli.replay.command import find_program
from halo_plugin.replay.replies import reply_in
from tests.replay.test_replay import FIVE_READS, record
from tests.support.cases import NOTES, arms_of, write_case


def test_the_starter_needs_only_a_backbone_and_overwrites_nothing(server, halo):
    halo("case", "init", "case")
    checked = halo("case", "check", "case").stdout
    assert "Placeholders answered" in checked
    assert "I am vegetarian." in checked
    assert not server.requests
    halo("run", "case", "--backbone", "scripted", "--samples", 1, "--items", 6, "--name", "r")
    assert arms_of()["M->A"]["verdict"] == "matters"

    Path("case/agent.py").write_text("# Mine.")
    assert "nothing was written" in halo("case", "init", "case", status=2).stderr
    assert Path("case/agent.py").read_text() == "# Mine."


def test_check_lists_crossings_and_the_sites_that_never_fired(server, halo):
    idle = {"channel": "M->S", "at": "unused:look", "value": "return"}
    write_case(server, sites=NOTES | {"scene": idle}, files={"unused.py": "def look(): pass"})
    lines = halo("case", "check", "case").stdout.splitlines()
    assert next(line for line in lines if line.startswith("notes")).split()[:4] == [
        "notes",
        "M->A",
        "1",
        '["The',
    ]
    assert "Never fired: scene." in lines
    assert len(server.requests) == 1

    Path("case/agent.py").write_text("def recall(item): pass\ndef run(item): 1 / 0")
    assert "ZeroDivisionError" in halo("case", "check", "case", status=1).stdout


def test_a_case_from_a_session_runs_from_anywhere_and_refuses_damage(server, halo):
    record(server, FIVE_READS, "use")
    assert "not empty" in halo("case", "init", ".", "--from-session", "main", status=2).stderr
    assert not Path(".gitignore").exists()
    made = halo("case", "init", "cases/mine", "--from-session", "main", "--", "python", "agent.py")
    assert "2 items, and the arms M->A." in made.stdout
    assert "at least 6 items" in made.stderr
    checked = halo("case", "check", ".", cwd="cases/mine")
    assert "Every site fired." in checked.stdout
    assert "The guard cannot see" in checked.stderr

    inputs = Path("cases/mine/inputs.jsonl")
    item = json.loads(inputs.read_text().splitlines()[1])
    assert item["message"] == "What is the gate code?"
    for recording, message in [(item["halo_recording"] | {"format": 2}, "Upgrade HALO"), (None, "no whole")]:
        inputs.write_text(json.dumps(item | {"halo_recording": recording}))
        with pytest.raises(BadInput, match=message):
            load_case(Path("cases/mine"), Overrides())


@pytest.mark.parametrize(
    ("words", "arguments"),
    [
        (["-u", "-X", "utf8", "a.py", "-m"], ["a.py", "-m"]),
        (["-um", "package.cli", "-v"], ["-m", "package.cli", "-v"]),
        (["-Wignore", "-mcli"], ["-m", "cli"]),
        (["-c", "import a"], ["-c", "import a"]),
    ],
)
def test_the_interpreters_own_options_are_passed_over(words, arguments):
    Path("a.py").touch()
    assert find_program([sys.executable, *words], Path.cwd()) == (Path(sys.executable), arguments)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([sys.executable], "no script or module"),
        ([sys.executable, "b.py"], "no script"),
        (["a.py"], "python a.py"),
    ],
)
def test_a_command_that_cannot_be_followed_says_why(words, message):
    with pytest.raises(ValueError, match=message):
        find_program(words, Path.cwd())


@pytest.mark.parametrize(
    "result",
    [
        {"question": "Why?", "memory": "A secret.", "text": "Because."},
        {"answer": "Because.", "memory": "A secret."},
        {"messages": [("user", "Why?"), {"role": "assistant", "content": "Because."}], "result": "A secret."},
        {"draft": "Because.", "question": "Why?"},
    ],
)
def test_the_reply_is_not_the_whole_state(result):
    assert reply_in(result, {"question": "Why?"}) == "Because."
