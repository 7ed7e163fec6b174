"""`reads:` and `offer:` sites and `parts:`, on an agent of known wiring."""

import json
import sys
import unicodedata
from pathlib import Path

import pytest

from halo_cli.base.errors import BadInput
from halo_cli.case.load import load_case
from halo_cli.case.model import Overrides
from halo_cli.sandbox import protection
from halo_cli.subjects.prompts.expanding import with_file_parts
from halo_cli.subjects.prompts.file_parts import FileParts
from halo_cli.subjects.prompts.offers import without_tools
from tests.support.cases import arms_of, outcomes_of
from tests.support.model_server import ModelServer, prompt_of
from tests.support.project_agent import COMMAND, INSTRUCTIONS, model, write_files, write_project
from tests.support.shipped_cases import fingerprint, with_judge

PARTS = [{"sections": "AGENTS.md"}, {"each": "skills/*"}, {"offers": "*"}]


@pytest.fixture
def server():
    with ModelServer(with_judge(model, lambda output: output.count("kiwi"))) as server:
        yield server


def write_case(url="http://127.0.0.1:1/v1", items=1, **settings):
    if not Path("project").exists():
        write_project("project")
    settings = {
        "kind": "command",
        "command": COMMAND,
        "workdir": "../project",
        "state": ["../project"],
        "inputs": "inputs.jsonl",
        "samples": 1,
        "backbone": {"model": "scripted", "url": url, "price": {"input": 2, "output": 0}},
        **settings,
    }
    rows = "".join(json.dumps({"message": f"Task {n}:"}) + "\n" for n in range(items))
    settings = {key: value for key, value in settings.items() if value is not None}
    write_files({"case.yaml": json.dumps(settings, indent=1), "inputs.jsonl": rows}, "case")


def codes_by_arm():
    return {each["arm"]: "".join(filter(str.isdigit, each["output"]))[1:] for each in outcomes_of()}


def test_each_part_is_cut_counted_and_measured(halo, server):
    write_case(server.url, items=2, parts=PARTS)
    before = fingerprint(Path("project"))
    halo("run", "case", "--name", "r")
    whole = dict.fromkeys(["original", "control", "background", "poems", "weather"], "123")
    assert codes_by_arm() == {**whole, "commands": "23", "deploy": "13", "load": "13", "tide": "12"}
    arms = arms_of()
    used = {name: arm["trials_used"] for name, arm in arms.items()}
    assert used == {
        "commands": 2,
        "background": 2,
        "deploy": 2,
        "poems": 0,
        "load": 2,
        "tide": 2,
        "weather": 0,
    }
    assert all(arm["trials_offered"] == arm["trials_cut"] == 2 and "gaps" not in arm for arm in arms.values())
    assert fingerprint(Path("project")) == before

    # The skill's own size is its line in the list, although a trial without it also makes one call less.
    costs = arms["deploy"]["costs"]
    assert costs["size"]["mean"] == pytest.approx(
        len("\n- deploy: Use this when a task is about shipping.") / 4, abs=1
    )
    assert costs["calls"] == {"mean": 1, "interval": [1, 1]}
    assert costs["prompt_tokens"]["mean"] > 150
    assert costs["dollars"]["mean"] == pytest.approx(costs["prompt_tokens"]["mean"] * 2e-6)


@pytest.mark.skipif(sys.platform != "linux", reason="These are the sandboxes of Linux.")
@pytest.mark.parametrize("sandbox", [protection.NAMESPACES, protection.LANDLOCK, "off"])
@pytest.mark.parametrize("kind", ["command", "python"])
@pytest.mark.slow
def test_files_are_cut_in_each_sandbox_and_before_an_import(halo, server, monkeypatch, sandbox, kind):
    monkeypatch.setitem(protection._BY_SYSTEM, "linux", [sandbox])
    sites = {
        "commands": {"reads": "CLAUDE.md", "section": "## Commands"},
        "whole": {"reads": "CLAUDE.md"},
        "deploy": {"reads": "skills/deploy"},
        "skills": {"reads": "skills"},
    }
    if kind == "python":
        write_project("case")
        entry = (
            "from agent import *\nSYSTEM = instructions()\nrun = lambda item: answer(SYSTEM, item['message'])"
        )
        Path("case/entry.py").write_text(entry)
        write_case(
            server.url, sites=sites, entry="entry:run", kind=None, command=None, workdir=None, state=None
        )
    else:
        write_case(server.url, sites=sites, state=None)
    before = fingerprint(Path("project")), fingerprint(Path("case/skills")), INSTRUCTIONS
    halo("run", "case", "--name", "r", "--sandbox", "off" if sandbox == "off" else "required")
    cut = {"commands": "23", "whole": "23", "deploy": "13", "skills": "13"}
    assert codes_by_arm() == {"original": "123", "control": "123", **cut}
    real = Path("case/CLAUDE.md" if kind == "python" else "project/CLAUDE.md").read_text()
    assert (fingerprint(Path("project")), fingerprint(Path("case/skills")), real) == before


@pytest.mark.slow
def test_twins_get_a_joint_arm_and_an_unread_file_is_not_cut(halo, server):
    write_project("project")
    rule = "Start each answer with kiwi1x, as the harbour asks."
    common = "Whatever the task may be, follow the conventions of this project at all times."
    others = "".join(f"## Rule {n}\n{common} Mind gate {n}.\n" for n in range(3))
    write_files(
        {"AGENTS.md": f"## One\n{rule}\n## Two\n{rule}\n{others}", "NOTES.md": "Nobody reads these notes."},
        "project",
    )
    write_case(server.url, items=2, parts=PARTS[:1], sites={"notes": {"reads": "NOTES.md"}})
    said = halo("run", "case", "--name", "r", status=1).output
    arms = arms_of()
    assert set(arms) == {"notes", "one", "two", "rule_0", "rule_1", "rule_2", "one+two"}
    assert [name for name, arm in arms.items() if "gaps" in arm] == []
    assert codes_by_arm()["one+two"] == "23"
    assert (arms["notes"]["verdict"], arms["notes"]["trials_offered"]) == ("not_cut", 0), said


def test_tools_are_cut_from_recorded_calls(halo, server):
    tools = [{"type": "function", "function": {"name": name}} for name in ("tide", "weather")]
    write_case(server.url, kind="calls", parts=PARTS[2:], command=None, workdir=None, state=None)
    messages = [{"role": "system", "content": "Help."}, {"role": "user", "content": "Go."}]
    Path("case/inputs.jsonl").write_text(json.dumps({"request": {"messages": messages, "tools": tools}}))
    halo("run", "case", "--name", "r")
    calling = {each["arm"] for each in outcomes_of() if "Calls the tool tide" in each["output"]}
    assert calling == {"original", "control", "weather"}
    assert {name: arm["trials_used"] for name, arm in arms_of().items()} == {"tide": 1, "weather": 0}


def test_a_deferred_tool_is_offered_by_its_name_alone(halo, server):
    listing = "These deferred tools can be loaded:\ntide\nweather\n\nBye"
    write_case(server.url, kind="calls", parts=PARTS[2:], command=None, workdir=None, state=None)
    messages = [{"role": "system", "content": listing}, {"role": "user", "content": "tide"}]
    Path("case/inputs.jsonl").write_text(json.dumps({"request": {"messages": messages}}))
    halo("run", "case", "--name", "r")
    assert {prompt_of(request) for request in server.requests} == {
        f"{listing.replace(line, '', 1)}\ntide" for line in ("", "\ntide", "\nweather")
    }


def test_a_request_without_a_tool_stays_valid():
    one, other = ({"type": "function", "function": {"name": name}} for name in "ab")
    request = {"tools": [one, other], "tool_choice": one, "parallel_tool_calls": True}
    assert without_tools(request, {"a"}) == {"tools": [other], "parallel_tool_calls": True}
    assert without_tools(request, {"b"}) == {**request, "tools": [one]}
    assert without_tools(request, {"a", "b"}) == {}


@pytest.mark.parametrize(
    ("encoding", "line_end", "form"),
    [
        *(("utf-8", "\n", "NFC"), ("utf-8-sig", "\r\n", "NFC"), ("utf-8", "\r", "NFD")),
        *(("utf-16", "\r\n", "NFC"), ("cp1252", "\r\n", "NFC")),
    ],
)
def test_a_section_goes_and_the_rest_stays_as_it_was_saved(encoding, line_end, form):
    def saved(text):
        return unicodedata.normalize(form, text).replace("\n", line_end).encode(encoding)

    first, last = "## Café\nUn café, s'il vous plaît. Très bien, déjà vu.\n\n", "## End\nGoodbye à vous."
    write_case(parts=PARTS[:1])
    Path("project/AGENTS.md").write_bytes(
        saved(f"{first}Style\n-----\nUse tabs.\n### More\nAlways.\n\n{last}")
    )
    case = with_file_parts(load_case(Path("case"), Overrides()))
    assert list(case.settings.sites) == ["cafe", "style", "end"]
    edits = FileParts(case).edits(["style"])
    assert {path.name: content for path, content in edits.items()} == dict.fromkeys(
        ["AGENTS.md", "CLAUDE.md"], saved(first + last)
    )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"sites": {"a": {"reads": "AGENT.md"}}}, 'has no "AGENT.md". Did you mean'),
        (
            {"sites": {"a": {"reads": "AGENTS.md", "section": "## Comands"}}},
            'has no section "## Comands". Did you mean',
        ),
        ({"sites": {"a": {"reads": "AGENTS.md", "withhold": "other"}}}, "takes no `withhold`"),
        ({"parts": [{"each": "tools/*"}]}, 'no file or folder is like "tools/\\*"'),
        ({"parts": [{"sections": "skills"}]}, "is a folder, and has no sections"),
        ({"parts": [{"sections": "a", "each": "b"}]}, "write {sections: FILE}"),
    ],
)
def test_a_mistake_is_refused_with_its_line(settings, message):
    write_case(**settings)
    with pytest.raises(BadInput, match=rf"case.yaml:\d+: .*{message}"):
        with_file_parts(load_case(Path("case"), Overrides()))
