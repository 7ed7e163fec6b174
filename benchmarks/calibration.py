"""How often the whole pipeline gets a known wiring wrong.

    python -m benchmarks.calibration [--runs 20] [--seed 0]

Each run is a real one: forked trials, cuts, gateway, audit, judge and statistics, on fresh items. Only the
models are scripted. The backbone answers with a quality that depends on what reached its prompt, plus luck
of the item and of the call. The judge reads that quality with noise and a liking for the first output.
"""

import argparse
import contextlib
import io
import random
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from halo_cli.base.progress import ON_STDERR
from halo_cli.case.load import load_case
from halo_cli.case.model import Overrides
from halo_cli.run.pipeline import RunOptions, run_case
from tests.support.cases import outputs_in, verdict, write_case
from tests.support.model_server import ModelServer, prompt_of

ITEMS, SAMPLES = 24, 3
ARMS = ["a", "b", "a+b", "c"]
ITEM_LUCK, CALL_LUCK, JUDGE_NOISE, FIRST_BIAS, TIE_WITHIN = 0.5, 0.5, 0.4, 0.25, 0.2

AGENT = """
from llm import ask

def a(text): return text
def b(text): return text
def c(text): return text

def run(item):
    words = ("good", "other", "bad", "idle", "spare", "filler")
    good, other, bad, idle, spare, filler = (f"The {word} note on {item['id']}." for word in words)
    return ask(f"[{item['id']}] " + " ".join(NOTES))
"""
# For each wiring: the notes that reach the prompt, and what the good one is worth.
WIRINGS = {
    "dead": ("[a(good), b(other), c(idle)][:0]", 1.0),
    "noise only": ("[a(spare), b(filler), c(idle)]", 1.0),
    "single": ("[a(good), b(filler), c(idle)]", 0.9),
    "harmful": ("[a(bad), b(filler), c(idle)]", 0.9),
    "in series": ("[b(a(good)), c(idle)]", 1.5),
    "additive": ("[a(good), b(other), c(idle)]", 0.5),
    "redundant": ("[a(good), b(good), c(idle)]", 2.5),
}


def worth(prompt, weight):
    return weight * (("good note" in prompt) + ("other note" in prompt) - ("bad note" in prompt))


def choice(first, second, luck):
    lead = first - second + FIRST_BIAS + luck.gauss(0, JUDGE_NOISE)
    return "tie" if abs(lead) < TIE_WITHIN else "A" if lead > 0 else "B"


def scripted(weight):
    def reply(request):
        prompt = prompt_of(request)
        luck = random.Random(f"{request.get('seed')} {prompt}")
        if outputs := outputs_in(prompt):
            return verdict(choice(*(float(output or -9) for output in outputs), luck))
        chance = random.Random(prompt).gauss(0, ITEM_LUCK) + luck.gauss(0, CALL_LUCK)
        return f"{worth(prompt, weight) + chance:.4f}"

    return reply


def true_effect(wiring, arm):
    """The mean score over all items that could be drawn, from the scripts alone."""
    notes, weight = WIRINGS[wiring]
    words = {word: f"{word} note" for word in ("good", "other", "bad", "idle", "spare", "filler")}

    def quality(cut):
        sites = {site: (lambda text: "") if site in cut else str for site in "abc"}
        return worth(" ".join(eval(notes, words | sites)), weight)

    gap, luck, total, draws = quality([]) - quality(arm.split("+")), random.Random(0), 0, 200_000
    for _ in range(draws if gap else 0):
        lead = gap + luck.gauss(0, (2 * ITEM_LUCK**2 + 2 * CALL_LUCK**2) ** 0.5)
        total += {"AB": 1, "BA": -1}.get(choice(lead, 0, luck) + choice(0, lead, luck), 0)
    return total / draws


def one_run(job):
    wiring, number = job
    notes, weight = WIRINGS[wiring]
    rows = [{"id": f"{wiring[:3]}{number}n{n}", "question": "q"} for n in range(ITEMS)]
    sites = {site: {"channel": "M->A", "at": f"agent:{site}"} for site in "abc"}
    with (
        tempfile.TemporaryDirectory() as name,
        ModelServer(scripted(weight)) as server,
        contextlib.redirect_stderr(io.StringIO()),
    ):
        folder = Path(name)
        agent = AGENT.replace("NOTES", notes)
        case = write_case(
            server, agent, items=rows, folder=folder / "case", sites=sites, arms=ARMS, samples=SAMPLES
        )
        options = RunOptions(traces=folder / "traces", runs=folder / "runs")
        return run_case(load_case(case, Overrides(seed=number)), options, ON_STDERR)


def tally(wiring, summaries):
    truth = {arm: true_effect(wiring, arm) for arm in ARMS}
    counts = Counter(runs=len(summaries))
    for summary in summaries:
        arms = [(arm, truth[arm.arm]) for arm in summary.arms]
        signs = {"matters": 1, "harms": -1}
        counts["false finding"] += any(
            arm.verdict in signs and signs[arm.verdict] * true <= 0 for arm, true in arms
        )
        counts["redundant"] += any(found.finding == "redundant" for found in summary.interactions)
        counts["a found"] += summary.arms[0].verdict in signs
        counts["intervals"] += len(arms)
        counts["covered"] += sum(arm.interval[0] <= true <= arm.interval[1] for arm, true in arms)
    print(
        f"{wiring:11} {truth['a']:+8.2f} {counts['runs']:5} {counts['false finding']:14}"
        f" {counts['redundant']:10} {counts['a found']:8} {counts['covered'] / counts['intervals']:9.1%}",
        flush=True,
    )
    return counts


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=20, help="for each wiring")
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    numbers = range(given.seed * given.runs, (given.seed + 1) * given.runs)
    print(f"{ITEMS} items x {SAMPLES} samples, arms {', '.join(ARMS)}")
    print("wiring      effect a  runs  false finding  redundant  a found  coverage")
    with ProcessPoolExecutor() as pool:
        counts = {
            name: tally(name, list(pool.map(one_run, [(name, n) for n in numbers]))) for name in WIRINGS
        }
    total = sum(counts.values(), Counter())
    others = total - counts["redundant"]
    print(f"\nRuns with a false matters or harms: {total['false finding']} of {total['runs']}")
    print(f"Runs with a false redundant: {others['redundant']} of {others['runs']}")
    print(f"Interval coverage: {total['covered'] / total['intervals']:.1%} of {total['intervals']}")
    found = counts["single"] + counts["harmful"]
    print(f"Power (single and harmful): {found['a found']} of {found.runs}")


if __name__ == "__main__":
    main()
