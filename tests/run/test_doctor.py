"""`halo doctor`, and the `rehearsal:` that it shares with `halo run --plan`."""

import json
from pathlib import Path

import pytest

from tests.support import providers
from tests.support.cases import outputs_in, verdict, write_case
from tests.support.model_server import Fault, ModelServer, prompt_of, tool_call

PARSES = """
import json, os, urllib.request
from llm import ask

def recall(item):
    return [item["fact"]]

def run(item):
    tool = {"type": "function", "function": {"name": "route", "parameters": {"properties": {"why": {}}}}}
    body = {"messages": [{"role": "user", "content": item["question"]}], "tools": [tool], "max_tokens": 20}
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    reply = json.load(urllib.request.urlopen(url, json.dumps(body).encode()))
    [call] = reply["choices"][0]["message"]["tool_calls"]
    assert json.loads(call["function"]["arguments"]).keys() == {"to", "why"}
    steps = json.loads(ask("Make a plan."))["steps"]
    return "".join(ask(f"{step} {recall(item)}") for step in steps)
"""
REHEARSAL = [
    {"tool": "route", "reply": {"to": "plan"}},
    {"when": "Make a plan", "reply": {"steps": ["a {placeholder}", "b"]}},
]


def able(request):
    prompt, last = prompt_of(request), request["messages"][-1]
    if outputs := outputs_in(prompt):
        return verdict("A" if "lentil" in outputs[0] else "B")
    if "tools" in request:
        return f"It is {last['content']}." if last["role"] == "tool" else tool_call("look_up_code", locker=7)
    if "capital" in prompt:
        return '{"capital": "Oslo"}'
    return "walnut" if "walnut" in prompt else "Red" if "image" in prompt else "391"


def statuses(done):
    lines = [line for line in done.stdout.splitlines()[:-1] if not line.startswith(" ")]
    return {line[6:18].strip(): line[:5].strip() for line in reversed(lines)}


@pytest.mark.parametrize("provider", [providers.OpenAI, providers.Gemini, providers.DeepSeek])
def test_an_able_model_passes_every_check(halo, provider):
    with provider(able) as server:
        server.models = [{"id": "m", "shutdown_date": "2027-01-14"}]
        done = halo("doctor", "--backbone", "m", "--backbone-url", server.url)
    checks = ["reply", "tools", "second turn", "schema", "image", "long prompt", "embeddings", "judge"]
    assert [statuses(done)[check] for check in checks] == ["ok"] * len(checks)
    assert "closes on 2027-01-14" in done.stdout
    assert list(Path().iterdir()) == []


def test_each_shortfall_has_its_fix_and_only_needed_ones_fail(halo):
    def weak(request):
        if "image_url" in json.dumps(request):
            return Fault(400, "This model takes no images.")
        if len(request["messages"]) > 20:
            return {"content": "No idea.", "usage": {"prompt_tokens": 4000}}
        return verdict("A") if outputs_in(prompt_of(request)) else "Hm."

    with ModelServer(weak) as server:
        done = halo("doctor", "--backbone", "m", "--backbone-url", server.url, status=1)
    assert [name for name, status in statuses(done).items() if status == "FAIL"] == ["judge"]
    for told in ("calls tools", "structured output", "reads images", "OLLAMA_CONTEXT_LENGTH", "by position"):
        assert told in done.stdout


@pytest.mark.slow
def test_a_case_is_checked_for_what_it_needs_with_its_own_limit(halo):
    def reasons_at_length(request):
        if request.get("max_tokens") == 20:
            return {"content": "", "finish_reason": "length", "reasoning_content": "Hm."}
        return able(request)

    with ModelServer(reasons_at_length) as server:
        write_case(server, PARSES, rehearsal=REHEARSAL)
        assert "Set `max_tokens: 25000`" in halo("doctor", "case", status=1).stdout
        backbone = {"model": "m", "url": server.url, "max_tokens": 25000}
        write_case(server, PARSES, rehearsal=REHEARSAL, backbone=backbone)
        done = halo("doctor", "case")
    assert statuses(done) == dict.fromkeys(["reply", "tools", "second turn", "judge"], "ok")
    assert "kiwi" not in json.dumps(server.requests)


def test_a_missing_key_or_model_is_named(halo):
    assert "set OPENAI_API_KEY" in halo("doctor", "--backbone", "m", status=1).stdout
    assert "Name a case, or a model" in halo("doctor", status=2).stderr


@pytest.mark.slow
def test_the_plan_counts_all_calls_with_a_rehearsal_and_says_so_without_one(halo):
    with ModelServer() as server:
        write_case(server, PARSES)
        assert "at least 24 calls (1 in" in halo("run", "case", "--plan").stdout
        write_case(server, PARSES, rehearsal=REHEARSAL)
        assert "about 96 calls (4 in" in halo("run", "case", "--plan").stdout
        write_case(server, PARSES, rehearsal=[{"tool": "route", "reply": "text"}])
        assert "must be a mapping" in halo("run", "case", "--plan", status=2).stderr
    assert server.requests == []
