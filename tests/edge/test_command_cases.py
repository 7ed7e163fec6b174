"""`kind: command`, on a Node agent of known wiring."""

import json
import sys

import duckdb
import pytest

from tests.support.apiary import AGENT, LEDGER, apiary_case, model
from tests.support.cases import arms_of, backbone_requests, outcomes_of, summary_of
from tests.support.model_server import ModelServer, prompt_of
from tests.support.shipped_cases import fingerprint
from tests.support.verdicts import would_matter

SERVER = {
    "command": ["node", AGENT, "home", "--serve", "{port}"],
    "reply": None,
    "http": {
        "url": "http://127.0.0.1:{port}",
        "send": {
            "path": "/chat",
            "body": {"thread": "{conversation}", "text": "{message}"},
            "reply": "answer.text",
            "conversation": "thread",
        },
    },
}
SIMPLE = [{"id": "a", "conversations": [["The queen is called kiwi-note."], ["Who is she?"]]}]


@pytest.fixture
def server():
    with ModelServer(model) as server:
        yield server


def script(n):
    first = [f"Hive {n} has the code kiwi-note.", f"Feedback: reply {n} was too vague.", {"run": "nightly"}]
    return [first, [f"Did you see kiwi-history near hive {n}?", "Which codes do you know?"]]


@pytest.mark.slow
def test_every_kind_of_site_is_cut_alone_and_wins_its_pairs(halo, server):
    """One server for each trial, since starting Node for each turn of forty trials is dear."""
    sites = {
        "recalled": {"channel": "M->A", "prompt": "remembered"},
        "thread": {"channel": "M->A", "prompt": "history"},
        "known": {"channel": "M->A", "prompt": {"section": "## Known"}},
        "rules": {"channel": "M->A", "prompt": {"file": "home/rules.md"}},
        "ledger": {"channel": "M->A", "prompt": {"tool": "read_*"}},
        "weighed": {"channel": "M->A", "prompt": {"text": LEDGER}},
        "weather": {"channel": "S->A", "prompt": {"section": "<weather>"}},
        "feedback": {"step": "outcome", "prompt": {"matches": "Feedback: [^<]*"}, "when": "Write one rule."},
        "saved": {"channel": "S->M", "writes": "home/notes.json"},
        "revised": {"step": "revision", "writes": "home/rules.md"},
    }
    items = [{"id": f"i{n}", "conversations": script(n)} for n in range(3)]
    jobs = {"nightly": ["node", AGENT, "home", "--nightly"]}
    case = apiary_case(server, items, sites=sites, arms=list(sites), jobs=jobs, **SERVER)
    before = fingerprint(case)
    halo("run", case, "--name", "r", "--workers", 2)

    lost = {
        "recalled": {"note", "rule"},
        "thread": {"history"},
        "known": {"note"},
        "rules": {"rule"},
        "ledger": {"ledger"},
        "weighed": {"ledger"},
        "feedback": {"rule"},
        "saved": {"note"},
        "revised": {"rule"},
    }
    for outcome in outcomes_of():
        kept = {"history", "ledger", "note", "rule"}
        for site in outcome["arm"].split("+"):
            kept -= lost.get(site, set())
        assert outcome["output"] == "I know " + " ".join(f"kiwi-{code}" for code in sorted(kept))
    arms = arms_of()
    assert {name for name in sites if would_matter(arms[name])} == set(lost)
    assert (arms["weather"]["pairs"]["tie"], arms["weather"]["prompts_changed"]) == (3, 3)
    # The note is also in the first conversation's own thread, which the judged reply never sees. Cut there,
    # it still reaches that reply as a memory, in the section that `known` names.
    routes = {
        name: {leak["through"] for leak in arms[name]["leaks"]} for name in sites if arms[name]["leaks"]
    }
    assert routes == {"thread": {"known"}}
    joint = {name: would_matter(arm) for name, arm in arms.items() if "+" in name}
    assert joint == {"thread+known": True}
    assert fingerprint(case) == before


@pytest.mark.slow
def test_the_evidence_steps_can_be_cut_at_the_edge(halo, server):
    in_revision = {"when": "Write one rule"}
    sites = {
        "logged": {"step": "record", "writes": "home/feedback.json"},
        "feedback": {"step": "outcome", "prompt": {"section": "<feedback>"}, **in_revision},
        "draft": {"step": "attribution", "prompt": {"section": "<draft>"}, **in_revision},
        "rules": {"step": "revision", "writes": "home/rules.md"},
    }
    nightly = {"run": "nightly"}
    conversations = [["Feedback: too vague."], [nightly], ["Feedback: any codes?"], [nightly], ["Codes?"]]
    jobs = {"nightly": ["node", AGENT, "home", "--nightly"]}
    case = apiary_case(server, [{"conversations": conversations}], sites=sites, jobs=jobs, **SERVER)
    halo("run", case, "--name", "r", "--workers", 2)

    learned = {outcome["arm"] for outcome in outcomes_of() if "kiwi-rule" in outcome["output"]}
    assert learned == {"original", "control", "attribution"}
    prompts = set(map(prompt_of, server.requests))
    # The second feedback is set beside the first draft.
    assert "Write one rule.\n<draft>Noted.</draft>\n<feedback>Feedback: any codes?</feedback>" in prompts


def test_times_and_ids_defeat_neither_the_cache_nor_the_audit(halo, server):
    sites = {
        "recalled": {"channel": "M->A", "prompt": "remembered"},
        "threads": {"channel": "A->M", "writes": "home/threads"},
    }
    case = apiary_case(server, SIMPLE, sites=sites)
    halo("run", case, "--name", "r")
    assert [arms_of()[arm]["prompts_changed"] for arm in ("M->A", "A->M")] == [1, 0]
    assert {outcome["output"] for outcome in outcomes_of()} == {
        "I know kiwi-ledger kiwi-note",
        "I know kiwi-ledger",
    }
    made = len(server.requests)
    halo("run", case, "--name", "again", "--workers", 1)
    assert len(server.requests) == made
    assert "today's date" in json.dumps(summary_of())


def python_case(server, code, items=({"message": "Hello there."},), **settings):
    """The agent is a few lines of Python, which starts faster than Node."""
    settings = {"command": [sys.executable, "-S", "agent.py", "{message}"], "reply": None, **settings}
    return apiary_case(server, items, files={"agent.py": f"import os, sys\n{code}"}, **settings)


RANDOM = "from llm import ask\nprint(ask(f'Ticket T{os.urandom(4).hex()}. Be kind. {sys.argv[1]}'))"
# No prompt has this text, so the runs end with an arm that was not cut.
KIND = {"kind": {"channel": "M->A", "prompt": {"text": "Be rude."}}}


@pytest.mark.slow
def test_an_id_of_unknown_form_is_reported_until_it_is_listed(halo, server):
    printed = halo("run", python_case(server, RANDOM, sites=KIND), "--name", "r", status=1).output
    assert "first differ here" in printed
    assert arms_of()["M->A"]["prompts_changed"] is None
    listed = python_case(server, RANDOM, sites=KIND, volatile=r"T\w{8}")
    printed = halo("run", listed, "--name", "s", status=1).output
    assert "volatile" not in printed
    assert arms_of("s")["M->A"]["prompts_changed"] == 0


@pytest.mark.slow
def test_a_cached_reply_that_quotes_another_trials_id_is_not_used(halo, server):
    code = "import uuid\nfrom llm import ask\nid = str(uuid.uuid4())\nprint(ask(id) == id)"
    server.reply = prompt_of
    halo("run", python_case(server, code, sites=KIND), "--name", "r", "--workers", 1, status=1)
    assert [outcome["output"] for outcome in outcomes_of()] == ["True"] * 3


@pytest.mark.slow
def test_a_cut_write_is_also_taken_from_the_log_that_duckdb_leaves_beside_its_file(halo, server):
    code = """import duckdb
from llm import ask
notes = duckdb.connect("home/notes.duckdb")
print(ask(f"{notes.execute('FROM notes').fetchall()} {sys.argv[1]}"), flush=True)
notes.execute("INSERT INTO notes VALUES (?)", sys.argv[1:])
os._exit(0)"""
    sites = {"saved": {"channel": "S->M", "writes": "home/notes.duckdb"}}
    command = [sys.executable, "agent.py", "{message}"]
    case = python_case(server, code, SIMPLE, sites=sites, command=command)
    with duckdb.connect(case / "home" / "notes.duckdb") as notes:
        notes.execute("CREATE TABLE notes (text TEXT)")
    halo("run", case, "--name", "r")
    remembering = {outcome["arm"] for outcome in outcomes_of() if "kiwi-note" in outcome["output"]}
    assert remembering == {"original", "control"}


@pytest.mark.parametrize("words", [["{message}"], []])
def test_a_message_arrives_as_it_is_written(halo, server, words):
    message = "$(touch x) `id`; {key} 'a' \"b\" *\nsecond line"
    code = "from llm import ask\nprint(ask(sys.argv[1] if sys.argv[1:] else sys.stdin.read()[:-1]))"
    case = python_case(server, code, [{"message": message}], command=[sys.executable, "agent.py", *words])
    halo("case", "check", case)
    assert [prompt_of(request) for request in backbone_requests(server)] == [message]


@pytest.mark.slow
def test_files_point_a_program_at_the_gateway(halo, server):
    config = {"config.json": '{"url": "{gateway}/v1", "key": "{key}", "other": "{braces}"}'}
    command = ["env", "-u", "OPENAI_BASE_URL", "node", AGENT, "home", "{conversation}"]
    case = apiary_case(server, SIMPLE, files=config, command=command)
    settings = json.loads((case / "case.yaml").read_text()) | {"files": {"home/config.json": "config.json"}}
    (case / "case.yaml").write_text(json.dumps(settings))
    assert "Output: I know kiwi-ledger kiwi-note" in halo("case", "check", case).output
    assert not (case / "home" / "config.json").exists()
    assert "3 trials" in halo("run", case, "--plan").output


def test_a_reply_can_be_a_field_of_the_last_line_that_has_it(halo, server):
    code = """from llm import ask\nask('x')\nprint('{"a": {"b": "no"}}\\n{"a": {"b": "yes"}}\\n{"c": 1}')"""
    assert "Output: yes" in halo("case", "check", python_case(server, code, reply={"field": "a.b"})).output


@pytest.mark.parametrize(
    ("code", "settings", "causes"),
    [
        ("", {"command": ["no-such-agent"]}, ["no-such-agent was not found"]),
        ("sys.exit('out of honey')", {}, ["exited with status 1", "out of honey"]),
        (
            "import time\nprint('waking', file=sys.stderr)\ntime.sleep(60)",
            {"timeout": 3},
            ["hangs", "waking"],
        ),
        ("input('> ')", {}, ["wait for a terminal", "EOFError"]),
        ("from llm import ask\nask('x')\nprint('hush', file=sys.stderr)", {}, ["printed nothing", "hush"]),
        ("print('Hi')\nprint('offline', file=sys.stderr)", {}, ["never called a model", "files:", "offline"]),
        ("sys.exit('no port')", {**SERVER, "command": [sys.executable, "agent.py"]}, ["listened", "no port"]),
    ],
)
def test_a_command_that_fails_says_why(halo, server, code, settings, causes):
    done = halo("case", "check", python_case(server, code, **settings), status=None)
    assert done.returncode
    assert [cause for cause in causes if cause not in done.output] == []


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ({"command": ["bash", "-lc", "agent {message}"]}, "would be run as code"),
        ({"command": ["env", "node", "-e", "ask('{item.id}')"]}, "would be run as code"),
        ({"command": ["agent", "{mesage}"]}, 'Did you mean "message"'),
        ({"command": ["agent", "{item.topic}"]}, 'no field "topic"'),
        ({"command": []}, "name a program"),
        ({"sites": {"s": {"channel": "S->M", "writes": "notes"}}}, "trials have no copy of notes"),
        ({"sites": {"s": {"channel": "S->M", "at": "a:b"}}}, "cannot see inside a command"),
        ({"clock": "2026-01-01"}, "for Python code"),
        ({"kind": "comand"}, 'Did you mean "command"'),
        ({**SERVER, "http": {**SERVER["http"], "url": "http://localhost:8000"}}, "a free port"),
        ({"items": [{"conversations": [[{"run": "dream"}], ["Hi"]]}]}, 'no job "dream"'),
        ({"items": [{"question": "Hi"}]}, 'no field "conversations" or "message"'),
    ],
)
def test_mistakes_in_a_command_case(halo, server, settings, problem):
    assert problem in halo("run", apiary_case(server, **{"items": SIMPLE, **settings}), status=2).output
