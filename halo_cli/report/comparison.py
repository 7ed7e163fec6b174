"""A comparison of two runs, in words and tables."""

import json
import re
from typing import Any

from halo_cli.base.wording import count, p_is, p_value, signed
from halo_cli.judge.power import fewest_items
from halo_cli.report.findings import Finding
from halo_cli.report.tables import Table
from halo_cli.report.terminal import Line, conclusions, print_blocks
from halo_cli.results.compare import ArmComparison, Comparison

_LONGEST = 60
_DIGEST = re.compile(r"\b([0-9a-f]{8})[0-9a-f]{32,}")
_RESULTS = {True: "changed", False: "no change shown", None: "not compared"}
_NO_RESULT = {
    None: "{} has no such arm.",
    "failed": "It failed in {}.",
    "not_cut": "It was not cut in {}.",
    "absent": "It was absent in {}.",
}


def print_comparison(comparison: Comparison) -> None:
    first, second = comparison.runs
    differed = [Line(_describe_difference(*found)) for found in comparison.differences] or [Line("Nothing.")]
    tested = sum(arm.difference is not None for arm in comparison.arms)
    findings = [_finding(arm, comparison.runs, tested) for arm in comparison.arms]
    print_blocks(
        [Line(f"First: {first}", "bold"), Line(f"Second: {second}", "bold")],
        _effects(comparison),
        *conclusions(findings, comparison.warnings),
        [Line("What differed in the manifests", "bold"), *differed],
    )


def _effects(comparison: Comparison) -> Table:
    rows = []
    for arm in comparison.arms:
        figures = ["-"] * 5
        if found := arm.difference:
            bounds = ", ".join(map(signed, found.interval))
            figures = [*map(signed, found.effects), signed(found.change), bounds, p_value(found.p)]
        rows.append([arm.arm, _RESULTS[arm.changed], *figures])
    legend = "First and second are the effects, on the items compared. p is adjusted for the number of arms."
    return Table(["Arm", "Result", "First", "Second", "Change", "95% interval", "p"], rows, 2, legend)


def _describe_difference(key: str, first: Any, second: Any) -> str:
    if first is None:
        return f"{key}: only in the second, {_short(second)}"
    if second is None:
        return f"{key}: only in the first, {_short(first)}"
    if _short(first) == _short(second):
        return f"{key}: differs"
    return f"{key}: {_short(first)} to {_short(second)}"


def _finding(arm: ArmComparison, runs: list[str], tested: int) -> Finding:
    found = arm.difference
    if found is None:
        by_run = zip(arm.verdicts, runs, strict=True)
        reasons = " ".join(
            _NO_RESULT[verdict].format(run) for verdict, run in by_run if verdict in _NO_RESULT
        )
        return Finding(f"{arm.arm} cannot be compared.", reasons or "The samples compared all failed.")
    before, after = map(signed, found.effects)
    items, items_after = found.items
    p = p_is(found.p)
    if found.paired:
        grounds = [f"It went from {before} to {after} on {count(items, 'shared item')} ({p})."]
    else:
        grounds = [
            f"It went from {before} on {count(items, 'item')} to {after} on {items_after:,} ({p}).",
            "Most items differ between the runs, so a change may be the items'.",
        ]
    if arm.changed:
        return Finding(f"The effect of cutting {arm.arm} changed.", " ".join(grounds))
    was, now = arm.verdicts
    if was != now:
        grounds.append(f"The verdict went from {was} to {now}, but chance alone can do that.")
    if found.paired and items < fewest_items(tested):
        grounds.append(f"No change can be shown on fewer than {fewest_items(tested)} items.")
    else:
        grounds.append("A change within the interval is not ruled out.")
    return Finding(f"The effect of cutting {arm.arm} is not shown to have changed.", " ".join(grounds))


def _short(value: Any) -> str:
    text = _DIGEST.sub(r"\1", json.dumps(value, ensure_ascii=False))
    return text if len(text) <= _LONGEST else f"{text[: _LONGEST - 3]}..."
