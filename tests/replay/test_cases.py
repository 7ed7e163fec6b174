"""`halo case init` and `halo case check`."""

import json
import sys
import time
from datetime import datetime
from pathlib import Path

import pytest

from halo_cli.base.errors import BadInput
from halo_cli.case.load import load_case
from halo_cli.case.model import Overrides
from halo_cli.case.recorded import usual_model
from halo_cli.subjects.replay.starting import find_program
from halo_plugin.replay.replies import reply_in
from tests.replay.test_replay import FIVE_READS, record
from tests.support.cases import NOTES, arms_of, outcomes_of, write_case
from tests.support.observing import recorded


@pytest.mark.slow
def test_the_starter_needs_only_a_backbone_and_overwrites_nothing(server, halo):
    halo("case", "init", "case")
    checked = halo("case", "check", "case").stdout
    assert "Placeholders answered" in checked
    assert "I am vegetarian." in checked
    assert not server.requests
    halo("run", "case", "--backbone", "scripted", "--samples", 1, "--items", 6, "--name", "r")
    assert arms_of()["M->A"]["verdict"] == "matters"

    Path("case/agent.py").write_text("# Mine.")
    assert "nothing was written" in halo("case", "init", "case", status=2).stderr
    assert Path("case/agent.py").read_text() == "# Mine."


@pytest.mark.slow
def test_check_lists_crossings_and_the_sites_that_never_fired(server, halo):
    idle = {"channel": "M->S", "at": "unused:look", "value": "return"}
    write_case(server, sites=NOTES | {"scene": idle}, files={"unused.py": "def look(): pass"})
    lines = halo("case", "check", "case").stdout.splitlines()
    assert next(line for line in lines if line.startswith("notes")).split()[:4] == [
        "notes",
        "M->A",
        "1",
        '["The',
    ]
    assert "Never fired: scene." in lines
    assert len(server.requests) == 1

    Path("case/agent.py").write_text("def recall(item): pass\ndef run(item): 1 / 0")
    assert "ZeroDivisionError" in halo("case", "check", "case", status=1).stdout


@pytest.mark.slow
def test_a_case_from_a_session_runs_from_anywhere_and_refuses_damage(server, halo):
    record(server, FIVE_READS, "use")
    assert "not empty" in halo("case", "init", ".", "--from-session", "main", status=2).stderr
    assert not Path(".gitignore").exists()
    made = halo("case", "init", "cases/mine", "--from-session", "main", "--", "python", "agent.py")
    assert "2 items, and the arms M->A." in made.stdout
    assert "one arm needs at least 6" in made.stderr
    checked = halo("case", "check", ".", cwd="cases/mine")
    assert "Every site fired." in checked.stdout
    assert "Its files are private copies" in checked.stderr

    inputs = Path("cases/mine/inputs.jsonl")
    item = json.loads(inputs.read_text().splitlines()[1])
    assert item["message"] == "What is the gate code?"
    for recording, message in [(item["halo_recording"] | {"format": 2}, "Upgrade HALO"), (None, "no whole")]:
        inputs.write_text(json.dumps(item | {"halo_recording": recording}))
        with pytest.raises(BadInput, match=message):
            load_case(Path("cases/mine"), Overrides())


@pytest.mark.parametrize(
    ("words", "arguments"),
    [
        (["-u", "-X", "utf8", "a.py", "-m"], ["a.py", "-m"]),
        (["-um", "package.cli", "-v"], ["-m", "package.cli", "-v"]),
        (["-Wignore", "-mcli"], ["-m", "cli"]),
        (["-c", "import a"], ["-c", "import a"]),
    ],
)
def test_the_interpreters_own_options_are_passed_over(words, arguments):
    Path("a.py").touch()
    assert find_program([sys.executable, *words], Path.cwd()) == (Path(sys.executable), arguments)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([sys.executable], "no script or module"),
        ([sys.executable, "b.py"], "no script"),
        (["a.py"], "python a.py"),
    ],
)
def test_a_command_that_cannot_be_followed_says_why(words, message):
    with pytest.raises(ValueError, match=message):
        find_program(words, Path.cwd())


@pytest.mark.parametrize(
    "result",
    [
        {"question": "Why?", "memory": "A secret.", "text": "Because."},
        {"answer": "Because.", "memory": "A secret."},
        {"messages": [("user", "Why?"), {"role": "assistant", "content": "Because."}], "result": "A secret."},
        {"draft": "Because.", "question": "Why?"},
    ],
)
def test_the_reply_is_not_the_whole_state(result):
    assert reply_in(result, {"question": "Why?"}).output == "Because."


@pytest.mark.parametrize(
    ("result", "reply", "is_one_of_several"),
    [
        ({"draft": "It is Monday.", "step": "done"}, "It is Monday.", False),
        ({"result": "A document.", "text": "It is Monday."}, "It is Monday.", False),
        ({"answer": "It is Monday.", "title": "The day"}, "It is Monday.", False),
        ({"text": "It is Monday.", "title": "The day"}, "The day", True),
        ({"messages": [("ai", "The day")], "answer": "It is Monday."}, "The day", True),
    ],
)
def test_a_reply_is_what_a_model_wrote_and_two_such_texts_leave_it_open(result, reply, is_one_of_several):
    found = reply_in(result, {}, said=["It is Monday.", "The day"])
    assert (found.output, found.several_replies) == (reply, is_one_of_several)


DRAFT_AND_STATUS = """
import datetime
from langchain_openai import ChatOpenAI

def ask(text):
    return ChatOpenAI(model="any").invoke(text).content

class Letter(TypedDict, total=False):
    question: str
    draft: str
    status: str

def write(state, *, store):
    fact = store.get(("facts",), state["question"]).value["text"]
    return {"draft": ask(f"{fact} {state['question']} {datetime.datetime.now()}"), "status": "done"}

graph = build(write, state=Letter)
for n in range(16 * len(sys.argv[1:])):
    store.put(("facts",), f"Locker {n}?", {"text": f"Its code is kiwi{n}x."})
    graph.invoke({"question": f"Locker {n}?"}, THREAD)
"""


@pytest.mark.slow
def test_the_text_that_a_model_wrote_is_judged_and_a_status_gives_no_verdict(server, halo):
    record(server, DRAFT_AND_STATUS, "use")
    halo("case", "init", "case", "--from-session", "main", "--", "python", "agent.py")
    case = Path("case/case.yaml")
    case.write_text(case.read_text().replace("[M->A]", "[M->A, {cut: M2A, name: status, field: status}]"))
    case.write_text(case.read_text() + "group: id\n")
    halo("run", "case", "--name", "r", "--samples", 1, "--workers", 2, "--backbone", "scripted")
    assert [(arm["verdict"], arm["doubt"]) for arm in arms_of().values()] == [
        ("matters", None),
        ("inconclusive", "constant"),
    ]


@pytest.mark.slow
def test_each_turn_has_its_own_time_and_spans_have_the_real_one(server, halo):
    record(server, DRAFT_AND_STATUS, "use")
    halo("case", "init", "case", "--from-session", "main", "--", "python", "agent.py")
    inputs = Path("case/inputs.jsonl")
    items = [json.loads(line) for line in inputs.read_text().splitlines()[:2]]
    assert items[0]["halo_recording"]["time"] == min(recorded().column("start_ns")) // 10**9
    for item, year in zip(items, (2001, 2002), strict=True):
        item["halo_recording"]["time"] = int(datetime(year, 6, 1).timestamp())
    inputs.write_text("\n".join(map(json.dumps, items)))
    began = time.time_ns()
    halo("run", "case", "--name", "r", "--samples", 1, "--backbone", "scripted")
    seen = {each["output"].partition("Locker ")[2] for each in outcomes_of()}
    assert seen == {"0? 2001-06-01 00:00:00", "1? 2002-06-01 00:00:00"}
    early = f"SELECT count(*) FILTER (epoch_ns(start_time) < {began}), count(site) FROM spans"
    assert halo("sql", "--scope", "test", "--format", "csv", early).stdout.split()[-1] == "0,6"


@pytest.mark.slow
def test_a_model_at_a_url_in_the_code_is_not_looked_for_at_openai(server, halo, monkeypatch):
    client = f"ChatOpenAI(model='mine', base_url='{server.url}')"
    ask = f"from langchain_openai import ChatOpenAI\ndef ask(text): return {client}.invoke(text).content\n"
    record(server, ask + FIVE_READS, "use")
    monkeypatch.delenv("OPENAI_BASE_URL")
    made = halo("case", "init", "case", "--from-session", "main", "--", "python", "agent.py")
    assert "--backbone MODEL --backbone-url URL" in made.stdout
    assert load_case(Path("case"), Overrides()).settings.backbone is None

    server.requests.clear()
    halo("run", "case", "--name", "r", "--samples", 1, "--backbone", "pinned", "--backbone-url", server.url)
    assert {request["model"] for request in server.requests} == {"pinned"}
    assert arms_of()["M->A"]["prompts_changed"] == 2


@pytest.mark.parametrize(("host", "model"), [("api.openai.com", "m"), ("api.groq.com", None), (None, None)])
def test_the_recorded_model_is_the_default_only_where_it_was_asked(host, model, monkeypatch):
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    assert usual_model([("m", host)]) == model
