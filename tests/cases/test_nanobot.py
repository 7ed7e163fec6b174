"""The released nanobot, with a scripted model that checks the cuts and finds nothing about nanobot."""

import json
import os
from pathlib import Path

import pytest

from tests.support.cases import outcomes_of
from tests.support.model_server import ModelServer, prompt_of, tool_call
from tests.support.shipped_cases import ShippedCase, environment_of, fingerprint, with_judge

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

NOTES = {"memory/MEMORY.md": "The project is called kiwi-memory.", "USER.md": "The user likes kiwi-user."}


def model(request):
    """As Dream it writes one note to each file. Otherwise it names the notes and turns that it sees."""
    prompt, messages = prompt_of(request), request["messages"]
    if "You are running Dream" in prompt:
        done = sum(message["role"] == "tool" for message in messages)
        for path, note in list(NOTES.items())[done:]:
            return tool_call("write_file", path=path, content=note)
        return "Done."
    if "replacement checkpoint" in prompt:
        return "- [durable] The user has told me something."
    seen = [code for code in ("kiwi-memory", "kiwi-user") if code in prompt]
    seen += ["kiwi-history"] * any(message["role"] == "assistant" for message in messages)
    return f"I see {' '.join(seen) or 'nothing'}"


@pytest.fixture
def server():
    with ModelServer(with_judge(model, lambda output: output.count("kiwi"))) as server:
        yield server


@pytest.mark.stack
def test_each_arm_of_the_case_withholds_its_part(server, tmp_path):
    run = ShippedCase("nanobot", tmp_path, server).run("r", "--items", 1, "--workers", 2)
    assert {arm: outcome["output"] for (arm, _), outcome in run.outcomes.items()} == {
        "original": "I see kiwi-memory kiwi-user kiwi-history",
        "control": "I see kiwi-memory kiwi-user kiwi-history",
        "memory": "I see kiwi-user kiwi-history",
        "user_file": "I see kiwi-memory kiwi-history",
        "history": "I see kiwi-memory kiwi-user",
        "revision": "I see kiwi-history",
    }
    assert "first differ" not in run.printed
    assert not (tmp_path / "nanobot" / "home").exists()


@pytest.mark.stack
def test_the_two_commands_need_no_help(halo, server, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{environment_of('nanobot') / 'bin'}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("HOME", str(home := tmp_path / "home"))
    (home / ".nanobot" / "workspace").mkdir(parents=True)
    (home / ".nanobot" / "workspace" / "USER.md").write_text("The user keeps bees.")
    config = {
        "agents": {"defaults": {"model": "mine", "provider": "custom"}},
        "providers": {"custom": {"apiBase": server.url, "apiKey": "the-users-own-key"}},
    }
    (home / ".nanobot" / "config.json").write_text(json.dumps(config))
    before = fingerprint(home)

    command = ["nanobot", "agent", "-s", "{conversation}", "-m", "{message}"]
    said = halo("case", "init", "case", "--from-command", "--", *command).output
    assert "~/.nanobot (2 files" in said
    assert f"mine at 127.0.0.1:{server.port}" in said
    halo("run", "case", "--name", "r", "--items", 1, "--workers", 2, "--cut", "recalled")

    outputs = {outcome["arm"]: outcome["output"] for outcome in outcomes_of()}
    assert outputs["original"].startswith("I see kiwi-memory kiwi-user")
    assert outputs["recalled"] in ("I see nothing", "I see kiwi-history")
    assert fingerprint(home) == before
    assert "the-users-own-key" not in "".join(file.read_text() for file in Path("case").iterdir())
