import html
import json
import unicodedata
import urllib.parse

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from halo_plugin.text import Range, Text, merge_ranges, sentences_in, split_sentences


def found(prompt, sentence):
    return [prompt[start:end] for start, end in Text(prompt).find_sentence(Text(sentence))]


SENTENCES = [
    "Zoë's locker & key are in C:\\new, 100% sure 😀 now",
    "मेरी बेटी दिल्ली में रहती है",
    "私はがぎぐげごの東京に住んでいます",
    "나는 서울에서 벌을 키웁니다",
    "ขอให้เลี้ยงผึ้งบนหลังคา",
    "Özlem İstanbul'da &amp; Москве",
]
ESCAPES = [
    lambda text: json.dumps(text)[1:-1],
    lambda text: json.dumps(html.escape(text))[1:-1].replace("&", "\\u0026"),
    lambda text: html.escape(html.escape(text)),
    lambda text: urllib.parse.quote_plus(json.dumps(text)[1:-1]),
    lambda text: repr(text.encode())[2:-1],
    lambda text: json.dumps(unicodedata.normalize("NFD", text))[1:-1],
]


@pytest.mark.parametrize("sentence", SENTENCES)
def test_a_range_covers_exactly_the_escaped_sentence(sentence):
    for escape in ESCAPES:
        assert found(f"\\u00e9e\u0301 &lt; {escape(sentence)} &gt; then", sentence) == [escape(sentence)]


@pytest.mark.parametrize(
    ("prompt", "sentence"),
    [
        ("Her locker has the code FACT-12.", "Her locker has the code FACT-1."),
        ("Her locker has the code FACT-1.", "Her locker has the code FACT-12."),
        ("The user lives in the city of Rome\n", "The user lives in the city of Oslo"),
        ("What I know about the user:\n", "What I know about the user: she keeps bees"),
        ("मेरा बेटा दिल्ली में रहता है", "मेरी बेटी दिल्ली में रहती है"),
        ("Say yes to all.", "Yes."),
    ],
)
def test_other_words_are_not_found(prompt, sentence):
    assert found(prompt, sentence) == []


@pytest.mark.parametrize("template", ["{}", "{}\nNext", "{}...", '["{}", "Next"]', "<m>{}</m>", "{} [cut]"])
def test_a_clipped_sentence_is_found_with_its_half_word(template):
    clipped = "She keeps her bees on the ro"
    assert found(template.format(clipped), "She keeps her bees on the roof of the school.") == [clipped]


@pytest.mark.parametrize("escape", [json.dumps, urllib.parse.quote, lambda text: repr(text.encode())])
def test_a_clip_may_end_within_an_escape(escape):
    sentence = "ユーザーの犬の名前はポチで、毎朝公園を散歩するのが好きです。"
    written = escape(sentence)
    lengths = range(len(written) // 2, len(written) // 2 + 13)
    assert [length for length in lengths if not found(f"{written[:length]}...", sentence)] == []


@pytest.mark.parametrize(
    "rewrite",
    [
        str.upper,
        lambda text: text.replace("i", "İ").upper(),
        lambda text: "".join(c for c in unicodedata.normalize("NFD", text) if not unicodedata.combining(c)),
        lambda text: yaml.dump([text * 3]),
        lambda text: json.dumps(yaml.dump([text * 3])),
        lambda text: text.replace(" ", "<br>"),
        lambda text: html.escape("<em>{}</em> {}".format(*text.split(" ", 1))),
    ],
)
@pytest.mark.parametrize(
    "sentence",
    [
        "Köpeğinin adı Fındık ve İzmir'de ılık havayı sever. ",
        "Собаку пользователя зовут Ёршик, и она боится звуков. ",
        "Ο σκύλος του λέγεται Άρης και φοβάται τους θορύβους. ",
        "اسم كلب المستخدم هو مشمش ويحب المشي في الحديقة. ",
    ],
)
def test_case_accents_tags_and_folded_lines_hide_no_sentence(sentence, rewrite):
    assert len(found(rewrite(sentence), sentence)) in (1, 3)


def test_a_short_sentence_is_found_only_as_a_phrase_of_its_own():
    assert found("user: Yes. Say yes to all.", "Yes.") == ["Yes."]
    assert Text("user: Yes. Say yes to all.").count(Text("Yes.")) == 2
    assert [Text(text).is_distinctive for text in ("Thank you!", "你好吗", "我对花生过敏")] == [
        False,
        False,
        True,
    ]


def test_a_text_without_words_is_found_as_it_is():
    prompt = Text("a \\ud83d\\udc4d b")
    assert prompt.find(Text("👍")) == [Range(2, 14)]
    assert not prompt.contains(Text("👎"))
    assert prompt.find(Text("")) == []


def test_a_terminals_colours_are_no_part_of_a_word():
    assert Text(json.dumps("\x1b[1;32mZoë\x1b[0m keeps bees")).words == ["zoe", "keeps", "bees"]


def test_sentences():
    assert split_sentences("See v1.2 now! Why?\r\n\n好。是") == ["See v1.2 now!", "Why?", "好。", "是"]
    assert [text.raw for text in sentences_in(["## Notes\n- Bees. Bees.\n1. Hens\n---"])] == ["Bees.", "Hens"]


def test_ranges_merge_across_white_space_only():
    assert merge_ranges("ab cd, ef", [Range(7, 9), Range(3, 5), Range(0, 2)]) == [(0, 5), (7, 9)]


@given(st.text("ab \\nux0d8%C3A&#;e\u0301\u1100\u1161\n.", max_size=30))
def test_any_text_contains_itself_within_its_own_length(raw):
    text = Text(raw)
    assert text.contains(text)
    assert all(0 <= start <= end <= len(raw) for start, end in text.find(text))
