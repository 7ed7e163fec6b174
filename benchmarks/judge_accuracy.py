"""How often a model, as HALO's pairwise judge, is right on pairs whose answer is known.

    python -m benchmarks.judge_accuracy MODEL [--url URL] [--cache FOLDER]

The pairs are model-written and model-labelled. Each is judged in both orders, by the rubric of cases/mem0.
"""

import argparse
import json
from collections import Counter
from pathlib import Path

import yaml

from halo_cli.backbone.cache import ReplyCache
from halo_cli.backbone.endpoint import Endpoint
from halo_cli.backbone.meter import Meter
from halo_cli.backbone.model import Model
from halo_cli.judge.pairs import Pair
from halo_cli.judge.pairwise import PairwiseJudge

PAIRS = Path(__file__).with_name("judge_pairs.jsonl")
CASE = Path(__file__).parents[1] / "cases" / "mem0" / "case.yaml"


def judge_all(rows, endpoint, cache):
    """A judgement for each row. The right reply takes the place of the original."""
    rubric = yaml.safe_load(CASE.read_text())["judge"]["rubric"]
    pairs = [
        Pair(
            item=row["id"],
            sample=0,
            rubric=rubric,
            context={"earlier": row["earlier"], "question": row["question"]},
            reference=None,
            original=row["right"],
            cut=row["other"],
        )
        for row in rows
    ]
    judgements = {}
    with Model(endpoint, role="judge", cache=cache, meter=Meter(), seed=0) as model:
        judge = PairwiseJudge(model, cache, seed=0, workers=1, origins=())
        judge.judge(pairs, judgements.__setitem__)
    return [judgements[index] for index in range(len(pairs))]


def print_accuracy(rows, judgements):
    print("| The other reply | Right answers | Right pairs | Results of pairs |\n|---|---|---|---|")
    for kind in dict.fromkeys(row["kind"] for row in rows):
        expected = "tie" if kind == "also right" else "original"
        of_kind = [judgement for row, judgement in zip(rows, judgements, strict=True) if row["kind"] == kind]
        answers = Counter(order.result for judgement in of_kind for order in judgement.orders)
        results = Counter(judgement.result for judgement in of_kind)
        right_answers = f"{answers[expected]} of {answers.total()}"
        right_pairs = f"{results[expected]} of {results.total()}"
        print(f"| {kind} | {right_answers} | {right_pairs} | {dict(results)} |")


def print_position_bias(judgements):
    """Every reply is shown once as A and once as B, so a judge with no bias picks each equally often."""
    picks = Counter(order.winner for judgement in judgements for order in judgement.orders)
    print(f"Picked A {picks['A']} times, B {picks['B']}, a tie {picks['tie']}; {picks[None]} answers failed.")
    changed = sum(len({order.result for order in judgement.orders}) > 1 for judgement in judgements)
    print(f"Swapping the order changed the result of {changed} of {len(judgements)} pairs.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--url")
    parser.add_argument("--cache", type=Path, default=Path("runs/judge-accuracy"), help="the reply cache")
    arguments = parser.parse_args()
    rows = [json.loads(line) for line in PAIRS.read_text().splitlines()]
    judgements = judge_all(
        rows, Endpoint(model=arguments.model, url=arguments.url), ReplyCache(arguments.cache)
    )
    print_accuracy(rows, judgements)
    print_position_bias(judgements)


if __name__ == "__main__":
    main()
