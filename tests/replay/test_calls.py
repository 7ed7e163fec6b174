"""`kind: calls`, from Langfuse observations: which call is taken, and what can be cut."""

import json
from pathlib import Path

import pytest
import yaml

from tests.support.cases import arms_of, outcomes_of, outputs_in, recalling, summary_of, verdict, write_case
from tests.support.model_server import prompt_of, tool_call


def model(request):
    """It opens the locker with a tool if it knows the code. As a judge it prefers that."""
    prompt = prompt_of(request)
    if outputs := outputs_in(prompt):
        a, b = ("Calls the tool unlock with" in output for output in outputs)
        return verdict("tie" if a == b else "A" if a else "B")
    return tool_call("unlock", code="kiwi") if "kiwi" in prompt else "I lack the code."


def observations(n):
    def generation(name, messages, output):
        start = f"2026-03-01T09:{n:02}:{len(name):02}Z"
        ids = {"id": f"{name}-{n}", "traceId": f"trace-{n}", "sessionId": f"day-{n}", "startTime": start}
        tools = [{"type": "function", "function": {"name": "unlock", "parameters": {"type": "object"}}}]
        given = {"messages": [{"role": role, "content": text} for role, text in messages], "tools": tools}
        return {**ids, "type": "GENERATION", "model": "m", "input": given, "output": {"content": output}}

    system = f"You are a porter.\n<notes>The code is kiwi{n}.</notes>\n## Manner\nBe brief."
    question = ("user", f"## Question\nCan you open locker {n}?")
    return [
        generation(
            "reply", [("system", system), ("user", f"Hi {n}"), ("assistant", "Hi"), question], "Done."
        ),
        generation("extraction", [("system", "Extract facts as JSON."), question], '{"facts": []}'),
    ]


@pytest.fixture
def imported(halo, server, monkeypatch):
    server.reply = model
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    Path("export.json").write_text(json.dumps([each for n in range(8) for each in observations(n)]))
    halo("import", "--content", "export.json")


def test_calls_give_a_verdict_that_says_what_it_is_about(halo, imported):
    said = halo("case", "init", "case", "--calls").output
    assert "Left out: 8 calls of another kind" in said
    assert "8 items, and the arms history, notes, manner." in said
    assert "pass it to --cut: question" in said
    assert "120 trials" in halo("run", "case", "--plan").output
    halo("run", "case", "--name", "r", "--samples", 1)

    found = {name: (arm["verdict"], arm["prompts_changed"], arm["leaks"]) for name, arm in arms_of().items()}
    assert found == {
        "history": ("inconclusive", 8, []),
        "notes": ("matters", 8, []),
        "manner": ("inconclusive", 8, []),
    }
    assert {outcome["output"] for outcome in outcomes_of()} == {
        'Calls the tool unlock with {"code": "kiwi"}',
        "I lack the code.",
    }
    assert "about one model call, and not about the whole agent" in summary_of()["notes"][0]
    assert "kiwi" not in json.dumps(summary_of())

    halo("sessions", "forget", "day-3")
    assert not Path("runs/case/r").exists()


def test_the_doctor_asks_only_for_what_the_recorded_call_needs(halo, imported):
    halo("case", "init", "case", "--calls")
    # This scripted model fails the checks. What counts here is which are made.
    said = halo("doctor", "case", status=1).stdout
    assert "missed a site" not in said
    assert "image" not in said


@pytest.mark.slow
def test_a_replay_takes_the_call_by_itself_where_there_is_no_turn(halo, imported):
    done = halo("replay", "day-2", "--each", "--yes", "--name", "r")
    assert "HALO takes its model calls" in done.output
    assert summary_of("r", "replay")["replay"]["ranking"][0]["arm"] == "notes"
    refused = halo("replay", "day-2", "--calls", "--cut", "diary", "--yes", status=2).stderr
    assert "The code is kiwi2." in refused


@pytest.mark.slow
def test_a_memory_and_a_history_that_hold_the_same_fact_are_two_routes(halo, server, monkeypatch):
    def call(n, session, messages):
        ids = {"id": f"{session}-{n}", "traceId": f"{session}-{n}", "sessionId": f"{session}-{n}"}
        start = f"2026-03-01T{9 if session == 'told' else 10:02}:{n:02}:00Z"
        given = [{"role": role, "content": text} for role, text in messages]
        return {**ids, "startTime": start, "type": "GENERATION", "model": "m", "input": {"messages": given}}

    calls = []
    for n in range(12):
        fact = f"The code of locker {n} is kiwi{n}."
        history = [("user", fact), ("assistant", "Noted.")]
        calls.append(call(n, "told", history[:1]))
        calls.append(call(n, "asked", [*history, ("user", f"<past>{fact}</past>"), ("user", f"Open {n}.")]))
    server.reply = model
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    Path("export.json").write_text(json.dumps(calls))
    halo("import", "--content", "export.json")
    halo("case", "init", "case", "--calls")
    cuts = [word for cut in ("recalled", "past", "history", "recalled+history") for word in ("--cut", cut)]
    halo("run", "case", "--name", "r", "--samples", 1, *cuts)

    arms = arms_of()
    losing = {name for name, arm in arms.items() if arm["pairs"]["original"]}
    assert losing == {"recalled+history", "past+history"}
    routes = {name: {leak["through"] for leak in arm["leaks"]} for name, arm in arms.items()}
    assert routes == {
        "recalled": {"history"},
        "past": {"history"},
        "history": {"past", "recalled"},
        "recalled+history": set(),
        "past+history": set(),
    }


def test_a_label_that_no_use_has_is_named(halo, imported):
    said = halo("case", "init", "case", "--from-label", "hom", status=2).stderr
    assert 'No daily use is labelled "hom"' in said


def test_calls_without_their_text_are_refused(halo):
    Path("export.json").write_text(json.dumps(observations(1)))
    halo("import", "export.json")
    assert "recorded without content" in halo("case", "init", "case", "--calls", status=2).stderr
    assert not Path("case").exists()


ASKED = {"request": {"messages": [{"role": "user", "content": "<notes>kiwi</notes> Open it."}]}}
NOTES = {"notes": {"prompt": {"section": "<notes>"}}}


def calls_case(server, items=(ASKED,), **settings):
    settings = {"kind": "calls", "entry": None, "sites": NOTES, "judge": {}, **settings}
    return write_case(server, items=items, **settings)


def test_a_case_can_be_written_by_hand(halo, server):
    server.reply = model
    assert "Every site fired" in halo("case", "check", calls_case(server)).output
    halo("run", "case", "--name", "r")
    assert arms_of()["notes"]["pairs"]["original"] == 1


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ({"items": [{"request": {"messages": []}}]}, "needs a chat request"),
        ({"items": [{"prompt": "Hi"}]}, "needs a chat request"),
        ({"state": ["agent.py"]}, "no code runs"),
        ({"arms": ["openai_agents.history"]}, "the case has no site"),
        ({"sites": {"s": {"channel": "M->A", "prompt": "remembered"}}}, "HALO has only the request"),
    ],
)
def test_mistakes_in_a_case_of_calls(halo, server, settings, problem):
    assert problem in halo("run", calls_case(server, **settings), status=2).output


def test_where_recorded_text_goes_is_said_first_and_kept_in_no_summary(halo, server):
    folder = calls_case(server)
    inputs = Path(folder, "inputs.jsonl")
    row = json.loads(inputs.read_text().splitlines()[0]) | {"halo_recording": {"session": "monday"}}
    inputs.write_text(json.dumps(row))
    assert "will be sent to: 127.0.0.1" in halo("run", folder, "--name", "r").stderr
    assert "will be sent to" not in Path("runs/case/r/summary.json").read_text()


def with_a_tool(n, tool):
    """A call that holds this tool's result, unless `tool` is None."""
    call = observations(n)[0]
    if tool:
        asked = {"id": "c", "type": "function", "function": {"name": tool, "arguments": "{}"}}
        call["input"]["messages"] += [
            {"role": "assistant", "content": None, "tool_calls": [asked]},
            {"role": "tool", "tool_call_id": "c", "content": f"Locker {n} is upstairs."},
        ]
    return call


def test_a_tool_that_few_turns_use_has_a_site_and_is_an_arm_if_it_could_be_a_finding(halo):
    tools = ["find"] * 6 + ["weigh"] * 2 + [None] * 8
    Path("export.json").write_text(json.dumps([with_a_tool(n, tool) for n, tool in enumerate(tools)]))
    halo("import", "--content", "export.json")
    said = halo("case", "init", "case", "--calls").output
    case = yaml.safe_load(Path("case/case.yaml").read_text())
    assert {"find", "weigh"} <= set(case["sites"])
    assert {"find", "weigh"} & set(case["arms"]) == {"find"}
    assert "pass it to --cut: weigh" in said


def import_calls(halo, calls_of):
    """Import sixteen turns. `calls_of(n)` gives the fields of each model call in a turn."""
    rows = []
    for n in range(16):
        for second, fields in enumerate(calls_of(n)):
            ids = {"id": f"call-{n}-{second}", "traceId": f"trace-{n}", "sessionId": f"day-{n}"}
            start = f"2026-03-01T09:{n:02}:{second:02}Z"
            rows.append({**ids, "startTime": start, "type": "GENERATION", "model": "m", **fields})
    Path("export.json").write_text(json.dumps(rows))
    halo("import", "--content", "export.json")


def as_document(fact, question):
    source = {"type": "text", "media_type": "text/plain", "data": fact}
    return [{"type": "document", "source": source}, {"type": "text", "text": question}]


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        (as_document, {"notes": "negligible", "notes+varying_in_message": "matters"}),
        ("{}\n{}".format, {"notes": "inconclusive"}),
        ("{} {}".format, {"notes": "inconclusive"}),
    ],
)
def test_a_copy_of_the_memory_beside_the_question_is_a_leak(halo, server, monkeypatch, message, expected):
    def calls_of(n):
        fact = f"The code is kiwi{n}x."
        system = {"role": "system", "content": f"You are a porter.\n<notes>{fact}</notes>"}
        asked = {"role": "user", "content": message(fact, f"What opens locker number{n}x?")}
        return [{"input": {"messages": [system, asked]}}]

    server.reply = recalling
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    import_calls(halo, calls_of)
    halo("case", "init", "case", "--calls")
    said = halo("run", "case", "--name", "r", "--samples", 1).output

    verdicts = {name.replace(" ", ""): arm["verdict"] for name, arm in arms_of().items()}
    assert expected.items() <= verdicts.items()
    assert [leak["trials"] for leak in arms_of()["notes"]["leaks"]] == [16]
    assert "Text withheld at notes still reached the model" in " ".join(said.split())


def test_a_turn_whose_answer_failed_gives_no_item(halo):
    def calls_of(n):
        opening = [{"role": "user", "content": f"What opens locker {n}?"}]
        asking = {"role": "assistant", **tool_call("look_up")}
        result = {"role": "tool", "tool_call_id": asking["tool_calls"][0]["id"], "content": f"kiwi{n}"}
        ending = {"level": "ERROR"} if n == 0 else {"output": {"role": "assistant", "content": f"kiwi{n}"}}
        return [
            {"input": {"messages": opening}, "output": asking},
            {"input": {"messages": [*opening, asking, result]}, **ending},
        ]

    import_calls(halo, calls_of)
    said = halo("case", "init", "case", "--calls").output

    assert "15 items" in said
    assert "Left out: 1 call whose tool loop ended in a failed call." in said
