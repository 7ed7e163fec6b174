"""`prompt:` sites in a case whose agent is Python code."""

import re
from pathlib import Path

import pytest

from tests.support.cases import arms_of, backbone_requests, recalling, write_case
from tests.support.model_server import ModelServer, prompt_of

AGENT = """
import anthropic, halo_plugin, openai
from google import genai

def ask(system, text, dialect):
    user = [{"role": "user", "content": text}]
    if dialect == 0:
        client = anthropic.Anthropic()
        with client.messages.stream(model="m", max_tokens=9, system=system, messages=user) as s:
            return s.get_final_text()
    if dialect == 1:
        return openai.OpenAI().responses.create(model="m", instructions=system, input=text).output_text
    if dialect == 2:
        with genai.Client() as client:
            config = {"system_instruction": system}
            return client.models.generate_content(model="m", contents=text, config=config).text
    messages = [{"role": "system", "content": system}, *user]
    chunks = openai.OpenAI().chat.completions.create(model="m", messages=messages, stream=True)
    return "".join(chunk.choices[0].delta.content or "" for chunk in chunks if chunk.choices)

def run(item):
    dialect = int(item["id"][1:]) % 4
    with halo_plugin.session():
        ask("Listen.", item["fact"], dialect)
        open("notes.txt", "w").write(item["fact"])
    with halo_plugin.session():
        return ask("Notes: " + repr(open("notes.txt").read()), item["question"], dialect)
"""


@pytest.mark.slow
def test_a_cut_reaches_every_dialect(halo):
    sites = {
        "recalled": {"channel": "M->A", "prompt": "remembered"},
        "notes": {"step": "record", "prompt": {"file": "notes.txt"}},
    }
    with ModelServer(recalling) as server:
        halo("run", write_case(server, AGENT, items=4, sites=sites), "--name", "r", "--workers", 1)
    for arm in ("M->A", "record"):
        found = arms_of()[arm]
        assert (found["pairs"]["original"], found["prompts_changed"], found["leaks"]) == (4, 4, [])
    prompts = {prompt_of(request) for request in backbone_requests(server)}
    assert {f"Notes: ''\nWhat opens locker {n}?" for n in range(1, 5)} <= prompts


BESIDE = """
import openai, pathlib

def run(item):
    notes = pathlib.Path(__file__).with_name("notes.txt").read_text()
    messages = [{"role": "system", "content": notes}, {"role": "user", "content": item["question"]}]
    return openai.OpenAI().chat.completions.create(model="m", messages=messages).choices[0].message.content
"""


@pytest.mark.slow
def test_a_sites_file_is_found_in_the_cases_folder(halo):
    with ModelServer(recalling) as server:
        case = write_case(
            server, BESIDE, sites={"notes": {"channel": "M->A", "prompt": {"file": "notes.txt"}}}
        )
        Path(case, "notes.txt").write_text("Ada cannot eat walnuts or pecans.")
        said = halo("case", "check", case).output
    assert "Every site fired." in said
    assert "looked for" not in said
    assert re.search("Sandbox: (namespaces|landlock|seatbelt|none)", said)


def test_remembered_says_how_to_mark_conversations(halo):
    with ModelServer(recalling) as server:
        case = write_case(server, sites={"recalled": {"channel": "M->A", "prompt": "remembered"}})
        assert "halo_plugin.session()" in halo("case", "check", case).output
