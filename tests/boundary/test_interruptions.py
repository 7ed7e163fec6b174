"""Whatever ends a run, what it made can still be found and removed."""

import signal
import threading
from pathlib import Path

import pytest

from tests.boundary.cases import command, journals, run, started, wait_until, write_case
from tests.boundary.product import FakeProduct
from tests.support.cases import outcomes_of


class Hold:
    """Holds a message back once the product has a memory of the test's."""

    def __init__(self, product):
        self.reached, self.go_on = threading.Event(), threading.Event()
        self._product, product.before = product, self

    def __call__(self, request):
        if request.path == "/chat" and any("kiwi" in text for text in self._product.texts()):
            self.reached.set()
            self.go_on.wait(120)


def test_the_journal_is_written_before_anything_is_sent(product, judge):
    journalled = []

    def look(request):
        if request.method == "POST":
            last = journals()[0].read_text().splitlines()[-1]
            journalled.append('"busy"' in last and request.body["user"] in last)

    product.before = look
    write_case(product.url, judge, {"identity.per_trial": True}, items=1)
    run()
    assert journalled == [True] * 6


@pytest.mark.slow
def test_a_kill_then_cleanup_and_no_second_user_of_the_identity_meanwhile(product, judge, monkeypatch):
    product.remember("alice", "hers")
    monkeypatch.setenv("PRODUCT_URL", product.url)
    write_case("{env.PRODUCT_URL}", judge)
    hold = Hold(product)
    with started("run", "case", "--name", "r") as process:
        assert hold.reached.wait(120)
        assert "in use by another run" in command("run", "case", "--runs", "elsewhere", status=2).said
        assert "in use by another run" in command("cleanup", status=1).said
        process.kill()
    assert len(product.texts()) == 2
    product.before = lambda request: None

    with FakeProduct() as other:
        monkeypatch.setenv("PRODUCT_URL", other.url)
        assert "another address than in the test" in command("cleanup", status=1).said
        assert other.requests == []
    monkeypatch.setenv("PRODUCT_URL", product.url)
    Path("case").rename("moved")
    assert "case: clean." in command("cleanup").stdout
    assert (product.texts(), product.texts("conversations"), journals()) == (["hers"], [], [])
    assert "Nothing to clean up" in command("cleanup").stdout


@pytest.mark.slow
@pytest.mark.parametrize("twice", [False, True])
def test_ctrl_c_cleans_up_unless_it_comes_twice_and_the_run_resumes(product, judge, twice):
    write_case(product.url, judge)
    hold = Hold(product)
    with started("run", "case", "--name", "r") as process:
        assert hold.reached.wait(120)
        process.send_signal(signal.SIGINT)
        wait_until(lambda: "Ctrl-C again" in Path("started.log").read_text())
        process.send_signal(signal.SIGINT) if twice else hold.go_on.set()
        assert process.wait(120) == 130
    assert bool(product.texts()) == bool(journals()) == twice
    assert ("halo cleanup" in Path("started.log").read_text()) == twice
    product.before = lambda request: None
    assert ("Cleaning up after an earlier test" in run().said) == twice
    assert (len(outcomes_of()), product.texts()) == (6, [])


@pytest.mark.slow
def test_an_unanswered_message_keeps_a_trials_identity_in_the_journal(product, judge):
    write_case(product.url, judge, {"identity.per_trial": True})
    hold = Hold(product)
    with started("run", "case", "--name", "r") as process:
        assert hold.reached.wait(120)
        process.kill()
    assert "run `halo cleanup` again" in command("cleanup").said
    assert product.texts() == []
    product.remember(product.sent()[-1].body["user"], "written long after the kill")
    command("cleanup")
    assert product.texts() == []


def test_an_outage_of_the_list_stops_the_run_and_keeps_the_journal(product, judge, monkeypatch):
    monkeypatch.setattr("halo_cli.subjects.boundary.over_http.PAUSES", (0,))
    product.before = lambda request: request.method == "GET" and product.texts() and (503, b"down")
    write_case(product.url, judge)
    assert "Run `halo cleanup`" in run(status=1).said
    assert "answered 503" in command("cleanup", status=1).said
    product.before = lambda request: None
    command("cleanup")
    assert product.texts() == []


@pytest.mark.parametrize(
    ("line", "said"), [("not json", "is damaged"), ('{"event": "begin", "format": 2}', "has format 2")]
)
def test_a_journal_that_cannot_be_read_is_left_alone(line, said):
    Path("runs/.cleanup").mkdir(parents=True)
    Path("runs/.cleanup/a.jsonl").write_text(line + "\n")
    assert said in command("cleanup", status=1).said
    assert journals()
