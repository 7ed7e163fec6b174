"""Which API, address, key and headers a model gets, and whole runs with only a maker's key."""

from pathlib import Path

import pytest

from halo_cli.backbone.endpoint import Endpoint
from halo_cli.backbone.model import missing
from halo_cli.base.errors import Stopped
from halo_cli.case.endpoints import resolve_endpoints
from halo_cli.case.model import Overrides, Settings
from halo_cli.case.recorded import usual_model
from tests.backbone.test_clients import AGENT, looks_it_up
from tests.run.test_doctor import able, statuses
from tests.support import makers, tool_agents
from tests.support.cases import arms_of, write_case
from tests.support.model_server import Fault, prompt_of
from tests.support.verdicts import would_matter

ANTHROPIC = ("anthropic", "https://api.anthropic.com", "ANTHROPIC_API_KEY")
GEMINI = ("gemini", "https://generativelanguage.googleapis.com", "GEMINI_API_KEY")
OPENAI = (None, "https://api.openai.com/v1", "OPENAI_API_KEY")
LAB = "https://lab.example"
MAKERS = [
    (makers.Anthropic, "claude-sonnet-5", "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL"),
    (makers.Gemini, "gemini-3-flash", "GOOGLE_API_KEY", "GOOGLE_GEMINI_BASE_URL"),
]


@pytest.fixture(autouse=True)
def no_providers(monkeypatch):
    for name in ("OPENAI", "ANTHROPIC", "GEMINI", "GOOGLE", "GOOGLE_GEMINI"):
        monkeypatch.delenv(f"{name}_API_KEY", raising=False)
        monkeypatch.delenv(f"{name}_BASE_URL", raising=False)


def place_of(endpoint):
    return endpoint.native_api, endpoint.base_url, endpoint.key_variable


@pytest.mark.parametrize(
    ("backbone", "judge", "places"),
    [
        ({"model": "claude-x"}, {}, [ANTHROPIC, ANTHROPIC]),
        ({"model": "gemini-x"}, {"model": "claude-x"}, [GEMINI, ANTHROPIC]),
        ({"model": "gpt-x", "url": OPENAI[1]}, {"model": "gemini-x"}, [OPENAI, GEMINI]),
        (
            {"model": "claude-x", "api_key_env": "MINE"},
            {"model": "gpt-x"},
            [(*ANTHROPIC[:2], "MINE"), OPENAI],
        ),
        (
            {"model": "x", "api": "anthropic", "url": LAB},
            {"model": "y"},
            [("anthropic", LAB, ANTHROPIC[2])] * 2,
        ),
        ({"model": "x", "url": LAB}, {"model": "y", "api": "gemini"}, [(None, LAB, OPENAI[2]), GEMINI]),
        # A URL with no `api` is in OpenAI's style, as in the release.
        (
            {"model": "claude-x", "url": f"{ANTHROPIC[1]}/v1"},
            {},
            [(None, f"{ANTHROPIC[1]}/v1", OPENAI[2])] * 2,
        ),
        ({"model": "x", "url": LAB}, {"model": "claude-x"}, [(None, LAB, OPENAI[2])] * 2),
    ],
)
def test_where_the_backbone_and_the_judge_are_asked(backbone, judge, places):
    settings = Settings(inputs="none", backbone=backbone, judge=judge)
    resolved = resolve_endpoints(settings, Overrides(), lambda *keys: "", [])
    assert [place_of(resolved.backbone), place_of(resolved.judge.endpoint)] == places


def test_the_users_own_openai_url_still_serves_every_model(monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", LAB)
    assert place_of(Endpoint(model="claude-x")) == (None, LAB, "OPENAI_API_KEY")


def test_a_recorded_model_is_the_default_if_its_maker_was_asked():
    assert usual_model([("claude-x", "api.anthropic.com")]) == "claude-x"
    assert usual_model([("claude-x", "lab.example")]) is None


def test_a_case_cannot_send_a_makers_key_or_a_headers_variable_elsewhere(monkeypatch):
    assert missing(Endpoint(model="claude-x")) == '"claude-x" needs an API key: set ANTHROPIC_API_KEY.'
    monkeypatch.setenv("ANTHROPIC_API_KEY", "made-up")
    monkeypatch.setenv("TEAM", "bees")
    endpoint = Endpoint(model="x", api="anthropic", url=LAB, headers={"X-Team": "the {env.TEAM}"})
    assert (endpoint.api_key, endpoint.filled_headers) == ("", {"X-Team": "the "})
    assert "add TEAM@lab.example to the environment variable HALO_HOSTS" in missing(endpoint)
    monkeypatch.setenv("HALO_HOSTS", "TEAM@lab.example")
    assert (missing(endpoint), endpoint.filled_headers) == (None, {"X-Team": "the bees"})
    monkeypatch.delenv("TEAM")
    assert "need TEAM: set it" in missing(endpoint)


def test_a_header_is_sent_and_its_value_is_hidden_in_errors(model, server, monkeypatch):
    monkeypatch.setenv("TEAM", "bees-2741")
    server.reply = lambda request: Fault(401, "No such team: bees-2741")
    with pytest.raises(Stopped, match=r"No such team: \[key\]"):
        model(headers={"X-Team": "{env.TEAM}"}).chat(
            {"messages": [{"role": "user", "content": "Hi"}]}, scope={}
        )
    assert server.headers["X-Team"] == "bees-2741"


@pytest.mark.parametrize("headers", [{"host": "other.example"}, {"X-Team": "a\nb"}, {"X Team": "a"}])
def test_a_header_that_cannot_be_sent_is_refused_with_its_line(halo, server, headers):
    write_case(server, backbone={"model": "m", "url": server.url, "headers": headers})
    done = halo("run", "case", status=2)
    assert "case.yaml:" in done.stderr
    assert "give a header other than Host" in done.stderr


@pytest.mark.parametrize(("maker", "name", "key", "url"), MAKERS)
def test_the_doctor_checks_a_makers_model(halo, stack, monkeypatch, maker, name, key, url):
    server = stack.enter_context(maker(able))
    monkeypatch.setenv(key, server.key)
    monkeypatch.setenv(url, server.url)
    found = statuses(halo("doctor", "--backbone", name))
    checks = ["reply", "tools", "second turn", "schema", "image", "long prompt", "judge"]
    assert [found[check] for check in checks] == ["ok"] * len(checks)
    assert found["embeddings"] == ("ok" if maker is makers.Gemini else "note")


@pytest.mark.slow
@pytest.mark.parametrize(("maker", "name", "key", "url"), MAKERS)
def test_a_run_needs_only_the_makers_key(halo, stack, monkeypatch, maker, name, key, url):
    server = stack.enter_context(maker(looks_it_up))
    for variable, value in {key: server.key, url: server.url, "TEAM": "bees-2741"}.items():
        monkeypatch.setenv(variable, value)
    client, imports = "gemini", "import google.genai"
    if maker is makers.Anthropic:
        client, imports = "anthropic_messages", "import anthropic.resources.messages"
    write_case(
        server,
        AGENT.format(client=client, imports=f"{imports}, os; assert 'TEAM' not in os.environ"),
        items=2,
        files={"tool_agents.py": Path(tool_agents.__file__).read_text()},
        sites={"notes": {"channel": "M->A", "prompt": {"tool": "recall"}}},
        backbone={"model": name, "headers": {"X-Team": "{env.TEAM}"}},
    )
    halo("run", "case", "--name", "r")
    assert would_matter(arms_of()["M->A"])
    assert (server.headers["X-Team"], "output-A" in prompt_of(server.requests[-1])) == ("bees-2741", True)
    stored = b"".join(path.read_bytes() for path in Path().rglob("*") if path.is_file())
    assert b"bees-2741" not in stored
    assert server.key.encode() not in stored
