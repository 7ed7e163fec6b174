"""Decide each arm's verdict from its judged pairs."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal, NamedTuple, cast

from halo_cli.base.records import Arm, ArmAudit
from halo_cli.judge.pairs import Result
from halo_cli.judge.power import items_to_settle
from halo_cli.judge.statistics import ALPHA, FIXED, Test, holm, mean, sign_test_p

Verdict = Literal["failed", "not_cut", "absent", "matters", "harms", "needed", "negligible", "inconclusive"]
Doubt = Literal[
    "items",
    "failed_pairs",
    "judge",
    "unchecked",
    "constant",
    "unrecorded",
    "fallback",
    "rare",
    "control",
    "missed",
    "same_prompts",
    "won_by_length",
    "no_recall",
    "recalled_when_off",
    "original",
    "path",
    "scripts",
    "overcut",
    "placeholder",
    "logged",
    "reply",
    "drift",
    "never_passes",
    "unsettled",
    "untested",
]

# With these verdicts an arm has no effect to report. All but `absent` fail the run.
UNUSABLE = ("failed", "not_cut", "absent")
FINDINGS = ("matters", "harms")
# These doubts say that the pairs do not measure the cut, whichever side won them.
CONFOUNDS = ("fallback", "control", "same_prompts", "won_by_length", "no_recall", "reply", "drift")
# These gaps in a proof could have made an effect, but not hidden one. The other gaps could have hidden one.
AGAINST_FINDINGS = ("overcut", "placeholder", "logged")
# These gaps are about the text of the reply, which some checks do not read.
ABOUT_THE_TEXT = ("reply", "logged")
# If control differs from the original at this p, something besides the cuts sets arms apart.
CONTROL_ALPHA = 0.01

SCORES = {"original": 1, "cut": -1, "tie": 0}


class Scored(NamedTuple):
    """One pair. `texts` is equal for pairs of the same two texts; `result` is None if it was not judged."""

    unit: str
    texts: object
    result: Result | None
    # In a replay, how many reads and tool calls of the original and of the cut arm the recording lacked.
    unrecorded: tuple[int, int] = (0, 0)
    # Whether the cut never withheld anything on this pair's item.
    idle: bool = False
    # Whether the cut arm answered this pair's item with a text that no model wrote.
    fell_back: bool = False
    # Whether every uncut trial of this pair's item failed its checks.
    never_passes: bool = False


@dataclass(frozen=True, kw_only=True)
class Assessment:
    verdict: Verdict
    # The score of each unit, and the scores among just the items in which the cut withheld something.
    scores: dict[str, Fraction]
    scores_where_cut: list[Fraction]
    effect: float | None
    interval: tuple[float, float]
    p: float
    p_these_inputs: float
    # The wins of the original and of the cut arm that `p_these_inputs` counts.
    distinct_wins: tuple[int, int]
    # Why the arm is inconclusive.
    doubt: Doubt | None


def too_many_failed(failed: int, pairs: int) -> bool:
    return failed * 5 > pairs


def was_not_cut(audit: ArmAudit) -> bool:
    return bool(audit.never_fired or audit.nothing_withheld or audit.still_on)


def _gaps(audit: ArmAudit) -> list[Doubt]:
    return [cast(Doubt, gap.doubt) for gap in audit.gaps]


def other_cause(audit: ArmAudit) -> Doubt | None:
    """Return what besides the arm's part could have made an effect, if anything could."""
    return next((doubt for doubt in _gaps(audit) if doubt in AGAINST_FINDINGS), None)


def blind_spot(audit: ArmAudit, pairs: Sequence[Scored], *, has_judge: bool = True) -> Doubt | None:
    """Return why the run could have missed even a large effect of this arm, if it could."""
    if hiding := [doubt for doubt in _gaps(audit) if doubt not in AGAINST_FINDINGS]:
        return hiding[0]
    if audit.no_recall:
        return "no_recall"
    if audit.recalled_when_off:
        return "recalled_when_off"
    # A switch that the product ignores looks just like one that does not matter.
    if audit.unchecked:
        return "unchecked"
    if audit.missed:
        return "missed"
    # An older summary does not say which items were cut, so their effect cannot be told from the others'.
    if audit.items_cut is None and audit.trials_cut < audit.trials:
        return "rare"
    # An original that passes its checks has done its task, even if it only ever says "Done."
    if not has_judge:
        return None
    # An output that follows neither the item nor the prompt may be a status or an error, and not the reply.
    texts = {pair.texts for pair in pairs if pair.texts}
    return "constant" if len(texts) == 1 and audit.prompts_changed != 0 else None


def confound(
    arm: Arm, audit: ArmAudit, pairs: Sequence[Scored], control: Assessment, samples: int
) -> Doubt | None:
    """Return why this arm's pairs may measure something other than its cut, if they may."""
    if audit.fallback_trials * 2 > audit.trials and arm.fallback != "intended":
        return "fallback"
    if gaps := [doubt for doubt in _gaps(audit) if doubt in CONFOUNDS]:
        return gaps[0]
    # With no sign of a memory, a control that changes the replies changes something else.
    if audit.no_recall and audit.unchecked:
        return "no_recall"
    # Items that reach neither a prompt nor the output are one input, which would count many times.
    if audit.same_prompts and len({pair.unit for pair in pairs}) > 1:
        outputs = {pair.texts for pair in pairs if pair.texts}
        if len(outputs) <= samples:
            return "same_prompts"
    return "control" if control.p <= CONTROL_ALPHA else None


def assess(
    arms: Mapping[str, Sequence[Scored]],
    *,
    band: float,
    not_cut: frozenset[str] = frozenset(),
    no_past: frozenset[str] = frozenset(),
    blind_spots: Mapping[str, Doubt | None] = {},
    confounds: Mapping[str, Doubt | None] = {},
    other_causes: Mapping[str, Doubt | None] = {},
    needed: frozenset[str] = frozenset(),
    judge_works: bool,
    test: Test = FIXED,
) -> dict[str, Assessment]:
    """Assess one family of arms, adjusting for their number.

    `blind_spots` says, for an arm, why the run could have missed even a large effect.
    `confounds` says why its pairs may measure something else, which leaves it inconclusive.
    `other_causes` says what else could have made an effect. `no_past` are arms with no memory to cut.
    `needed` are the arms that were shown to break single items.
    """
    scores, ps, clear = _test_arms(arms, test, not_cut)
    wins = {name: _distinct_wins(pairs) if scores[name] else (0, 0) for name, pairs in arms.items()}
    ps_these_inputs = dict(zip(arms, holm([sign_test_p(*wins[name]) for name in arms]), strict=True))
    if test is not FIXED:
        # The sign test is not valid for a number of pairs that depends on how they came out.
        ps_these_inputs = dict.fromkeys(arms, 1.0)
    artefacts: dict[str, Doubt | None] = {
        **dict.fromkeys(_lost_findings(arms, clear, test, _is_uneven), "unrecorded"),
        **dict.fromkeys(_lost_findings(arms, clear, test, lambda pair: pair.fell_back), "fallback"),
        **{name: doubt for name, doubt in other_causes.items() if doubt and clear.get(name) in FINDINGS},
    }

    assessed = {}
    for name, pairs in arms.items():
        values = list(scores[name].values())
        verdict = clear.get(name)
        doubt: Doubt | None = None
        if verdict == "not_cut" and name in no_past:
            doubt = blind_spots.get(name) if blind_spots.get(name) in ("original", "path") else None
            verdict = "inconclusive" if doubt else "absent"
        elif verdict not in UNUSABLE and confounds.get(name):
            verdict, doubt = "inconclusive", confounds[name]
        elif name in artefacts:
            verdict, doubt = "inconclusive", artefacts[name]
        elif verdict is None and name in needed:
            doubt = other_causes.get(name)
            verdict = "inconclusive" if doubt else "needed"
        elif verdict is None:
            doubt = _doubt(pairs, band, judge_works, blind_spots.get(name), test)
            verdict = "inconclusive" if doubt else "negligible"
        low, high = test.interval(values)
        assessed[name] = Assessment(
            verdict=verdict,
            scores=scores[name],
            scores_where_cut=list(unit_scores(_where_cut(pairs)).values()) if values else [],
            effect=mean(values) if values else None,
            # A negligible effect has been shown to lie within the band.
            interval=(max(low, -band), min(high, band)) if verdict == "negligible" else (low, high),
            p=ps[name],
            p_these_inputs=ps_these_inputs[name],
            distinct_wins=wins[name],
            doubt=doubt,
        )
    return assessed


def _test_arms(
    arms: Mapping[str, Sequence[Scored]], test: Test, not_cut: frozenset[str] = frozenset()
) -> tuple[dict[str, dict[str, Fraction]], dict[str, float], dict[str, Verdict]]:
    """Return each arm's scores and p, and its verdict unless that is `negligible` or `inconclusive`."""
    scores = {name: unit_scores(pairs) for name, pairs in arms.items()}
    values = [list(by_unit.values()) for by_unit in scores.values()]
    ps = dict(zip(arms, test.ps(values), strict=True))
    # Both the test and the interval must show an effect.
    excludes_zero = {}
    if min(ps.values(), default=1) <= ALPHA:
        excludes_zero = dict(zip(arms, test.exclude_zero(values), strict=True))
    clear: dict[str, Verdict] = {}
    for name, pairs in arms.items():
        if too_many_failed(sum(pair.result == "failed" for pair in pairs), len(pairs)):
            clear[name] = "failed"
        elif name in not_cut:
            clear[name] = "not_cut"
        elif ps[name] <= ALPHA and excludes_zero[name]:
            clear[name] = "matters" if sum(scores[name].values()) > 0 else "harms"
    return scores, ps, clear


def items_needed(assessment: Assessment, *, arms: int, band: float) -> int | None:
    """Estimate how many units would settle an arm that lacks only those. That takes two cut units or more."""
    where_cut = assessment.scores_where_cut
    if assessment.doubt != "items" or len(where_cut) < 2:
        return None
    needed = items_to_settle(where_cut, arms=arms, band=band)
    # Units in which nothing is withheld settle nothing, and new ones will have as many of those.
    return needed and math.ceil(needed * len(assessment.scores) / len(where_cut))


def unit_scores(pairs: Sequence[Scored], failed_as: int | None = None) -> dict[str, Fraction]:
    """Return each unit's mean score. A partly judged arm has none, since its ties alone would mislead."""
    by_unit = defaultdict(list)
    for pair in pairs:
        if pair.result is None:
            return {}
        score = SCORES.get(pair.result, failed_as)
        if score is not None:
            by_unit[pair.unit].append(score)
    return {unit: Fraction(sum(scores), len(scores)) for unit, scores in by_unit.items()}


def _distinct_wins(pairs: Sequence[Scored]) -> tuple[int, int]:
    """Count each side's wins. A unit's pairs of the same two texts count once, for the side that leads."""
    leads = Counter[tuple[str, object]]()
    for pair in pairs:
        leads[pair.unit, pair.texts] += SCORES.get(pair.result or "failed", 0)
    return sum(lead > 0 for lead in leads.values()), sum(lead < 0 for lead in leads.values())


def _is_uneven(pair: Scored) -> bool:
    """Whether its two sides made unequal numbers of calls that the recording lacked."""
    return pair.unrecorded[0] != pair.unrecorded[1]


def _lost_findings(
    arms: Mapping[str, Sequence[Scored]],
    clear: Mapping[str, Verdict],
    test: Test,
    is_suspect: Callable[[Scored], bool],
) -> set[str]:
    """Return the arms whose finding is lost if the suspect pairs count as ties."""
    if not any(is_suspect(pair) for pairs in arms.values() for pair in pairs):
        return set()

    def evened(pair: Scored) -> Scored:
        return pair._replace(result="tie") if is_suspect(pair) and pair.result in SCORES else pair

    _, _, verdicts = _test_arms({name: list(map(evened, pairs)) for name, pairs in arms.items()}, test)
    return {name for name, verdict in clear.items() if verdict in FINDINGS and verdicts.get(name) != verdict}


def _doubt(
    pairs: Sequence[Scored], band: float, judge_works: bool, blind: Doubt | None, test: Test
) -> Doubt | None:
    """Return why an arm with no clear effect cannot be called negligible, or None if it can."""

    def is_within(some: Sequence[Scored], failed_as: int | None = None) -> bool:
        return test.is_within(band, list(unit_scores(some, failed_as).values()))

    if not is_within(pairs):
        return "items"
    where_cut = _where_cut(pairs)
    if not is_within(where_cut):
        is_cut_enough = is_within([pair for pair in pairs if not pair.idle])
        return blind or ("never_passes" if is_cut_enough else "rare")
    if not all(is_within(some, failed_as) for some in (pairs, where_cut) for failed_as in (1, -1)):
        return "failed_pairs"
    if not judge_works:
        return "judge"
    if blind:
        return blind
    if too_many_failed(sum(pair.fell_back for pair in pairs), len(pairs)):
        return "fallback"
    # Where the recording had no answer, neither side is the agent as it runs in daily use.
    unrecorded = sum(any(pair.unrecorded) for pair in pairs)
    return "unrecorded" if too_many_failed(unrecorded, len(pairs)) else None


def _where_cut(pairs: Sequence[Scored]) -> list[Scored]:
    """The pairs in which the cut could have done harm."""
    return [pair for pair in pairs if not (pair.idle or pair.never_passes)]
