"""A summary's figures as tables of plain text, for any report to lay out."""

from typing import NamedTuple

from halo_cli.base.wording import p_value, signed, signed_amount
from halo_cli.case.model import Tally
from halo_cli.report.sentences import dollars, verdict_label
from halo_cli.results.model import JudgedArm, PairCounts, PublishedComparison, Summary

_NONE = "-"
_DIRECTIONS = {
    "agrees": "agrees",
    "opposite": "is opposite",
    "both_even": "none in either",
    "published_even": "none published",
    "run_even": "none in this run",
    "no_result": _NONE,
}


class Table(NamedTuple):
    """The first `text_columns` columns hold words and align left. The others hold figures."""

    header: list[str]
    rows: list[list[str]]
    text_columns: int
    legend: str


def tables(summary: Summary) -> list[Table]:
    """Return the tables of verdicts and of outputs, and then that of published tallies if there are any."""
    arms = summary.arms_and_control
    verdicts = _one_input(arms) if summary.items == 1 else _verdicts(arms, summary)
    published = [_published(summary.published, arms)] if summary.published else []
    return [_with_costs(_with_failures(verdicts, arms), summary), _changes(arms), *published]


def _verdicts(arms: list[JudgedArm], summary: Summary) -> Table:
    rows = []
    for arm in arms:
        label = verdict_label(arm, summary)
        if arm is summary.control and arm.verdict != "failed":
            label = control_label(summary)
        figures = [_NONE] * 4
        if arm.has_result and arm.effect is not None:
            low, high = map(signed, arm.interval)
            figures = [signed(arm.effect), f"{low}, {high}", p_value(arm.p), _tally(arm.pairs)]
        rows.append([arm.arm, label, *figures])
    legend = (
        "Effect runs from +1 (the original is always preferred) to -1 (the cut arm is). "
        "Pairs: won by the original / won by the cut arm / tied."
    )
    return Table(["Arm", "Verdict", "Effect", "95% interval", "p", "Pairs"], rows, 2, legend)


def _one_input(arms: list[JudgedArm]) -> Table:
    """Leave out the verdict, the interval and p: they are about other inputs, which one input cannot show."""
    rows = []
    for arm in arms:
        figures = [_tally(arm.pairs), p_value(arm.p_these_inputs)] if arm.has_result else [_NONE, _NONE]
        rows.append([arm.arm, *figures])
    legend = "Pairs: won by the original / won by the cut arm / tied. For p, repeats of a pair count once."
    return Table(["Arm", "Pairs", "p on this input"], rows, 1, legend)


def _with_failures(table: Table, arms: list[JudgedArm]) -> Table:
    """Add a column with each arm's failed pairs by their cause, if any pair failed."""
    if not any(arm.failures for arm in arms):
        return table
    rows = []
    for row, arm in zip(table.rows, arms, strict=True):
        causes = [f"{number:,} {why.replace('_', ' ')}" for why, number in arm.failures.items()]
        rows.append([*row, ", ".join(causes) or "0"])
    return table._replace(header=[*table.header, "Failed pairs"], rows=rows)


def _with_costs(table: Table, summary: Summary) -> Table:
    """Add a column with the prompt tokens that each part adds, and one with their price if it is known."""
    tokens = {
        arm.arm: f"{arm.prompt_tokens_a_call:,}"
        for arm in summary.arms
        if arm.has_result and arm.prompt_tokens_a_call is not None
    }
    if not tokens:
        return table
    prices = {
        arm.arm: dollars(1000 * arm.dollars_a_trial)
        for arm in summary.arms
        if arm.has_result and arm.dollars_a_trial
    }
    columns = {"Tokens": tokens, **({"Cost": prices} if prices else {})}
    legend = " Tokens: what the part adds to a call's prompt."
    if prices:
        legend += " Cost: what those tokens cost in 1,000 trials."
    return table._replace(
        header=[*table.header, *columns],
        rows=[[*row, *(column.get(row[0], _NONE) for column in columns.values())] for row in table.rows],
        legend=table.legend + legend,
    )


def _changes(arms: list[JudgedArm]) -> Table:
    metrics = sorted({name for arm in arms for name in arm.metrics})
    rows = []
    for arm in arms:
        changed = f"{arm.outputs.changed}/{arm.outputs.compared}"
        measures = [arm.length, *(arm.metrics.get(name) for name in metrics)]
        differences = [signed_amount(means.difference) if means else _NONE for means in measures]
        rows.append([arm.arm, changed, *differences])
    what = "Length (in characters) and metrics are" if metrics else "Length (in characters) is"
    legend = f"{what} the arm's mean less the original's."
    return Table(["Arm", "Output changed", "Length", *metrics], rows, 1, legend)


def _published(published: PublishedComparison, results: list[JudgedArm]) -> Table:
    arms = {arm.arm: arm for arm in results}
    rows = []
    for theirs in published.arms:
        arm = arms[theirs.arm]
        ours = _tally(arm.pairs) if arm.has_result else _NONE
        rows.append([arm.arm, _tally(theirs.pairs), ours, _DIRECTIONS[theirs.direction]])
    legend = (
        "Direction says only which side won more pairs, and either lead may be chance: "
        f"what this run shows is its verdicts. Published: {published.credit}"
    )
    return Table(["Arm", "Published pairs", "This run", "Direction"], rows, 1, legend)


def control_label(summary: Summary) -> str:
    """Return what is shown in place of control's verdict, since control cuts nothing."""
    return "(see warning)" if summary.control_differs else "(no cut)"


def _tally(pairs: PairCounts | Tally) -> str:
    """Write the wins of each side and the ties. A published tally may lack its ties."""
    return f"{pairs.original}/{pairs.cut}/{'?' if pairs.tie is None else pairs.tie}"
