"""A recorded call that cannot be translated goes whole to a backbone with its own API."""

import json
import sys
from pathlib import Path

import pytest
import yaml

from tests.support import makers, providers
from tests.support.cases import arms_of, recalling

SEND = """
import json, os, sys, urllib.request
variable, path, headers = sys.argv[1:]
for number, body in enumerate(json.load(open("bodies.json"))):
    sent = {**json.loads(headers), "content-type": "application/json", "x-session-id": f"day-{number}"}
    request = urllib.request.Request(os.environ[variable] + path, json.dumps(body).encode(), sent)
    urllib.request.urlopen(request).read()
"""
SEARCH = {"type": "web_search_20250305", "name": "web_search"}
VIDEO = {"fileData": {"mimeType": "video/mp4", "fileUri": "gs://lockers/door.mp4"}}
FILE_SEARCH = {"type": "file_search", "vector_store_ids": ["vs_1"]}


def for_anthropic(system, question):
    messages = [{"role": "user", "content": question}]
    body = {"model": "claude-x", "max_tokens": 99, "system": system, "messages": messages, "tools": [SEARCH]}
    return body | {"stream": True, "metadata": {"user_id": "ada-in-daily-use"}}


def for_gemini(system, question):
    contents = [{"role": "user", "parts": [VIDEO, {"text": question}]}]
    return {"systemInstruction": {"parts": [{"text": system}]}, "contents": contents}


def for_responses(system, question):
    items = [{"role": "system", "content": system}, {"role": "user", "content": question}]
    return {"model": "gpt-x", "store": False, "input": items, "tools": [FILE_SEARCH]}


ANTHROPIC = (makers.Anthropic, "ANTHROPIC", "ANTHROPIC_BASE_URL", "/v1/messages", for_anthropic, SEARCH)
GEMINI_PATH = "/v1beta/models/gemini-x:streamGenerateContent"
GEMINI = (makers.Gemini, "GEMINI", "GOOGLE_GEMINI_BASE_URL", GEMINI_PATH, for_gemini, VIDEO)
RESPONSES = (providers.OpenAI, "OPENAI", "OPENAI_BASE_URL", "/responses", for_responses, FILE_SEARCH)


def record_and_init(halo, monkeypatch, server, maker, url_variable, path, body_for):
    key = makers.Maker.key
    monkeypatch.setenv(f"{maker}_API_KEY", key)
    monkeypatch.setenv(url_variable, server.url)
    systems = [f"You are a porter.\n<notes>The code is kiwi{n}x.</notes>" for n in range(8)]
    bodies = [body_for(system, f"What opens locker {n}?") for n, system in enumerate(systems)]
    Path("bodies.json").write_text(json.dumps(bodies))
    headers = json.dumps({"x-api-key": key, "x-goog-api-key": key, "anthropic-version": "2023-06-01"})
    halo.process(
        "observe", "--proxy", "--content", "--", sys.executable, "-c", SEND, url_variable, path, headers
    )
    assert "8 items" in halo("case", "init", "case", "--calls").output
    server.requests.clear()


@pytest.mark.slow
@pytest.mark.parametrize("api", [ANTHROPIC, GEMINI, RESPONSES], ids=lambda api: api[1])
def test_what_only_its_own_api_takes_arrives_in_every_arm(halo, monkeypatch, api):
    provider, *recording, kept = api
    with provider(recalling) as server:
        record_and_init(halo, monkeypatch, server, *recording)
        halo("run", "case", "--name", "r", "--samples", 1)

    trials = [json.dumps(request["sent"]) for request in server.requests if "porter" in json.dumps(request)]
    assert len(trials) == 24
    assert all(json.dumps(kept) in sent and "ada-in-daily-use" not in sent for sent in trials)
    assert sum("kiwi" in sent for sent in trials) == 16
    assert arms_of()["notes"]["verdict"] == "matters"


@pytest.mark.slow
def test_a_backbone_with_another_api_gets_no_such_call(halo, monkeypatch, server):
    provider, *recording, _ = GEMINI
    with provider(recalling) as maker:
        record_and_init(halo, monkeypatch, maker, *recording)
    settings = yaml.safe_load(Path("case/case.yaml").read_text())
    Path("case/case.yaml").write_text(yaml.safe_dump(settings | {"backbone": {"model": "other"}}))
    refused = halo("run", "case", status=2).stderr

    assert server.requests == []
    assert "`api: gemini` under `backbone:`" in refused


@pytest.mark.slow
def test_the_backbone_is_where_the_calls_went_whatever_openais_address(halo, monkeypatch, server):
    provider, *recording, _ = ANTHROPIC
    with provider(recalling) as maker:
        record_and_init(halo, monkeypatch, maker, *recording)
        halo("run", "case", "--name", "r", "--samples", 1)

    assert server.requests == []
    assert arms_of()["notes"]["verdict"] == "matters"
