"""Lopsided scores mislead the sign-flip test, so the interval must allow for the number of arms too."""

from halo_cli.judge.verdicts import Scored, assess


def pairs(results):
    return [
        Scored(str(unit), at, result) for unit, row in enumerate(results) for at, result in enumerate(row)
    ]


def test_an_interval_that_barely_excludes_zero_is_a_finding_for_one_arm_and_not_for_four():
    lopsided = pairs([["original", "tie", "tie"]] * 17 + [["tie"] * 3] * 30 + [["cut"] * 3])
    tied = pairs([["tie"] * 3] * 48)
    alone = assess({"a": lopsided}, band=0.1, judge_works=True)["a"]
    among_four = assess({"a": lopsided, "b": tied, "c": tied, "d": tied}, band=0.1, judge_works=True)["a"]
    assert (among_four.p <= 0.05, among_four.interval[0] > 0) == (True, True)
    assert (alone.verdict, among_four.verdict) == ("matters", "inconclusive")
