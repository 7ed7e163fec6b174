import contextlib
import copy
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from halo_plugin.language.paths import Missing, find_field, parse_path
from halo_plugin.language.selectors import arm_name, parse_selectors
from halo_plugin.language.vocabulary import CHANNELS, STEPS

seeded = settings(derandomize=True, database=None, deadline=None)


@pytest.mark.parametrize("text", ["M->A + M->S", "M→A+M→S", "M2A + m2s", "m-a+m-s+M->A"])
def test_every_spelling_gives_one_name(text):
    assert arm_name(parse_selectors(text)) == "M->A+M->S"


@pytest.mark.parametrize(
    ("text", "message"),
    [("M-", "redirect"), ("notes#0", "counts from 1"), ("M->A#2", "only a site"), ("a+", "empty selector")],
)
def test_a_wrong_selector_is_explained(text, message):
    with pytest.raises(ValueError, match=message):
        parse_selectors(text)


selectors = st.sampled_from(CHANNELS + STEPS) | st.from_regex(
    r"site_[a-z.]{0,5}(#[1-9][0-9]?)?|span:[0-9a-f]{1,16}", fullmatch=True
)


@seeded
@given(st.lists(selectors, min_size=1, max_size=4, unique=True))
def test_an_arms_name_reads_back_as_its_selectors(parts):
    parsed = parse_selectors(" + ".join(parts))
    assert [str(selector) for selector in parsed] == parts
    assert parse_selectors(arm_name(parsed)) == parsed


@seeded
@given(st.text("MAS->2→+# spn:0a_\n", max_size=10))
def test_any_text_is_refused_or_gets_an_ascii_name(text):
    with contextlib.suppress(ValueError):
        name = arm_name(parse_selectors(text))
        assert name.isascii()
        assert not set(name) & set(" \n")


REPLY = {"choices": [{"text": "hi", "x-id": {"0": None}}]}


@pytest.mark.parametrize("path", ["choices.0.text", "choices[0].text", "choices.-1.text"])
def test_an_index_may_follow_a_dot(path):
    assert find_field(REPLY, path) == "hi"
    site_path = parse_path(f"return.{path}")
    assert site_path.find(REPLY) == ["hi"]
    assert site_path.put(REPLY, iter([""])) == {"choices": [{"text": "", "x-id": {"0": None}}]}


def test_a_json_field_may_have_any_name():
    assert find_field(REPLY, "choices.0.x-id.0") is None
    assert find_field(REPLY, "") is REPLY


@pytest.mark.parametrize("path", ["choices.1", "choices.count", "choices.0.text.upper", "choices.0.text.0"])
def test_a_missing_json_field_is_named(path):
    with pytest.raises(Missing, match=f'no field "{path}"'):
        find_field(REPLY, path)


trees = st.recursive(
    st.text(max_size=3),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text("ab .", max_size=3), inner, max_size=3)
    ),
    max_leaves=12,
)


@seeded
@given(trees, st.data())
def test_putting_at_a_path_changes_that_place_alone(tree, data):
    expected = holder = {"": copy.deepcopy(tree)}
    text, key = "return", ""
    while holder[key] and not isinstance(holder[key], str) and data.draw(st.booleans()):
        holder = holder[key]
        key = data.draw(st.sampled_from(list(holder) if isinstance(holder, dict) else range(len(holder))))
        text += f"[{json.dumps(key)}]"
    path, before = parse_path(text), copy.deepcopy(tree)
    assert path.find(tree) == [holder[key]]
    holder[key] = "NEW"
    assert path.put(tree, iter(["NEW"])) == expected[""]
    assert tree == before
