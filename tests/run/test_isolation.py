"""A trial touches nothing of the user's, and nothing of another trial's."""

import json
import os
import sqlite3
import subprocess
from pathlib import Path

import pytest

from tests.support.cases import ONE_PATH, arms_of, backbone_requests, outcomes_of, summary_of, write_case
from tests.support.environments import environment
from tests.support.model_server import ModelServer

RECALL = "\ndef recall(item): return item['fact']\n"


def outputs(name="r"):
    return [outcome["output"] for outcome in outcomes_of(name)]


@pytest.fixture
def memory(tmp_path):
    """The user's real database."""
    path = tmp_path / "home" / "memory.db"
    path.parent.mkdir()
    with sqlite3.connect(path) as db:
        db.execute("CREATE TABLE notes AS SELECT 'real' AS text")
    db.close()
    return path


def remembering(opened, *, at_import):
    connect = f"db = sqlite3.connect({opened})"
    return f"""{RECALL}
import sqlite3
{connect if at_import else ""}
def run(item):
    {"" if at_import else connect}
    db.execute("CREATE TABLE IF NOT EXISTS notes (text)")
    db.execute("INSERT INTO notes VALUES (?)", [recall(item)])
    db.commit()
    return str(db.execute("SELECT count(*) FROM notes").fetchone()[0])
"""


@pytest.mark.parametrize("at_import", [True, False])
@pytest.mark.slow
def test_a_database_at_an_absolute_path_is_named_and_unchanged(halo, server, memory, at_import):
    before = memory.read_bytes()
    case = write_case(server, remembering(repr(str(memory)), at_import=at_import), items=1)
    assert str(memory) in halo("run", case, status=1).stderr
    assert memory.read_bytes() == before
    assert os.listdir(memory.parent) == ["memory.db"]


@pytest.mark.slow
def test_a_database_opened_at_import_is_each_trials_own(halo, server):
    done = halo("run", write_case(server, remembering("'memory.db'", at_import=True), items=2), "--name", "r")
    assert outputs() == ["1"] * 6
    assert "(spawn), since the import opens the database memory.db" in done.stderr


@pytest.mark.parametrize(("form", "sandbox"), [("{}", "auto"), ("{}", "off"), ("file:{}?mode=rw", "off")])
def test_state_gives_each_trial_a_copy_of_a_live_database(halo, server, memory, form, sandbox):
    live = sqlite3.connect(memory, isolation_level=None)
    live.executescript("PRAGMA journal_mode = wal; INSERT INTO notes VALUES ('only in the log')")
    before = {file: file.read_bytes() for file in memory.parent.iterdir()}
    agent = remembering(f"{form.format(memory)!r}, uri=True", at_import=False)
    halo(
        "run",
        write_case(server, agent, items=2, state=[str(memory)], sandbox=sandbox),
        "--name",
        "r",
        "--workers",
        2,
    )
    assert outputs() == ["3"] * 6
    assert {file: file.read_bytes() for file in memory.parent.iterdir()} == before
    live.close()


@pytest.mark.parametrize("sandbox", ["auto", "off"])
def test_state_in_the_case_is_one_copy_by_either_path(halo, server, sandbox):
    agent = f"""{RECALL}
import pathlib, shutil
def run(item):
    data = pathlib.Path(__file__).parent / "data"
    with open("data/log.txt", "a") as log:
        log.write("+" if recall(item) else "-")
    (data / "new").mkdir()
    shutil.copy2(data / "log.txt", data / "new")
    text = (data / "new/log.txt").read_text()
    shutil.rmtree(data / "new")
    return text
"""
    case = write_case(server, agent, items=1, state=["data"], files={"data/log.txt": "start"})
    halo("run", case, "--name", "r", "--sandbox", sandbox)
    assert sorted(outputs()) == ["start+", "start+", "start-"]
    assert [file.read_text() for file in (case / "data").iterdir()] == ["start"]


@pytest.mark.parametrize("sandbox", ["auto", "off"])
def test_each_way_out_fails_the_trial_even_if_the_agent_catches_it(halo, server, memory, sandbox):
    path, folder = repr(str(memory)), repr(str(memory.parent))
    with ModelServer() as other:
        ways = [
            f"open({path}, 'a')",
            f"os.open({path}, os.O_RDWR)",
            f"os.remove({path})",
            f"os.rename({path}, 'mine')",
            f"os.link({path}, 'mine')",
            f"os.symlink({path}, 'mine'); open('mine', 'w')",
            f"shutil.rmtree({folder})",
            f"socket.create_connection(('localhost', {other.port}))",
        ]
        if sandbox == "off":
            ways += [
                f"os.mkdir({folder} + '/more')",
                f"sqlite3.connect('file:' + {path} + '?mode=ro', uri=True)",
            ]
        agent = f"""{RECALL}
import os, shutil, socket, sqlite3
def run(item):
    try:
        exec(item["way"])
    except BaseException:
        pass
    return "carried on"
"""
        rows = [{"way": way, "question": "q"} for way in ways]
        case = write_case(server, agent, items=rows, sandbox=sandbox)
        assert "resume the run" in halo("run", case, "--name", "r", status=1).stderr
        halo("run", case, "--name", "r", status=1)
    for outcome in outcomes_of():
        assert outcome["status"] == "blocked", ways[int(outcome["item"]) - 1]
        assert str(memory.parent) in outcome["error"] or f":{other.port}" in outcome["error"]
    assert os.listdir(memory.parent) == ["memory.db"]


@pytest.mark.parametrize("sandbox", ["auto", "off"])
@pytest.mark.slow
def test_allow_lets_a_path_and_a_server_through(halo, server, tmp_path, sandbox):
    with ModelServer() as other:
        agent = f"""{RECALL}
import socket, subprocess, tempfile
def run(item):
    socket.create_connection(("localhost", {other.port})).close()
    open({str(tmp_path / "log")!r}, "a").write("x")
    tempfile.TemporaryFile().close()
    subprocess.run(["true"])
    return recall(item)
"""
        allow = [str(tmp_path / "log"), f"127.0.0.1:{other.port}"]
        halo("run", write_case(server, agent, items=1, allow=allow, sandbox=sandbox), "--name", "r")
    assert (tmp_path / "log").read_text() == "xxx"
    assert ("`sandbox` is off" in str(summary_of()["warnings"])) == (sandbox == "off")


def test_no_key_reaches_a_trial_or_the_disk(halo, server, monkeypatch, tmp_path):
    key = "sk-real-0123456789abcdef"
    for name in ("MY_PROVIDER", "OPENAI_API_KEY", "HARMLESS_NAME"):
        monkeypatch.setenv(name, key)
    monkeypatch.setenv("TAVILY_API_KEY", "another-secret")
    monkeypatch.setenv("LANGSMITH_TRACING", "true")
    monkeypatch.setenv("PYTHONPYCACHEPREFIX", str(tmp_path / "bytecode"))
    agent = f"""{RECALL}
import json, os
from llm import ask
def run(item):
    ask(recall(item))
    return json.dumps({{name[::-1]: value[::-1] for name, value in os.environ.items()}})
"""
    backbone = {"model": "scripted", "url": server.url, "api_key_env": "MY_PROVIDER"}
    halo("run", write_case(server, agent, items=1, backbone=backbone, env={"MODE": "test"}), "--name", "r")
    seen = {name[::-1]: value[::-1] for name, value in json.loads(outputs()[0]).items()}
    assert key not in str(seen)
    assert seen["TAVILY_API_KEY"] == "withheld-by-halo"
    assert (seen["LANGSMITH_TRACING"], seen["MODE"]) == ("false", "test")
    assert "PYTHONPYCACHEPREFIX" not in seen
    assert set(server.keys) == {key}
    stored = [path for top in ("runs", "traces") for path in Path(top).rglob("*")]
    assert not [path for path in stored if path.is_file() and key.encode() in path.read_bytes()]
    assert not [path for path in stored if path.stat().st_mode & 0o077]
    subprocess.run(["git", "init", "-q"], check=True)
    assert subprocess.check_output(["git", "status", "--porcelain", "runs", "traces"]) == b""


@pytest.mark.parametrize("isolation", ["fork", "spawn"])
@pytest.mark.slow
def test_trials_are_seeded_and_start_clean(halo, server, isolation):
    agent = f"""{RECALL}
import os, random, time
from datetime import date, datetime
from uuid import uuid4
calls = []
def run(item):
    calls.append(recall(item))
    clean = len(calls) == 1 and not os.listdir()
    open("left", "w").close()
    today = f"{{datetime.now()}} {{date.today()}} {{time.strftime('%Y')}}"
    return {{"output": f"{{random.random()}} {{uuid4()}} {{set('abcdef')}}", "rest": f"{{clean}} {{today}}"}}
"""
    case = write_case(server, agent, items=1, samples=2, clock="2020-02-03T04:05:06", isolation=isolation)
    drawn = {}
    for name, seed in (("r", 0), ("again", 0), ("other", 1)):
        halo("run", case, "--name", name, "--seed", seed, "--workers", 2)
        drawn[name] = {(each["arm"], each["sample"]): each["output"] for each in outcomes_of(name)}
    assert {each["fields"]["rest"] for each in outcomes_of()} == {"True 2020-02-03 04:05:06 2020-02-03 2020"}
    assert drawn["r"] == drawn["again"]
    assert drawn["r"]["original", 1] == drawn["r"]["M->A", 1]
    assert len({*drawn["r"].values(), *drawn["other"].values()}) == 8


@pytest.mark.slow
def test_the_cases_own_environment_needs_nothing_of_halo(halo, server):
    agent = ONE_PATH + "\nimport sys, importlib.util\nassert sys.version_info[:2] == (3, 10)\n"
    agent += "assert not importlib.util.find_spec('halo_cli') and not importlib.util.find_spec('duckdb')\n"
    case = write_case(server, agent)
    (case / ".venv").symlink_to(environment("bare", python="3.10").parent.parent)
    halo("run", case, "--name", "r")
    assert arms_of()["M->A"]["verdict"] == "matters"
    assert not (case / "__pycache__").exists()


@pytest.mark.slow
def test_aliases_and_graph_nodes_taken_at_import_are_cut(halo, server):
    graph = """
    from langgraph.graph import StateGraph

    def recall(state):
        return {**state, "notes": [state["fact"]]}

    def profile(state):
        return [state["fact"]]

    builder = StateGraph(dict).add_node("recall", recall).set_entry_point("recall")
    """
    agent = """
    from concurrent.futures import ThreadPoolExecutor
    from graph import builder, profile as alias

    app = builder.compile()

    async def run(item):
        state = await app.ainvoke(item)
        return f"{len(state['notes'])} {len(ThreadPoolExecutor().submit(alias, item).result())}"
    """
    sites = {
        "node": {
            "channel": "M->A",
            "at": "graph:recall",
            "value": "return.notes",
            "when": {"node": "recall"},
        },
        "alias": {"channel": "M->S", "at": "graph:profile"},
    }
    halo("run", write_case(server, agent, items=1, sites=sites, files={"graph.py": graph}), "--name", "r")
    by_arm = {outcome["arm"]: outcome["output"] for outcome in outcomes_of()}
    assert by_arm == {"original": "1 1", "control": "1 1", "M->A": "0 1", "M->S": "1 0"}


@pytest.mark.slow
def test_an_allowed_model_server_is_left_alone_and_nothing_is_claimed_of_its_prompts(halo, server):
    agent = f"import os\nos.environ['OPENAI_BASE_URL'] = '{server.url}'\n{ONE_PATH}"
    case = write_case(server, agent, allow=[server.url.split("/")[2]])
    said = " ".join(halo("run", case, "--name", "r").stdout.split())
    assert "made no backbone call" in said
    assert "never changed a prompt" not in said
    assert "whatever" in {request["model"] for request in server.requests}


def test_an_agent_that_serves_the_chat_api_itself_gets_its_own_requests(halo, server):
    agent = f"""{RECALL}
import httpx, threading
from http.server import BaseHTTPRequestHandler, HTTPServer
class Own(BaseHTTPRequestHandler):
    def do_POST(self):
        self.send_error(418)
def run(item):
    recall(item)
    own = HTTPServer(("127.0.0.1", 0), Own)
    threading.Thread(target=own.handle_request).start()
    served = httpx.post(f"http://localhost:{{own.server_port}}/v1/chat/completions")
    direct = httpx.Client(transport=httpx.MockTransport(lambda request: httpx.Response(200)))
    return f"{{served.status_code}} {{direct.post('http://app/v1/chat/completions').url.host}}"
"""
    halo("run", write_case(server, agent, items=1), "--name", "r")
    assert {each["output"] for each in outcomes_of()} == {"418 app"}
    assert not backbone_requests(server)
