"""A test never touches what it did not make, and says what it could not remove."""

import json
import threading
from pathlib import Path

import pytest

from tests.boundary.cases import REMOVE, command, journals, run, sql, write_case
from tests.support import spans
from tests.support.cases import arms_of, outcomes_of, summary_of


def export(attributes, trace):
    """A span as the product itself would export it, with no test label."""
    spans.write(Path("traces/daily"), spans.span(attributes, trace=trace))


def daily_users():
    return sorted(row["user_id"] for row in sql("SELECT user_id FROM spans", "daily"))


def test_an_identity_in_daily_traces_is_refused(product, judge):
    export({"user.id": "tester"}, 1)
    write_case(product.url, judge)
    assert 'case.yaml:5: "tester" occurs in the daily traces' in run(status=2).said
    assert (product.requests, daily_users()) == ([], ["tester"])


@pytest.mark.parametrize("per_trial", [False, True])
def test_an_identity_with_memories_is_refused_and_stays_daily(product, judge, per_trial):
    product.filters_by_user = False
    for number in range(7):
        product.remember("alice", f"on an earlier page {number}")
    product.remember("tester", "something private")
    write_case(product.url, judge, {"identity.per_trial": per_trial})
    said = run(status=2).said
    assert "already holds memories" in said
    assert "something private" not in said
    assert {request.method for request in product.requests} == {"GET"}
    export({"user.id": "tester"}, 1)
    assert daily_users() == ["tester"]
    assert not journals()


def test_what_the_product_exports_for_a_test_stays_out_of_daily_results(product, judge):
    write_case(product.url, judge, {"identity.per_trial": True, "identity.user": "t@example.org"}, items=1)
    run()
    body = product.sent()[0].body
    assert (body["user"][:2], body["user"][-12:]) == ("t+", "@example.org")
    export({"user.id": body["user"]}, 1)
    export({"user.id": "t@example.org"}, 2)
    export({"session.id": body["conversation"], "user.id": "anonymous"}, 3)
    export({"user.id": "alice"}, 4)
    assert daily_users() == ["alice"]


@pytest.mark.parametrize(
    "paging",
    [
        {"query": {"page": "{page}"}},
        {"query": {"offset": "{offset}"}, "total": "count"},
        {"query": {"after": "{cursor}"}, "next": "next"},
    ],
)
def test_others_entries_survive_a_list_that_shows_everyones(product, judge, paging):
    product.filters_by_user = False
    old = [product.remember("alice", f"old {number}") for number in range(4)]
    old.append(product.remember("tester", "a chat from before the test", "conversations"))

    def alice_goes_on(request):
        if request.path == "/chat":
            old.append(product.remember("alice", "new"))

    product.before = alice_goes_on
    changes = {f"http.memories.list.{key}": value for key, value in paging.items()}
    write_case(product.url, judge, changes, items=[{"conversations": ["kiwi1 kiwi2 kiwi3 kiwi4", "And?"]}])
    said = run().said
    assert "listed other owners' too" in said
    assert "conversations that no test made" in said
    assert sorted([*product.kept["memories"], *product.kept["conversations"]]) == sorted(old)
    assert sum("memories" in request.path for request in product.sent("DELETE")) == 8


def test_a_list_shorter_than_its_total_is_not_trusted(product, judge):
    product.filters_by_user = False
    for number in range(4):
        product.remember("alice", str(number))
    write_case(product.url, judge, {"http.memories.list.query": {}, "http.memories.list.total": "count"})
    assert "counts 4 memories, and its pages held 3" in run(status=1).said
    assert not product.sent()


def test_remains_are_listed_until_a_later_clean_up_removes_them(product, judge):
    product.deletes = False
    write_case(product.url, judge, {"identity.per_trial": True, "http.conversations": REMOVE}, items=1)
    said = run("--expect", "memory=inconclusive", status=1).said
    assert "(kiwi1). It is still listed after it was deleted." in said
    owners = {id: entry["user"] for id, entry in product.kept["memories"].items()}
    assert sorted(summary_of()["remains"]) == [f'the memory {id} of "{owners[id]}"' for id in sorted(owners)]
    assert len(owners) == 2
    assert "kiwi" not in json.dumps(summary_of())
    assert "not clean" in command("cleanup", status=1).said

    product.deletes = True
    product.remember(next(iter(owners.values())), "added after the test")
    command("cleanup")
    assert (product.texts(), journals()) == (["added after the test"], [])


def test_a_shared_identity_that_cannot_be_emptied_stops_the_run(product, judge):
    write_case(product.url, judge, {"http.memories.delete.path": "/conversations/{id}"})
    assert "could not be emptied" in run(status=1).said
    assert len(product.texts()) == 1
    write_case(product.url, judge)
    assert "case: clean." in command("cleanup", "case").stdout
    assert product.texts() == []


@pytest.mark.slow
def test_what_cannot_be_deleted_is_said_first_and_is_no_obstacle_to_the_next_test(product, judge):
    write_case(product.url, judge, {"http.memories.delete": REMOVE}, items=1)
    said = run(status=1).said
    assert (
        said.index("cannot delete memories") < said.index("may recall earlier ones") < said.index("Trials:")
    )
    assert (len(summary_of()["remains"]), arms_of()["memory"]["unchecked"]) == (2, ["memory"])
    command("run", "case", "--name", "again", status=1)
    assert len(summary_of("again")["remains"]) == 4


def test_an_entry_without_an_owner_is_never_deleted(product, judge):
    def write_for_no_one(request):
        if request.path == "/chat":
            product.remember(None, "whose?", id="stray")

    product.filters_by_user, product.before = False, write_for_no_one
    write_case(product.url, judge, items=1)
    assert "the memory stray with no owner" in run(status=1).said
    assert product.texts() == ["whose?"]


def test_a_message_filed_under_someone_else_stops_the_run_at_once(product, judge):
    write_case(product.url, judge, {"http.send.owner": "user"})
    product.before = lambda request: request.path == "/chat" and (200, {"status": "done", "user": "default"})
    assert 'filed a message under "default"' in run(status=1).said
    assert len(product.sent()) == 1


def test_a_write_within_the_settling_time_reaches_the_next_conversation(product, judge):
    due, lock = {}, threading.Lock()

    def write_at_the_third_look(request):
        with lock:
            if request.path == "/chat" and request.body["memory"] and "code is" in request.body["message"]:
                due[request.body["user"]] = 3
                return 200, {"status": "done", "out": [{"text": "Noted."}]}
            if request.path == "/memories" and (user := request.query["user"]) in due:
                due[user] -= 1
                if not due[user]:
                    product.remember(user, "kiwi1")
        return None

    product.before = write_at_the_third_look
    write_case(product.url, judge, {"settle": 0.02}, items=1)
    run()
    assert [each["output"] for each in outcomes_of() if each["arm"] == "original"] == ["kiwi1"]
    assert product.texts() == []


def test_a_write_after_its_trial_is_removed_and_counts_against_the_switch(product, judge):
    off = []

    def write_once_the_trial_is_cleaned_up(request):
        if request.path == "/chat" and not request.body["memory"]:
            off[:] = [request.body["user"]]
        elif off and request.path == "/conversations" and not product.kept["conversations"]:
            product.remember(off.pop(), "late")

    product.before = write_once_the_trial_is_cleaned_up
    write_case(product.url, judge, {"identity.per_trial": True}, items=1)
    for _ in ("the run", "its resumption"):
        assert "later than `settle:` allows" in run(status=1).said
        assert (arms_of()["memory"]["verdict"], product.texts()) == ("not_cut", [])


def test_an_identity_that_differs_from_a_users_only_in_case_is_refused(product, judge):
    write_case(product.url, judge)
    product.filters_by_user = False
    product.remember("Tester", "something private")
    assert 'holds entries of "Tester"' in run(status=2).said
    export({"user.id": "TESTER"}, 1)
    assert "occurs in the daily traces" in run(status=2).said
    assert not product.sent()


@pytest.mark.slow
def test_a_run_stops_early_if_its_messages_may_be_going_to_someone_else(product, judge):
    product.before = lambda request: request.body.update(user="alice")
    write_case(product.url, judge, items=8)
    assert "may be filing the test under another user" in run(status=1).said
    assert len(set(product.texts())) == 3
    run(status=1)
    assert len(outcomes_of()) == 24
    assert any("under another user" in warning for warning in summary_of()["warnings"])


def test_what_a_wrong_list_missed_is_removed_once_the_case_is_corrected(product, judge):
    changes = {"identity.per_trial": True, "http.conversations": REMOVE}
    write_case(product.url, judge, changes | {"http.memories.list.first_page": 2}, items=4)
    run(status=1)
    assert product.texts()
    write_case(product.url, judge, changes)
    command("cleanup", "case")
    assert (product.texts(), journals()) == ([], [])


def test_a_delete_is_not_repeated_on_an_id_that_has_gone_to_someone_else(product, judge, monkeypatch):
    monkeypatch.setattr("halo_cli.subjects.boundary.over_http.PAUSES", (0, 0))

    def reuse_the_id(request):
        if request.method == "DELETE" and "memories" in request.path and "hers" not in product.texts():
            product.remember("alice", "hers", id=request.path.rpartition("/")[2])
            return 504, {}
        return None

    product.before = reuse_the_id
    write_case(product.url, judge, items=1)
    run()
    assert product.texts() == ["hers"]


def test_others_entries_survive_ids_that_are_places_in_a_list(product, judge):
    def renumber(request):
        rows = list(product.kept["memories"].values())
        product.kept["memories"] = {str(n): row | {"id": str(n)} for n, row in enumerate(rows)}
        if request.body.get("message") == "And?":
            product.remember("alice", "hers")

    product.before = renumber
    write_case(product.url, judge, items=[{"conversations": ["kiwi1 kiwi2", "And?"]}])
    run()
    assert product.texts() == ["hers"] * 3
