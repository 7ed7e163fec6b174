"""The quick encoder of an observed process stores just what the general one would."""

import hashlib
import json

import pytest

from halo_plugin.language.secrets import HIDDEN
from halo_plugin.spans.digests import Digester
from halo_plugin.spans.encoder import SpanEncoder
from halo_plugin.spans.lines import LINE_BYTES, TRUNCATED, line_of
from halo_plugin.spans.tracing import Recorder

RESOURCE = {"service.name": 'the "agent"', "api_key": "sesame1"}
ATTRIBUTES = {
    "none": {},
    "unset": {"a": None, "b": 1, "c": None},
    "plain": {"session.id": "chat", "n": -3, "share": 0.5, "cut": True, "empty": ""},
    "escapes": {'a "name"\n': 1, "b\\": "word", "text": 'say "é"\n\\ \x00 \u2028', "han": "记忆"},
    "half a character": {"text": "a\ud83d"},
    "collections": {"nodes": ("a", "b"), "list": [1, [2]], "mapping": {"password": "sesame1"}},
    "no strict JSON": {"score": float("nan"), "data": b"\xff", "thing": object()},
    "secret names": {"api_key": "sesame1", "password": 1234, "gen_ai.usage.input_tokens": 5},
    "secret text": {"session.id": "postgres://ada:sesame1@db/x", "words": ("--api-key", "sesame1")},
    "long": {"halo.value": "api_key=sesame1 " + "word " * 1000},
}


def span_with(attributes, name="step", parent=None):
    span = Recorder(lambda row: None, agent="").start(name, dict(attributes), parent=parent)
    span.end()
    return span


@pytest.mark.parametrize("attributes", ATTRIBUTES.values(), ids=ATTRIBUTES)
def test_a_line_is_the_general_one_the_first_time_and_again(attributes):
    encoder = SpanEncoder(RESOURCE)
    root = span_with(attributes)
    child = span_with(attributes, name='node "a" token=sesame1', parent=root.context)
    child.kind, child.links = "client", [(root.context, "identity"), (child.context, "content")]
    failed = span_with(attributes)
    failed.set_error("password=sesame1")
    for span in (root, child, child, failed):
        line = encoder.line(span)
        assert json.loads(line) == json.loads(line_of(encoder.row(span)))
        assert line.index(b"\n") == len(line) - 1
        assert b"sesame1" not in line
    assert json.loads(line)["resource"] == {"service.name": 'the "agent"', "api_key": HIDDEN}


def test_a_span_that_is_too_large_is_shortened():
    line = SpanEncoder(RESOURCE).line(span_with({"halo.value": "a" * LINE_BYTES}))
    assert len(line) < LINE_BYTES
    assert json.loads(line)["attributes"][TRUNCATED]


def test_more_values_than_are_cached_are_all_right():
    encoder = SpanEncoder(RESOURCE)
    lines = [encoder.line(span_with({"n": number % 700})) for number in range(2000)]
    assert [json.loads(line)["attributes"]["n"] for line in lines] == [n % 700 for n in range(2000)]


def test_a_digest_is_the_one_that_stored_traces_hold():
    stored = hashlib.blake2b("é?".encode(), digest_size=16, key=b"key")
    digester = Digester(b"key")
    assert [digester.of_text("é\ud83d"), digester.as_bytes("é?")] == [stored.hexdigest(), stored.digest()]
