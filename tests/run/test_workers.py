"""With no --workers, HALO chooses how many trials run at once. The result must not show how many did."""

import json
import threading
import time

import pytest

from tests.support.cases import ONE_PATH, facts, outcomes_of, outputs_in, recalling, summary_of, write_case
from tests.support.model_server import Fault, ModelServer, prompt_of

# Each trial takes what two at once could not share: a port, and files whose paths the import has kept.
GREEDY = """
import os, pathlib, socket, tempfile
from llm import ask

IMPORT = int.from_bytes(os.urandom(4), "big")
FILES = [pathlib.Path(folder, "mine.txt") for folder in (os.getcwd(), tempfile.gettempdir(), "/var/tmp")]

def recall(item):
    return [item["fact"]]

def run(item):
    with socket.create_server(("127.0.0.1", 8123)):
        mark = os.urandom(8)
        for file in FILES:
            with file.open("xb") as opened:
                opened.write(mark)
        reply = ask(f"Notes: {recall(item)} Question: {item['question']}")
        assert all(file.read_bytes() == mark for file in FILES)
    rights = [line for line in open("/proc/self/status") if line.startswith(("Cap", "Uid", "NoNewPrivs"))]
    print(IMPORT, rights)
    return reply
"""


@pytest.fixture(autouse=True)
def _no_number_is_given(monkeypatch):
    monkeypatch.delenv("HALO_WORKERS")


class Gathering:
    """A model that answers no trial until `size` calls are in flight together, or `patience` is over."""

    def __init__(self, size, patience=60):
        self._size, self._patience = size, patience
        self._gathered, self._lock = threading.Event(), threading.Lock()
        self._in_flight = self.peak = 0

    def __call__(self, request):
        with self._lock:
            self._in_flight += 1
            self.peak = max(self.peak, self._in_flight)
        if self.peak < self._size:
            self._gathered.wait(self._patience)
        self._gathered.set()
        with self._lock:
            self._in_flight -= 1
        return recalling(request)


def printed_in(name):
    return {tuple(outcome["printed"].split(" ", 1)) for outcome in outcomes_of(name)}


@pytest.mark.slow
def test_workers_come_from_one_import_share_nothing_and_give_the_summary_of_one(halo):
    with ModelServer(Gathering(4)) as server:
        case = write_case(server, GREEDY, items=6, sandbox="required")
        halo("run", case, "--name", "r")
        assert server.reply.peak >= 4
        chosen, [(_, rights)] = summary_of(), printed_in("r")
        halo("run", case, "--name", "r", "--workers", 1, "--runs", "alone/runs")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir("alone")
        assert summary_of() == chosen
        assert [found for _, found in printed_in("r")] == [rights]
    assert chosen["arms"][0]["verdict"] == "matters"


@pytest.mark.slow
def test_workers_import_for_themselves_if_forks_would_share_a_socket(halo):
    with ModelServer(Gathering(2)) as server:
        case = write_case(server, f"{GREEDY}\nKEPT = socket.socketpair()", items=1, sandbox="required")
        halo("run", case, "--name", "r", "--workers", 2)
    assert len(printed_in("r")) == 2


@pytest.mark.parametrize("settings", [{"allow": ["shared"]}, {"sandbox": "off"}])
def test_trials_that_share_something_real_run_one_at_a_time(halo, settings):
    with ModelServer(Gathering(2, patience=0.5)) as server:
        case = write_case(server, items=1, judge=None, checks={"any": {"matches": "."}}, **settings)
        assert "one at a time" in halo("run", case, "--name", "r").stderr
    assert server.reply.peak == 1


@pytest.mark.slow
def test_the_judge_begins_while_trials_still_run(halo):
    judge_began = threading.Event()

    def reply(request):
        if outputs_in(prompt_of(request)):
            judge_began.set()
        elif "locker 6" in prompt_of(request) and not judge_began.wait(60):
            return Fault(400)
        time.sleep(0.15)
        return recalling(request)

    with ModelServer(reply) as server:
        halo("run", write_case(server, items=6), "--name", "r")
    assert not any(outcome["error"] for outcome in outcomes_of())
    assert summary_of()["usage"]["judge"]["cached"] == 0


@pytest.mark.slow
def test_an_agent_that_gave_up_a_queued_call_runs_again_alone(halo):
    agent = """
    from concurrent.futures import ThreadPoolExecutor, wait
    from llm import ask

    def recall(item):
        summary = ThreadPoolExecutor(1).submit(ask, f"Sum up: {item['fact']}")
        return summary.result() if wait([summary], timeout=2).done else "Nothing."

    def run(item):
        return ask(f"Notes: {recall(item)} Question: {item['question']}")
    """
    one_at_a_time = threading.Lock()

    def reply(request):
        with one_at_a_time:
            time.sleep(0.7 * ("Sum up" in prompt_of(request)))
        return recalling(request)

    with ModelServer(reply) as server:
        done = halo("run", write_case(server, agent, items=3), "--name", "r", "--workers", 9)
    uncut = [outcome["output"] for outcome in outcomes_of() if outcome["arm"] != "M->A"]
    assert sorted(uncut) == [f"It is kiwi{n}x." for n in (1, 1, 2, 2, 3, 3)]
    assert "so it ran again" in done.stderr


@pytest.mark.slow
def test_a_trial_whose_time_went_on_a_rate_limit_runs_again(halo):
    refusals = [Fault(429, "Slow down.", {"Retry-After": "2.5"})]
    with ModelServer(lambda request: refusals.pop() if refusals else recalling(request)) as server:
        halo("run", write_case(server, ONE_PATH, items=1, timeout=2), "--name", "r", "--workers", 1)
    assert [outcome["status"] for outcome in outcomes_of()] == ["ok"] * 3, json.dumps(outcomes_of())


@pytest.mark.slow
def test_the_judge_is_tested_while_it_answers_the_last_pair_and_is_asked_nothing_twice(halo):
    test_began, most_are_judged, judged = threading.Event(), threading.Event(), []

    def reply(request):
        prompt = prompt_of(request)
        time.sleep(0.15)
        if "all things considered" in prompt:
            test_began.set()
        elif "locker 14" in prompt:
            awaited = test_began if outputs_in(prompt) else most_are_judged
            if not awaited.wait(60):
                return Fault(400)
            time.sleep(0.5)
        elif outputs_in(prompt):
            judged.append(prompt)
            if len(judged) >= 2 * 13:
                most_are_judged.set()
        return recalling(request)

    with ModelServer(reply) as server:
        # The reply that has the code is the longer one, so the judge must be tested for going by length.
        items = [{**item, "fact": item["fact"].replace("kiwi", "kiwi1000")} for item in facts(14)]
        halo("run", write_case(server, items=items), "--name", "r")
    summary = summary_of()
    assert (summary["arms"][0]["verdict"], summary["arms"][0]["failures"]) == ("matters", {})
    usage = summary["usage"]["judge"]
    assert (usage["calls"], usage["cached"]) == (2 * 14 + 4, 0)
