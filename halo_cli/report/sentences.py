"""What a run found, in sentences that claim no more than its summary shows. They are plain text."""

import shlex
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from halo_cli.backbone.meter import Usage
from halo_cli.base.records import Costs
from halo_cli.base.wording import REMEDIES, count, failures, listed, p_is, share
from halo_cli.judge.power import fewest_items
from halo_cli.judge.statistics import ALPHA
from halo_cli.judge.two_paths import Interaction
from halo_cli.judge.verdicts import CONFOUNDS, FINDINGS
from halo_cli.results.model import ArmResult, JudgedArm, JudgeSummary, OriginalResult, Summary, Wins

_MOST_LEAKS = 3
_MOST_ITEMS_NAMED = 12
_NO_PAST = "On these items, its prompts were those of an agent that had no earlier conversation."
_UNRECORDED = (
    "The result may come from calls that the recording lacked. A case with its own entry would tell."
)
_REMEDY_FOR_LENGTH = "Say in `judge.rubric` what a good reply holds, or choose another with --judge MODEL."
# Why an effect that looks small is not called negligible, for each kind of doubt.
_WHY_NOT_NEGLIGIBLE = {
    "missed": "part of it was not cut.",
    "unchecked": "so would that of a switch that did nothing. Give the control a `check:`.",
    "recalled_when_off": (
        "the product recalled what a probe told it even with every control off. "
        "Add a control for its other memory, or correct this one's `off` value."
    ),
    "never_passes": (
        "that interval counts items that the original never passed, where no cut can lose. "
        "It passes too few items to show a small effect. Correct the checks, or add easier items."
    ),
    "unsettled": "it lost on some items. Read their pairs, and remove what made those trials fail.",
    "untested": (
        "on some items every pair failed, or a check never found its program or file. "
        "Correct those checks or remove those items, and run again."
    ),
    "constant": "all items gave one output. Is that the reply?",
    "failed_pairs": "the failed pairs could hide a larger one. Remove their cause, and run again.",
}


class Finding(NamedTuple):
    claim: str
    grounds: str


def title(summary: Summary) -> str:
    return f"{summary.case} / {summary.name}"


def design(summary: Summary) -> str:
    parts = [f"{count(summary.items, 'item')} × {count(summary.samples, 'sample')}."]
    if summary.units and summary.is_grouped:
        by = {"group": ", by `group`", "session": ", by session"}.get(summary.units.joined_by or "", "")
        parts.append(f"The items count as {count(summary.units.count, 'unit')}{by}.")
    if early := summary.stopped_early:
        ran = share(early.trials_planned - early.trials_saved, early.trials_planned, "trial")
        parts += [f"Stopped early, after {ran}."] if early.trials_saved else []
    if models := summary.backbone.models:
        parts.append(f"Backbone: {listed(models)}.")
    if models := summary.judge.models:
        kind = "Reference checker" if summary.judge.kind == "reference" else "Judge"
        parts.append(f"{kind}: {listed(models)}.")
    if summary.original:
        parts.append("Checks decide a pair first." if summary.judge.models else "Checks decide the pairs.")
    return " ".join(parts)


def verdict_label(arm: JudgedArm, summary: Summary) -> str:
    labels = {"negligible": f"smaller than ±{summary.band:g}", "not_cut": "not cut"}
    return labels.get(arm.verdict, arm.verdict)


def findings(summary: Summary) -> list[Finding]:
    """Return a finding for each cut arm, and then one for each interaction of two cuts."""
    of_arms = [_arm_finding(arm, summary) for arm in summary.arms]
    of_pairs = [_interaction_finding(found, summary) for found in summary.interactions]
    return [*of_arms, *of_pairs, *_tested_alone(summary)]


def background(summary: Summary) -> list[str]:
    """How noisy the agent and the judge were, and what the run cost."""
    lines: list[str] = []
    control, judge = summary.control, summary.judge
    if summary.original:
        lines += _about_the_checks(summary, summary.original)
    if control.verdict != "failed":
        changed = share(control.outputs.changed, control.outputs.compared, "pair")
        lines.append(f"Control is the original run again: by chance alone, the output changed in {changed}.")
    if judge.pairs_in_both_orders:
        flips = share(judge.order_flips, judge.pairs_in_both_orders, "pair")
        lines.append(f"Swapping the order changed the judge's answer in {flips}; such a pair is a tie.")
    used = [_usage(role, usage) for role, usage in summary.usage.items() if usage.calls or usage.cached]
    if used:
        lines.append(f"Model calls: {'; '.join(used)}.")
    if early := summary.stopped_early:
        trials = share(early.trials_saved, early.trials_planned, "trial")
        lines.append(
            f"Stopping early saved at least {trials}, and about {count(early.calls_saved, 'model call')}. "
            "An effect that ended its arm tends to look larger than it is: go by its interval."
        )
    return lines


def _about_the_checks(summary: Summary, original: OriginalResult) -> Iterator[str]:
    yield f"The original passed its checks in {original.passed:.0%} of its trials."
    if never := original.never_passed:
        yield f"It never passed {_items_at(never, summary)}, so no cut could break anything there."
    # A report that is meant for sharing has no ids, and quotes no check either.
    if shown := [place for place in never if original.last_errors.get(place) and place in summary.item_ids]:
        yield f'On {_items_at(shown[:1], summary)}, its check ended with "{original.last_errors[shown[0]]}".'
    if fresh := summary.trials.fresh:
        yield f"{count(fresh, 'more trial')} repeated the items that a cut seemed to break."


def _items_at(places: Sequence[int], summary: Summary) -> str:
    """Name items by their places among the inputs, and by id if known: "items 3 (dates) and 17 (zones)"."""
    names = []
    for place in places[:_MOST_ITEMS_NAMED]:
        item_id = summary.item_ids.get(place, str(place))
        names.append(item_id if item_id == str(place) else f"{place} ({item_id})")
    if more := len(places) - len(names):
        names.append(f"{more:,} more")
    return f"{'item' if len(places) == 1 else 'items'} {listed(names)}"


def _breakage(arm: ArmResult, summary: Summary) -> Iterator[str]:
    if arm.broken_items and arm.verdict != "needed":
        items = _items_at(arm.broken_items, summary)
        yield f"Cutting it breaks {items}." if arm.fresh else f"Only the original passed {items}."
    if arm.fresh:
        yield f"Tried again there, the cut lost {share(arm.fresh.lost, arm.fresh.pairs, 'fresh pair')}."
    if arm.unsettled_items and arm.doubt not in CONFOUNDS:
        yield f"It may break {_items_at(arm.unsettled_items, summary)}, but that is not shown."


def _usage(role: str, usage: Usage) -> str:
    parts = [f"{role} {usage.calls:,} new"]
    if usage.cached:
        parts.append(f"{usage.cached:,} cached")
    if usage.calls and usage.cost is None:
        parts.append("price unknown")
    elif usage.cost:
        parts.append(f"about ${usage.cost:,.2f}" if usage.cost >= 0.01 else "under $0.01")
    return ", ".join(parts)


def _arm_finding(arm: ArmResult, summary: Summary) -> Finding:
    name = arm.arm
    if arm.verdict == "failed":
        failed = share(arm.pairs.failed, (arm.items_run or summary.items) * summary.samples, "pair")
        grounds = f"{failed.capitalize()} failed ({failures(arm.failures)}); a verdict allows a fifth."
        if any(why.startswith("judge") for why in arm.failures):
            grounds += " verdicts.jsonl has what the judge answered."
        return Finding(f"{name} failed, so it has no result.", " ".join([grounds, *_remedies(arm)]))
    if arm.verdict == "not_cut":
        return Finding(f"{name} was not cut, so it has no result.", " ".join([*why_not_cut(arm), *gaps(arm)]))
    if arm.verdict == "absent":
        return Finding(f"{name} is absent: the agent remembered nothing.", _NO_PAST)
    if arm.no_past and arm.pairs_not_judged:
        return Finding(f"{name} is inconclusive.", " ".join([_NO_PAST, *gaps(arm)]))
    if arm.verdict == "needed":
        claim = f"{name} is needed: cutting it breaks {_items_at(arm.broken_items or [], summary)}."
        rest = [f"{_preference(arm)}."]
    elif arm.doubt in [gap.doubt for gap in arm.gaps]:
        claim, *rest = f"{name} is inconclusive.", f"{_preference(arm)}."
    elif arm.doubt in CONFOUNDS:
        claim, *rest = f"{name} is inconclusive.", f"{_preference(arm)}.", _confound(arm, summary)
    else:
        claim, *rest = _on_one_input(arm) if summary.items == 1 else _verdict(arm, summary)
    facts = [*_how_often_cut(arm, summary), *_cost(arm), *_audit_facts(arm)]
    return Finding(claim, " ".join([*rest, *_breakage(arm, summary), *gaps(arm), *facts]))


def gaps(arm: ArmResult) -> list[str]:
    """Say what keeps an arm from a verdict, starting with its doubt."""
    if arm.verdict not in ("inconclusive", "not_cut"):
        return []
    return [gap.text for gap in sorted(arm.gaps, key=lambda gap: gap.doubt != arm.doubt)]


def why_inconclusive(arm: ArmResult, summary: Summary) -> str:
    """Explain a doubt that the pairs have raised, and that no gap of the audit explains."""
    if arm.doubt == "unrecorded":
        return _UNRECORDED
    return _confound(arm, summary) if arm.doubt in CONFOUNDS else _what_is_missing(arm, summary)


def _remedies(arm: ArmResult) -> list[str]:
    return [REMEDIES[why] for why in arm.failures if why in REMEDIES]


def _confound(arm: ArmResult, summary: Summary) -> str:
    if arm.doubt == "control":
        return (
            f"Control cuts nothing and still differs from the original ({p_is(summary.control.p)}), so no "
            "difference can be put down to a cut: look for state that trials share, and try a new --seed."
        )
    if arm.doubt == "won_by_length":
        return (
            "The judge went by length: when the shorter reply of a pair was padded with empty words until it "
            f"was the longer, the winner no longer won. {_REMEDY_FOR_LENGTH}"
        )
    if arm.doubt == "no_recall":
        return (
            "With every control on, the product never recalled what a probe had told it, so the original "
            "may have had no memory either. The probe adds a pet's name to the first script that has two "
            "conversations. If the product learns slowly, set `settle:` to the seconds that it takes. If it "
            "keeps only some kinds of fact, put a script first whose answer is a code, such as B-417."
        )
    if arm.doubt == "same_prompts":
        return (
            "Every item gave the same prompts and outputs, so this is one comparison and not many: "
            "check that the agent is given each item's message."
        )
    return (
        f"In {share(arm.fallback_trials, arm.trials, 'trial')} the output was a text that no model wrote, "
        "so the cut may have broken the agent: give the site `withhold: other`, or give the arm "
        "`fallback: intended` if that text is the proper answer."
    )


def _how_often_cut(arm: ArmResult, summary: Summary) -> Iterator[str]:
    """Say on how many items the cut fired, and in how many trials if it missed some of their samples."""
    in_trials = share(arm.trials_cut, arm.trials, "trial")
    if arm.trials_offered is not None:
        offered = share(arm.trials_offered, arm.trials, "trial")
        yield f"It was offered in {offered}, and loaded or called in {arm.trials_used or 'none'}."
        return
    if arm.items_cut is None or summary.items == 1:
        if 0 < arm.trials_cut < arm.trials:
            yield f"The cut withheld something in only {in_trials}."
        return
    missed_samples = arm.trials_cut < min(arm.trials, arm.items_cut * summary.samples)
    trials = f" ({in_trials})" if missed_samples else ""
    items = arm.items_run or summary.items
    on_items = share(arm.items_cut, items, "item")
    # Only finished trials are audited. One that crashed may have been cut before it did.
    if (finished := arm.items_cut + len(arm.idle_items)) < items and arm.trials < items * summary.samples:
        on_items = f"{share(arm.items_cut, finished, 'item')} whose trials finished"
    yield f"The cut withheld something on {on_items}{trials}."


def _cost(arm: ArmResult) -> Iterator[str]:
    """Say what the part adds to the prompts. A cut can also lengthen them, as by leading to more calls."""
    if arm.costs and abs(arm.costs.calls.mean) >= 0.005:
        yield from _cost_with_other_calls(arm.costs)
        return
    a_trial, a_call = arm.prompt_tokens_a_trial, arm.prompt_tokens_a_call
    if not (a_trial and a_call):
        return
    if a_trial < 0:
        yield f"With it cut, the prompts of a trial were {count(-a_trial, 'token')} longer."
        return
    in_a_trial = f", {a_trial:,} a trial" if a_trial != a_call else ""
    money = f" (about {dollars(1000 * arm.dollars_a_trial)} for 1,000 trials)" if arm.dollars_a_trial else ""
    yield f"It adds {count(a_call, 'prompt token')} a call{in_a_trial}{money}."


def _cost_with_other_calls(costs: Costs) -> Iterator[str]:
    """A small part may change how many calls a trial makes. Those calls are not the part's size."""
    if costs.size and round(costs.size.mean) > 0:
        yield f"It adds {count(round(costs.size.mean), 'prompt token')} a call."
    low, high = costs.calls.interval or (costs.calls.mean, costs.calls.mean)
    if low > 0 or high < 0:
        calls, tokens = costs.calls.mean, round(costs.tokens.mean)
        yield f"With it, a trial takes {calls:+.2f} calls and {tokens:+,} tokens."


def dollars(amount: float) -> str:
    return f"${amount:,.2f}" if abs(amount) >= 0.01 else f"${amount:.1g}" if abs(amount) >= 1e-4 else "$0"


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


def _missed(arm: ArmResult) -> str:
    return (
        f"A replay could not cut all of this: {'; '.join(arm.missed)}. "
        "A case with its own entry runs the tools, and can."
    )


def why_not_cut(arm: ArmResult) -> Iterator[str]:
    if arm.missed:
        yield _missed(arm)
        return
    if arm.trials_offered == 0 and not arm.never_fired:
        yield "It reached no prompt, and removing it changed nothing. Check that the agent reads this path."
        return
    if cuts := arm.never_fired:
        yield f"No trial crossed {listed(cuts)}. Check the site, and that the inputs reach it."
    if cuts := arm.nothing_withheld:
        yield f"{listed(cuts)} never had anything to withhold. Check that the inputs put something there."
    for control, trials in arm.still_on.items():
        acted = share(trials, arm.trials, "trial")
        yield f"{control} still acted in {acted} with it off. Check how the case sets it, and its `check:`."


def _verdict(arm: ArmResult, summary: Summary) -> list[str]:
    name, band = arm.arm, f"±{summary.band:g}"
    if arm.verdict == "matters":
        return [f"{name} matters.", f"{_preference(arm)} ({p_is(arm.p)})."]
    if arm.verdict == "harms":
        return [f"{name} harms: the agent did better with it cut.", f"{_preference(arm)} ({p_is(arm.p)})."]
    if arm.verdict == "negligible":
        claim = f"The effect of cutting {name} is smaller than {band}."
        return [claim, f"{_preference(arm)}.", *_on_these_inputs(arm, summary)]
    if arm.doubt == "unrecorded":
        return [f"{name} is inconclusive.", f"{_preference(arm)}.", _UNRECORDED]
    doubt = _what_is_missing(arm, summary)
    if arm.doubt == "items" and arm.p <= ALPHA:
        low, high = arm.interval
        how = "includes 0" if low <= 0 <= high else "is too near 0 for this many arms"
        doubt = f"Although {p_is(arm.p)}, the interval {how}. {doubt}"
    return [f"{name} is inconclusive.", *(_on_these_inputs(arm, summary) or [f"{_preference(arm)}."]), doubt]


def _what_is_missing(arm: ArmResult, summary: Summary) -> str:
    """Say why an arm has no verdict, and what would give it one."""
    band = f"±{summary.band:g}"
    noun, fewest = _unit_noun(summary), fewest_items(len(summary.arms))
    if arm.doubt == "rare":
        doubt = (
            f"The effect looks smaller than {band} over all items, but that is not shown for those on which "
            "the cut withheld something: add items that reach it."
        )
    elif arm.doubt == "judge":
        doubt = f"The effect looks smaller than {band}, but {judge_fault(summary.judge)}"
    elif arm.doubt in _WHY_NOT_NEGLIGIBLE:
        doubt = f"The effect looks smaller than {band}, but {_WHY_NOT_NEGLIGIBLE[arm.doubt]}"
    elif not summary.judge.works:
        doubt = f"More items alone may not settle it, since {judge_fault(summary.judge)}"
    elif arm.items_run is not None and arm.items_run < summary.items:
        doubt = (
            f"--stop-early ended it after {arm.items_run} of {count(summary.items, 'item')}, "
            "which did not settle it. Add items, or run without --stop-early, which finds more."
        )
    elif arm.items_needed:
        doubt = f"About {count(arm.items_needed, noun)} would settle it, if they score like these."
    elif summary.units and summary.units.count < fewest:
        doubt = f"A verdict takes at least {count(fewest, noun)}, and this run has {summary.units.count}."
    else:
        doubt = f"It takes more {noun}s to settle it."
    return doubt


def _unit_noun(summary: Summary) -> str:
    if summary.units is None or not summary.is_grouped:
        return "item"
    return "session" if summary.units.joined_by == "session" else "unit"


def judge_fault(judge: JudgeSummary) -> str:
    """Say what the tests of the judge showed, and what to change."""
    if judge.kind == "reference":
        seen = "it passed too few of the original's replies"
        remedy = "Read those replies, and check the field that `judge.reference` names."
    elif judge.fault == "position":
        flips = share(judge.order_flips, judge.pairs_in_both_orders, "pair")
        seen = f"its answer changed with the order of the replies in {flips}"
        remedy = "Choose another with --judge MODEL, or list what it needs to know in `judge.context`."
    elif judge.fault == "length":
        seen = "it preferred a reply's padded or halved twin to the reply itself"
        remedy = _REMEDY_FOR_LENGTH
    else:
        seen = "it did not tell the original's replies from an empty one"
        remedy = "Read those replies, and say in `judge.rubric` what makes a reply better."
    return f"the judge is not shown to work: {seen}. {remedy}"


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


def _audit_facts(arm: ArmResult) -> Iterator[str]:
    if arm.fallback_trials and arm.fallback == "intended":
        trials = share(arm.fallback_trials, arm.trials, "trial")
        yield f"In {trials} the output was a text that no model wrote, as the case intends."
    if failed := arm.pairs.failed:
        yield f"The effect leaves out {count(failed, 'failed pair')} ({failures(arm.failures)})."
        yield from _remedies(arm)
    if lacking := arm.pairs_unrecorded:
        yield (
            f"In {count(lacking, 'pair')}, a read or tool call was not in the recording and got a stand-in "
            "result, so a difference there need not be the cut's."
        )
    if arm.missed:
        yield _missed(arm)
    if controls := arm.unchecked:
        yield f"It is unchecked that switching off {listed(controls)} had any effect inside the product."
    if arm.prompts_changed == 0:
        yield "The cut never changed a prompt to the backbone."
    # A gap has named the leaks that keep the arm from a verdict.
    leaks = [] if arm.doubt == "path" else arm.leaks
    for leak in leaks[:_MOST_LEAKS]:
        way = f"through {leak.through}" if leak.through else "by a path that has no site"
        if leak.through == leak.site:
            way = "through another of that site's crossings"
        trials = share(leak.trials, arm.trials_cut, "trial")
        little = "text common to all items" if arm.trials_offered is None else "a little of it"
        common = "" if leak.telling_trials else f", though only {little}"
        yield f"Text withheld at {leak.site} still reached the model {way} in {trials}{common}."
    if len(leaks) > _MOST_LEAKS:
        yield f"summary.json lists {count(len(leaks) - _MOST_LEAKS, 'more leak')}."
    is_minor = arm.trials_offered is not None and not any(leak.telling_trials for leak in leaks)
    if leaks and arm.verdict == "negligible" and not is_minor:
        yield "So the result holds for the cut path alone. The joint arm tests the information on it."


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
