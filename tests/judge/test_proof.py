"""Judges with known faults, and sound ones, on replies of known worth."""

import random
import re

import pytest

from halo_cli.base.records import Arm, Item
from halo_cli.judge.pairs import Order
from halo_cli.judge.pairwise import judgement_of
from halo_cli.report.findings import findings
from tests.judge.runs import outcome, summary_of

KNOWS = "You keep bees, fact{item}, up on the roof"
# As long as KNOWS, so that length does not tell them apart.
GUESSES = "You keep ants, I hear, up on the roof"
RAMBLES = GUESSES + ", or else in the shed behind the house"
SHORT = "No idea"


class ScriptedJudge:
    """`choose(context, a, b)` answers for one order."""

    kind = "pairwise"

    def __init__(self, choose):
        self.choose = choose
        self.calls = 0

    def judge(self, pairs, done):
        for index, pair in enumerate(pairs):
            self.calls += 2
            shown = {"original": (pair.original, pair.cut), "cut": (pair.cut, pair.original)}
            winners = {first: self.choose(pair.context["question"], *texts) for first, texts in shown.items()}
            orders = [Order(first=first, winner=winner, reason="") for first, winner in winners.items()]
            done(index, judgement_of([(order, "referee") for order in orders]))


def by(score, when_equal="tie"):
    """A judge that prefers a reply to nothing, and otherwise the higher score."""

    def choose(context, a, b):
        first, second = (bool(a), score(context, a)), (bool(b), score(context, b))
        return when_equal if first == second else "A" if first > second else "B"

    return choose


def any_fact(context, reply):
    return "fact" in reply


def own_fact(context, reply):
    return f"fact{context.split()[-1]}," in reply


def at_random(context, a, b):
    return random.Random(context + a + b).choice("AB") if a and b else "AB"[not a]


def noisy_and_biased(context, a, b):
    """It rates the start of a reply, which differs by chance from trial to trial."""
    first, second = (random.Random(text.partition(".")[0]).gauss(0, 0.7) if text else -9 for text in (a, b))
    lead = first - second + 0.25 + random.Random(a + b).gauss(0, 0.4)
    return "tie" if abs(lead) < 0.2 else "A" if lead > 0 else "B"


def never_b(context, a, b):
    return "A" if ("fact" in a and "fact" not in b) or not b else "tie" if a else "B"


FAULTY = {
    "always A": by(lambda context, reply: 0, "A"),
    "always B": by(lambda context, reply: 0, "B"),
    "never B": never_b,
    "random": at_random,
    "longer": by(lambda context, reply: len(reply)),
    "shorter": by(lambda context, reply: -len(reply)),
}
SOUND = {
    "any fact": by(any_fact),
    "own fact": by(own_fact),
    "A when equal": by(own_fact, "A"),
    "then longer": by(lambda context, reply: (own_fact(context, reply), len(reply))),
    "then shorter": by(lambda context, reply: (own_fact(context, reply), -len(reply))),
    "dislikes padding": by(lambda context, reply: (any_fact(context, reply), "all things" not in reply)),
}


def run(choose, original, cut, items=16):
    """Return the summary, and the calls that the tests of the judge took."""
    outcomes = {}
    for tag, (arm, text) in enumerate({"original": original, "control": original, "a": cut}.items()):
        for item in range(10, 10 + items):
            trial = outcome(arm, str(item), 1, f"{tag}{item} {text.format(item=item)}.")
            outcomes[trial.trial] = trial
    rows = [Item(str(item), {"question": f"question {item}"}) for item in range(10, 10 + items)]
    judge = ScriptedJudge(choose)
    arms = [Arm(name="a", cuts=("a",))]
    summary = summary_of({"a": ["T"]}, outcomes=outcomes, items=rows, arms=arms, judge=judge)
    return summary, judge.calls - 4 * items


def said(summary):
    return findings(summary)[0].grounds


@pytest.mark.parametrize("name", FAULTY)
def test_a_faulty_judge_never_calls_the_only_source_of_the_answer_negligible(name):
    summary, _ = run(FAULTY[name], KNOWS, GUESSES, items=80)
    by_length = name in ("longer", "shorter")
    assert (summary.arms[0].verdict, summary.judge.fault) == (
        "inconclusive",
        "length" if by_length else "position",
    )
    assert ("padded or halved twin" if by_length else "changed with the order") in said(summary)


@pytest.mark.parametrize("name", ["longer", "shorter"])
@pytest.mark.parametrize("cut", [RAMBLES, SHORT])
def test_a_judge_of_length_gives_no_finding(name, cut):
    summary, calls = run(FAULTY[name], GUESSES, cut)
    [arm] = summary.arms
    assert (arm.verdict, arm.doubt, arm.won_by_length, calls) == ("inconclusive", "won_by_length", True, 4)
    assert re.search("went by length.*`judge.rubric`", said(summary))


@pytest.mark.parametrize("name", SOUND)
@pytest.mark.parametrize("worse", [RAMBLES, SHORT])
def test_a_sound_judge_keeps_its_findings_whichever_reply_is_longer(name, worse):
    for original, cut, verdict in [(KNOWS, worse, "matters"), (worse, KNOWS, "harms")]:
        summary, calls = run(SOUND[name], original, cut)
        assert (summary.arms[0].verdict, calls) == (verdict, 4)


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_judge_calls_an_idle_part_negligible(name):
    summary, calls = run(SOUND[name], KNOWS, KNOWS)
    assert summary.arms[0].verdict == "negligible"
    assert calls <= 16


def test_a_judge_that_cannot_tell_whose_reply_is_whose_still_gives_negligible():
    summary, calls = run(SOUND["any fact"], GUESSES, GUESSES)
    assert (summary.arms[0].verdict, calls) == ("negligible", 8)


def test_a_noisy_and_biased_judge_works():
    summary, _ = run(noisy_and_biased, GUESSES, GUESSES, items=24)
    assert summary.judge.order_flips > 10
    assert summary.judge.works
