"""A run's findings in the order in which its page gives them, and the terms that they use."""

from typing import NamedTuple

from halo_cli.judge.verdicts import FINDINGS
from halo_cli.report import ordering
from halo_cli.report.html.marks import of_arm
from halo_cli.results.model import ArmResult, Summary

_PARTS = {
    "S->A": "what the agent perceives, on its way into a prompt",
    "S->M": "what the agent perceives, on its way into memory",
    "M->A": "what the agent remembers, on its way into a prompt",
    "A->S": "what the agent does, as it comes back to be perceived",
    "M->S": "memory, as it steers what the agent perceives",
    "A->M": "what the agent has said or done, on its way into memory",
    "record": "the agent's record of what it did",
    "outcome": "the feedback on what the agent did",
    "attribution": "the tie between feedback and the action that it is about",
    "revision": "the change to a prompt, rule or skill",
    "later_use": "the later use of a changed prompt, rule or skill",
}
_VERDICTS = {
    "matters": "“Matters”: the agent did worse without it, by more than chance explains.",
    "harms": "“Harms”: the agent did better without it, by more than chance explains.",
    "needed": "“Needed”: without it the agent fails these items, and did so again on fresh trials.",
    "negligible": "“Negligible”: any effect is too small to count, on a scale from -1 to +1.",
    "inconclusive": "“Inconclusive”: these items show neither an effect nor that there is none.",
    "absent": "“Absent”: HALO played the last conversation to a fresh copy of the agent, and got the same "
    "prompts. So there was no memory to cut. That is a result, and no failure.",
}


class ShownFinding(NamedTuple):
    """`style` is a class in figures.css. `terms` explain the words that no earlier finding has used."""

    claim: str
    grounds: str
    style: str
    terms: list[str]


def by_importance(summary: Summary) -> list[ShownFinding]:
    """Effects come first, the largest leading. Then come two cuts together, small effects, and the rest."""
    arms_of = ordering.grouped_findings(summary)
    first_arm = {finding: arms[0] for finding, arms in arms_of.items() if arms}
    of_arms = sorted(first_arm, key=lambda finding: ordering.rank(first_arm[finding]))
    others = [finding for finding, arms in arms_of.items() if not arms]
    together, closing = others[: len(summary.interactions)], others[len(summary.interactions) :]
    effects = [finding for finding in of_arms if first_arm[finding].verdict in (*FINDINGS, "needed")]
    explained: set[str] = set()
    shown = []
    for finding in (*effects, *together, *of_arms[len(effects) :], *closing):
        arms = arms_of[finding]
        terms = dict.fromkeys(term for arm in arms for term in _terms(arm, summary) if term not in explained)
        style = of_arm(arms[0], summary).style if arms else "together"
        shown.append(ShownFinding(*finding, style, list(terms)))
        explained.update(terms)
    return shown


def _terms(arm: ArmResult, summary: Summary) -> list[str]:
    parts = [f"{cut} is {_PARTS[cut]}." for cut in arm.cuts if cut in _PARTS]
    verdict = _VERDICTS.get(arm.verdict) if summary.items > 1 or arm.verdict == "absent" else None
    return [*parts, *([verdict] if verdict else [])]
