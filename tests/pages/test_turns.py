"""Turns of an agent with no framework, and of other tools' spans, whose reads are traces of their own."""

import json
from pathlib import Path

from starlette.applications import Starlette
from starlette.testclient import TestClient

from halo_cli.viewer.routes import Viewer
from tests.pages.stores import crossing
from tests.support.spans import NOON, span, write

NOTE = "The spare key lies under the blue pot."


def at(second):
    return {"start_ns": NOON + second * 10**9, "end_ns": NOON + second * 10**9 + 1000}


def test_a_lone_read_joins_the_next_call_and_a_lone_write_the_last():
    own = {"session.id": "door"}
    asked = {
        "gen_ai.operation.name": "chat",
        "llm.input_messages.0.message.role": "system",
        "llm.input_messages.0.message.content": f"Notes: {json.dumps(NOTE)}",
        "llm.input_messages.1.message.role": "user",
        "llm.input_messages.1.message.content": "Where is the key?",
        "llm.output_messages.0.message.content": "Under the pot.",
    }
    first = span(own | {"gen_ai.operation.name": "chat"}, **at(0))
    saved = crossing("save", "S->M", more=own | {"halo.value": NOTE}, **at(1))
    read = crossing("notes", "M->A", more=own | {"halo.value": NOTE}, links=[saved], **at(2))
    second = span(own | asked, **at(3))
    write(Path("traces/daily"), first, saved, read, second)

    client = TestClient(Starlette(routes=Viewer(Path("traces"), Path("runs")).routes()))
    assert "2 turns" in client.get("/daily/sessions").text
    _, one, two = client.get("/daily/conversation?session=door&agent=helper").text.split("<article")
    assert ("Wrote to memory" in one, "Read from memory" in one) == (True, False)
    for words in ("Where is the key?", "Under the pot.", "reached the prompt", f"turn={saved['trace_id']}"):
        assert words in two
    assert f"halo replay {second['span_id']} --calls --cut span:{read['span_id']} --traces" in two
    assert f"<mark>{NOTE}</mark>" in client.get(f"/daily/turns/{read['trace_id']}").text


def test_a_trial_that_played_a_script_has_its_turns_and_their_memories():
    own = {"session.id": "trial", "halo.case": "c", "halo.run": "r", "halo.session.kind": "test"}

    def turn(name, second, **texts):
        said = {f"halo.turn.{key}": text for key, text in texts.items()}
        return span(
            own | said | {"gen_ai.conversation.id": "1"}, trace=7, name=name, kind="client", **at(second)
        )

    def passing(site, channel, value, second):
        labels = {"halo.site": site, "halo.channel": channel, "halo.labelled_by": "declared"}
        return span(own | labels | {"halo.value": value}, trace=7, **at(second))

    history = [{"role": "user", "content": "I have locked myself out."}]
    prompt = json.dumps([{"role": "system", "content": NOTE}, *history])
    saved, last = passing("saved", "S->M", NOTE, 2), turn("turn", 3, message="Where is it?", reply="The pot.")
    write(
        Path("traces/test"),
        turn("turn", 0, message="Remember my key.", reply="Noted."),
        turn("job nightly", 1),
        saved,
        last,
        passing("recalled", "M->A", NOTE, 4),
        passing("history", "M->A", json.dumps(history), 4),
        span(own | {"gen_ai.operation.name": "chat", "gen_ai.input.messages": prompt}, trace=7, **at(5)),
    )
    client = TestClient(Starlette(routes=Viewer(Path("traces"), Path("runs")).routes()))
    assert "3 turns" in client.get("/test/sessions").text
    top, one, job, three = client.get("/test/conversation?session=trial&agent=helper").text.split("<article")
    assert "3 turns." in top
    assert ("Remember my key." in one, "Noted." in one, "The pot." in one) == (True, True, False)
    assert ("(job nightly)" in job, f'id="{saved["span_id"]}"' in job) == (True, True)
    assert (f'#{saved["span_id"]}">written' in three, three.count("reached the prompt")) == (True, 2)
    assert "role" not in three.partition("</article>")[0]
    assert "Where is it?" in client.get(f"/test/turns/{last['trace_id']}?span={last['span_id']}").text
    assert "reads not tracked" in client.get("/test/memories").text
    assert "may miss the reads" in client.get(f"/test/memories/{saved['span_id']}").text


def test_a_write_that_raised_is_shown_and_is_no_memory_and_no_turn():
    own = {"session.id": "door"}
    chat = span(own | {"gen_ai.operation.name": "chat"}, **at(0))
    adding = own | {"gen_ai.operation.name": "create_memory", "halo.value": NOTE}
    add = crossing("mem0.add", "S->M", more=adding, status="error", **at(1))
    extraction = span(own | {"gen_ai.operation.name": "chat"}, trace=add, parent_id=add["span_id"], **at(2))
    write(Path("traces/daily"), chat, add, extraction)

    client = TestClient(Starlette(routes=Viewer(Path("traces"), Path("runs")).routes()))
    conversation = client.get("/daily/conversation?session=door&agent=helper").text
    for words in ("1 turn.", "1 prompt<", "Failed to write to memory", NOTE):
        assert words in conversation
    assert "No memory is recorded yet" in client.get("/daily/memories").text
