"""Which recorded reads become sites of a case of calls, and where their cuts take text from."""

import json
from pathlib import Path

import pytest
import yaml

from tests.support.cases import arms_of, summary_of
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


def test_a_read_before_the_turn_has_a_site_though_it_is_in_another_session(halo, server):
    found = read(FACT.format(1), "process")
    unrelated = call("other", ("system", "Sum up."), ("user", "A long day."))
    record(found, unrelated, call("chat", ("system", f"Known: {FACT.format(1)}"), ("user", "Open it.")))
    assert "the arms chroma.query." in halo("case", "init", "case", "--calls").output
    halo("replay", found["trace_id"], "--calls", "--cut", f"span:{found['span_id']}", *MODELS, "--yes")
    assert instructions_sent(server) == {f"Known: {FACT.format(1)}", "Known: "}


def test_a_read_that_no_call_holds_is_named(halo):
    record(
        read(FACT.format(1), "chat"), call("chat", ("system", "## Manner\nBe brief."), ("user", "Open it."))
    )
    assert "the case has no site for chroma.query" in halo("case", "init", "case", "--calls").output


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


def test_a_tools_result_shows_where_a_read_went_if_the_tool_has_no_span(halo):
    found = read(FACT.format(1), "chat")
    messages = [
        {"role": "system", "content": FACT.format(1)},
        {"role": "user", "content": "Open it."},
        {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "search", "arguments": "{}"}}]},
        {"role": "tool", "tool_call_id": "1", "content": FACT.format(1)},
    ]
    record(found, span({"gen_ai.operation.name": "chat", "gen_ai.input.messages": json.dumps(messages)}))
    halo("case", "init", "case", "--calls")
    site = yaml.safe_load(Path("case/case.yaml").read_text())["sites"]["chroma.query"]
    assert site["prompt"]["outside"] == ["history", "instructions"]


@pytest.mark.parametrize(("fixed", "warnings"), [(FACT.format(1), 1), ("Be brief.", 0)])
def test_a_cut_that_also_takes_fixed_instructions_is_warned_of(halo, fixed, warnings):
    found = read(FACT.format(1), "chat")
    record(found, call("chat", ("system", f"{fixed}\nKnown: {FACT.format(1)}"), ("user", "Open it.")))
    halo("case", "init", "case", "--calls")
    halo("run", "case", "--name", "r", "--samples", 1, *MODELS)
    assert sum("The cut takes it from both" in each for each in summary_of()["warnings"]) == warnings


@pytest.mark.parametrize("is_dropped", [True, False])
def test_a_read_that_only_fixed_instructions_hold_is_warned_of(halo, is_dropped):
    for n in range(2):
        turn = span({"session.id": f"day-{n}"})
        found = read(FACT.format(n), f"day-{n}", trace=turn, parent_id=turn["span_id"])
        known = " ".join(map(FACT.format, range(2) if is_dropped else [n]))
        record(turn, found, call(f"day-{n}", ("system", known), ("user", f"Open locker {n}."), trace=turn))
    halo("case", "init", "case", "--calls")
    halo("run", "case", "--name", "r", "--samples", 1, *MODELS)
    assert any("are the same in every call" in each for each in summary_of()["warnings"]) == is_dropped
