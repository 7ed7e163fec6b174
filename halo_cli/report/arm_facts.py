"""The rest of an arm's finding: the items that it breaks, how often it was cut, its cost and leaks."""

from collections.abc import Iterator

from halo_cli.base.records import Costs
from halo_cli.base.wording import count, dollars, failures, listed, share
from halo_cli.judge.verdicts import CONFOUNDS
from halo_cli.report.doubts import gaps, missed, remedies
from halo_cli.report.sentences import items_at
from halo_cli.results.model import ArmResult, Summary
from halo_cli.results.trim import TRIMMED

_MOST_LEAKS = 3


def facts_of(arm: ArmResult, summary: Summary) -> Iterator[str]:
    yield from _breakage(arm, summary)
    yield from gaps(arm)
    yield from _how_often_cut(arm, summary)
    yield from _cost(arm)
    yield from _audit_facts(arm)


def _breakage(arm: ArmResult, summary: Summary) -> Iterator[str]:
    if arm.broken_items and arm.verdict != "needed":
        items = items_at(arm.broken_items, summary)
        yield f"Cutting it breaks {items}." if arm.fresh else f"Only the original passed {items}."
    if arm.fresh:
        yield f"Tried again there, the cut lost {share(arm.fresh.lost, arm.fresh.pairs, 'fresh pair')}."
    if arm.unsettled_items and arm.doubt not in CONFOUNDS:
        yield f"It may break {items_at(arm.unsettled_items, summary)}, but that is not shown."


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


def _audit_facts(arm: ArmResult) -> Iterator[str]:
    if arm.fallback_trials and arm.fallback == "intended":
        trials = share(arm.fallback_trials, arm.trials, "trial")
        yield f"In {trials} the output was a text that no model wrote, as the case intends."
    if failed := arm.pairs.failed:
        yield f"The effect leaves out {count(failed, 'failed pair')} ({failures(arm.failures)})."
        yield from remedies(arm)
    if lacking := arm.pairs_unrecorded:
        yield (
            f"In {count(lacking, 'pair')}, a read or tool call was not in the recording and got a stand-in "
            "result, so a difference there need not be the cut's."
        )
    if arm.missed:
        yield missed(arm)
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
        joint = "" if arm.arm == TRIMMED else " The joint arm tests the information on it."
        yield f"So the result holds for the cut path alone.{joint}"
