"""The order in which a report gives its arms. In a run of many, those with nothing to say share a finding."""

from collections import defaultdict

from halo_cli.base.wording import count, listed
from halo_cli.judge.statistics import ALPHA
from halo_cli.report.doubts import why_inconclusive
from halo_cli.report.findings import Finding, findings
from halo_cli.results.model import ArmResult, Summary

_MANY_ARMS = 6
_ORDER = ("matters", "harms", "needed", "negligible", "absent", "inconclusive", "not_cut", "failed")


def has_many_arms(summary: Summary) -> bool:
    return len(summary.arms) >= _MANY_ARMS and summary.items > 1


def rank(arm: ArmResult) -> tuple[int, float, int]:
    """Effects come first, the largest leading. Of the parts with none, the largest leads."""
    verdict = "matters" if arm.verdict == "harms" else arm.verdict
    effect = 0.0 if verdict == "negligible" or not arm.has_result else abs(arm.effect or 0)
    return _ORDER.index(verdict), -effect, -(arm.prompt_tokens_a_call or 0)


def arms_in_order(summary: Summary) -> list[ArmResult]:
    """A few arms stay in the case's order."""
    return sorted(summary.arms, key=rank) if has_many_arms(summary) else summary.arms


def grouped_findings(summary: Summary) -> dict[Finding, list[ArmResult]]:
    """Each finding with the arms that it is about. One about cutting arms together has none."""
    every = findings(summary)
    own = {arm.arm: finding for arm, finding in zip(summary.arms, every, strict=False)}
    groups = defaultdict(list)
    for arm in arms_in_order(summary):
        is_quiet = has_many_arms(summary) and _has_nothing_to_say(arm)
        groups[arm.verdict, None if is_quiet else arm.arm].append(arm)
    found = {}
    for arms in groups.values():
        found[_shared(arms, summary) if arms[1:] else own[arms[0].arm]] = arms
    return found | {finding: [] for finding in every[len(summary.arms) :]}


def _has_nothing_to_say(arm: ArmResult) -> bool:
    """Whether the table has all that the arm's own finding would say."""
    if (
        arm.gaps
        or arm.missed
        or arm.unchecked
        or arm.pairs.failed
        or arm.fallback_trials
        or arm.pairs_unrecorded
    ):
        return False
    if arm.verdict == "not_cut":
        return arm.trials_offered == 0
    has_leaks = any(leak.telling_trials or arm.trials_offered is None for leak in arm.leaks)
    if has_leaks or arm.broken_items or arm.unsettled_items or arm.p_these_inputs <= ALPHA:
        return False
    return arm.verdict == "negligible" or arm.doubt == "items"


def _shared(arms: list[ArmResult], summary: Summary) -> Finding:
    names, parts = listed(arm.arm for arm in arms), count(len(arms), "part")
    if arms[0].verdict == "not_cut":
        return Finding(f"{parts} never reached a prompt, and so have no result.", f"They are {names}.")
    grounds = [f"They are {names}."]
    if unused := [arm.arm for arm in arms if arm.trials_used == 0]:
        which = "any of them" if len(unused) == len(arms) else listed(unused)
        grounds.append(f"The model never loaded or called {which}.")
    if sharing := [arm.arm for arm in arms if arm.leaks]:
        grounds.append(
            f"Some text of {listed(sharing)} is also in another part; --pairs cuts those together."
        )
    if arms[0].verdict == "negligible":
        claim = f"{parts} are negligible: the effect of cutting any one is smaller than ±{summary.band:g}."
        return Finding(claim, " ".join(grounds))
    slowest = max(arms, key=lambda arm: arm.items_needed or 0)
    grounds.append(why_inconclusive(slowest, summary).replace("settle it", "settle them"))
    return Finding(f"{parts} are inconclusive.", " ".join(grounds))
