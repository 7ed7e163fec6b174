"""What `programs.yaml` adds to a draft, and how `files:` edits the user's own settings. No program runs."""

import json
import shlex
import tomllib
from pathlib import Path

import pytest

from halo_cli.base.errors import BadInput
from halo_cli.case.load import load_case
from halo_cli.case.model import Overrides
from halo_cli.sandbox.state import snapshot_for_run
from halo_cli.subjects.command.address import Address, endpoint_at
from halo_cli.subjects.command.draft import UNFINISHED, Draft
from halo_cli.subjects.command.known import adapt_to_known_program
from halo_cli.subjects.command.settings_files import texts_to_write
from tests.support.project_agent import write_files


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for name in ("CODEX_HOME", "CLAUDE_CONFIG_DIR"):
        monkeypatch.delenv(name, raising=False)
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    return tmp_path / "home"


def draft_for(line):
    draft = Draft.new(Path("case"), shlex.split(line), "..")
    return draft, adapt_to_known_program(draft)


def text_for_trials(draft):
    draft.save(UNFINISHED)
    case = load_case(draft.folder, Overrides())
    [text] = texts_to_write(case.settings, case.folder, snapshot_for_run(case, Path("copy"), None)).values()
    return text


@pytest.mark.parametrize(
    ("line", "resume"),
    [
        ("claude -p --session-id {conversation} {message}", "claude -p --resume {conversation} {message}"),
        (
            "npx @anthropic-ai/claude-code@2 -p {message}",
            "npx @anthropic-ai/claude-code@2 --continue -p {message}",
        ),
        ("codex exec -- {message}", "codex exec resume --last -- {message}"),
        ("/opt/bin/gemini -p {message}", "/opt/bin/gemini -p {message} --resume latest"),
        ("opencode run {message}", "opencode run --continue {message}"),
        ("opencode run -c {message}", None),
        ("llm -m gemini {message}", None),
        ("ollama run qwen {message}", None),
    ],
)
def test_later_turns_resume_the_conversation(line, resume):
    draft, _ = draft_for(line)
    assert draft.settings.get("resume") == (resume and resume.split())


def test_codex_keeps_its_settings_and_loses_its_keys(home):
    config = """
        model_provider = "lab"
        profile = "work"
        [memories]
        use_memories = true
        [model_providers.lab]
        base_url = "http://127.0.0.1:9/v1"
        env_key = "LAB_KEY"
        [mcp_servers.notes.env]
        NOTES_TOKEN = "the-users-own-key"
    """
    write_files({".codex/config.toml": config}, home)
    draft, known = draft_for("codex exec {message}")
    assert known.endpoint == {"url": "http://127.0.0.1:9/v1", "api_key_env": "LAB_KEY"}
    settings = tomllib.loads(text_for_trials(draft))
    assert settings["model_providers"][settings["model_provider"]]["base_url"] == "{gateway}/v1"
    assert settings["memories"] == {"use_memories": True}
    assert settings["mcp_servers"]["notes"]["env"] == {"NOTES_TOKEN": "{key}"}
    assert "profile" not in settings


@pytest.mark.parametrize(("provider", "key"), [("groq", "GROQ_API_KEY"), ("auto", None)])
def test_nanobots_provider_is_not_guessed(home, provider, key):
    config = json.dumps({"agents": {"defaults": {"provider": provider}}})
    write_files({"mine.json": f"\ufeff{config}"}, home)
    draft, known = draft_for(
        "uvx --from nanobot-ai nanobot agent -c ~/mine.json -s {conversation} -m {message}"
    )
    assert known.endpoint.get("api_key_env") == key
    assert draft.settings["jobs"]["dream"][:5] == ["uvx", "--from", "nanobot-ai", "python", "{case}/dream.py"]
    assert json.loads(text_for_trials(draft))["agents"]["defaults"]["provider"] == "custom"


def test_settings_that_cannot_be_read_are_named(home):
    write_files({".codex/config.toml": "model = "}, home)
    with pytest.raises(BadInput, match=r"config\.toml: the program's settings cannot be read"):
        draft_for("codex exec {message}")


@pytest.mark.parametrize(
    ("url", "for_trials", "backbone"),
    [
        ("http://localhost:9/api/v1", "{gateway}/v1", "http://localhost:9/api/v1"),
        ("http://localhost:9/v1/chat/completions", "{gateway}/v1/chat/completions", "http://localhost:9/v1"),
        ("http://localhost:9/api/chat", "{gateway}/api/chat", "http://localhost:9/v1"),
        ("http://localhost:9", "{gateway}", "http://localhost:9/v1"),
    ],
)
def test_an_address_keeps_its_route(url, for_trials, backbone):
    draft, _ = draft_for(f"agent --url={url}")
    Address(url).point_at_gateway(draft)
    assert draft.settings["command"] == ["agent", f"--url={for_trials}"]
    assert endpoint_at(url) == {"url": backbone}
