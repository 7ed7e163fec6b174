"""A summary's figures as tables of plain text, for any report to lay out."""

from collections.abc import Mapping
from typing import NamedTuple

from halo_cli.base.records import Estimate
from halo_cli.base.wording import dollars, p_value, signed, signed_amount
from halo_cli.case.model import Tally
from halo_cli.report.ordering import arms_in_order, has_many_arms
from halo_cli.results.model import ArmResult, JudgedArm, PairCounts, PassRates, PublishedComparison, Summary
from halo_plugin.language.vocabulary import ORIGINAL

_NONE = "-"
_MOST_CHECKS = 8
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
    arms = [*arms_in_order(summary), summary.control]
    verdicts = _one_input(arms) if summary.items == 1 else _verdicts(arms, summary)
    published = [_published(summary.published, arms)] if summary.published else []
    verdicts = _with_costs(_with_use(_with_failures(verdicts, arms), summary), summary)
    if summary.original:
        verdicts = _with_pass_rates(verdicts, summary.original, arms)
    if has_many_arms(summary):
        verdicts = _with_last(verdicts, ["p", "Pairs"])
    return [verdicts, _changes(arms), *published]


def cost_table(summary: Summary) -> Table | None:
    """Return each part's size, and what it changes in a trial. None if HALO saw no tokens."""
    costs = {arm.arm: arm.costs for arm in arms_in_order(summary) if arm.has_result and arm.costs}
    if not costs:
        return None
    has_price = any(found.dollars for found in costs.values())
    rows = []
    for name, found in costs.items():
        figures = [
            _estimate(found.size, ",.0f"),
            _estimate(found.tokens, "+,.0f"),
            _estimate(found.calls, "+.2f"),
        ]
        money = [_estimate(found.dollars, "+,.2f", times=1000)] if has_price else []
        rows.append([name, *figures, *money])
    legend = (
        "Size: the part's own tokens, in a call that has it. The rest is what a trial takes with the part, "
        "less what it takes without. In brackets is the 95% interval, if the items differed."
    )
    return Table(
        ["Arm", "Size", "Tokens a trial", "Calls a trial", *["$ for 1,000"] * has_price], rows, 1, legend
    )


def _estimate(found: Estimate | None, form: str, times: float = 1) -> str:
    if found is None:
        return _NONE

    def written(value: float) -> str:
        text = format(value * times, form)
        return text if text.strip("+-0.") else "0"

    low, high = map(written, found.interval or (0, 0))
    return written(found.mean) if low == high else f"{written(found.mean)} ({low}, {high})"


def _with_columns(table: Table, columns: Mapping[str, Mapping[str, str]], legend: str) -> Table:
    """Add columns, each of which has its cells by the arm's name."""
    return table._replace(
        header=[*table.header, *columns],
        rows=[[*row, *(column.get(row[0], _NONE) for column in columns.values())] for row in table.rows],
        legend=f"{table.legend} {legend}".strip(),
    )


def _with_last(table: Table, headings: list[str]) -> Table:
    """Move these columns to the end, where a narrow terminal gives them a table of their own."""
    last = [table.header.index(heading) for heading in headings]
    order = [at for at in range(len(table.header)) if at not in last] + last
    header, *rows = ([row[at] for at in order] for row in (table.header, *table.rows))
    return table._replace(header=header, rows=rows)


def _with_pass_rates(table: Table, original: PassRates, arms: list[JudgedArm]) -> Table:
    """Add a row for the original, and columns for all checks together and for each of several."""
    rates = {ORIGINAL: original} | {arm.arm: arm for arm in arms}
    first_row = [ORIGINAL, *["(no cut)"] * (table.text_columns - 1)]
    first_row += [_NONE] * (len(table.header) - len(first_row))
    columns = {"Passed": {name: f"{of.passed:.0%}" for name, of in rates.items() if of.passed is not None}}
    legend = "Passed: the share of trials that passed all their checks."
    if len(original.checks) > 1:
        # Items may each have checks of their own. Those that a cut changes most are shown.
        def change(check: str) -> float:
            usual = original.checks[check]
            return max(abs(arm.checks.get(check, usual) - usual) for arm in arms)

        shown = sorted(original.checks, key=change, reverse=True)[:_MOST_CHECKS]
        for check in [check for check in original.checks if check in shown]:
            cells = {name: f"{of.checks[check]:.0%}" for name, of in rates.items() if check in of.checks}
            columns[f"{check} (check)" if check in (*table.header, "Passed") else check] = cells
        legend += " Each check's own share follows."
        if more := len(original.checks) - len(shown):
            legend += f" summary.json has {more:,} more."
    return _with_columns(table._replace(rows=[first_row, *table.rows]), columns, legend)


def _with_use(table: Table, summary: Summary) -> Table:
    parts = [arm for arm in summary.arms if arm.trials_offered is not None]
    if not parts:
        return table
    columns = {
        "Offered": {arm.arm: f"{arm.trials_offered}/{arm.trials}" for arm in parts},
        "Used": {arm.arm: f"{arm.trials_used}/{arm.trials}" for arm in parts},
    }
    legend = "Offered: the uncut trials in which the part reached a prompt. Used: it was loaded or called."
    return _with_columns(table, columns, legend)


def _verdicts(arms: list[JudgedArm], summary: Summary) -> Table:
    rows = []
    for arm in arms:
        label: str = arm.verdict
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
    cells = {}
    for arm in arms:
        causes = [f"{number:,} {why.replace('_', ' ')}" for why, number in arm.failures.items()]
        cells[arm.arm] = ", ".join(causes) or "0"
    return _with_columns(table, {"Failed pairs": cells}, "")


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
    legend = "Tokens: what the part adds to a call's prompt."
    if prices:
        legend += " Cost: what 1,000 trials cost more with it."
    return _with_columns(table, columns, legend)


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


def with_effect(arm: JudgedArm) -> str:
    """For example, "matters (+0.75)"."""
    has_effect = arm.has_result and arm.effect is not None
    return f"{arm.verdict} ({signed(arm.effect or 0)})" if has_effect else arm.verdict


def caveat(arm: ArmResult) -> str:
    """What must be said beside the verdict, where there is no room for the arm's finding."""
    if arm.leaks and arm.verdict in ("negligible", "inconclusive"):
        return "its text leaked"
    return "" if arm.field == "output" else f"judged on {arm.field}"


def control_label(summary: Summary) -> str:
    """Return what is shown in place of control's verdict, since control cuts nothing."""
    return "(see warning)" if summary.control_differs else "(no cut)"


def _tally(pairs: PairCounts | Tally) -> str:
    """Write the wins of each side and the ties. A published tally may lack its ties."""
    return f"{pairs.original}/{pairs.cut}/{'?' if pairs.tie is None else pairs.tie}"
