"""Each arm's five proofs, as its run's page lists them. docs/method.md explains them."""

from typing import Literal, NamedTuple

from halo_cli.judge.verdicts import ABOUT_THE_TEXT, FINDINGS
from halo_cli.report.doubts import judge_fault, why_inconclusive, why_not_cut
from halo_cli.results.model import ArmResult, Summary

ORIGINAL_IS_REAL = "The original is the real agent"
TOOK_ALL = "The cut took all of its part"
TOOK_NOTHING_ELSE = "The cut took nothing else"
REPLY_IS_JUDGED = "The judged text is the reply"
JUDGE_SEES = "The judge sees differences"

# The doubts that count against each proof. Any other says only that the items were too few.
_DOUBTS = {
    ORIGINAL_IS_REAL: ("original", "no_recall", "unrecorded", "control", "drift", "same_prompts"),
    TOOK_ALL: ("path", "missed", "unchecked", "recalled_when_off", "rare", "scripts"),
    TOOK_NOTHING_ELSE: ("overcut", "placeholder"),
    REPLY_IS_JUDGED: ("reply", "logged", "fallback", "constant"),
    JUDGE_SEES: ("judge", "won_by_length", "never_passes"),
}
# These doubts are also fields of an arm, which are set whatever its verdict is.
_AUDIT_FACTS = {
    "missed": "A replay could not cut all of it.",
    "unchecked": "Nothing shows that the control was off inside the product.",
    "no_recall": "The product never recalled what a probe had told it.",
    "recalled_when_off": "The product recalled what a probe had told it, even with every control off.",
}
_ONLY_HIDES = "This could hide an effect but not make one, so the verdict stands."
_ONLY_MAKES = "This could make an effect but not hide one, so the verdict stands."

State = Literal["holds", "gap", "not checked"]


class Proof(NamedTuple):
    name: str
    state: State
    # What was seen, and what to change.
    sentences: list[str]


def proofs_of(arm: ArmResult, summary: Summary, *, boundary: bool) -> list[Proof]:
    """List the five proofs. A proof that HALO did not try is never shown as one that holds."""
    gaps = _gaps(arm, summary)
    proofs = []
    for name, doubts in _DOUBTS.items():
        seen = [text for doubt, text in gaps if doubt in doubts]
        if seen:
            proofs.append(Proof(name, "gap", [*seen, *_why_the_verdict_stands(arm)]))
        elif reason := _why_not_checked(name, arm, summary, boundary):
            proofs.append(Proof(name, "not checked", [reason]))
        else:
            proofs.append(Proof(name, "holds", []))
    return proofs


def _gaps(arm: ArmResult, summary: Summary) -> list[tuple[str, str]]:
    """Return each doubt with its sentence: those of the audit, and those that the pairs have raised."""
    gaps = [(gap.doubt, gap.text) for gap in arm.gaps]
    if summary.judge.ignores_output:
        gaps = [(doubt, text) for doubt, text in gaps if doubt not in ABOUT_THE_TEXT]
    if arm.verdict == "not_cut":
        gaps.append(("missed", " ".join(why_not_cut(arm))))
    if arm.has_result and not summary.judge.works and arm.verdict not in (*FINDINGS, "needed"):
        gaps.append(("judge", f"Here {judge_fault(summary.judge)}"))
    if arm.doubt and arm.doubt not in dict(gaps):
        gaps.append((arm.doubt, why_inconclusive(arm, summary)))
    for doubt, text in _AUDIT_FACTS.items():
        if getattr(arm, doubt) and doubt not in dict(gaps):
            gaps.append((doubt, text))
    return gaps


def _why_the_verdict_stands(arm: ArmResult) -> list[str]:
    if arm.verdict == "negligible":
        return [_ONLY_MAKES]
    return [_ONLY_HIDES] if arm.has_result and arm.verdict != "inconclusive" else []


def _why_not_checked(proof: str, arm: ArmResult, summary: Summary, boundary: bool) -> str | None:
    if not arm.proved:
        return "This run was made by a version of HALO without this proof."
    if arm.verdict == "failed":
        return "Too many pairs failed."
    if not arm.has_result and proof != ORIGINAL_IS_REAL:
        return "There was nothing to cut." if arm.verdict == "absent" else "Nothing was cut."
    if boundary and proof in (TOOK_NOTHING_ELSE, REPLY_IS_JUDGED):
        return "HALO sees no prompt of a closed product."
    if proof == REPLY_IS_JUDGED and summary.judge.ignores_output:
        return "No check reads the output."
    if proof == JUDGE_SEES and not summary.judge.models and not summary.original:
        return "No model had to judge."
    return None
