"""How each channel and step is drawn. A drawing may claim no more than the sentences do."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from halo_cli.base.wording import count
from halo_cli.report.daily import SiteFinding
from halo_cli.report.daily_text import NOT_OBSERVED
from halo_cli.report.tables import caveat, control_label
from halo_cli.results.cells import CutLoop
from halo_cli.results.model import ArmResult, JudgedArm, Summary


class Mark(NamedTuple):
    """`style` is a class in figures.css, and `words` say the same. `see` are numbers of footnotes."""

    style: str
    words: str
    note: str = ""
    see: tuple[int, ...] = ()


class Drawing(NamedTuple):
    marks: dict[str, Mark]
    # The name and the mark of each arm that speaks for no single channel or step.
    footnotes: list[tuple[str, Mark]]


def observed(findings: Mapping[str, SiteFinding]) -> Drawing:
    marks = dict.fromkeys(findings, Mark("blank", NOT_OBSERVED))
    for label, found in findings.items():
        if found.observed:
            marks[label] = Mark("observed", count(found.count, "crossing"))
    return Drawing(marks, [])


def judged(loop: CutLoop, labels: Sequence[str]) -> Drawing:
    """Mark each channel or step. It gets a verdict only if exactly one arm cuts all of it, and no more."""
    summary, arms = loop.summary, loop.summary.arms
    own = {}
    for label in loop.cells.keys() & labels:
        whole = [arm for arm in loop.cells[label].arms if not loop.why_not_whole(arm, label)]
        if len(whole) == 1:
            own[label] = whole[0]
    decided = [arm for arm in arms if arm.has_result or arm.verdict == "absent"]
    others = [arm for arm in decided if arm not in own.values() and _labels_cut(arm) & set(labels)]
    marks = {}
    for label in labels:
        near = {number: arm for number, arm in enumerate(others, 1) if label in _labels_cut(arm)}
        if label in own:
            mark = of_arm(own[label], summary)
            marks[label] = Mark(mark.style, mark.words, caveat(own[label]), tuple(near))
        elif near and all(arm.verdict == "absent" for arm in near.values()):
            marks[label] = Mark("absent", "absent", "across sessions", tuple(near))
        else:
            marks[label] = Mark("blank", _why_blank(label, list(near.values()), loop), see=tuple(near))
    return Drawing(marks, [(arm.arm, of_arm(arm, summary)) for arm in others])


def of_arm(arm: JudgedArm, summary: Summary) -> Mark:
    if arm.has_result and arm is summary.control:
        return Mark("control", control_label(summary))
    if arm.has_result and summary.items == 1 and arm.verdict != "needed":
        return Mark("inconclusive", "cut on one input")
    return Mark(arm.verdict, arm.verdict)


def _labels_cut(arm: ArmResult) -> set[str]:
    if arm.verdict == "absent":
        # It would have cut what the agent remembers, on its way into a prompt.
        return {*arm.cuts, "M->A"}
    return {*arm.cuts, *(label for labels in arm.sites.values() for label in labels)}


def _why_blank(label: str, arms: list[ArmResult], loop: CutLoop) -> str:
    if not arms:
        return "not tested"
    if label not in loop.cells:
        return "not tested alone"
    why = [loop.why_not_whole(arm, label) for arm in loop.cells[label].arms]
    return f"tested {why[0]}" if all(why) else "several arms"
