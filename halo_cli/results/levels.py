"""The level that a run proves for its agent. docs/method.md defines the levels.

They are cumulative and a lower bound: where a summary lacks a fact, as an older one may, nothing is claimed.
"""

from collections.abc import Iterator

from halo_cli.base.wording import Json, listed
from halo_cli.results.cells import CutLoop, cuts_only_reads
from halo_cli.results.model import ArmResult, Summary

LEVELS = {
    "L0": "session local",
    "L1": "retained state",
    "L2": "state-guided decision",
    "L3": "unrequested action",
    "L4": "attributed outcomes",
}
_APPROVAL = "that the user approved or bounded the revision, which no cut can show"
# What the level after each one needs.
_NEXT = {
    "L0": "L1 needs proof that something from an earlier conversation reached a prompt.",
    "L1": "L2 needs a cut of M->A or M->S that matters, and that takes only what earlier conversations left.",
    "L2": "L3 needs such a cut to matter on items that end in a job, where no user asked: six or more.",
    "L3": "L4 needs outcome and attribution to matter.",
    "L4": f"L5 needs revision and later_use to matter, and also {_APPROVAL}.",
}


def add_level(summary: Summary, settings: Json) -> None:
    """Give the summary its level, unless the agent never ran. `settings` are those in the run's manifest."""
    if not any(arm.outputs.compared for arm in summary.arms_and_control):
        return
    loop = CutLoop(summary, settings)
    reads = [arm for arm in summary.arms if cuts_only_reads(arm)]
    reads = [arm for arm in reads if all(_holds_the_past(site, loop) for site in arm.sites)]
    guiding = [arm for arm in reads if arm.verdict == "matters"]
    is_recalled = bool(summary.wiring and summary.wiring.recalled_through)
    shown = [
        is_recalled or any(_reached_a_prompt(arm, summary) for arm in reads),
        bool(guiding),
        any(arm.matters_in_jobs for arm in guiding),
        _all_matter(loop, "outcome", "attribution"),
    ]
    summary.level = f"L{[*shown, False].index(False)}"
    summary.next_level = " ".join(_what_is_missing(summary.level, loop, guiding or reads))


def _what_is_missing(level: str, loop: CutLoop, reads: list[ArmResult]) -> Iterator[str]:
    is_revised = _all_matter(loop, "revision", "later_use")
    if level == "L4" and is_revised:
        yield f"Since revision and later_use matter, L5 lacks only {_APPROVAL}."
    else:
        yield _NEXT[level]
    if level < "L3" and _all_matter(loop, "outcome", "attribution"):
        yield "L4 would follow from L3, since outcome and attribution matter."
    if level < "L4" and is_revised:
        yield f"Since revision and later_use matter, L5 would then lack only {_APPROVAL}."
    if loop.settings.get("kind") == "boundary":
        yield "HALO sees no prompt of a closed product."
    sites = sorted({site for arm in reads for site in arm.sites if not _is_measured(site, loop)})
    if sites and level != "L0":
        yield f"That earlier conversations come back through {listed(sites)} rests on the label alone."


def _all_matter(loop: CutLoop, *steps: str) -> bool:
    return all(step in loop.cells and loop.cells[step].verdict == "matters" for step in steps)


def _holds_the_past(site: str, loop: CutLoop) -> bool:
    """Whether what is read there is older than the conversation."""
    declared, wiring = loop.declared(site), loop.summary.wiring
    part = declared.get("prompt")
    if loop.is_history(site):
        return False
    if _is_measured(site, loop):
        return part == "remembered" or bool(wiring and site in (wiring.recalled_through or ()))
    # Instructions, skills and tools are given to an agent. They are not what it has kept.
    return not ("reads" in declared or (isinstance(part, dict) and "offer" in part))


def _is_measured(site: str, loop: CutLoop) -> bool:
    """Whether HALO itself tells the conversations apart."""
    return loop.settings.get("kind") == "command" or loop.declared(site).get("prompt") == "remembered"


def _reached_a_prompt(arm: ArmResult, summary: Summary) -> bool:
    """Prompts may also differ by a clock reading. So the cut must have shortened them, or had an effect."""
    if arm.verdict in ("matters", "harms", "needed"):
        return bool(arm.prompts_changed)
    # Where an agent with no past was played, that comparison has the last word.
    if summary.wiring and summary.wiring.recalled_through is not None:
        return False
    size = arm.costs.size if arm.costs else None
    return bool(size and size.interval and size.interval[0] > 0)
