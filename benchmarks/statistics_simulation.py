"""Calibrate HALO's statistics on simulated pairs with known effects. No agent, model or judge takes part.

    python -m benchmarks.statistics_simulation [--runs N] [--seed N]

It calls the code that `halo run` calls, and says which figures miss their targets.
"""

import argparse
import itertools
import math

import numpy as np

from halo_cli.base.records import Arm, ArmAudit, Leak
from halo_cli.judge.two_paths import interactions
from halo_cli.judge.verdicts import FINDINGS, Scored, assess

BAND = 0.2
SAMPLES = 3
RESULTS = {1: "original", 0: "tie", -1: "cut"}
# The chance that a sample repeats its item's own result, where otherwise it is drawn afresh.
AGREEMENT = {"independent": 0.0, "often agree": 0.6, "identical": 1.0}
TWO_PATHS = [Arm(name="a", cuts=("a",)), Arm(name="b", cuts=("b",)), Arm(name="a+b", cuts=("a", "b"))]


def draw(random, items, effect, *, ties=0.3, agreement=0.6, samples=SAMPLES):
    """Scores, as items by samples, whose expected value is `effect`."""
    decided = max(1 - ties, abs(effect))
    chances = [(decided + effect) / 2, 1 - decided, (decided - effect) / 2]
    own, fresh = (random.choice([1, 0, -1], (items, width), p=chances) for width in (1, samples))
    return np.where(random.random((items, samples)) < agreement, own, fresh)


def lopsided(random, items):
    """No mean effect, but the scores are not symmetric: 1 item in 4 is hurt, and the rest gain a little."""
    slight = -(random.random((items, SAMPLES)) < 1 / 3).astype(int)
    return np.where(random.random((items, 1)) < 0.25, 1, slight)


def assessed(arms):
    scored = {
        name: [
            Scored(item, sample, RESULTS[score])
            for item, row in enumerate(scores.tolist())
            for sample, score in enumerate(row)
        ]
        for name, scores in arms.items()
    }
    return assess(scored, band=BAND, judge_works=True)


def rate(runs, happens):
    return sum(happens() for _ in range(runs)) / runs


def table(title, corner, columns, rows):
    print(f"\n{title}")
    print(f"  {corner:<34}" + "".join(f"{column:>7}" for column in columns))
    for name, rates in rows.items():
        print(f"  {name:<34}" + "".join(f"{value:>7.1%}" for value in rates), flush=True)
    return [value for rates in rows.values() for value in rates]


def false_findings(random, runs):
    def any_finding(make, arms):
        found = assessed({str(arm): make() for arm in range(arms)})
        return any(arm.verdict in FINDINGS for arm in found.values())

    makers = {
        f"samples {name}": lambda items, agreement=agreement: draw(random, items, 0, agreement=agreement)
        for name, agreement in AGREEMENT.items()
    } | {"lopsided items": lambda items: lopsided(random, items)}
    sizes = (8, 24, 48)
    rows = {
        f"{name}, {arms} arm{'s' * (arms > 1)}": [
            rate(runs, lambda make=make, arms=arms, items=items: any_finding(lambda: make(items), arms))
            for items in sizes
        ]
        for (name, make), arms in itertools.product(makers.items(), (1, 4))
    }
    return table("Runs with a false `matters` or `harms` (no arm has a mean effect)", "items", sizes, rows)


def false_redundancy(random, runs):
    def by_quality(items, setting):
        """Each cut takes `drop` from a noisy quality, and the judge ties differences under 1."""
        drop, noise = setting

        def quality():
            return random.normal(0, noise, (items, SAMPLES))

        original = quality()
        gaps = {arm.name: original - quality() + drop * len(arm.cuts) for arm in TWO_PATHS}
        return {name: np.sign(gap).astype(int) * (abs(gap) > 1) for name, gap in gaps.items()}

    def by_score(items, effect):
        return {arm.name: draw(random, items, effect * len(arm.cuts)) for arm in TWO_PATHS}

    def redundant(arms, audits):
        return any(found.finding == "redundant" for found in interactions(TWO_PATHS, assessed(arms), audits))

    sealed = {arm.name: ArmAudit() for arm in TWO_PATHS}
    leaking = {
        site: ArmAudit(
            sites=(site,), trials_cut=1, leaks=(Leak(site=site, through=other, trials=1, telling_trials=1),)
        )
        for site, other in ("ab", "ba")
    }
    settings = {f"effects {size} + {size}, leaking": (by_score, size, leaking) for size in (0.15, 0.3)}
    settings |= {
        f"quality {drop} + {drop}, noise {noise}": (by_quality, (drop, noise), sealed)
        for drop, noise in [(0.3, 0.7), (0.5, 0.7), (0.35, 0.35), (0.5, 0.35), (0.45, 0.2)]
    }
    sizes = (12, 24, 48)
    rows = {
        name: [
            rate(runs // 2, lambda m=make, s=size, a=audits, n=items: redundant(m(n, s), a))
            for items in sizes
        ]
        for name, (make, size, audits) in settings.items()
    }
    return table(
        "Runs with a false `redundant` (paths that add up; the judge ties quality within 1)",
        "items",
        sizes,
        rows,
    )


def coverage(random, runs):
    def covered(items, effect, ties):
        low, high = assessed({"arm": draw(random, items, effect, ties=ties)})["arm"].interval
        return low <= effect <= high

    sizes = (6, 12, 24, 48)
    rows = {
        f"effect {effect}, {ties:.0%} ties": [
            rate(runs, lambda e=effect, t=ties, n=items: covered(n, e, t)) for items in sizes
        ]
        for effect, ties in [(0, 0.3), (0.1, 0.9), (0.2, 0.3), (0.5, 0.3), (0.8, 0.2), (0.95, 0.05)]
    }
    return table("Intervals that cover the true effect (samples often agree)", "items", sizes, rows)


def reaches(random, verdict, items, effect, **options):
    """Whether the first of four arms gets the verdict, when the other three have no effect."""
    arms = {str(arm): draw(random, items, 0 if arm else effect, **options) for arm in range(4)}
    return assessed(arms)["0"].verdict == verdict


def power(random, runs):
    rates = [
        rate(runs, lambda a=agreement: reaches(random, "matters", 24, 0.5, agreement=a))
        for agreement in AGREEMENT.values()
    ]
    rows = {f"samples {name}": [value] for name, value in zip(AGREEMENT, rates, strict=True)}
    return table("Power at effect 0.5, one arm of four, 30% ties", "items", [24], rows)


def items_needed(random, runs):
    settings = {f"`matters` at effect {effect}": ("matters", effect, 0.3) for effect in (0.9, 0.7, 0.5, 0.3)}
    settings |= {f"`negligible` at 0, {ties:.0%} ties": ("negligible", 0, ties) for ties in (1, 0.8, 0.3)}
    settings["false `negligible` at 0.2"] = ("negligible", 0.2, 0.8)
    sizes = (8, 12, 16, 24, 40, 64, 100)
    rows = {
        name: [
            rate(runs // 8, lambda v=verdict, e=effect, t=ties, n=items: reaches(random, v, n, e, ties=t))
            for items in sizes
        ]
        for name, (verdict, effect, ties) in settings.items()
    }
    table(
        "How many items: the chance of a verdict (one arm of four, samples often agree)", "items", sizes, rows
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=1000, help="simulated runs for each figure (at least 8)")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if options.runs < 8:
        parser.error("--runs must be at least 8")
    random, runs = np.random.default_rng(options.seed), options.runs
    print(f"{runs} runs a figure (half for `redundant`, an eighth for items), {SAMPLES} samples an item.")
    print(f"The standard error of a figure near 5% is {math.sqrt(0.05 * 0.95 / runs):.1%}.")
    figures = [
        ("Most false findings", max(false_findings(random, runs)), "at most", 0.05),
        ("Most false `redundant`", max(false_redundancy(random, runs)), "at most", 0.05),
        ("Least coverage", min(coverage(random, runs)), "at least", 0.93),
        ("Power, samples often agree", power(random, runs)[1], "at least", 0.80),
    ]
    items_needed(random, runs)
    print()
    for name, value, way, target in figures:
        met = value <= target if way == "at most" else value >= target
        print(f"{name}: {value:.1%} (target: {way} {target:.0%}){'' if met else '  MISSED'}")
    print("The worst of many simulated figures is partly chance: repeat a near miss with more --runs.")


if __name__ == "__main__":
    main()
