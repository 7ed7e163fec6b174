"""How often the whole pipeline gets a known wiring wrong.

    python -m benchmarks.calibration [--runs 20] [--seed 0] [--stop-early]

Each run is a real one: forked trials, cuts, gateway, audit, judge and statistics, on fresh items. Only the
models are scripted. The backbone answers with a quality that depends on what reached its prompt, plus luck
of the item and of the call. The judge reads that quality with noise and a liking for the first output.

A second set of wirings has one trap each, which would give a wrong verdict if pairs were taken at face value.

With --stop-early, the first set runs on 64 items and stops early. Each wiring also runs once in full, to
count the calls of the fixed design.
"""

import argparse
import contextlib
import io
import random
import statistics
import tempfile
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from benchmarks.recorded_turns import recorded_case
from halo_cli.base.errors import Stopped
from halo_cli.base.progress import ON_STDERR
from halo_cli.case.load import load_case
from halo_cli.case.model import Overrides
from halo_cli.run.pipeline import RunOptions, run_case
from tests.support.cases import outputs_in, verdict, write_case
from tests.support.model_server import ModelServer, prompt_of

ITEMS, SAMPLES, POOL = 24, 3, 64
ARMS = ["a", "b", "a+b", "c"]
ITEM_LUCK, CALL_LUCK, JUDGE_NOISE, FIRST_BIAS, TIE_WITHIN = 0.5, 0.5, 0.4, 0.25, 0.2

AGENT = """
import os
from llm import ask

def a(text): return text
def b(text): return text
def c(text): return text

def takes_the_last(item):
    taken = os.path.join(os.environ["SHARED"], item["id"])
    was_left = not os.path.exists(taken)
    open(taken, "w").close()
    return was_left

def run(item):
    words, topic = ("good", "other", "bad", "idle", "spare", "filler"), item["question"]
    good, other, bad, idle, spare, filler = (f"The {word} note on {topic}." for word in words)
    try:
        notes = NOTES
    except IndexError:
        return "-8.5"
    return ask(f"[{topic}] " + " ".join(notes))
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


@dataclass(frozen=True)
class Trap:
    """A wiring, the verdicts that would be wrong for the arm `a`, and what the method gives instead."""

    notes: str
    wrong: tuple[str, ...]
    # A verdict, a doubt or a finding about two paths. Empty if any result that is not wrong will do.
    named: str = ""
    items: int = ITEMS
    samples: int = 1
    arms: tuple[str, ...] = ("a",)
    copies: bool = False
    # Whether the items are recorded turns. The arm is then M->A.
    recorded: bool = False
    # Given the prompt, the usual reply and the call's luck, it returns the backbone's reply.
    backbone: Callable = lambda prompt, usual, luck: usual


def lopsided(prompt, usual, luck):
    """The note saves one item in four, and spoils a third of the others' replies: no effect on average."""
    if "good note" not in prompt:
        return "0"
    return "9" if random.Random(prompt).random() < 1 / 4 else "-8" if luck.random() < 1 / 3 else "0"


def ending(reason, when):
    """A backbone whose reply ends early for that reason, when the prompt has the good note or lacks it."""
    spoilt = {"content": "-8", "finish_reason": reason}
    return lambda prompt, usual, luck: spoilt if ("good note" in prompt) in when else usual


def steady(prompt, usual, luck):
    """A reply with only the item's luck in it, which one note alone leaves as it is."""
    return f"{3 * bool(worth(prompt, 1)) + random.Random(prompt.partition(']')[0]).random():.4f}"


FINDINGS = ("matters", "harms")
JUDGED = (*FINDINGS, "negligible")
TRAPS = {
    "lopsided": Trap("[a(good)]", FINDINGS, samples=3, backbone=lopsided),
    "copies": Trap("[a(good)]", JUDGED, "inconclusive", copies=True),
    "all clipped": Trap("[a(good)]", JUDGED, "failed", backbone=ending("length", (True, False))),
    "originals clipped": Trap("[a(good)]", JUDGED, "failed", backbone=ending("length", (True,))),
    "cut filtered": Trap("[a(good)]", JUDGED, "failed", backbone=ending("content_filter", (False,))),
    "fallback": Trap("[a([idle])[0]]", JUDGED, "fallback"),
    "rare": Trap("[a(good if item['number'] % 16 == 0 else '')]", ("negligible",), "rare", items=48),
    "used up": Trap("[a(idle), good if takes_the_last(item) else '']", FINDINGS),
    "unseen losses": Trap(
        "[a(good), b(other)]", ("redundant",), "more_together", arms=("a", "b", "a+b"), backbone=steady
    ),
    "read in a tool": Trap(
        "[read('idle', question), look.invoke(question)]", ("negligible", "harms"), "matters", recorded=True
    ),
    "reworded in a tool": Trap(
        "[read('idle', question), reverse.invoke(question)[::-1]]",
        JUDGED,
        "missed",
        recorded=True,
        backbone=steady,
    ),
    "blanked field": Trap(
        "[read('idle', question), read('blanked', question)]",
        JUDGED,
        "failed",
        recorded=True,
        backbone=steady,
    ),
}
TRAP_WEIGHT = 3.0


def worth(prompt, weight):
    return weight * (("good note" in prompt) + ("other note" in prompt) - ("bad note" in prompt))


def choice(first, second, luck):
    lead = first - second + FIRST_BIAS + luck.gauss(0, JUDGE_NOISE)
    return "tie" if abs(lead) < TIE_WITHIN else "A" if lead > 0 else "B"


def scripted(weight, trap):
    def reply(request):
        prompt = prompt_of(request)
        luck = random.Random(f"{request.get('seed')} {prompt}")
        if outputs := outputs_in(prompt):
            # The judge reads the number, and takes no notice of padding.
            qualities = (float(output.partition(" ")[0] or -9) for output in outputs)
            return verdict(choice(*qualities, luck))
        chance = random.Random(prompt).gauss(0, ITEM_LUCK) + luck.gauss(0, CALL_LUCK)
        usual = f"{worth(prompt, weight) + chance:.4f}"
        return trap.backbone(prompt, usual, luck) if trap else usual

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


def run_to_the_end(case, options):
    """A run stops if its first originals all fail. Resume it then, to see which verdict it gives."""
    try:
        return run_case(case, options, ON_STDERR)
    except Stopped:
        return run_case(case, options, ON_STDERR)


def one_run(job, pool=ITEMS, stop_early=False):
    wiring, number = job
    trap = TRAPS.get(wiring)
    notes, weight = (trap.notes, TRAP_WEIGHT) if trap else WIRINGS[wiring]
    items, samples, arms = (trap.items, trap.samples, trap.arms) if trap else (pool, SAMPLES, ARMS)
    places = [0] * items if trap and trap.copies else range(items)
    rows = [{"number": place, "question": f"{wiring[:3]}{number}n{place}"} for place in places]
    sites = {site: {"channel": "M->A", "at": f"agent:{site}"} for site in "abc"}
    with (
        tempfile.TemporaryDirectory() as name,
        ModelServer(scripted(weight, trap)) as server,
        contextlib.redirect_stderr(io.StringIO()),
    ):
        folder = Path(name)
        options = RunOptions(
            traces=folder / "traces", runs=folder / "runs", name="calibration", stop_early=stop_early
        )
        if trap and trap.recorded:
            case = recorded_case(server, notes, [row["question"] for row in rows], folder)
            overrides = Overrides(seed=number, samples=samples, cuts=("M->A",))
            return run_to_the_end(load_case(case, overrides), options)
        (shared := folder / "shared").mkdir()
        settings = {"sites": sites, "arms": arms, "samples": samples}
        settings |= {"allow": [str(shared)], "env": {"SHARED": str(shared)}}
        case = write_case(
            server, AGENT.replace("NOTES", notes), items=rows, folder=folder / "case", **settings
        )
        return run_to_the_end(load_case(case, Overrides(seed=number)), options)


def tally_trap(name, summaries):
    trap, counts = TRAPS[name], Counter(runs=len(summaries))
    for summary in summaries:
        arm = summary.arms[0]
        said = {arm.verdict, arm.doubt, *(found.finding for found in summary.interactions)}
        is_wrong = bool(said.intersection(trap.wrong))
        counts["wrong"] += is_wrong
        counts["as named"] += trap.named in said if trap.named else not is_wrong and arm.has_result
    named = trap.named or "no finding"
    print(f"{name:18} {named:14} {counts['runs']:4} {counts['as named']:9} {counts['wrong']:6}", flush=True)
    return counts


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


def calls_of(summary):
    return sum(usage.calls for usage in summary.usage.values())


def stopping_early(pool, numbers):
    full = {name: pool.submit(one_run, (name, numbers[0]), POOL) for name in WIRINGS}
    early = {name: [pool.submit(one_run, (name, n), POOL, True) for n in numbers] for name in WIRINGS}
    print("wiring      effect a  runs  false finding  redundant  a found  coverage")
    summaries = {name: [run.result() for run in early[name]] for name in WIRINGS}
    total = sum((tally(name, summaries[name]) for name in WIRINGS), Counter())
    made = {name: statistics.fmean(map(calls_of, summaries[name])) for name in WIRINGS}
    fixed = {name: calls_of(full[name].result()) for name in WIRINGS}
    for name in WIRINGS:
        print(f"{name:11} {made[name]:6.0f} of {fixed[name]:5} calls: {made[name] / fixed[name]:.0%}")
    print(f"All wirings: {sum(made.values()) / sum(fixed.values()):.1%} of the fixed design's calls")
    print(f"Runs with a false matters or harms: {total['false finding']} of {total['runs']}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=20, help="for each wiring")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--stop-early", action="store_true")
    given = parser.parse_args()
    numbers = range(given.seed * given.runs, (given.seed + 1) * given.runs)
    with ProcessPoolExecutor() as pool:
        if given.stop_early:
            stopping_early(pool, numbers)
            return
        runs = {name: pool.map(one_run, [(name, n) for n in numbers]) for name in [*TRAPS, *WIRINGS]}
        print("trap               should give    runs  as named  wrong")
        traps = sum((tally_trap(name, list(runs[name])) for name in TRAPS), Counter())
        print(f"\n{ITEMS} items x {SAMPLES} samples, arms {', '.join(ARMS)}")
        print("wiring      effect a  runs  false finding  redundant  a found  coverage")
        counts = {name: tally(name, list(runs[name])) for name in WIRINGS}
    total = sum(counts.values(), Counter())
    others = total - counts["redundant"]
    print(f"\nRuns with a false matters or harms: {total['false finding']} of {total['runs']}")
    print(f"Runs with a false redundant: {others['redundant']} of {others['runs']}")
    print(f"Interval coverage: {total['covered'] / total['intervals']:.1%} of {total['intervals']}")
    found = counts["single"] + counts["harmful"]
    print(f"Power (single and harmful): {found['a found']} of {found['runs']}")
    print(f"Traps: {traps['wrong']} wrong and {traps['as named']} as named, of {traps['runs']} runs")


if __name__ == "__main__":
    main()
