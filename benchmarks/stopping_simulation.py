"""What `--stop-early` saves and what it misses, on simulated pairs. No agent, model or judge takes part.

    python -m benchmarks.stopping_simulation [--runs N] [--seed N]

One arm of four has 64 items, with 3 samples that often agree. Each run is assessed three ways: by the fixed
design, by the betting test on all items, and by the betting test with giving up, as `--stop-early` does it.
"""

import argparse
from fractions import Fraction

import numpy as np

from benchmarks.statistics_simulation import BAND, SAMPLES, assessed, four_arms, table
from halo_cli.judge.betting import Betting
from halo_cli.judge.futility import may_get_a_verdict
from halo_cli.judge.statistics import ALPHA

ITEMS, ARMS = 64, 4
# The looks of a run with four arms and 3 samples.
LOOKS = (9, 11, 13, 15, 17, 19, 21, 24, 27, 30, 33, 37, 41, 46, 51, 57, 64)
# The verdict that is looked for, the true effect, and the share of pairs that tie.
SETTINGS = [
    ("matters", 0.7, 0.3),
    ("matters", 0.5, 0.3),
    ("matters", 0.3, 0.3),
    ("matters", 0, 0.3),
    ("negligible", 0, 0.8),
    ("negligible", 0, 0.3),
]


def verdict_of(scores):
    test = Betting()
    if test.ps([scores])[0] * ARMS <= ALPHA:
        return "matters" if sum(scores) > 0 else "harms"
    return "negligible" if test.is_within(BAND, scores) else None


def stopped(scores, gives_up):
    """Return the verdict, and the number of items behind it."""
    for used in LOOKS:
        verdict = verdict_of(scores[:used])
        if verdict or (gives_up and not may_get_a_verdict(scores[:used], ITEMS - used, arms=ARMS, band=BAND)):
            break
    return verdict, used


def rates(random, runs, wanted, effect, ties):
    rows = []
    for _ in range(runs):
        arms = four_arms(random, ITEMS, effect, ties=ties)
        scores = [Fraction(int(total), SAMPLES) for total in arms["0"].sum(axis=1)]
        (patient, _), (hasty, used) = stopped(scores, gives_up=False), stopped(scores, gives_up=True)
        fixed = assessed(arms)["0"].verdict
        rows.append([fixed == wanted, patient == wanted, hasty == wanted, used / ITEMS])
    return np.mean(rows, axis=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=200, help="simulated runs for each row")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    random = np.random.default_rng(options.seed)
    rows = {
        f"`{wanted}` at {effect}, {ties:.0%} ties": rates(random, options.runs, wanted, effect, ties)
        for wanted, effect, ties in SETTINGS
    }
    title = "The chance of a verdict: fixed design, betting, betting that gives up; and the items used"
    table(title, "verdict, effect", ["fixed", "bets", "early", "items"], rows)


if __name__ == "__main__":
    main()
