import json
from dataclasses import fields, replace

import pytest

from halo_cli.backbone.meter import Usage
from halo_cli.base.records import Arm, ArmAudit, Item, Trial
from halo_cli.report.findings import findings
from halo_cli.results.model import ArmResult, Summary
from halo_plugin.language.span_names import RECORDING
from tests.judge.runs import LetterJudge, cut_at, outcomes_of, summary_of

TWO_PATHS = {"a": ["S"] * 20, "b": ["S"] * 20, "a+b": ["O"] * 20}
NOISY_SINGLES = TWO_PATHS | {"a": ["O", "O", "C"] + ["T"] * 17, "b": ["O", "O"] + ["T"] * 18}


def only_arm(words, **more):
    return summary_of({"a": words}, **more).arms[0]


def test_the_published_aiget_tallies():
    summary = summary_of(
        {
            "M->S": ["CCC", "CCT", "OCT", "OCC", "OOT", "OCC"],
            "M->A": ["OOC", "OCT", "CCT", "CCT", "OOT", "OTT"],
            "M->A+M->S": ["OOC", "OOT", "OOC", "OCC", "OOO", "OOO"],
            "A->M": ["OOO", "OOO", "TTT", "OOO", "OOO", "OOO"],
        }
    )
    expected = [
        ([5, 10, 3, 0], [-0.28, -0.82, 0.40, 0.75, 0.60]),
        ([6, 6, 6, 0], [0.00, -0.60, 0.60, 1.00, 1.00]),
        ([13, 4, 1, 0], [0.50, -0.23, 0.98, 0.375, 0.15]),
        ([15, 0, 3, 0], [0.83, 0.00, 1.00, 0.25, 0.0002]),
    ]
    for arm, (pairs, figures) in zip(summary.arms, expected, strict=True):
        assert list(dict(arm.pairs).values()) == pairs
        assert [arm.effect, *arm.interval, arm.p, arm.p_these_inputs] == pytest.approx(figures, abs=0.005)
        assert arm.verdict == "inconclusive"
        assert arm.items_needed > 6
    assert summary.arms[3].p_these_inputs == 4 * 2 / 2**15
    assert summary.interactions == []


@pytest.mark.parametrize(
    ("words", "verdict"),
    [
        (["O"] * 6, "matters"),
        (["C"] * 6, "harms"),
        (["OOOOO"] * 5, "inconclusive"),
        (["T"] * 20, "negligible"),
        (["T"] * 10, "inconclusive"),
        (["O"] * 16 + ["X"] * 4, "matters"),
        (["O"] * 15 + ["X"] * 5, "failed"),
        (["O"] * 15 + ["X"] * 3 + ["F"] * 2, "failed"),
        (["X"] * 3, "failed"),
    ],
)
def test_verdicts(words, verdict):
    summary = summary_of({"a": words})
    assert summary.arms[0].verdict == verdict
    assert summary.passed == (verdict != "failed")
    assert Summary.model_validate_json(json.dumps(summary.model_dump(), allow_nan=False)) == summary


def test_the_item_is_the_unit_and_a_failed_pair_is_neither_tie_nor_loss():
    arm = only_arm(["OFF", "CCC", "OOO", "OOO"])
    assert arm.effect == 0.5
    assert arm.failures == {"judge_failed": 2}


def test_more_arms_raise_the_bar_but_control_does_not():
    assert only_arm(["O"] * 6).p == 2 / 64
    assert summary_of({"a": ["O"] * 6, "b": ["T"] * 6}).arms[0].verdict == "inconclusive"


def test_repeats_of_the_same_two_texts_count_once():
    letters = {"a": ["OOOOO"] * 2}
    repeated = {trial: replace(each, output=each.output[0]) for trial, each in outcomes_of(letters).items()}
    assert summary_of(letters).arms[0].p_these_inputs == 2 / 2**10
    assert summary_of(letters, outcomes=repeated).arms[0].p_these_inputs == 0.5


def test_failed_pairs_that_could_hide_an_effect_prevent_negligible():
    arm = only_arm(["T"] * 20 + ["F"] * 4)
    assert (arm.verdict, arm.doubt, arm.items_needed) == ("inconclusive", "failed_pairs", None)


@pytest.mark.parametrize(
    ("against_empty", "verdict"),
    [
        ("O", "negligible"),
        ("C", "negligible"),
        ("T", "inconclusive"),
        ("OC", "inconclusive"),
        ("F", "inconclusive"),
    ],
)
def test_negligible_needs_a_judge_that_works(against_empty, verdict):
    summary = summary_of({"a": ["T"] * 20}, judge=LetterJudge(against_empty))
    assert summary.arms[0].verdict == verdict
    assert summary.judge.fault == ("blind" if verdict == "inconclusive" else None)


def test_a_finding_shows_that_the_judge_works_without_further_calls():
    judge = LetterJudge("T")
    summary = summary_of({"a": ["T"] * 20, "b": ["O"] * 20}, judge=judge)
    assert [arm.verdict for arm in summary.arms] == ["negligible", "matters"]
    assert len(judge.seen) == 40


def test_control_is_a_doubt_and_no_finding():
    summary = summary_of({"a": ["T"] * 20, "control": ["O"] * 20}, judge=LetterJudge("T"))
    assert summary.arms[0].verdict == "inconclusive"
    assert summary.arms[0].doubt == "control"
    failed = summary_of({"a": ["O"] * 6, "control": ["X"] * 6})
    assert failed.passed
    assert any(warning.startswith("Control failed (6 crashed)") for warning in failed.warnings)


@pytest.mark.parametrize("fault", ["never_fired", "nothing_withheld"])
def test_an_unusable_arm_costs_no_judging_and_has_no_effect(fault):
    judge = LetterJudge()
    letters = {"a": ["O"] * 9 + ["S"], "b": ["O"] * 7 + ["X"] * 3}
    summary = summary_of(letters, audits={"a": cut_at("a", **{fault: ("a",)})}, judge=judge)
    found = [(arm.verdict, arm.effect, arm.p, arm.pairs_not_judged) for arm in summary.arms]
    assert found == [("not_cut", None, 1, 9), ("failed", None, 1, 7)]
    assert not summary.passed
    assert judge.seen == []


def test_an_arm_whose_field_is_missing_fails():
    arm = only_arm(["O"] * 6, arms=[Arm(name="a", cuts=("a",), field="second_visit")])
    assert (arm.verdict, arm.failures) == ("failed", {"no_field": 6})


@pytest.mark.parametrize(
    ("letters", "a_leak", "b_leak", "finding"),
    [
        (TWO_PATHS, (), (), "more_together"),
        (TWO_PATHS, ("b", 20), ("a", 20), "redundant"),
        (NOISY_SINGLES, ("b", 11), ("a", 11), "redundant"),
        (NOISY_SINGLES, (), (), "more_together"),
        (NOISY_SINGLES, ("b", 20), (), "more_together"),
        (NOISY_SINGLES, ("b", 20), ("a", 10), "more_together"),
        (NOISY_SINGLES, ("b", 20), ("elsewhere", 20), "more_together"),
        (TWO_PATHS | {"a": ["O"] * 8 + ["T"] * 12}, ("b", 20), ("a", 20), "more_together"),
        (TWO_PATHS | {"a": ["C"] * 20}, ("b", 20), ("a", 20), "more_together"),
        (TWO_PATHS | {"a": ["O"] * 10 + ["T"] * 10, "b": ["T"] * 10 + ["O"] * 10}, (), (), None),
        (TWO_PATHS | {"a": ["O"] * 20, "b": ["O"] * 20}, (), (), None),
        (TWO_PATHS | {"a": ["C"] * 20, "a+b": ["T"] * 20}, (), (), None),
        (TWO_PATHS | {"a": ["C"] * 20, "b": ["O"] * 20}, (), (), None),
        (TWO_PATHS | {"a": ["S"] * 15 + ["X"] * 5}, (), (), None),
    ],
)
def test_two_paths(letters, a_leak, b_leak, finding):
    found = summary_of(letters, audits={"a": cut_at("a", *a_leak), "b": cut_at("b", *b_leak)}).interactions
    assert [(each.arms, each.finding) for each in found] == ([(("a", "b"), finding)] if finding else [])


def test_several_contrasts_are_adjusted_together():
    more = TWO_PATHS | {"c": ["S"] * 20, "a+c": ["S"] * 20}
    assert summary_of(more).interactions[0].p == 2 * summary_of(TWO_PATHS).interactions[0].p


def test_arms_judged_on_different_questions_are_not_contrasted():
    arms = [
        Arm(name="a", cuts=("a",), rubric="Kinder."),
        Arm(name="b", cuts=("b",)),
        Arm(name="a+b", cuts=("a", "b")),
    ]
    assert summary_of(TWO_PATHS, arms=arms).interactions == []


def test_lengths_and_metrics_are_paired():
    letters = {"a": ["OO", "OX", "SS"]}
    outcomes = outcomes_of(letters)
    for trial, each in outcomes.items():
        metrics = {"right": 1.0 if trial.arm == "original" or trial.item == "2" else 0.0, "odd": float("nan")}
        longer = "!" * 6 * (trial == Trial("a", "1", 1))
        outcomes[trial] = replace(each, metrics=metrics, output=each.output and each.output + longer)
    arm = summary_of(letters, outcomes=outcomes).arms[0]
    assert dict(arm.outputs) == {"compared": 5, "changed": 3}
    assert arm.length.difference == 2
    assert arm.model_dump()["metrics"] == {
        "right": pytest.approx({"original": 1, "cut": 1 / 3, "difference": -2 / 3, "pairs": 5})
    }


def test_the_order_of_work_changes_nothing_and_no_text_is_quoted():
    class Backwards(LetterJudge):
        def judge(self, pairs, done):
            super().judge(pairs[::-1], lambda index, judgement: done(len(pairs) - 1 - index, judgement))

    letters = {"a": ["OTC", "OOX", "OFO", "SSO"] * 3, "b": ["TTC", "XOO", "CCC", "OOO"] * 3}
    first = summary_of(letters)
    usage = {"judge": Usage(calls=1, cached=2, input_tokens=3, output_tokens=4, cost=None)}
    second = summary_of(
        letters, outcomes=dict(reversed(outcomes_of(letters).items())), judge=Backwards(), usage=usage
    )
    assert first.model_dump_json(exclude={"usage"}) == second.model_dump_json(exclude={"usage"})
    assert "private" not in first.model_dump_json()


def test_sites_carry_their_channels():
    assert only_arm(["O"], audits={"a": cut_at("notes")}).sites == {"notes": ["M->A"]}


@pytest.mark.parametrize(
    ("letter", "arms", "items", "verdict"),
    [
        ("O", ["a"], 20, "inconclusive"),
        ("C", ["original"], 20, "inconclusive"),
        ("O", ["a"], 5, "matters"),
        ("O", ["a", "original"], 20, "matters"),
        ("S", ["a", "original"], 20, "inconclusive"),
        ("S", ["a", "original"], 4, "negligible"),
    ],
)
def test_no_verdict_rests_on_calls_that_a_recording_lacked(letter, arms, items, verdict):
    outcomes = outcomes_of({"a": [letter] * 20})
    for trial in [Trial(arm, str(item), 1) for arm in arms for item in range(items)]:
        outcomes[trial] = replace(outcomes[trial], metrics={"unrecorded_tool_calls": 1})
    summary = summary_of({"a": [letter] * 20}, outcomes=outcomes)
    [arm] = summary.arms
    assert (arm.verdict, arm.doubt) == (verdict, "unrecorded" if verdict == "inconclusive" else None)
    assert f"In {items} pairs, a read or tool call was not in the recording" in findings(summary)[0].grounds


@pytest.mark.parametrize(("sessions", "verdict"), [(6, "matters"), (1, "inconclusive")])
def test_recorded_turns_count_by_session(sessions, verdict):
    turns = [Item(str(n), {RECORDING: {"session": n % sessions, "request": n}}) for n in range(12)]
    summary = summary_of({"a": ["O"] * 12}, items=turns)
    assert (summary.arms[0].verdict, summary.arms[0].p) == (verdict, 2 / 2**sessions)
    assert ("at least 6 sessions, and this run has 1" in findings(summary)[0].grounds) == (sessions == 1)


def test_an_older_summary_that_does_not_say_which_items_were_cut_gives_no_negligible():
    assert only_arm(["S"] * 20, audits={"a": cut_at("a", trials_cut=3)}).doubt == "rare"


def test_the_items_needed_allow_for_those_that_the_cut_misses():
    words = ["O", "O", "C", "T"]
    half_idle = {"a": cut_at("a", items_cut=4, idle_items=(5, 6, 7, 8))}
    assert only_arm(words + ["S"] * 4, audits=half_idle).items_needed == 2 * only_arm(words).items_needed


def test_a_summary_keeps_the_whole_audit_since_a_later_judging_has_no_other():
    assert {field.name for field in fields(ArmAudit)} <= ArmResult.model_fields.keys()


def test_calls_of_another_kind_are_not_counted_as_ties():
    others = tuple(range(9, 25))
    audit = replace(cut_at("a"), idle_items=others, foreign_items=others)
    arm = only_arm(["O"] * 8 + ["S"] * 16, audits={"a": audit})
    assert (arm.effect, arm.pairs.original, arm.pairs.tie, arm.outputs.compared) == (1, 8, 0, 8)
