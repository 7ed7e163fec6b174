"""The released Codex, with a scripted model that checks the cuts and finds nothing about Codex."""

import os
from pathlib import Path

import pytest

from tests.support.cases import outcomes_of
from tests.support.model_server import ModelServer, prompt_of, tool_call
from tests.support.shipped_cases import ShippedCase, fingerprint, node_packages_of, with_judge

pytestmark = [pytest.mark.stack, pytest.mark.slow, pytest.mark.timeout(600)]

MARKS = {
    "commands": "just soak",
    "code_style": "TidepoolError",
    "commit_messages": "Tide-Check",
    "background": "pier",
}


def model(request):
    """Names the sections that it sees, and says if it sees an earlier reply."""
    seen = [section for section, mark in MARKS.items() if mark in prompt_of(request)]
    seen += ["history"] * any(message["role"] == "assistant" for message in request["messages"])
    return " ".join(["I see", *seen])


@pytest.fixture
def server():
    with ModelServer(with_judge(model, len)) as server:
        yield server


def test_each_arm_of_the_case_withholds_one_section(server, tmp_path):
    case = ShippedCase("codex", tmp_path, server)
    run = case.run("r", "--items", 1, "--workers", 2)
    for (arm, _), outcome in run.outcomes.items():
        assert outcome["output"].split()[2:] == [section for section in MARKS if section != arm]
    assert len(run.outcomes) == 6
    assert "kept the agent from reaching" not in run.printed
    case.assert_rerun_is_free(run, "--items", 1)


def test_from_command_needs_no_help(halo, server, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{node_packages_of('codex') / '.bin'}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("HOME", str(home := tmp_path / "home"))
    monkeypatch.delenv("CODEX_HOME", raising=False)
    (home / ".codex").mkdir(parents=True)
    (home / ".codex" / "config.toml").write_text('model = "mine"')
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    Path("AGENTS.md").write_text("# Notes\n\nRun the tests of this project with just soak.\n")
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    before = fingerprint(home)

    halo(
        "case", "init", "case", "--from-command", "--", "codex", "exec", "--skip-git-repo-check", "{message}"
    )
    halo("run", "case", "--name", "r", "--items", 1, "--workers", 2, "--cut", "history")
    assert {outcome["arm"]: outcome["output"] for outcome in outcomes_of()} == {
        "original": "I see commands history",
        "control": "I see commands history",
        "history": "I see commands",
    }
    assert fingerprint(home) == before


def test_codex_can_run_a_command_in_a_trial(halo, server, tmp_path):
    def listing(request):
        last = request["messages"][-1]
        return last["content"] if last["role"] == "tool" else tool_call("exec_command", cmd="ls")

    server.reply = with_judge(listing, len)
    run = ShippedCase("codex", tmp_path, server).run("r", "--items", 1, "--cut", "commands")
    assert "AGENTS.md" in run.outcomes["original", "commands-1"]["output"]
