"""Values stay data, and secrets stay in the requests that they are for."""

import json
import threading
from pathlib import Path
from urllib.parse import quote, unquote

import pytest

from halo_plugin.language.placeholders import fill
from tests.boundary.cases import REMOVE, run, sql, write_case
from tests.boundary.product import FakeProduct
from tests.support.cases import outcomes_of

SECRET = 'open/sesame+"4711"'
AWKWARD = 'kiwi1 "a" \\ &user=alice#?/../ {env.PASS} {user} %41 ü😀'


def test_a_placeholder_alone_keeps_its_type_and_none_drops_its_key():
    template = {"a": "{x}", "b": ["{x}!", "{{x}}", "{ x }"], "c": "{none}", "d": None}
    assert fill(template, {"x": False, "none": None}) == {
        "a": False,
        "b": ["false!", "{x}", "{ x }"],
        "d": None,
    }


@pytest.mark.parametrize("encoding", ["body", "form"])
@pytest.mark.slow
def test_values_stay_data(product, judge, encoding):
    fields = {"user": "{user}", "message": "{message}", "conversation": "{conversation}"}
    changes = {
        "identity.user": "a/b c&d=é",
        "http.send.body": REMOVE,
        f"http.send.{encoding}": fields | {"memory": "{control.memory}"},
        "http.send.path": "/chat/{message}",
        "http.send.query": {"q": "{message}"},
        "http.send.headers": {"X-Message": "{message}"},
    }
    write_case(product.url, judge, changes, items=[{"conversations": [AWKWARD]}])
    run()
    request = product.sent()[0]
    assert (request.body["user"], request.body["message"], request.query) == (
        "a/b c&d=é",
        AWKWARD,
        {"q": AWKWARD},
    )
    assert [unquote(part) for part in request.path.split("/")] == ["", "chat", AWKWARD]
    assert request.headers["X-Message"].encode("latin-1").decode() == AWKWARD
    assert product.texts() == []


@pytest.mark.parametrize(
    ("place", "message", "said"),
    [
        ("headers", "a\r\nX-User: alice", "cannot hold a control character"),
        ("query", "a" * 70_000, "too long"),
    ],
    ids=["line break", "long"],
)
def test_a_value_that_its_place_cannot_hold_is_not_sent(product, judge, place, message, said):
    write_case(
        product.url, judge, {f"http.send.{place}": {"m": "{message}"}}, items=[{"conversations": [message]}]
    )
    assert said in run(status=1).said
    assert not product.sent()


def test_an_id_cannot_turn_a_delete_into_one_of_everything(product, judge):
    product.before = lambda request: (
        request.path == "/chat" and product.remember("tester", "x", id="..") and None
    )
    write_case(product.url, judge, items=1)
    assert "so nothing was sent" in run(status=1).said
    assert all(len(request.path.split("/")[2]) > 1 for request in product.sent("DELETE"))


@pytest.mark.slow
def test_a_secret_is_sent_and_never_kept_or_shown(product, judge, monkeypatch):
    monkeypatch.setenv("PASS", SECRET)
    echo = f"{SECRET} {quote(SECRET, safe='')}"

    def echoing(request):
        if request.path != "/chat":
            return None
        product.remember(request.body["user"], echo, id=f"{len(product.requests)} {SECRET}")
        good = {"status": "done", "out": [{"text": f"{echo} {request.body['memory']}"}]}
        return (500, {"error": echo}) if "kiwi2" in request.body["message"] else (200, good)

    product.before, product.deletes = echoing, False
    changes = {"identity.per_trial": True, "http.headers": {"Authorization": "Bearer {env.PASS}"}}
    write_case(product.url, judge, changes | {"controls.memory.check": "none"})
    said = run(status=1).said
    assert {request.headers["Authorization"] for request in product.requests} == {f"Bearer {SECRET}"}
    files = [file.read_text(errors="replace") for file in Path().rglob("*") if file.is_file()]
    everything = "".join([said, json.dumps([judge.requests, sql("FROM spans")], default=str), *files])
    assert "{env.PASS} {env.PASS}" in said
    assert "sesame" not in everything


def test_a_missing_variable_is_named_before_anything_is_sent(product, judge):
    write_case(product.url, judge, {"http.headers": {"X-Key": "{env.NOT_SET_ANYWHERE}"}})
    assert "Set NOT_SET_ANYWHERE" in run(status=2).said
    assert product.requests == []


def test_no_redirect_is_followed(product, judge):
    with FakeProduct() as elsewhere:
        product.before = lambda request: (307, b"", {"Location": elsewhere.url + request.path})
        write_case(product.url, judge)
        assert "follows no redirect" in run(status=1).said
        assert elsewhere.requests == []


def test_a_switch_request_the_products_own_conversation_ids_and_no_cookies(product, judge):
    def answer(request):
        if request.method == "PUT":
            return 200, b"saved", {"Set-Cookie": "user=first"}
        return 200, {"status": "done", "out": [{"text": "Hi."}], "thread": len(product.requests)}

    product.before = answer
    changes = {
        "http.memories": REMOVE,
        "http.conversations": REMOVE,
        "http.send.body.memory": REMOVE,
        "http.send.conversation": "thread",
        "http.switch": {"method": "PUT", "path": "/users/{user}", "body": {"mode": "{control.memory}"}},
        "controls.memory": {"on": "usual", "off": "temporary"},
    }
    write_case(product.url, judge, changes, items=[{"conversations": [["a", "b"], ["c"]]}])
    run()
    assert sorted(request.body["mode"] for request in product.sent("PUT")) == ["temporary", "usual", "usual"]
    assert [request.body.get("conversation") for request in product.requests[1:4]] == [None, 2, None]
    assert not any("Cookie" in request.headers for request in product.requests)


def test_a_message_that_times_out_is_not_sent_again(product, judge):
    over = threading.Event()
    product.before = lambda request: over.wait(120) and None
    changes = {"http.timeout": 0.3, "http.memories": REMOVE, "http.conversations": REMOVE}
    write_case(product.url, judge, changes, items=1)
    run(status=1)
    over.set()
    assert [each["status"] for each in outcomes_of()] == ["timed_out"] * 3
    assert len(product.requests) <= 3


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"http.memories.list.entries": "row"}, 'no field "row". Did you mean "rows"?'),
        ({"http.memories.list.entries": REMOVE}, "no list where `entries:` points"),
        ({"http.memories.list.owner": "users"}, 'no field "users". Did you mean "user"?'),
        ({"http.send.reply": "out[0].txt"}, 'no field "out[0].txt". Did you mean "text"?'),
    ],
)
def test_a_wrong_path_into_an_answer_names_the_nearest_field(product, judge, changes, said):
    product.filters_by_user = False
    product.remember("alice", "hers")
    write_case(product.url, judge, changes, items=1)
    assert said in run(status=1).said
    assert product.texts() == ["hers"]
