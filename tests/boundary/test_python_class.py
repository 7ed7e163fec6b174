"""A product reached by the class that the manual shows."""

import re
import sys
from pathlib import Path

import pytest

from tests.boundary.cases import REMOVE, command, run, write_case
from tests.support.cases import arms_of, outcomes_of

MANUAL = (Path(__file__).parents[2] / "docs" / "boundary-tests.md").read_text()
CLASS = re.search(r"```python\n(.*?)```", MANUAL, re.DOTALL)[1]


@pytest.fixture
def write(product, judge, monkeypatch):
    def write(source=CLASS, **options):
        write_case(product.url, judge, {"http": REMOVE, "python": "product:Chat"}, **options)
        Path("case/product.py").write_text(source)

    monkeypatch.setenv("CHAT_URL", product.url)
    monkeypatch.setenv("CHAT_TOKEN", "open-sesame")
    monkeypatch.setattr("sys.path", sys.path[:])
    return write


@pytest.mark.slow
def test_memory_matters_and_only_the_tests_entries_go(product, write):
    product.filters_by_user = False
    product.remember("alice", "hers")
    write(items=6)
    assert "cannot list conversations" in run().said
    assert (arms_of()["memory"]["verdict"], product.texts()) == ("matters", ["hers"])
    write(CLASS + "# changed\n", items=6)
    assert "the file product.py" in run(status=2).said


def test_cleanup_loads_the_class_again(product, write):
    product.deletes = False
    write()
    run(status=1)
    product.deletes = True
    command("cleanup")
    assert product.texts() == []


def test_an_exception_fails_its_trial_and_shows_no_secret(write):
    write("import os\nclass Chat:\n def send(s, u, c, m, k):\n  raise OSError(os.environ['CHAT_TOKEN'])\n")
    assert "product.py:4: OSError: {env.CHAT_TOKEN}" in run(status=1).said
    assert {each["status"] for each in outcomes_of()} == {"crashed"}


@pytest.mark.parametrize(
    ("source", "status", "said"),
    [
        ("class Chats: pass", 2, 'no class "Chat". Did you mean "Chats"?'),
        ("import not_installed", 2, "No module named 'not_installed'"),
        ("class Chat:\n def send(self, message): pass", 2, "needs `def send(self, user, conversation,"),
        ("class Chat:\n async def send(s, u, c, m, k): pass", 2, "needs `def send("),
        ("class Chat:\n def send(s, u, c, m, k): pass", 1, "must return a text"),
        (CLASS + "Chat.list_memories = lambda self, user: [{'id': 1}]", 1, 'an "id" and an "owner"'),
    ],
)
def test_a_mistake_in_the_class(write, source, status, said):
    write(source, items=1)
    assert said in run(status=status).said


@pytest.mark.parametrize("owner", [None, ""])
def test_a_memory_with_no_owner_may_be_the_identitys(write, owner):
    write(CLASS + f"Chat.list_memories = lambda self, user: [{{'id': 1, 'owner': {owner!r}}}]", items=1)
    assert "some name no owner" in run(status=2).said


def test_a_class_that_always_raises_stops_the_run_early(write):
    write("class Chat:\n def send(s, u, c, m, k):\n  raise OSError('closed')\n", items=12)
    assert "every uncut trial of the first 5 items failed" in run(status=1).said
    assert len({outcome["item"] for outcome in outcomes_of()}) < 12
