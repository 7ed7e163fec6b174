import gzip
import json
from pathlib import Path

import pytest

from halo_cli.store.compact import compact
from tests.support.otlp import otlp_json
from tests.support.spans import select, span

FIRST, SECOND = span({"said": "hello"}, name="é中\u2028"), span(name="two")
ONE = otlp_json(FIRST, SECOND)
LINES = [json.dumps(otlp_json(row), ensure_ascii=False) for row in (FIRST, SECOND)]
FORMS = {
    "one request": json.dumps(ONE).encode(),
    "indented": json.dumps(ONE, indent=2).encode(),
    "lines": "\n".join(LINES).encode(),
    "windows lines": ("\ufeff" + "\r\n\r\n".join(LINES) + "\r\n").encode(),
    "utf-16": "\n".join(LINES).encode("utf-16"),
    "utf-16 without a mark": "\n".join(LINES).encode("utf-16-le"),
    "utf-32": "\n".join(LINES).encode("utf-32"),
    "gzipped utf-16": gzip.compress("\n".join(LINES).encode("utf-16")),
    "gzip": gzip.compress("\n".join(LINES).encode()),
    "list": ("[\n" + ",\n".join(LINES) + "\n]").encode(),
    "files joined": "".join(json.dumps(json.loads(line), indent=1) for line in LINES).encode(),
    "snake case": json.dumps(ONE)
    .replace("resourceSpans", "resource_spans")
    .replace("nId", "n_id")
    .encode()
    .replace(b"parentSpan_id", b"parent_span_id"),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_spans_once(traces, halo, form):
    Path("spans").write_bytes(FORMS[form])
    assert halo("import", "spans", "spans").stdout == "spans: 2 spans, 2 daily, 0 test\n" * 2
    assert select(traces, "SELECT name FROM spans ORDER BY start_time") == [FIRST["name"], "two"]


def test_standard_input(traces, halo):
    halo("import", "-", input="\n".join(LINES))
    assert select(traces, "SELECT count(*) FROM spans") == [2]


def test_bad_lines_are_named_and_cost_only_themselves(traces, halo):
    bad_id = json.dumps(otlp_json(span(span_id="xyz")))
    Path("a.jsonl").write_text("\n".join([LINES[0][:50], LINES[0], bad_id, '{"name": 1}', LINES[1]]))
    said = halo("import", "missing.json", "a.jsonl", status=2).stderr
    for expected in (
        "missing.json: It cannot be read",
        "a.jsonl:1: This is not JSON",
        "a.jsonl:3: 1 of",
        "a.jsonl:4:",
    ):
        assert expected in said
    assert select(traces, "SELECT count(*) FROM spans") == [2]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "holds no spans"),
        (b'{"resourceSpans": []}', "holds no spans"),
        (b'{\n"resourceSpans": [\n oops]}', "bad:3: This is not JSON"),
        (b'{"resourceSpans": 5}', "not OTLP JSON"),
        (b"\n\xc8\x01\n\xff", "not UTF-8"),
        (FORMS["gzip"][:30], "cannot be read"),
        (b"[" * 100_000, "nested too deeply"),
    ],
    ids=range(7),
)
def test_a_file_that_is_not_otlp_json_is_refused(halo, data, message):
    Path("bad").write_bytes(data)
    assert message in halo("import", "bad", status=2).stderr


def test_importing_again_with_content_brings_the_text(traces, halo):
    Path("spans.json").write_text(json.dumps(ONE))
    said = "SELECT attributes->>'said' FROM spans ORDER BY start_time"
    assert "--content" in halo("import", "spans.json").stderr
    assert select(traces, said) == [None, None]
    halo("import", "--content", "spans.json")
    halo("import", "spans.json")
    assert select(traces, said) == ["hello", None]
    compact(traces, force=True)
    assert select(traces, said) == ["hello", None]
