"""Calibrate HALO's statistics on simulated pairs with known effects. No agent, model or judge takes part.

    python -m benchmarks.statistics_simulation [--runs N] [--seed N]

It calls the code that `halo run` calls, and says which figures miss their targets.
"""

import argparse
import itertools
import math

import numpy as np

from halo_cli.base.records import Arm, ArmAudit, Leak
from halo_cli.judge.statistics import ALPHA
from halo_cli.judge.two_paths import interactions
from halo_cli.judge.verdicts import FINDINGS, Scored, assess, confound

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


def lopsided(random, items, hurt, *, steady=False):
    """No mean effect, but no symmetry: a share of the items is `hurt`, and the rest gain a little.

    With `steady`, each of the rest gains in exactly one sample, which balances a share of 1 in 4.
    """
    gains = random.random((items, SAMPLES)) < hurt / (1 - hurt)
    if steady:
        gains = np.arange(SAMPLES) == np.zeros((items, 1))
    return np.where(random.random((items, 1)) < hurt, 1, -gains.astype(int))


def scored(scores):
    return [
        Scored(item, sample, RESULTS[score])
        for item, row in enumerate(scores.tolist())
        for sample, score in enumerate(row)
    ]


def assessed(arms, control=None):
    """Assess the arms. Without `control`, it never differs, and so stops no finding, true or false."""
    pairs = {name: scored(scores) for name, scores in arms.items()}
    confounds = {}
    if control is not None:
        [noise] = assess({"control": scored(control)}, band=BAND, judge_works=True).values()
        confounds = {name: confound(Arm(name=name), ArmAudit(), pairs[name], noise, SAMPLES) for name in arms}
    return assess(pairs, band=BAND, confounds=confounds, judge_works=True)


def rate(runs, happens):
    return sum(happens() for _ in range(runs)) / runs


def table(title, corner, columns, rows):
    print(f"\n{title}")
    print(f"  {corner:<34}" + "".join(f"{column:>7}" for column in columns))
    for name, rates in rows.items():
        print(f"  {name:<34}" + "".join(f"{value:>7.1%}" for value in rates), flush=True)
    return [value for rates in rows.values() for value in rates]


def false_findings(random, runs):
    def rates(make, arms, items):
        """The share of runs with a finding, and the share that would have one by the sign-flip test alone."""
        by_rules = by_test = 0
        for _ in range(runs):
            found = assessed({str(arm): make(items) for arm in range(arms)}).values()
            by_rules += any(arm.verdict in FINDINGS for arm in found)
            by_test += any(arm.p <= ALPHA for arm in found)
        return by_rules / runs, by_test / runs

    makers = {
        f"samples {name}": lambda items, agreement=agreement: draw(random, items, 0, agreement=agreement)
        for name, agreement in AGREEMENT.items()
    } | {
        "lopsided, 1 in 4": lambda items: lopsided(random, items, 1 / 4),
        "lopsided, 1 in 10": lambda items: lopsided(random, items, 1 / 10),
        "lopsided, steady": lambda items: lopsided(random, items, 1 / 4, steady=True),
    }
    sizes = (8, 24, 48)
    both = {
        f"{name}, {arms} arm{'s' * (arms > 1)}": [rates(make, arms, items) for items in sizes]
        for (name, make), arms in itertools.product(makers.items(), (1, 4))
    }
    by_rules, by_test = ({name: [cell[at] for cell in row] for name, row in both.items()} for at in (0, 1))
    table("Runs that the sign-flip test alone would give a false finding", "items", sizes, by_test)
    return table(
        "Runs with a false `matters` or `harms` (no arm has a mean effect)", "items", sizes, by_rules
    )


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


def four_arms(random, items, effect, **options):
    return {str(arm): draw(random, items, 0 if arm else effect, **options) for arm in range(4)}


def first_of_four(random, items, effect, **options):
    """Assess the first of four arms, when the other three and control have no effect."""
    arms = four_arms(random, items, effect, **options)
    return assessed(arms, control=draw(random, items, 0, **options))["0"]


def reaches(random, verdict, items, effect, **options):
    return first_of_four(random, items, effect, **options).verdict == verdict


def power(random, runs):
    """Return the power with 24 items at effect 0.5, and show what each rule costs on the same runs."""

    def rates(items, effect, **options):
        drawn = [four_arms(random, items, effect, **options) for _ in range(runs)]
        without_control = [assessed(arms)["0"] for arms in drawn]
        found = [assessed(arms, control=draw(random, items, 0, **options))["0"] for arms in drawn]
        return [
            sum(arm.p <= ALPHA for arm in found) / runs,
            sum(arm.verdict == "matters" for arm in without_control) / runs,
            sum(arm.verdict == "matters" for arm in found) / runs,
        ]

    rows = {f"0.5, 24 items, {name}": rates(24, 0.5, agreement=each) for name, each in AGREEMENT.items()}
    rows["0.7, 8 items, often agree"] = rates(8, 0.7)
    rows["0.5, 12 items, often agree"] = rates(12, 0.5)
    rows["0.2, 24 items, 80% ties"] = rates(24, 0.2, ties=0.8)
    title = "Power for one arm of four: by the test alone, with the interval rule, and with control's too"
    table(title, "effect, items, samples", ["test", "+int.", "+ctl."], rows)
    return rows["0.5, 24 items, often agree"][-1]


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
        ("Power, samples often agree", power(random, runs), "at least", 0.80),
    ]
    items_needed(random, runs)
    print()
    for name, value, way, target in figures:
        met = value <= target if way == "at most" else value >= target
        print(f"{name}: {value:.1%} (target: {way} {target:.0%}){'' if met else '  MISSED'}")
    print("The worst of many simulated figures is partly chance: repeat a near miss with more --runs.")


if __name__ == "__main__":
    main()
