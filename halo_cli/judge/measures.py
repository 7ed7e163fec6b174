"""Measures of an arm's outputs that need no judge. They describe a run, and decide no verdict."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from halo_cli.base.records import Outcome, Trial
from halo_cli.judge.pairs import Pair
from halo_plugin.language.vocabulary import ORIGINAL


def output_changes(pairs: Sequence[Pair]) -> dict[str, Any]:
    """Count the pairs whose outputs differ, and compare the outputs' lengths in characters."""
    lengths = [(pair.item, len(pair.original), len(pair.cut)) for pair in pairs]
    return {
        "outputs": {"compared": len(pairs), "changed": sum(pair.original != pair.cut for pair in pairs)},
        "length": _paired_means(lengths) if lengths else None,
    }


def metric_changes(trials: Sequence[Trial], outcomes: Mapping[Trial, Outcome]) -> dict[str, dict[str, float]]:
    """Compare each metric over the pairs in which both trials reported it."""
    values = defaultdict(list)
    for trial in trials:
        original, cut = outcomes.get(trial._replace(arm=ORIGINAL)), outcomes.get(trial)
        if original and cut and original.status == cut.status == "ok":
            for name in original.metrics.keys() & cut.metrics.keys():
                if math.isfinite(cut.metrics[name] - original.metrics[name]):
                    values[name].append((trial.item, original.metrics[name], cut.metrics[name]))
    return {name: _paired_means(values[name]) for name in sorted(values)}


def _paired_means(values: Sequence[tuple[str, float, float]]) -> dict[str, float]:
    """Average each item's pairs, then the items. The difference is the arm's mean minus the original's."""
    originals, cuts = defaultdict(list), defaultdict(list)
    for item, original, cut in values:
        originals[item].append(original)
        cuts[item].append(cut)
    original = _mean([_mean(samples) for samples in originals.values()])
    cut = _mean([_mean(samples) for samples in cuts.values()])
    return {"original": original, "cut": cut, "difference": cut - original, "pairs": len(values)}


def _mean(values: Sequence[float]) -> float:
    try:
        return math.fsum(values) / len(values)
    except OverflowError:
        return sum(value / len(values) for value in values)
