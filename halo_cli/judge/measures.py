"""What can be said of an arm's outputs without a judge. These describe; no verdict rests on them."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from halo_cli.base.records import Outcome, Trial
from halo_cli.judge.pairs import Pair
from halo_plugin.language.vocabulary import ORIGINAL


def output_changes(pairs: Sequence[Pair]) -> dict[str, Any]:
    """How many pairs differ at all, and their lengths in characters."""
    lengths = [(pair.item, len(pair.original), len(pair.cut)) for pair in pairs]
    return {
        "outputs": {"compared": len(pairs), "changed": sum(pair.original != pair.cut for pair in pairs)},
        "length": _paired(lengths) if lengths else None,
    }


def metric_changes(trials: Sequence[Trial], outcomes: Mapping[Trial, Outcome]) -> dict[str, dict[str, float]]:
    """Each metric over the pairs in which both trials reported it."""
    values = defaultdict(list)
    for trial in trials:
        original, cut = outcomes.get(trial._replace(arm=ORIGINAL)), outcomes.get(trial)
        if original and cut and original.status == cut.status == "ok":
            for name in original.metrics.keys() & cut.metrics.keys():
                if math.isfinite(cut.metrics[name] - original.metrics[name]):
                    values[name].append((trial.item, original.metrics[name], cut.metrics[name]))
    return {name: _paired(values[name]) for name in sorted(values)}


def _paired(values: Sequence[tuple[str, float, float]]) -> dict[str, float]:
    """Means over items, as for the effect. The difference is the arm's value less the original's."""
    by_item = defaultdict(list)
    for item, *both in values:
        by_item[item].append(both)
    original, cut = (
        _mean([_mean([both[side] for both in pairs]) for pairs in by_item.values()]) for side in (0, 1)
    )
    return {"original": original, "cut": cut, "difference": cut - original, "pairs": len(values)}


def _mean(values: Sequence[float]) -> float:
    try:
        return math.fsum(values) / len(values)
    except OverflowError:
        return sum(value / len(values) for value in values)
