"""A finished turn is never lost, and a write that raised is never counted."""

import asyncio
import contextlib
import json
import signal
import sys
import threading

import pytest
from langgraph.store.memory import InMemoryStore

import halo_plugin
from halo_plugin.observing.outbox import Outbox
from tests.support.cases import arms_of, recalling, write_case
from tests.support.model_server import ModelServer
from tests.support.observing import observe, recorded, script


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_a_signal_right_after_a_turn_ends_the_agent_at_once_and_loses_nothing(number):
    agent = f"""
        import multiprocessing, os, signal, halo_plugin
        from halo_plugin import cross

        def child():
            cross("M->A", "words", site="child")
            os._exit(0)

        process = multiprocessing.get_context("fork").Process(target=child)
        process.start()
        process.join()
        print(signal.getsignal({int(number)}) in (signal.SIG_DFL, None), flush=True)
        cross("M->A", "words", site="last")
        os.kill(os.getpid(), {int(number)})
        print("still running")
    """
    assert observe(sys.executable, script(agent), status=-number).stdout == "True\n"
    assert recorded().column("name") == ["child", "last"]


def test_a_stuck_disk_is_not_waited_for_at_each_turn():
    freed, sent = threading.Event(), []
    outbox = Outbox(lambda rows: freed.wait() and sent.extend(rows), "somewhere")
    for number in range(5000):
        outbox.put(number)
        outbox.catch_up()
    freed.set()
    assert (outbox.close(60), sent) == (0, list(range(5000)))


class FullStore(InMemoryStore):
    def _apply_put_ops(self, operations):
        raise OSError("no space")


def test_a_write_that_raised_is_no_crossing(halo):
    @halo_plugin.site("A->M", value="args.reply")
    async def save_reply(reply):
        await asyncio.sleep(0)
        raise TimeoutError

    @halo_plugin.site("revision", value="args.rule")
    def save_rule(rule):
        if not rule:
            raise ValueError("private words")

    halo_plugin.instrument()
    save_rule("Be brief.")
    writes = [lambda: asyncio.run(save_reply("Hello")), lambda: save_rule("")]
    for write in [*writes, lambda: FullStore().put(("notes",), "a", {"text": "Bees."})]:
        with contextlib.suppress(OSError, ValueError):
            write()
    halo_plugin.uninstrument()

    def rows(query):
        return [tuple(row.values()) for row in json.loads(halo("sql", "--format", "json", query).stdout)]

    assert rows("SELECT site, status FROM crossings") == [("save_rule", "unset")]
    assert rows("SELECT count(*), max(status_message) FROM spans WHERE status = 'error'") == [(3, None)]
    [agent] = json.loads(halo("report", "--format", "json").stdout)["agents"]
    assert (agent["channels"]["A->M"]["count"], agent["memory"]["writes"]) == (0, 1)


SAVING = """
import contextlib
from llm import ask

def log(text):
    raise OSError("locked")

def save(notes, text):
    if not text:
        raise ValueError("nothing to save")
    notes.append(text)

def run(item):
    notes = []
    with contextlib.suppress(OSError):
        log(item["question"])
    with contextlib.suppress(ValueError):
        save(notes, item["fact"])
    return ask(f"Notes: {notes}")
"""


@pytest.mark.slow
def test_the_audit_counts_a_write_that_raised_only_if_the_cut_made_it_raise(halo):
    sites = {
        name: {"channel": "S->M", "at": f"agent:{name}", "value": "args.text"} for name in ("log", "save")
    }
    with ModelServer(recalling) as server:
        write_case(server, SAVING, sites=sites, arms=["log", "save"])
        halo("run", "case", "--name", "r", status=None)
    assert {name: arm["verdict"] for name, arm in arms_of().items()} == {"log": "not_cut", "save": "matters"}
