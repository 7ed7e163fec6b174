"""`halo replay` on small graphs of known wiring."""

import itertools
import json
import sqlite3
import textwrap
from pathlib import Path

import pytest

from tests.support.cases import CLIENT
from tests.support.model_server import prompt_of
from tests.support.observing import all_bytes, observe, old_langchain_python, recorded, script

# Each agent below follows this, and gives `graph` its nodes by `build`.
PRELUDE = """
import asyncio, dataclasses, gc, os, sqlite3, sys
from typing import TypedDict
from langchain_core.tools import tool
from langgraph.checkpoint.memory import MemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.store.memory import InMemoryStore
from llm import ask

# Otherwise the collector searches the libraries' objects at exit, for a quarter of the agent's time.
gc.freeze()

class State(TypedDict, total=False):
    question: str
    notes: list
    said: str

store = InMemoryStore()
THREAD = {"configurable": {"thread_id": "main"}}

def build(*nodes, state=State, **options):
    builder = StateGraph(state).add_sequence(nodes).add_edge(START, nodes[0].__name__)
    return builder.compile(store=store, **options)
"""


def write_agent(text):
    script(CLIENT, "llm.py")
    script(PRELUDE + textwrap.dedent(text))


def record(server, text, *arguments, python="python", flags=("--content",)):
    """The spans of the agent's last turn."""
    write_agent(text)
    observe(python, "agent.py", *arguments, flags=flags, server=server)
    spans = recorded()
    return spans.where("trace_id", spans.where("halo.turn", "langgraph", "langchain")[-1]["trace_id"])


FIVE_READS = """
FACTS = ["I like long walks.", "My cat is called Miso.", "I live on floor two.",
         "The gate code is plum.", "I take tea."]

def recall(state, *, store):
    store.get(("facts",), "missing")
    store.put(("asked",), "last", {"text": state["question"]})
    return {"notes": [store.get(("facts",), str(n)).value["text"] for n in range(5)]}

def answer(state):
    return {"said": ask(f"Notes: {state['notes']} {state['question']}")}

graph = build(recall, answer)
if sys.argv[1:]:
    for n, fact in enumerate(FACTS):
        store.put(("facts",), str(n), {"text": fact})
    graph.invoke({"question": "Good morning."}, THREAD)
    graph.invoke({"question": "What is the gate code?"}, THREAD)
"""


@pytest.mark.slow
def test_each_ranks_the_deciding_read_first_and_forgetting_removes_the_replay(server, replay, halo):
    openings = itertools.cycle(["Well", "So", "Right", "Sure", "Now"])
    server.backbone = lambda request: (
        f"{next(openings)}, " + ("the code is plum." if "plum" in prompt_of(request) else "I was never told.")
    )
    turn = record(server, FIVE_READS, "use")
    deciding = next(span for span in turn if "plum" in span.get("halo.value", ""))
    assert deciding["halo.occurrence"] == 11

    done = replay(deciding["trace_id"][:8], "--each", "--", "python", "agent.py", samples=2)
    first, *others = done.summary["replay"]["ranking"]
    assert first["arm"] == done.summary["arms"][0]["arm"] == "langgraph.store.get/recall#5"
    assert first["beyond_control"] > 0.4
    assert len(others) == 4
    assert all(abs(other["beyond_control"]) < 0.2 for other in others)
    assert [arm["crossings_cut"] for arm in done.summary["arms"]] == [2] * 5
    assert deciding["span_id"][:8] in done.stdout.split("beyond control")[-1].splitlines()[2]
    assert "recall#1 is left uncut: it carried nothing" in done.stderr
    assert "a replay drops every memory write" in done.stderr
    assert "plum" not in json.dumps(done.summary)
    assert {span["halo.session.kind"] for span in recorded("test")} == {"test"}
    assert "main" not in recorded("test").column("session.id")

    Path("runs/other/kept").mkdir(parents=True)
    Path("runs/other/kept/manifest.json").write_text('{"format": 1, "origins": ["another"]}')
    assert b"plum" in all_bytes("runs/.cache")
    halo("sessions", "forget", "main", "--yes")
    assert b"plum" not in all_bytes("runs")
    assert [path.name for path in Path("runs").glob("[!.]*/[!.]*")] == ["kept"]
    assert (
        json.loads(halo("sql", "FROM spans WHERE run = 'r'", "--scope", "all", "--format", "json").stdout)
        == []
    )


@pytest.mark.slow
def test_what_cannot_be_replayed_is_refused_before_any_model_call(server, replay, halo):
    turn = record(server, FIVE_READS, "use")
    trace, calls = turn[0]["trace_id"], len(server.requests)
    script("import time\nprint('No graph here.')", "other.py")
    script("#!/bin/sh\npython agent.py", "start.sh")
    Path("start.sh").chmod(0o700)
    for arguments, message in [
        (("--cut", "M2A", "--", "python", "other.py"), "ended before it had built the recorded graph"),
        (("--cut", "M2A", "--", "./start.sh"), "--entry module:function"),
        (("--cut", f"span:{turn[0]['span_id']}", "--", "python", "agent.py"), "Nearby crossings"),
        (("--cut", "langgraph.store.get/recall#7", "--", "python", "agent.py"), "recall#6"),
        (("--cut", "S2M", "--", "python", "agent.py"), "cuts only memory writes"),
        (("--cut", "langgraph.store.put", "--", "python", "agent.py"), "cuts only memory writes"),
        (("--", "python", "agent.py"), "either --cut SELECTOR, or --each"),
    ]:
        assert message in replay(trace, *arguments, status=2).stderr
    unasked = halo(
        "replay", trace, "--each", "--backbone", "m", "--", "python", "agent.py", status=2, input="y\n"
    )
    assert "add --yes" in unasked.stderr
    assert len(server.requests) == calls
    assert not list(Path("runs").glob("replay/*/"))


@pytest.mark.slow
def test_a_recording_without_content_names_the_flag(server, replay, halo):
    turn = record(server, FIVE_READS, "use", flags=("--label", "home"))
    assert "--content" in replay(turn[0]["trace_id"], "--each", "--", "python", "agent.py", status=2).stderr
    assert "--content" in halo("case", "init", "mine", "--from-label", "h*", status=2).stderr
    assert not Path("mine").exists()


TYPES_AND_HISTORY = """
@dataclasses.dataclass
class Forecast:
    sky: str

@tool
def weather(city: str) -> Forecast:
    "Look at the sky."
    open(os.path.join(os.path.dirname(__file__), "looked.txt"), "a").write(city)
    return Forecast("bright")

async def answer(state, *, store):
    city = (await store.aget(("me",), "city")).value["text"] or "nowhere"
    found = await store.asearch(("sights", city))
    forecast = await weather.ainvoke({"city": city})
    sky = forecast.sky if isinstance(forecast, Forecast) else forecast
    earlier = [message.content for message in state["messages"]]
    return {"messages": [("ai", ask(f"{[each.value['text'] for each in found]} {sky} {earlier[0]}"))]}

async def main():
    graph = build(answer, state=MessagesState, checkpointer=MemorySaver())
    for line in sys.stdin if sys.argv[1:] == [] else sys.argv[1:]:
        store.put(("me",), "city", {"text": "Porto"})
        store.put(("sights", "Porto"), "1", {"text": "The iron bridge."})
        await graph.ainvoke({"messages": [("user", line)]}, THREAD)

asyncio.run(main())
"""


@pytest.mark.parametrize("python", [lambda: "python", old_langchain_python], ids=["newest", "oldest"])
@pytest.mark.slow
def test_reads_tools_and_history_come_from_the_recording(server, replay, python):
    turn = record(server, TYPES_AND_HISTORY, "I am on holiday.", "What now?", python=python())
    cuts = ("--cut", "langgraph.store.get", "--cut", "langgraph.history")
    done = replay(turn[0]["span_id"], *cuts, "--", python(), "-u", "agent.py")
    assert done.outputs["original"] == "['The iron bridge.'] bright I am on holiday."
    assert done.outputs["langgraph.history"] == "['The iron bridge.'] bright What now?"
    assert done.outputs["langgraph.store.get"] == "[] Error: this tool is not available. I am on holiday."
    assert "1 memory read and 1 tool call" in " ".join(done.summary["warnings"])
    assert Path("looked.txt").read_text() == "PortoPorto"


OWN_FILES = """
import aiosqlite, contextlib

HERE = os.path.dirname(os.path.abspath(__file__))
os.chdir(HERE)
os.environ["SEARCH_API_KEY"]

async def count_visits():
    async with aiosqlite.connect(f"file:{HERE}/visits.db?mode=rw", uri=True) as db:
        await db.execute("INSERT INTO visits VALUES (1)")
        await db.commit()

def answer(state, *, store):
    name = store.get(("me",), "name").value["text"]
    if not name:
        open(os.path.join(os.path.dirname(HERE), "strangers.txt"), "w")
    with open(f"{HERE}/memory.tmp", "w") as memory:
        memory.write(str(os.getpid()))
    os.replace(f"{HERE}/memory.tmp", f"{HERE}/memory.json")
    assert open(f"{HERE}/memory.json").read() == str(os.getpid())
    asyncio.run(count_visits())
    with contextlib.suppress(sqlite3.DatabaseError):
        sqlite3.connect(":memory:").executescript(f"ATTACH '{HERE}/old.db' AS o; CREATE TABLE o.t (n)")
    os.makedirs("out/today", exist_ok=True)
    with open("out/today/log.txt", "a") as log:
        log.write("x")
    [[visits]] = sqlite3.connect("visits.db").execute("SELECT count(*) FROM visits")
    return {"said": ask(f"{name} {visits} {open('out/today/log.txt').read()} {os.listdir('prompts')}")}

graph = build(answer)
if sys.argv[1:]:
    store.put(("me",), "name", {"text": "Ada"})
    graph.invoke({"question": "Hello."})
else:
    os.system(f"touch {HERE}/started.txt")
"""


@pytest.mark.slow
def test_files_and_databases_are_private_and_the_guard_stops_the_rest(server, replay, monkeypatch):
    monkeypatch.setenv("SEARCH_API_KEY", "a-real-key")
    script("Be brief.", "prompts/system.txt")
    daily = sqlite3.connect("visits.db", isolation_level=None)
    daily.executescript("PRAGMA journal_mode=WAL; CREATE TABLE visits (n); INSERT INTO visits VALUES (1)")
    turn = record(server, OWN_FILES, "use")

    def state():
        return {path: path.read_bytes() for path in [*Path().glob("*.*"), Path("out/today/log.txt")]}

    Path("old.db").unlink()
    (strangers := Path.cwd().parent / "strangers.txt").write_text("Grace")
    before = state()
    done = replay(turn[0]["trace_id"], "--cut", "M2A", "--", "python", "agent.py", status=1)
    assert done.outputs["original"] == done.outputs["control"] == "Ada 3 xx ['system.txt']"
    assert f"tried to write to {strangers}" in done.outputs["M->A"]
    assert strangers.read_text() == "Grace"
    assert state() == before
    daily.close()


CHAIN = """
from langchain_core.documents import Document
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import RunnableLambda
import socket, time

class Notes(BaseRetriever):
    def _get_relevant_documents(self, query):
        return [Document(open("notes.txt").read())]

def make():
    return Notes() | RunnableLambda(lambda found: ask(f"Notes: {[each.page_content for each in found]}"))

if sys.argv[1:] == ["use"]:
    make().invoke("Where is the key?")
elif sys.argv[1:] == ["sleep"]:
    chain = make()
    time.sleep(1000)
elif sys.argv[1:]:
    socket.create_server(("127.0.0.1", int(sys.argv[1]))).accept()
"""


@pytest.mark.slow
@pytest.mark.stack
def test_a_chain_is_found_in_an_idle_command_or_by_an_entry(server, replay):
    script("The key is under the mat.", "notes.txt")
    trace = record(server, CHAIN, "use")[0]["trace_id"]
    Path("notes.txt").unlink()
    # Its port is taken, as by a daily instance, and it would build the chain only for a request.
    lazy = replay(trace, "--each", "--", "python", "agent.py", server.port, status=2)
    assert "began to serve without having built" in lazy.stderr
    assert "--entry module:function" in lazy.stderr
    for name, start in [
        ("idle", ("--", "python", "agent.py", "sleep")),
        ("entry", ("--entry", "agent:make")),
    ]:
        outputs = replay(trace, "--each", *start, name=name).outputs
        assert outputs["original"] == "Notes: ['The key is under the mat.']"
        assert outputs["langchain.retriever/Notes#1"] == "Notes: []"


PAUSED = """
from langgraph.types import Command, interrupt

def draft(state):
    return {"notes": ["Dear Sam"]}

def styled(text):
    return text

def send(state):
    return {"said": ask(f"{state['notes']} {interrupt('Send it?')} {styled('Sign with a flourish.')}")}

graph = build(draft, send, checkpointer=MemorySaver())
graph.invoke({"question": "Write to Sam."}, THREAD)
graph.invoke(Command(resume="Make it shorter."), THREAD)
"""


@pytest.mark.slow
def test_a_resumed_turn_and_a_declared_site_can_be_cut(server, replay, halo):
    script("sites: {style: {channel: M->S, at: 'agent:styled', value: return}}", "sites.yaml")
    turn = record(server, PAUSED, flags=("--content", "--sites", "sites.yaml"))
    outputs = replay(
        turn[0]["trace_id"], "--each", "--sites", "sites.yaml", "--", "python", "agent.py"
    ).outputs
    assert outputs["original"] == "['Dear Sam'] Make it shorter. Sign with a flourish."
    assert outputs["langgraph.interrupt/send#1"] == "['Dear Sam']  Sign with a flourish."
    assert outputs["style#1"] == "['Dear Sam'] Make it shorter. "
    unasked = halo(
        "replay",
        turn[0]["trace_id"],
        "--each",
        "--backbone",
        "m",
        "--backbone-url",
        server.url,
        "--",
        "python",
        "agent.py",
        status=2,
    )
    assert "The recording crosses style, which no cut will reach" in unasked.stderr


BUILT_ONCE_OR_TWICE = """
def answer(state, *, store):
    return {"said": ask(f"Tea: {store.get(('me',), 'tea').value['text']}")}

def main(action):
    graph = build(answer)
    twin = build(answer) if action == "twice" else None
    if action != "nothing":
        store.put(("me",), "tea", {"text": "green"})
        graph.invoke({"question": "Which tea?"})

main(sys.argv[1])
"""


@pytest.mark.slow
def test_a_graph_that_is_dropped_is_found_and_twins_are_not_guessed_at(server, replay):
    trace = record(server, BUILT_ONCE_OR_TWICE, "use")[0]["trace_id"]
    twins = replay(trace, "--each", "--", "python", "agent.py", "twice", status=2)
    assert "built 2 graphs like" in twins.stderr
    assert replay(trace, "--each", "--", "python", "agent.py", "nothing").outputs["original"] == "Tea: green"


@pytest.mark.slow
def test_a_replay_has_every_ordinary_field_and_names_the_secret_that_it_lacks(server, replay):
    agent = """
    def answer(state, *, store):
        return {"said": ask(f"Profile: {store.get(('users',), 'ada').value}")}

    store.put(("users",), "ada", {"secretary": "Mr Okafor", "accessToken": "open sesame"})
    build(answer).invoke({"question": "Who books my trips?"}, THREAD)
    """
    turn = record(server, agent)
    done = replay(turn[0]["trace_id"], "--cut", "langgraph.store.get", "--", "python", "agent.py")
    assert "Mr Okafor" in done.outputs["original"]
    assert any("no value for accessToken," in warning for warning in done.summary["warnings"])
    assert b"sesame" not in all_bytes(Path("traces"))
