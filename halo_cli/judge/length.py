"""Whether a judge prefers an output for its length alone."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

from halo_cli.base.records import Trial
from halo_cli.judge.pairs import Judgement, Pair
from halo_plugin.language.vocabulary import CONTROL

# Fewer pairs could all go to the longer output by chance.
_FEWEST_DECIDED = 6
_NEARLY_ALL = 0.9
_EMPTY_WORDS = " That is what there is to say about this, all things considered and taken as a whole."


def won_by_length(
    pairs: Mapping[Trial, Pair | Judgement], verdicts: Mapping[Trial, Judgement]
) -> dict[str, list[Pair]]:
    """Return the decided pairs of each cut arm in which the longer output won nearly all of them."""
    decided: dict[str, list[Pair]] = defaultdict(list)
    longer_won: dict[str, int] = defaultdict(int)
    for trial, pair in pairs.items():
        result = verdicts[trial].result if trial in verdicts else None
        if trial.arm != CONTROL and isinstance(pair, Pair) and result in ("original", "cut"):
            winner, loser = (pair.original, pair.cut) if result == "original" else (pair.cut, pair.original)
            decided[trial.arm].append(pair)
            longer_won[trial.arm] += len(winner) > len(loser)
    return {
        arm: found
        for arm, found in decided.items()
        if len(found) >= _FEWEST_DECIDED and longer_won[arm] >= _NEARLY_ALL * len(found)
    }


def against_padded(pair: Pair) -> Pair:
    """Set the original against itself with enough empty words added to make it half as long again."""
    repeats = len(pair.original) // (2 * len(_EMPTY_WORDS)) + 1
    return replace(pair, cut=pair.original + _EMPTY_WORDS * repeats)
