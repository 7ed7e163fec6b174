import json

import pytest

from halo_cli.report.html.evidence import read_evidence
from halo_cli.report.html.excerpts import excerpts, room_among
from tests.support.spans import span, write

RUN = {"halo.case": "demo", "halo.run": "first", "halo.session.kind": "test"}


def call(session, text):
    messages = json.dumps([{"role": "user", "parts": [{"type": "text", "content": text}]}])
    asked = {"gen_ai.operation.name": "chat", "gen_ai.input.messages": messages, "halo.request.digest": text}
    return span({**RUN, "session.id": session, **asked})


@pytest.mark.parametrize(
    ("original", "cut", "calls", "texts"),
    [
        ("abc", "axy", [2, 2], ("[user]\nb", "[user]\nx")),
        ("abc", "bax", [3, 3], ("[user]\nc", "[user]\nx")),
        ("ab", "a", [2, None], ("[user]\nb", "")),
        ("a", "aa", [None, 2], ("", "[user]\na")),
        ("ab", "ba", None, None),
    ],
)
def test_the_first_prompt_that_the_other_trial_never_sent(tmp_path, original, cut, calls, texts):
    write(tmp_path / "test", *(call("o", text) for text in original), *(call("c", text) for text in cut))
    prompt = read_evidence(tmp_path, "demo", "first", {"c": "o"})["c"]["prompt"]
    assert prompt == ({"calls": calls, "texts": texts} if calls else None)


def test_only_so_many_cut_crossings_are_kept(tmp_path):
    cut = {"session.id": "c", "halo.site": "notes", "halo.cut": "empty", "halo.cut.changed": True}
    rows = [
        span({**RUN, **cut, "halo.occurrence": n, "halo.cut.withheld": ["a", f"b{n}"]}) for n in range(1, 31)
    ]
    write(tmp_path / "test", call("o", "a"), *rows)
    evidence = read_evidence(tmp_path, "demo", "first", {"c": "o"})["c"]
    assert (len(evidence["withheld"]), evidence["note"]) == (20, "Not shown: 10 more cut crossings.")
    assert evidence["withheld"][1] == {"site": "notes#2", "how": "empty", "changed": True, "text": "a\nb2"}


def test_an_excerpt_keeps_the_difference_and_says_what_it_leaves_out():
    one, other = excerpts("a" * 5000 + "X" + "b" * 5000, "a" * 5000 + "Y", 8)
    assert one == "[4,998 characters left out] …aaXbbbbb… [4,995 characters left out]"
    assert other == "[4,998 characters left out] …aaY"


def test_outputs_are_shortened_only_when_all_together_are_too_much():
    assert room_among([100] * 10_000 + [1_000_000]) == 1_000_000
    assert room_among([100_000] * 10_000) < 2_000


def test_a_record_that_was_withheld_keeps_its_keys_and_numbers(tmp_path):
    cut = {
        **RUN,
        "session.id": "c",
        "halo.cut": "empty",
        "halo.cut.changed": True,
        "halo.cut.withheld": ["Bees."],
    }
    item = {"$halo": "record", "value": {"key": "a", "value": {"hives": 3}}}
    values = ["Bees.", "[Bees.", '["Bees."]', '{"hives": 3}']
    reads = {"get": item, "search": [item]}
    write(
        tmp_path / "test",
        call("o", "a"),
        *(span(cut | {"halo.value": value}) for value in values),
        *(
            span(cut | {"halo.recorded.result": json.dumps(found)}, name=f"langgraph.store.{method}")
            for method, found in reads.items()
        ),
    )
    withheld = read_evidence(tmp_path, "demo", "first", {"c": "o"})["c"]["withheld"]
    assert [crossing["text"] for crossing in withheld] == [
        *["Bees."] * 3,
        "hives: 3",
        "hives: 3",
        "- hives: 3",
    ]
