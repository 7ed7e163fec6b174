"""A comparison of two runs, in words and tables."""

import json
import re
from collections.abc import Iterator
from typing import Any

from halo_cli.base.wording import Json, count, p_is, p_value, signed
from halo_cli.judge.power import fewest_items
from halo_cli.report.sentences import Finding
from halo_cli.report.tables import Table
from halo_cli.report.terminal import Line, conclusions, print_blocks

_LONGEST = 60
_DIGEST = re.compile(r"\b([0-9a-f]{8})[0-9a-f]{32,}")


def print_comparison(comparison: Json) -> None:
    first, second = comparison["runs"]
    differed = [Line(text) for text in _differences(comparison)] or [Line("Nothing.")]
    print_blocks(
        [Line(f"First: {first}", "bold"), Line(f"Second: {second}", "bold")],
        _effects(comparison),
        *conclusions(_findings(comparison), comparison["warnings"]),
        [Line("What differed in the manifests", "bold"), *differed],
    )


def _effects(comparison: Json) -> Table:
    rows = []
    for arm in comparison["arms"]:
        figures = ["-"] * 5
        if arm["changed"] is not None:
            bounds = ", ".join(map(signed, arm["interval"]))
            figures = [*map(signed, arm["effects"]), signed(arm["change"]), bounds, p_value(arm["p"])]
        result = {True: "changed", False: "no change shown", None: "not compared"}[arm["changed"]]
        rows.append([arm["arm"], result, *figures])
    legend = "First and second are the effects, on the items compared. p is adjusted for the number of arms."
    return Table(["Arm", "Result", "First", "Second", "Change", "95% interval", "p"], rows, 2, legend)


def _findings(comparison: Json) -> list[Finding]:
    tested = sum(arm["changed"] is not None for arm in comparison["arms"])
    return [
        _not_compared(arm, comparison["runs"]) if arm["changed"] is None else _compared(arm, tested)
        for arm in comparison["arms"]
    ]


def _differences(comparison: Json) -> Iterator[str]:
    for found in comparison["differences"]:
        one, other = found["values"]
        if one is None or other is None:
            side, value = ("second", other) if one is None else ("first", one)
            yield f"{found['key']}: only in the {side}, {_short(value)}"
        else:
            texts = _short(one), _short(other)
            yield f"{found['key']}: {' to '.join(texts) if len(set(texts)) > 1 else 'differs'}"


def _not_compared(arm: Json, runs: list[str]) -> Finding:
    reasons = {None: "{} has no such arm.", "failed": "It failed in {}.", "not_cut": "It was not cut in {}."}
    said = [
        reasons[verdict].format(run)
        for verdict, run in zip(arm["verdicts"], runs, strict=True)
        if verdict in reasons
    ]
    return Finding(f"{arm['arm']} cannot be compared.", " ".join(said) or "The samples compared all failed.")


def _compared(arm: Json, tested: int) -> Finding:
    (before, after), (was, now), items = map(signed, arm["effects"]), arm["verdicts"], arm["items"]
    p = p_is(arm["p"])
    if arm["paired"]:
        grounds = [f"It went from {before} to {after} on {count(items[0], 'shared item')} ({p})."]
    else:
        grounds = [
            f"It went from {before} on {count(items[0], 'item')} to {after} on {items[1]:,} ({p}).",
            "Most items differ between the runs, so a change may be the items'.",
        ]
    if arm["changed"]:
        return Finding(f"The effect of cutting {arm['arm']} changed.", " ".join(grounds))
    if was != now:
        grounds.append(f"The verdict went from {was} to {now}, but chance alone can do that.")
    if arm["paired"] and items[0] < fewest_items(tested):
        grounds.append(f"No change can be shown on fewer than {fewest_items(tested)} items.")
    else:
        grounds.append("A change within the interval is not ruled out.")
    return Finding(f"The effect of cutting {arm['arm']} is not shown to have changed.", " ".join(grounds))


def _short(value: Any) -> str:
    text = _DIGEST.sub(r"\1", json.dumps(value, ensure_ascii=False))
    return text if len(text) <= _LONGEST else f"{text[: _LONGEST - 3]}..."
