"""`halo trim` on agents of known wiring: its trials, the needed parts that it keeps, and the dead ones.

    python -m benchmarks.trim --runs 20
    python -m benchmarks.trim --parts 40 --runs 5 --judge
    python -m benchmarks.trim --runs 200 --simulate

Each run is the whole pipeline on recorded calls, with a scripted model that fails 15% by chance.
"""

import argparse
import gc
import itertools
import tempfile
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path
from statistics import fmean

import halo_cli
from halo_cli.run.trim.bisection import OF_A_JUDGE, OF_CHECKS
from halo_cli.run.trim.search import Search
from tests.support.model_server import ModelServer
from tests.support.wired import WIRINGS, SimulatedAgent, draw_needs, part_name, wired_model, write_wired_case

ITEMS = 48
FAILING = 0.15
JUDGE_ERRS = 0.3


def measure(wiring: str, seed: int, parts: int, options: argparse.Namespace) -> dict[str, float]:
    needs = draw_needs(wiring, seed, parts, ITEMS)
    judged = {"checks": None, "judge": {"rubric": "Prefer the solved task.", "context": ["question"]}}
    with ModelServer(wired_model(FAILING, JUDGE_ERRS)) as server, tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        case = write_wired_case(server, needs, parts, folder / "case", **(judged if options.judge else {}))
        places = {"runs": folder / "runs", "traces": folder / "traces"}
        summary = halo_cli.trim_case(case, seed=seed, samples=options.samples, workers=1, **places)
    trim = summary.trim
    assert trim
    return {
        "trials": trim.trials,
        **score([set(map(part_name, choice)) for item in needs for choice in item], trim.kept),
        "stand-ins": sum(len(part.stand_ins) for part in trim.parts),
        "comparisons": trim.comparisons,
        "trimmed": trim.ending == "trimmed",
        "negligible": any(arm.verdict == "negligible" for arm in summary.arms),
    }


def simulate(wiring: str, seed: int, parts: int, options: argparse.Namespace) -> dict[str, float]:
    """Run the search alone. Its trials are given with those of the originals and of one comparison."""
    passing, lucky = 1 - FAILING, 0.0
    if options.judge:
        # A pair is lost only if the judge says so in both orders.
        sees_a_loss, invents_one = (1 - JUDGE_ERRS / 2) ** 2, (JUDGE_ERRS / 2) ** 2
        passing, lucky = 1 - FAILING * sees_a_loss - passing * invents_one, 1 - sees_a_loss
    agent = SimulatedAgent(draw_needs(wiring, seed, parts, ITEMS), passing, lucky, seed)
    uncut = {item: options.judge or agent.chance.random() < passing for item in agent.needs}
    noise = OF_A_JUDGE if options.judge else OF_CHECKS
    names = [str(part) for part in range(parts)]
    search = Search(names, {item: item for item in uncut}, agent, seed=seed, noise=noise, uncut=uncut)
    search.run()
    in_search = sum(map(len, agent.rounds))
    return {
        "trials": in_search + ITEMS * (1 + options.judge + 3 * options.samples),
        **score([choice for item in agent.needs.values() for choice in item], search.kept),
        "trials a round": in_search / len(agent.rounds),
    }


def score(needs: list[set[str]], kept: Collection[str]) -> dict[str, float]:
    """Two twins count as one needed part, and the second as a dead one if both are kept."""
    choices = set(map(frozenset, needs))
    met = sum(not choice.isdisjoint(kept) for choice in choices)
    return {"needed": len(choices), "needed kept": met, "dead kept": len(kept) - met}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", type=int, nargs="+", default=[40, 100])
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--samples", type=int, default=2, help="of the closing comparison")
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--wirings", nargs="+", choices=WIRINGS, default=WIRINGS)
    parser.add_argument("--judge", action="store_true", help="a noisy pairwise judge in place of a check")
    parser.add_argument("--simulate", action="store_true", help="run the search alone, with no pipeline")
    options = parser.parse_args()
    gc.set_threshold(50_000)  # As the command does.
    seeds = range(options.first_seed, options.first_seed + options.runs)
    run = simulate if options.simulate else measure
    runs = defaultdict(list)
    for parts, seed, wiring in itertools.product(options.parts, seeds, options.wirings):
        runs[parts, wiring].append(run(wiring, seed, parts, options))
        print(parts, wiring, seed, runs[parts, wiring][-1], flush=True)
    for (parts, wiring), results in runs.items():
        means = (f"{name} {fmean(result[name] for result in results):.2f}" for name in results[0])
        print(
            f"{parts} parts, {wiring}: {', '.join(means)}. One arm each: {(parts + 2) * ITEMS * 3:,} trials"
        )


if __name__ == "__main__":
    main()
