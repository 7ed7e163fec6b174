"""A summary's figures as tables of plain text, for any report to lay out."""

from typing import NamedTuple

from halo_cli.base.wording import Json, p_value, signed, signed_amount
from halo_cli.report.sentences import verdict_label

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
    """The first `words` columns hold words, and the others figures."""

    header: list[str]
    rows: list[list[str]]
    words: int
    legend: str


def tables(summary: Json) -> list[Table]:
    arms = [*summary["arms"], summary["control"]]
    own = [_one_input(arms) if summary["items"] == 1 else _verdicts(arms, summary), _changes(arms)]
    return [*own, _published(summary)] if "published" in summary else own


def _verdicts(arms: list[Json], summary: Json) -> Table:
    rows = []
    for arm in arms:
        label = verdict_label(arm, summary)
        if arm is summary["control"] and arm["verdict"] != "failed":
            label = control_label(arm)
        figures = [_NONE] * 4
        if has_result(arm):
            low, high = map(signed, arm["interval"])
            figures = [signed(arm["effect"]), f"{low}, {high}", p_value(arm["p"]), _tally(arm)]
        rows.append([arm["arm"], label, *figures])
    legend = (
        "Effect runs from +1 (the original is always preferred) to -1 (the cut arm is). "
        "Pairs: won by the original / won by the cut arm / tied."
    )
    return Table(["Arm", "Verdict", "Effect", "95% interval", "p", "Pairs"], rows, 2, legend)


def _one_input(arms: list[Json]) -> Table:
    """Verdict, interval and p speak of other inputs, and one input says nothing of those."""
    rows = [
        [arm["arm"], *([_tally(arm), p_value(arm["p_these_inputs"])] if has_result(arm) else [_NONE] * 2)]
        for arm in arms
    ]
    legend = "Pairs: won by the original / won by the cut arm / tied. For p, repeats of a pair count once."
    return Table(["Arm", "Pairs", "p on this input"], rows, 1, legend)


def _changes(arms: list[Json]) -> Table:
    names = sorted({name for arm in arms for name in arm["metrics"]})
    rows = [
        ["Output changed", *(f"{arm['outputs']['changed']}/{arm['outputs']['compared']}" for arm in arms)]
    ]
    rows.append(["Length", *(_difference(arm["length"]) for arm in arms)])
    rows += [[name, *(_difference(arm["metrics"].get(name)) for arm in arms)] for name in names]
    by_arm = [[arm["arm"], *(row[index] for row in rows)] for index, arm in enumerate(arms, 1)]
    what = "Length (in characters) and metrics are" if names else "Length (in characters) is"
    legend = f"{what} the arm's mean less the original's."
    return Table(["Arm", *(row[0] for row in rows)], by_arm, 1, legend)


def _published(summary: Json) -> Table:
    arms = {arm["arm"]: arm for arm in summary["arms"]}
    rows = []
    for theirs in summary["published"]["arms"]:
        arm = arms[theirs["arm"]]
        ours = _tally(arm) if has_result(arm) else _NONE
        rows.append([arm["arm"], _tally(theirs), ours, _DIRECTIONS[theirs["direction"]]])
    legend = (
        "Direction says only which side won more pairs, and either lead may be chance: "
        f"what this run shows is its verdicts. Published: {summary['published']['credit']}"
    )
    return Table(["Arm", "Published pairs", "This run", "Direction"], rows, 1, legend)


def control_label(control: Json) -> str:
    """In place of a verdict, since control cuts nothing."""
    return "(see warning)" if control["verdict"] in ("matters", "harms") else "(no cut)"


def has_result(arm: Json) -> bool:
    return arm["verdict"] not in ("failed", "not_cut")


def _tally(arm: Json) -> str:
    """A published tally may lack its ties."""
    counts = (arm["pairs"][result] for result in ("original", "cut", "tie"))
    return "/".join("?" if number is None else str(number) for number in counts)


def _difference(paired: Json | None) -> str:
    return signed_amount(paired["difference"]) if paired else _NONE
