import html
import io
import re
import sys
from dataclasses import replace

import pytest
from markdown_it import MarkdownIt

from halo_cli.base.records import Arm, Trial
from halo_cli.base.wording import p_value
from halo_cli.report import markdown
from halo_cli.report.terminal import print_summary
from tests.judge.runs import LetterJudge, cut_at, outcomes_of, summary_of

GITHUB = MarkdownIt("commonmark").enable(["table", "strikethrough"])


@pytest.fixture
def printed(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.delenv("FORCE_COLOR", raising=False)

    def show(summary):
        print_summary(summary)
        return capsys.readouterr().out

    return show


@pytest.fixture(params=["terminal", "markdown"])
def said(request, printed):
    """What a reader sees of either report, as one line."""

    def read(summary):
        if request.param == "terminal":
            return " ".join(printed(summary).split())
        page = GITHUB.render(markdown.render(summary))
        return " ".join(html.unescape(re.sub("<[^>]*>", "", page)).split())

    return read


def test_two_paths_with_their_leaks(said):
    letters = {"M->A": ["S"] * 20, "M->S": ["S"] * 20, "M->A+M->S": ["O"] * 20}
    text = said(
        summary_of(letters, audits={"M->A": cut_at("notes", "scene"), "M->S": cut_at("scene", "notes")})
    )
    assert "M->A is negligible: the effect of cutting it is smaller than ±0.2." in text
    assert "withheld at notes still reached the model through scene in all 20 trials" in text
    assert "holds for the cut path alone" in text
    assert "M->A+M->S matters +1.00 +0.72, +1.00 <0.001 20/0/0" in text
    assert "M->A and M->S are redundant paths." in text
    assert "Either path alone was enough, as far as the judge can tell." in said(summary_of(letters))


def test_a_preference_on_few_inputs_is_no_verdict(said):
    text = said(summary_of({"a": ["OOO"] * 5 + ["TTT"], "b": ["TTT"] * 6}))
    assert (
        "a is inconclusive. The original was preferred on these 6 inputs (15 to 0, p < 0.001); too few"
        in text
    )
    assert re.search(r"About \d+ items would settle it", text)
    assert "matters" not in text


@pytest.mark.parametrize(
    ("word", "claim"),
    [
        ("OOOOOO", "On this input, cutting a made the output worse."),
        ("CCCCCC", "On this input, cutting a made the output better."),
        ("OOT", "On this input, cutting a is inconclusive."),
        ("SSS", "On this input, cutting a did not change the output."),
    ],
)
def test_one_item_speaks_only_of_that_input(said, word, claim):
    text = said(summary_of({"a": [word]}))
    assert claim in text
    assert not re.search("matters|harms|interval|would settle", text)


def test_the_audit_is_told(said):
    letters = {name: ["S"] * 20 for name in "abc"} | {"d": ["X"] * 20}
    outcomes = outcomes_of(letters)
    odd = Trial("c", "0", 1)
    outcomes[odd] = replace(outcomes[odd], models=["model-2"], status="timed_out")
    audits = {
        "a": cut_at("a", never_fired=("a",)),
        "b": cut_at("b", nothing_withheld=("b",)),
        "c": cut_at("c", prompts_changed=0, trials_cut=4),
    }
    summary = summary_of(
        letters, outcomes=outcomes, audits=audits, without_calls=3, notes=["A note."], warnings=["Old."]
    )
    text = said(summary)
    for sentence in [
        "a was not cut, so it has no result. No trial crossed a.",
        "b never had anything to withhold.",
        "The cut never changed a prompt to the backbone.",
        "in only 4 of 20 trials",
        "d failed, so it has no result. All 20 pairs failed (20 crashed)",
        "21 of 120 trials failed: 1 timed out, 20 crashed.",
        "3 of 120 trials made no backbone call.",
        "The backbone changed within the run: model-1 and model-2 answered.",
        "A note.",
        "Warning: Old.",
    ]:
        assert sentence in text
    assert "private" not in text


def test_a_judge_that_ties_everything_is_not_answered_with_more_items(said):
    text = said(summary_of({"a": ["T"] * 8}, judge=LetterJudge("T")))
    assert "not shown to work" in text
    assert "would settle" not in text


@pytest.mark.parametrize(
    "name",
    [
        "[bold]x[/]",
        "[/x]",
        "<img src=x>",
        "a|b",
        "*a* _b_ `c` ~~d~~",
        "[a](b)",
        "&amp; \\ $x$",
        "# a",
        "1. a",
        ":cat:",
    ],
)
def test_names_stay_text(said, name):
    text = said(
        summary_of({name: ["O"] * 6}, arms=[Arm(name=name, cuts=("a",))], case_name=name, notes=[name])
    )
    assert f"{name} matters +1.00" in text
    assert f"{name} matters." in text
    assert f"{name} / first" in text
    assert f"referee. {name} Arm" in text


def test_control_characters_are_spelled_out(said):
    assert r"a\x1b[2J\n\u202eb / first" in said(summary_of({"a": ["O"]}, case_name="a\x1b[2J\n\u202eb"))


def test_a_pull_request_comment_notifies_and_links_nothing():
    assert markdown.escape("by @team, see notes#2 at http://x.test/a.") == (
        "by `@team`, see `notes#2` at `http://x.test/a`."
    )
    assert markdown.escape("M->A at profile_in_reply") == "M->A at profile_in_reply"


def test_long_names_and_many_metrics_fit_80_columns(printed):
    letters = {"profile_in_the_reply_prompt+profile_in_the_scene_prompt": ["S"] * 20, "b": ["O"] * 20}
    metrics = {f"preference_number_{n}": 0.5 for n in range(9)}
    outcomes = {trial: replace(each, metrics=metrics) for trial, each in outcomes_of(letters).items()}
    text = printed(summary_of(letters, outcomes=outcomes))
    assert max(map(len, text.splitlines())) <= 80
    assert all(whole in text for whole in [*metrics, "+0.72, +1.00", "negligible  "])
    assert "…" not in text


def test_a_terminal_without_unicode(monkeypatch):
    stream = io.TextIOWrapper(io.BytesIO(), encoding="ascii")
    monkeypatch.setattr(sys, "stdout", stream)
    print_summary(summary_of({"a": ["S"] * 20}, case_name="记忆\ud800"))
    stream.flush()
    assert b"smaller than +/-0.2" in stream.buffer.getvalue()


def test_rounding_never_makes_a_p_look_significant():
    assert [p_value(p) for p in (0.05, 0.0502, 0.0004, 0.375)] == ["0.050", "0.051", "<0.001", "0.38"]
