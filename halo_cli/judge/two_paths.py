"""Whether two cuts do more together than apart, and whether that shows their paths to be redundant."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import combinations
from typing import Literal

from halo_cli.base.records import Arm, ArmAudit
from halo_cli.case.arms import are_judged_alike
from halo_cli.judge.statistics import ALPHA, FIXED, Test, mean
from halo_cli.judge.verdicts import CONFOUNDS, UNUSABLE, Assessment

Finding = Literal["redundant", "more_together"]


@dataclass(frozen=True)
class Interaction:
    arms: tuple[str, str]
    joint: str
    finding: Finding
    # "leaks" makes the paths redundant. "negligible" says that either alone was enough for the judge.
    because: Literal["leaks", "negligible"] | None
    contrast: float
    p: float


def interactions(
    arms: Sequence[Arm],
    assessed: Mapping[str, Assessment],
    audits: Mapping[str, ArmAudit],
    test: Test = FIXED,
) -> list[Interaction]:
    """Find joint cuts that do more than their two parts. The adjustment covers every possible contrast."""
    trios = list(trios_of(arms))
    contrasts = [_contrast(*(assessed[name] for name in trio)) for trio in trios]
    ps = test.ps([_as_scores(contrast) for contrast in contrasts])
    found = []
    for (joint, one, other), contrast, p in zip(trios, contrasts, ps, strict=True):
        is_beyond_sum = p <= ALPHA and sum(contrast) > 0 and assessed[joint].verdict == "matters"
        if is_beyond_sum and _is_beyond_each(assessed[joint], assessed[one], assessed[other], test):
            because = _why_either_suffices(one, other, assessed, audits)
            finding: Finding = "redundant" if because == "leaks" else "more_together"
            found.append(Interaction((one, other), joint, finding, because, mean(contrast), p))
    return found


def open_trios(
    arms: Sequence[Arm], assessed: Mapping[str, Assessment], test: Test
) -> Iterator[tuple[tuple[str, str, str], list[Fraction]]]:
    """Yield each trio whose joint cut matters and whose contrast is not yet shown, with its scores."""
    trios = list(trios_of(arms))
    contrasts = [_as_scores(_contrast(*(assessed[name] for name in trio))) for trio in trios]
    for trio, scores, p in zip(trios, contrasts, test.ps(contrasts), strict=True):
        if scores and p > ALPHA and assessed[trio[0]].verdict == "matters":
            yield trio, scores


def trios_of(arms: Sequence[Arm]) -> Iterator[tuple[str, str, str]]:
    """Yield each joint arm with two arms that split its cuts, and are judged alike."""
    for joint in [arm for arm in arms if len(arm.cuts) > 1]:
        comparable = [arm for arm in arms if are_judged_alike(arm, joint)]
        parts = [arm for arm in comparable if set(arm.cuts) < set(joint.cuts)]
        for one, other in combinations(parts, 2):
            if sorted(one.cuts + other.cuts) == sorted(joint.cuts):
                yield joint.name, one.name, other.name


def _contrast(joint: Assessment, one: Assessment, other: Assessment) -> list[Fraction]:
    if any(arm.verdict in UNUSABLE or arm.doubt in CONFOUNDS for arm in (joint, one, other)):
        return []
    shared = [unit for unit in joint.scores if unit in one.scores and unit in other.scores]
    return [joint.scores[unit] - one.scores[unit] - other.scores[unit] for unit in shared]


def _is_beyond_each(joint: Assessment, one: Assessment, other: Assessment, test: Test) -> bool:
    """If one cut helps the agent, their sum is less than the other cut alone, which must be beaten too."""
    for single, second in ((one, other), (other, one)):
        if sum(second.scores.values()) < 0:
            shared = [unit for unit in joint.scores if unit in single.scores]
            gains = [(joint.scores[unit] - single.scores[unit]) / 2 for unit in shared]
            if sum(gains) <= 0 or test.ps([gains])[0] > ALPHA:
                return False
    return True


def _as_scores(contrast: Sequence[Fraction]) -> list[Fraction]:
    """A contrast is made of three scores, and a test takes values between -1 and 1."""
    return [value / 3 for value in contrast]


def _why_either_suffices(
    one: str, other: str, assessed: Mapping[str, Assessment], audits: Mapping[str, ArmAudit]
) -> Literal["leaks", "negligible"] | None:
    verdicts = {assessed[one].verdict, assessed[other].verdict}
    if "needed" in verdicts:
        return None
    # A path is not redundant if cutting it alone may well have an effect, in either direction.
    if any(assessed[name].p <= ALPHA and assessed[name].verdict != "negligible" for name in (one, other)):
        return None
    if _leaks_through(audits[one], audits[other]) and _leaks_through(audits[other], audits[one]):
        return "leaks"
    return "negligible" if verdicts == {"negligible"} else None


def _leaks_through(cut: ArmAudit, other: ArmAudit) -> bool:
    """Whether text particular to the item leaked through the other arm's sites in most cut trials."""
    return any(leak.through in other.sites and leak.telling_trials * 2 > cut.trials_cut for leak in cut.leaks)
