"""`instrument()` in this process."""

import dataclasses
import datetime
import enum
import gc
import json
import os
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import pydantic
import pytest
from langchain_core.documents import Document
from langchain_core.language_models.fake_chat_models import FakeListChatModel
from langgraph.checkpoint.memory import MemorySaver
from langgraph.func import entrypoint
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.pregel import Pregel
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command, interrupt
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import halo_plugin
from halo_plugin.observing.delivery import OriginIndex
from halo_plugin.observing.outbox import Outbox
from halo_plugin.tracking import texts
from halo_plugin.tracking.recording import NotRecorded, freeze, revive
from tests.support.observing import bare_python, observe, recorded, script

HELLO = {"messages": [("user", "I keep bees in the garden.")]}


@pytest.fixture(autouse=True)
def _undone():
    yield
    halo_plugin.uninstrument()


def graph_of(node, store=None):
    return StateGraph(MessagesState).add_node("only", node).add_edge(START, "only").compile(store=store)


def spans(kind="daily"):
    halo_plugin.uninstrument()
    return recorded(kind)


def test_it_can_be_undone():
    def patched():
        owners = [(Pregel, "stream"), (InMemoryStore, "batch"), (threading.Thread, "start"), (os, "_exit")]
        return [id(vars(owner)[name]) for owner, name in owners], interrupt.__code__

    before, graph = patched(), graph_of(lambda state: None)
    halo_plugin.instrument()
    halo_plugin.instrument()
    assert patched() != before
    graph.invoke(HELLO)
    halo_plugin.uninstrument()
    assert patched() == before
    graph.invoke(HELLO)
    assert spans().column("name") == ["invoke_workflow LangGraph", "node only"]


def test_what_an_entrypoint_saved_is_its_history():
    @entrypoint(checkpointer=MemorySaver())
    def chat(text, *, previous=None):
        reply = FakeListChatModel(responses=["I have noted it."]).invoke(f"{previous} {text}")
        return entrypoint.final(value=reply.content, save=text)

    halo_plugin.instrument(content=True)
    for text in ("I keep bees in the garden.", "What do I keep?"):
        chat.invoke(text, {"configurable": {"thread_id": "main"}})
    [read] = spans().where("halo.channel", "M->A")
    assert (read["halo.site"], read["halo.value"]) == ("langgraph.history", "I keep bees in the garden.")


def test_the_applications_tracing_is_left_as_it_is():
    exporter, provider, global_provider = (
        InMemorySpanExporter(),
        TracerProvider(),
        trace.get_tracer_provider(),
    )
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    tracer = provider.get_tracer("app")

    def node(state):
        with tracer.start_as_current_span("inner"):
            halo_plugin.cross("M->A", "words", site="notes")

    halo_plugin.instrument()
    with tracer.start_as_current_span("outer"):
        graph_of(node).invoke(HELLO)
    inner, outer = exporter.get_finished_spans()
    assert inner.parent.span_id == outer.context.span_id
    assert trace.get_tracer_provider() is global_provider
    own = spans()
    assert own.parent_of(own.named("notes")[0])["name"] == "node only"


def test_sessions():
    halo_plugin.instrument(label="all")
    graph = graph_of(lambda state: halo_plugin.cross("M->A", None, site="notes"))
    config = {"configurable": {"thread_id": "main", "user_id": "ada"}}
    graph.invoke(HELLO, config)
    graph.with_config(config).invoke(HELLO)
    with halo_plugin.session("chosen"):
        graph.invoke(HELLO, config)
    with halo_plugin.session(test=True), halo_plugin.session("main"):
        graph.invoke(HELLO, config)
    daily = spans().named("notes")
    assert daily.column("session.id") == ["main", "main", "chosen"]
    assert daily.column("halo.occurrence")[1] == daily.column("halo.occurrence")[0] + 1
    assert {(span["user.id"], span["halo.session.label"]) for span in daily} == {("ada", "all")}
    [test_id] = set(recorded("test").column("session.id"))
    assert test_id not in daily.column("session.id")


def test_a_test_session_follows_its_threads_and_streams_and_no_further():
    def cross(name):
        halo_plugin.cross("M->A", "words", site=name)

    halo_plugin.instrument()
    with ThreadPoolExecutor(1) as pool:
        with halo_plugin.session(test=True):
            pool.submit(cross, "pooled").result()
            thread = threading.Thread(target=cross, args=["thread"])
            thread.start()
            thread.join()
            stream = graph_of(lambda state: None).stream(HELLO)
        list(stream)
        pool.submit(cross, "daily").result()
    assert spans().column("name") == ["daily"]
    assert recorded("test").column("name") == ["pooled", "thread", "invoke_workflow LangGraph", "node only"]


def test_a_worker_that_one_turn_started_runs_turns_of_its_own():
    go, workers = threading.Event(), []

    def work():
        go.wait()
        graph_of(lambda state: None).invoke(HELLO, {"configurable": {"thread_id": "second"}})

    def node(state):
        workers.append(threading.Thread(target=work))
        workers[0].start()

    halo_plugin.instrument()
    graph_of(node).invoke(HELLO, {"configurable": {"thread_id": "first"}})
    go.set()
    workers[0].join()
    assert spans().where("parent_id", None).column("session.id") == ["first", "second"]


def test_a_read_links_only_to_the_write_of_its_value_and_kind():
    store = InMemoryStore()
    halo_plugin.instrument()
    store.put(("notes",), "a", {"text": "The first note."})
    store.put(("notes",), "a", {"text": "The second note."})
    with halo_plugin.session(test=True):
        store.put(("notes",), "b", {"text": "A note of a test."})
    halo_plugin.uninstrument()
    store.put(("notes",), "c", {"text": "Not observed."})
    halo_plugin.instrument()
    store.search(("notes",))
    store.put(("notes",), "a", {"text": "The second note."})
    _, second, read, _ = spans()
    assert [link["span_id"] for link in read["links"]] == [second["span_id"]]


def test_a_read_links_to_both_authors_of_a_write_in_an_earlier_process():
    def remember(state, *, store):
        reply = FakeListChatModel(responses=["Bees like lavender."]).invoke(state["messages"])
        store.put(("notes",), "a", {"heard": state["messages"][0].content, "said": reply.content})

    store = InMemoryStore()
    graph = StateGraph(MessagesState).add_node(remember).add_edge(START, "remember").compile(store=store)
    halo_plugin.instrument()
    graph.invoke(HELLO)
    # Like a new process, a new observation knows only what is on disk.
    halo_plugin.uninstrument()
    halo_plugin.instrument()
    store.search(("notes",))
    found = spans()
    writes = found.named("langgraph.store.put")
    [read] = found.named("langgraph.store.search")
    assert writes.column("halo.channel") == ["S->M", "A->M"]
    assert found.linked_from(read) == writes


def test_a_read_outside_a_turn_counts_when_a_later_prompt_holds_it():
    store, model = InMemoryStore(), FakeListChatModel(responses=["ok"])
    store.put(("notes",), "a", {"text": 'She said "olé"\tto the bees.'})
    halo_plugin.instrument()
    with halo_plugin.session("one"):
        note = store.get(("notes",), "a").value
    with halo_plugin.session("another"):
        store.get(("notes",), "a")
        model.invoke(json.dumps(note))
    assert spans().labels() == [("langgraph.store.get", None), ("langgraph.store.get", "M->A")]


def test_a_declared_site_overrides_what_is_inferred_of_its_text():
    def node(state, *, store):
        [item] = store.search(("notes",))
        FakeListChatModel(responses=["ok"]).invoke(
            halo_plugin.cross("M->S", item.value["text"], site="scene")
        )

    store = InMemoryStore()
    store.put(("notes",), "a", {"text": "She keeps bees."})
    halo_plugin.instrument()
    graph_of(node, store).invoke(HELLO)
    assert spans().labels() == [("langgraph.store.search/only", "M->S"), ("scene", "M->S")]


def test_a_fault_in_a_built_in_site_never_reaches_the_agent(monkeypatch):
    store = InMemoryStore()
    halo_plugin.instrument()
    monkeypatch.setattr(texts, "authors", lambda *given: 1 / 0)
    with pytest.warns(RuntimeWarning, match="could not be observed") as caught:
        store.put(("notes",), "a", {"text": "kept"})
    assert store.get(("notes",), "a").value == {"text": "kept"}
    assert len(caught) == 1


def test_observing_keeps_no_object_of_the_agent_alive():
    halo_plugin.instrument()
    gc.disable()
    try:
        store = InMemoryStore()
        store.put(("notes",), "a", {"text": "kept"})
        store.search(("notes",))
        alive = weakref.ref(store)
        del store
        assert alive() is None
    finally:
        gc.enable()


def test_a_sites_file_needs_no_yaml_library_and_may_name_the_running_script():
    sites = {"sites": {"notes": {"channel": "M->A", "at": "agent:reply"}}}
    script(json.dumps(sites), "sites.json")
    script("sites: {}", "sites.yaml")
    agent = f"""
        import halo_plugin
        halo_plugin.instrument(sites="sites.yaml")
        halo_plugin.instrument(sites="sites.json")
        def reply(): return "words"
        reply()
        halo_plugin.instrument(sites={sites["sites"]}, test=True)
        reply()
    """
    [warning] = observe(bare_python(), script(agent)).stderr.splitlines()
    assert "sites.yaml: its sites are not observed: No module named 'yaml'" in warning
    assert recorded().labels() == recorded("test").labels() == [("notes", "M->A")]
    assert recorded().column("session.id") != recorded("test").column("session.id")


def test_a_stuck_sink_blocks_nothing_and_its_backlog_is_bounded():
    freed, sent = threading.Event(), []
    outbox = Outbox(lambda rows: freed.wait() and sent.extend(rows), "somewhere")
    with pytest.warns(RuntimeWarning, match="being dropped") as caught:
        _ = [outbox.put(number) for number in range(30_000)]
    freed.set()
    assert len(caught) == 1
    assert outbox.close(60) == 30_000 - len(sent) > 9000


@pytest.mark.slow
def test_an_agent_that_never_waits_loses_no_span():
    """`os.urandom`, as in a new UUID, lets go of the interpreter's lock too briefly for another thread."""
    sent = []

    def send(rows):
        _ = [os.stat(".") for _ in range(150)]
        sent.extend(rows)

    outbox = Outbox(send, "somewhere")
    for number in range(30_000):
        os.urandom(16)
        sum(range(3000))
        outbox.put(number)
    assert outbox.close(60) == 0
    assert sent == list(range(30_000))


def test_a_torn_record_of_origins_spoils_no_other(tmp_path):
    origins, digest = OriginIndex(tmp_path), bytes(range(16))
    origins.add([(digest, 1, "a" * 32, "1" * 16)])
    with open(tmp_path / "origins" / "00", "ab") as file:
        file.write(b"torn")
    origins.add([(digest, 5, "a" * 32, "2" * 16)])
    assert [[span_id[0] for _, span_id in origins.find(digest, before)] for before in (0, 3, 9)] == [
        [],
        ["1"],
        ["2"],
    ]
    assert origins.latest()[digest] == ("a" * 32, "2" * 16)
    origins.erase({"2" * 16})
    assert bytes.fromhex("2" * 16) not in (tmp_path / "origins" / "00").read_bytes()


class Mood(enum.Enum):
    CALM = 1


class Profile(pydantic.BaseModel):
    name: str
    born: datetime.date
    mood: Mood


@dataclasses.dataclass(frozen=True)
class Context:
    profile: Profile
    tags: frozenset


@pytest.mark.parametrize(
    "value",
    [
        Context(Profile(name="Ada", born=datetime.date(1815, 12, 10), mood=Mood.CALM), frozenset("ab")),
        [Document("text", metadata={"page": 1}), Command(resume={"ok": True})],
        {1: (b"\x00", float("inf")), "$halo": "half \ud83d"},
    ],
)
def test_a_recorded_value_revives_equal(value):
    assert revive(freeze(value)) == value


def test_what_is_not_recorded_or_revived():
    endless = []
    endless.append(endless)
    assert revive(freeze({"api_key": "sk-1", "lock": threading.Lock()})) == {
        "api_key": "[secret hidden by HALO]",
        "lock": {"type": "lock"},
    }
    foreign = [
        json.dumps({"$halo": "record", "class": name, "value": {}}) for name in ("threading:Thread", "this:X")
    ]
    for text in (freeze("x" * 3_000_000), freeze(endless), *foreign):
        with pytest.raises(NotRecorded):
            revive(text)
