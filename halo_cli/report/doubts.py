"""Why an arm has no verdict, and what would give it one."""

from collections.abc import Iterator

from halo_cli.base.wording import REMEDIES, count, listed, p_is, share
from halo_cli.judge.power import fewest_items
from halo_cli.judge.verdicts import CONFOUNDS
from halo_cli.results.model import ArmResult, JudgeSummary, Summary

_REMEDY_FOR_LENGTH = "Say in `judge.rubric` what a good reply holds, or choose another with --judge MODEL."
# Why the pairs may measure something other than the cut, for the doubts that have no figure.
_WHY_NOT_THE_CUT = {
    "unrecorded": (
        "The result may come from calls that the recording lacked. A case with its own entry would tell."
    ),
    "won_by_length": (
        "The judge went by length: when the shorter reply of a pair was padded with empty words until it "
        f"was the longer, the winner no longer won. {_REMEDY_FOR_LENGTH}"
    ),
    "no_recall": (
        "With every control on, the product never recalled what a probe had told it, so the original "
        "may have had no memory either. The probe adds a pet's name to the first script that has two "
        "conversations. If the product learns slowly, set `settle:` to the seconds that it takes. If it "
        "keeps only some kinds of fact, put a script first whose answer is a code, such as B-417."
    ),
    "same_prompts": (
        "Every item gave the same prompts and outputs, so this is one comparison and not many: "
        "check that the agent is given each item's message."
    ),
}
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


def gaps(arm: ArmResult) -> list[str]:
    """Say what keeps an arm from a verdict, starting with its doubt."""
    if arm.verdict not in ("inconclusive", "not_cut"):
        return []
    return [gap.text for gap in sorted(arm.gaps, key=lambda gap: gap.doubt != arm.doubt)]


def why_inconclusive(arm: ArmResult, summary: Summary) -> str:
    """Explain a doubt that the pairs have raised, and that no gap of the audit explains."""
    if arm.doubt in _WHY_NOT_THE_CUT:
        return _WHY_NOT_THE_CUT[arm.doubt]
    if arm.doubt == "control":
        return (
            f"Control cuts nothing and still differs from the original ({p_is(summary.control.p)}), so no "
            "difference can be put down to a cut: look for state that trials share, and try a new --seed."
        )
    if arm.doubt in CONFOUNDS:
        return (
            f"In {share(arm.fallback_trials, arm.trials, 'trial')} the output was a text that no model "
            "wrote, so the cut may have broken the agent: give the site `withhold: other`, or give the arm "
            "`fallback: intended` if that text is the proper answer."
        )
    return _what_is_missing(arm, summary)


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
    elif summary.stopped_early and arm.items_run and arm.items_run < summary.items:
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


def why_not_cut(arm: ArmResult) -> Iterator[str]:
    if arm.missed:
        yield missed(arm)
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


def missed(arm: ArmResult) -> str:
    return (
        f"A replay could not cut all of this: {'; '.join(arm.missed)}. "
        "A case with its own entry runs the tools, and can."
    )


def remedies(arm: ArmResult) -> list[str]:
    return [REMEDIES[why] for why in arm.failures if why in REMEDIES]
