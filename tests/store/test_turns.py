"""The viewer, replay and recorded calls read one turn alike."""

import json
from pathlib import Path

import pytest
import yaml

from halo_cli.store.conversations import turn_with
from halo_cli.store.query import connect
from halo_cli.subjects.replay.recording import read_recordings
from tests.support.spans import span, write

ASKED = "What do I keep & where?"
FACT = "The user keeps bees on the roof."


def chat(*messages, **place):
    sent = json.dumps([{"role": role, "content": text} for role, text in messages])
    return span({"gen_ai.operation.name": "chat", "gen_ai.input.messages": sent}, **place)


def first_item(halo):
    halo("case", "init", "case", "--calls")
    return json.loads(Path("case/inputs.jsonl").read_text())


@pytest.mark.parametrize(
    "given",
    [
        {"messages": [["user", "Hello"], ["assistant", "Hi"], ["user", ASKED]]},
        {"messages": [{"role": "user", "content": [{"type": "text", "text": ASKED}]}]},
        {"question": ASKED, "profile": FACT},
        ASKED,
    ],
)
def test_what_the_user_said_has_one_answer(traces, halo, given):
    root = span({"halo.turn": "langchain", "halo.recorded.request": json.dumps({"input": given})})
    prompt = [("system", f"<notes>{FACT}</notes>"), ("user", "It is Monday.\nWhat do I keep &amp; where?")]
    write(traces / "daily", root, chat(*prompt, trace=root, parent_id=root["span_id"]))
    with connect(traces) as db:
        in_viewer = turn_with(db, root["trace_id"]).question
        [recording] = read_recordings(db, [root["trace_id"]])
    assert [in_viewer, recording.item().fields["message"], first_item(halo)["message"]] == [ASKED] * 3


def test_the_records_of_another_tools_search_are_a_site(traces, halo):
    records = json.dumps(
        [{"id": "1", "content": FACT, "score": 0.9}, {"content": {"town": "Lives in old Lisbon."}}]
    )
    search = span({"gen_ai.operation.name": "search_memory", "gen_ai.memory.records": records})
    write(traces / "daily", search, chat(("system", f"Be brief.\n{FACT}"), ("user", ASKED), trace=search))
    assert first_item(halo)["known"] == FACT
    assert yaml.safe_load(Path("case/case.yaml").read_text())["sites"]["memory.records"]["channel"] == "M->A"
    assert "Lives in old Lisbon." in halo("trace", search["span_id"]).stdout


def test_a_tool_in_geminis_own_form_is_sent_as_json_schema(traces, halo):
    tool = {"name": "look", "parameters": {"type": "OBJECT", "properties": {"topic": {"type": "STRING"}}}}
    call = chat(("system", f"<notes>{FACT}</notes>"), ("user", ASKED))
    call["attributes"]["gen_ai.tool.definitions"] = json.dumps([tool])
    write(traces / "daily", call)
    [sent] = first_item(halo)["request"]["tools"]
    assert sent["function"]["parameters"] == {"type": "object", "properties": {"topic": {"type": "string"}}}


def test_a_case_takes_many_sessions_and_only_what_a_run_can_read(traces, halo, monkeypatch):
    for number, session in enumerate(["first", "second", "third", "long", "long", "long", "long"]):
        call = chat(("system", f"<notes>{FACT} {number}</notes>"), ("user", ASKED))
        call["attributes"]["session.id"] = session
        write(traces / "daily", call)
    monkeypatch.setattr("halo_cli.subjects.calls.new_case._MOST_ITEMS", 4)
    monkeypatch.setattr("halo_cli.subjects.calls.new_case._MOST_REQUEST_BYTES", 500)
    said = halo("case", "init", "case", "--calls").output
    assert "3 calls older than the latest 4" in said
    assert "1 call that would make the case too large" in said
    items = map(json.loads, Path("case/inputs.jsonl").read_text().splitlines())
    assert [item["halo_recording"]["session"] for item in items] == ["second", "third", "long"]


def test_a_long_log_is_kept_once_and_hides_no_memory_beside_it(halo, traces, monkeypatch):
    log = "".join(f"Step {number} of the build went well.\n" for number in range(5000))
    for number in range(3):
        notes = f"<notes>{FACT} {number}</notes>"
        call = chat(("user", log), ("assistant", "Read."), ("user", f"{log}{notes}\n\n{ASKED} {number}?"))
        call["attributes"]["session.id"] = f"session-{number}"
        write(traces / "daily", call)
    monkeypatch.setattr("halo_cli.subjects.calls.new_case.MAX_JSON_LINES_BYTES", 5 * len(log))
    assert "1 call that would make the case too large" in halo("case", "init", "case", "--calls").output
    items = list(map(json.loads, Path("case/inputs.jsonl").read_text().splitlines()))
    assert [item["known"] for item in items] == [f"{FACT} 1", f"{FACT} 2"]
