"""Which recorded reads become sites of a case of calls, and where their cuts take text from."""

import json
from pathlib import Path

import pytest

from tests.support.cases import arms_of
from tests.support.spans import span, write

FACT = "The code of locker {0} is kiwi{0}."
MODELS = ["--backbone", "m", "--judge", "judge"]


@pytest.fixture(autouse=True)
def _backbone(server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)


def read(text, session, **place):
    labels = {"halo.site": "chroma.query", "halo.channel": "M->A", "halo.occurrence": 1, "halo.value": text}
    return span({**labels, "session.id": session, "gen_ai.operation.name": "search_memory"}, **place)


def call(session, *messages, **place):
    sent = json.dumps([{"role": role, "content": text} for role, text in messages])
    return span(
        {"session.id": session, "gen_ai.operation.name": "chat", "gen_ai.input.messages": sent}, **place
    )


def record(*spans):
    write(Path("traces/daily"), *spans)


def instructions_sent(server):
    return {request["messages"][0]["content"] for request in server.requests if request["model"] == "m"}


@pytest.mark.slow
def test_a_read_before_the_turn_has_a_site_though_it_is_in_another_session(halo, server):
    found = read(FACT.format(1), "process")
    record(found, call("chat", ("system", f"Known: {FACT.format(1)}"), ("user", "Open it.")))
    assert "the arms chroma.query." in halo("case", "init", "case", "--calls").output
    halo("replay", found["trace_id"], "--calls", "--cut", f"span:{found['span_id']}", *MODELS, "--yes")
    assert instructions_sent(server) == {f"Known: {FACT.format(1)}", "Known: "}


def test_what_a_tool_has_read_stays_in_the_instructions(halo, server):
    fixed = " ".join(map(FACT.format, range(2)))
    for n in range(2):
        tool = span({"session.id": f"day-{n}", "gen_ai.operation.name": "execute_tool"})
        found = read(FACT.format(n), f"day-{n}", trace=tool, parent_id=tool["span_id"])
        asked = f"Observation: {FACT.format(n)}\nOpen locker {n}."
        record(tool, found, call(f"day-{n}", ("system", fixed), ("user", asked), trace=tool))
    halo("case", "init", "case", "--calls")
    halo("run", "case", "--name", "r", "--samples", 1, *MODELS)
    assert instructions_sent(server) == {fixed}
    arm = arms_of()["chroma.query"]
    assert (arm["prompts_changed"], [leak["trials"] for leak in arm["leaks"]]) == (2, [2])
