"""What a run found, in sentences that claim no more than its summary shows."""

import shlex
from collections.abc import Iterator
from typing import NamedTuple

from halo_cli.base.wording import count, failures, listed, p_is, share
from halo_cli.judge.statistics import ALPHA
from halo_cli.judge.two_paths import Interaction
from halo_cli.judge.verdicts import CONFOUNDS, FINDINGS
from halo_cli.report.arm_facts import facts_of
from halo_cli.report.doubts import gaps, remedies, why_inconclusive, why_not_cut
from halo_cli.report.sentences import items_at
from halo_cli.results.levels import LEVELS
from halo_cli.results.model import ArmResult, Summary, Wins

_NO_PAST = "On these items, its prompts were those of an agent that had no earlier conversation."


class Finding(NamedTuple):
    claim: str
    grounds: str


def findings(summary: Summary) -> list[Finding]:
    """Return a finding for each cut arm, then one for each interaction of two cuts, and last the level."""
    of_arms = [_arm_finding(arm, summary) for arm in summary.arms]
    of_pairs = [_interaction_finding(found, summary) for found in summary.interactions]
    return [*of_arms, *of_pairs, *_tested_alone(summary), *_level_finding(summary)]


def _level_finding(summary: Summary) -> list[Finding]:
    """One input gives no verdict, and so its report gives no level. Nor does a trim look for one."""
    if summary.level is None or summary.items == 1 or summary.trim:
        return []
    return [Finding(f"The level is at least {summary.level}, {LEVELS[summary.level]}.", summary.next_level)]


def _arm_finding(arm: ArmResult, summary: Summary) -> Finding:
    name = arm.arm
    if arm.verdict == "failed":
        failed = share(arm.pairs.failed, (arm.items_run or summary.items) * summary.samples, "pair")
        grounds = f"{failed.capitalize()} failed ({failures(arm.failures)}); a verdict allows a fifth."
        if any(why.startswith("judge") for why in arm.failures):
            grounds += " verdicts.jsonl has what the judge answered."
        return Finding(f"{name} failed, so it has no result.", " ".join([grounds, *remedies(arm)]))
    if arm.verdict == "not_cut":
        return Finding(f"{name} was not cut, so it has no result.", " ".join([*why_not_cut(arm), *gaps(arm)]))
    if arm.verdict == "absent":
        return Finding(f"{name} is absent: the agent remembered nothing.", _NO_PAST)
    if arm.no_past and arm.pairs_not_judged:
        return Finding(f"{name} is inconclusive.", " ".join([_NO_PAST, *gaps(arm)]))
    if arm.verdict == "needed":
        claim = f"{name} is needed: cutting it breaks {items_at(arm.broken_items or [], summary)}."
        rest = [f"{_preference(arm)}."]
    elif arm.doubt in [gap.doubt for gap in arm.gaps]:
        claim, *rest = f"{name} is inconclusive.", f"{_preference(arm)}."
    elif arm.doubt in CONFOUNDS or (arm.doubt == "unrecorded" and summary.items > 1):
        claim, *rest = f"{name} is inconclusive.", f"{_preference(arm)}.", why_inconclusive(arm, summary)
    else:
        claim, *rest = _on_one_input(arm) if summary.items == 1 else _verdict(arm, summary)
    return Finding(claim, " ".join([*rest, *facts_of(arm, summary)]))


def _verdict(arm: ArmResult, summary: Summary) -> list[str]:
    name, band = arm.arm, f"±{summary.band:g}"
    if arm.verdict == "matters":
        return [f"{name} matters.", f"{_preference(arm)} ({p_is(arm.p)})."]
    if arm.verdict == "harms":
        return [f"{name} harms: the agent did better with it cut.", f"{_preference(arm)} ({p_is(arm.p)})."]
    if arm.verdict == "negligible":
        claim = f"{name} is negligible: the effect of cutting it is smaller than {band}."
        return [claim, f"{_preference(arm)}.", *_on_these_inputs(arm, summary)]
    doubt = why_inconclusive(arm, summary)
    if arm.doubt == "items" and arm.p <= ALPHA:
        low, high = arm.interval
        how = "includes 0" if low <= 0 <= high else "is too near 0 for this many arms"
        doubt = f"Although {p_is(arm.p)}, the interval {how}. {doubt}"
    return [f"{name} is inconclusive.", *(_on_these_inputs(arm, summary) or [f"{_preference(arm)}."]), doubt]


def _on_these_inputs(arm: ArmResult, summary: Summary) -> list[str]:
    """State the preference on the inputs that were run, if it is significant for those inputs."""
    if arm.p_these_inputs > ALPHA:
        return []
    side, tally = _lead(arm.distinct_wins)
    inputs = "these inputs" if summary.is_grouped else f"these {arm.items_scored} inputs"
    said = f"{side} was preferred on {inputs} ({tally}, {p_is(arm.p_these_inputs)})"
    return [f"{said}." if arm.verdict == "negligible" else f"{said}; too few to say more."]


def _on_one_input(arm: ArmResult) -> list[str]:
    name, outputs = arm.arm, arm.outputs
    if not (outputs.changed or arm.pairs.original or arm.pairs.cut):
        same = share(outputs.compared, outputs.compared, "sample")
        return [f"On this input, cutting {name} did not change the output.", f"It was the same in {same}."]
    changed = f"The output changed in {share(outputs.changed, outputs.compared, 'sample')}."
    if arm.p_these_inputs > ALPHA:
        doubt = f"{_preference(arm)}, which does not rule out chance."
        return [f"On this input, cutting {name} is inconclusive.", changed, doubt]
    side, tally = _lead(arm.distinct_wins)
    result = "worse" if arm.distinct_wins.original > arm.distinct_wins.cut else "better"
    why = f"{side} was preferred ({tally}, {p_is(arm.p_these_inputs)}). This says nothing of other inputs."
    return [f"On this input, cutting {name} made the output {result}.", changed, why]


def _lead(wins: Wins) -> tuple[str, str]:
    most, fewest = sorted((wins.original, wins.cut), reverse=True)
    return "The original" if wins.original > wins.cut else "The cut arm", f"{most:,} to {fewest:,}"


def _preference(arm: ArmResult) -> str:
    pairs = arm.pairs
    if not (arm.outputs.changed or pairs.original or pairs.cut):
        return f"The output was the same in {share(pairs.tie, pairs.tie, 'pair')}"
    if not pairs.original + pairs.cut:
        return f"Neither side was preferred in {count(pairs.tie, 'pair')}"
    ties = f", with {count(pairs.tie, 'tie')}" if pairs.tie else ""
    return f"The original won {count(pairs.original, 'pair')} and the cut arm {pairs.cut:,}{ties}"


def _interaction_finding(found: Interaction, summary: Summary) -> Finding:
    one, other = found.arms
    beyond = f"Cutting both costs more than the two single cuts add up to ({p_is(found.p)})."
    if found.because == "leaks":
        why = "Neither cut shows an effect alone, and what each withholds still arrives by the other."
        return Finding(f"{one} and {other} are redundant paths.", f"{beyond} {why}")
    why = "This does not show them redundant: two small effects can add up to a visible one."
    if found.because == "negligible":
        why = (
            "Either path alone was enough, as far as the judge can tell. This does not show them redundant: "
            "that takes leaks in both directions, in most trials. Two losses that are each too small for "
            "the judge would look like this too."
        )
    elif any(arm.arm in found.arms and arm.verdict in FINDINGS for arm in summary.arms):
        why = "This does not show them redundant: at least one has an effect alone."
    return Finding(f"{one} and {other} matter more together.", f"{beyond} {why}")


def _tested_alone(summary: Summary) -> Iterator[Finding]:
    """Two parts that each do little may be standing in for each other."""
    small = [
        arm for arm in summary.arms if arm.verdict == "negligible" and (arm.prompt_tokens_a_call or 0) > 0
    ]
    cuts = list(dict.fromkeys(cut for arm in small for cut in arm.cuts))
    if len(small) > 1 and not any(set(arm.cuts) >= set(cuts) for arm in summary.arms):
        joint = shlex.quote(" + ".join(cuts))
        names = (
            listed(arm.arm for arm in small)
            if len(small) < 5
            else f"The {len(small)} parts with a small effect"
        )
        yield Finding(
            f"{names} were not cut together.",
            "One may stand in for another, so this does not show that more than one can go. "
            f"To test that: --cut {joint}",
        )
