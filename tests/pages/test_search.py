"""A search finds what people said or stored, and never the JSON that holds it."""

import json

import pytest

from halo_cli.store.engine import open_engine
from halo_cli.viewer.filters import read_filters
from halo_cli.viewer.marks import quote_around

SAID = 'Özlem &amp; Zoe\u0308 moved\nto Москва, and wrote {"password_hint": "bees"}.'
CALL = {"type": "tool_call", "name": "remember", "arguments": {"topic": "harbour"}}
PETS = "Fındık\u2019s σκύλος, İzmir"
SPANS = {
    "call": {
        "gen_ai.operation.name": "chat",
        "gen_ai.response.finish_reasons": ["stop"],
        "halo.session.kind": "daily",
        "llm.input_messages.0.message.role": "user",
        "gen_ai.input.messages": json.dumps([{"role": "user", "parts": [{"type": "text", "content": SAID}]}]),
        "gen_ai.output.messages": json.dumps(
            [{"role": "assistant", "parts": [CALL], "finish_reason": "stop"}]
        ),
        "halo.recorded.result": json.dumps(
            {"$halo": "record", "class": "a:Message", "value": {"name": None}}
        ),
    },
    "write": {
        "halo.value": json.dumps({"allergy": "Nüsse", "home": "Straße", "pet": PETS}, ensure_ascii=False)
    },
}


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    db = open_engine(tmp_path_factory.mktemp("traces"))
    insert = (
        "INSERT INTO store.empty (session_id, name, operation, channel, attributes) VALUES (?, ?, ?, ?, ?)"
    )
    db.execute(insert, ["call", "chat any", "chat", None, json.dumps(SPANS["call"])])
    db.execute(insert, ["write", "put", "upsert_memory", "S->M", json.dumps(SPANS["write"])])

    def search(query):
        condition = " AND ".join(read_filters({"q": query}).of_words())
        return [
            name for (name,) in db.execute(f"SELECT session_id FROM store.empty WHERE {condition}").fetchall()
        ]

    return search


@pytest.mark.parametrize("query", ["özlem", "МОСКВА", "ZOË", '"özlem & zoë moved to"', "password_hint"])
def test_what_was_said_is_found_and_marked_in_any_case_and_escaping(found, query):
    assert found(query) == ["call"]
    assert any(piece.marked for piece in quote_around(SAID, read_filters({"q": query}).words))


def test_a_tools_arguments_and_a_memorys_own_keys_are_found(found):
    assert found("harbour remember") == ["call"]
    assert found("allergy NÜSSE") == ["write"]


@pytest.mark.parametrize("query", ["STRASSE", "straße", "NÜßE"])
def test_a_sharp_s_and_a_double_s_find_each_other(found, query):
    assert found(query) == ["write"]


@pytest.mark.parametrize("query", ["FINDIK", "fındık's", "ΣΚΎΛΟΣ", "izmir", "İZMİR"])
def test_letters_that_are_typed_alike_find_each_other(found, query):
    assert found(query) == ["write"]
    assert any(piece.marked for piece in quote_around(PETS, [query]))


def test_the_json_around_it_is_not_found(found):
    words = [
        "son",
        "name",
        "role",
        "user",
        "assistant",
        "content",
        "text",
        "stop",
        "chat",
        "daily",
        "message",
    ]
    assert [word for word in [*words, "halo", "null", "value", "record"] if found(word)] == []
