"""`--stop-early`, and what each part costs."""

import json
import random
from fractions import Fraction
from pathlib import Path

import pytest

from halo_cli.judge.betting import Betting
from halo_cli.judge.futility import may_get_a_verdict, may_show_a_gain
from tests.support.cases import arms_of, outcomes_of, outputs_in, recalling, summary_of, verdict, write_case
from tests.support.model_server import ModelServer, prompt_of

AGENT = """
from llm import ask

def recall(item): return item["fact"]
def style(): return "Be brief. " * 40
def motto(): return "Look sharp. " * 20

def run(item):
    return ask(f"{style()}{motto()} Notes: {recall(item)} Question: {item['question']}")
"""
SITES = {name: {"channel": "M->A", "at": f"agent:{name}"} for name in ("recall", "style", "motto")}


def case_of(server, items=60, arms=("recall", "style")):
    backbone = {"model": "scripted", "url": server.url, "price": {"input": 2, "output": 8}}
    return write_case(server, AGENT, items=items, sites=SITES, arms=list(arms), backbone=backbone)


def result_of(name):
    return {key: value for key, value in summary_of(name).items() if key not in ("name", "usage")}


def first_settled(scores, is_settled):
    return next(n for n in range(1, len(scores) + 1) if is_settled(list(map(Fraction, scores[:n]))))


def test_the_betting_test_needs_as_many_units_as_the_method_says():
    test = Betting()
    assert first_settled([0] * 40, lambda scores: test.is_within(0.2, scores)) == 17
    assert first_settled([1] * 40, lambda scores: test.ps([scores])[0] <= 0.05) == 7
    assert first_settled([-1] * 40, lambda scores: test.ps([scores] * 4)[0] <= 0.05) == 9


def test_looking_after_every_unit_gives_few_false_findings():
    luck, test = random.Random(0), Betting()
    runs = [[Fraction(luck.choice((-1, 0, 1))) for _ in range(64)] for _ in range(400)]
    assert sum(test.ps([scores])[0] <= 0.05 for scores in runs) <= 20


@pytest.mark.parametrize(
    ("scores", "units_left", "goes_on"),
    [
        ([1, -1] * 10, 44, False),
        ([1, -1] * 10, 600, True),
        ([1, -1] * 5, 20, True),
        ([1, 1, 0, 1, -1] * 4, 44, True),
        ([-1, -1, 0, -1, 1] * 4, 44, True),
        ([0] * 14, 10, True),
        ([0] * 14, 2, False),
    ],
)
def test_an_arm_is_given_up_only_if_the_rest_is_unlikely_to_settle_it(scores, units_left, goes_on):
    assert may_get_a_verdict(list(map(Fraction, scores)), units_left, arms=2, band=0.2) is goes_on


def test_a_two_path_test_goes_on_only_towards_a_gain():
    contrasts = [Fraction(1, 3), Fraction(0)] * 6
    assert may_show_a_gain(contrasts, 50, tests=1)
    assert not may_show_a_gain([-value for value in contrasts], 50, tests=1)


@pytest.mark.slow
def test_an_arm_that_is_given_up_is_inconclusive_and_says_why(halo):
    def by_turns(request):
        """The judge prefers the higher number, and the cut raises it on about half of the items."""
        prompt = prompt_of(request)
        if outputs := outputs_in(prompt):
            first, second = (float(output.partition(" ")[0] or -1) for output in outputs)
            return verdict("A" if first > second else "B" if second > first else "tie")
        return "0.5" if "Be brief" in prompt else f"{random.Random(prompt).random():.4f}"

    with ModelServer(by_turns) as server:
        said = halo("run", case_of(server, 40, ["style"]), "--stop-early", "--name", "r").stdout
    arm = arms_of()["style"]
    assert (arm["verdict"], arm["doubt"]) == ("inconclusive", "items")
    assert 12 <= arm["items_run"] < 40
    assert f"ended it after {arm['items_run']} of 40 items" in " ".join(said.split())


@pytest.mark.slow
def test_the_result_is_the_same_with_any_workers_and_after_a_stop(halo):
    with ModelServer(recalling) as server:
        case = case_of(server)
        assert "--stop-early" in halo("run", case, "--plan").output
        halo("run", case, "--stop-early", "--name", "r", "--max-calls", 50, status=1)
        assert "--stop-early" in halo("run", case, "--name", "r", status=2).stderr
        said = halo("run", case, "--stop-early", "--name", "r").stdout
        calls = len(server.requests)
        halo("run", case, "--stop-early", "--name", "wide", "--workers", 8, "--runs", "runs")
        halo("judge", "case/r", "--judge", "another")

    arms, early = arms_of(), summary_of()["stopped_early"]
    assert {name: (arm["verdict"], arm["items_run"]) for name, arm in arms.items()} == {
        "recall": ("matters", 8),
        "style": ("negligible", 20),
    }
    assert result_of("r") == result_of("wide")
    assert (len(outcomes_of()), early["trials_planned"]) == (8 + 3 * 20, 240)
    assert len(outcomes_of("wide")) <= 240 - early["trials_saved"]
    # The fixed design would make 4 backbone calls and 2 of the judge's for each item.
    assert 0 < early["calls_saved"] <= 60 * 6 - calls
    assert f"about {early['calls_saved']} model calls" in " ".join(said.split())
    again = json.loads(Path("runs/case/r/judgings/2/summary.json").read_text())
    assert [(arm["verdict"], arm["p"]) for arm in again["arms"]] == [
        (arm["verdict"], arm["p"]) for arm in arms.values()
    ]


@pytest.mark.slow
def test_both_parts_run_on_every_item_of_their_joint_arm(halo):
    with ModelServer(recalling) as server:
        halo("run", case_of(server, 30, ["recall", "style", "recall + style"]), "--stop-early", "--name", "r")
    recall, style, joint = (arm["items_run"] for arm in arms_of().values())
    # Alone, `recall` would be settled before 12 items. Only `style` needs more items than the joint arm.
    assert 12 <= recall == joint < style
    assert [arm["verdict"] for arm in arms_of().values()] == ["matters", "negligible", "matters"]


def test_pairs_cannot_be_added_to_a_run_that_stops_early(halo):
    with ModelServer() as server:
        assert (
            "List the joint arms" in halo("run", case_of(server), "--stop-early", "--pairs", status=2).stderr
        )


@pytest.mark.slow
def test_each_part_has_its_cost_and_two_small_ones_are_not_both_dismissed(halo):
    with ModelServer(recalling) as server:
        said = " ".join(halo("run", case_of(server, 16, ["style", "motto"]), "--name", "r").stdout.split())
    # The server counts four characters as a token.
    costs = [(arm["prompt_tokens_a_call"], arm["dollars_a_trial"]) for arm in arms_of().values()]
    assert costs == [(100, 0.0002), (60, 0.00012)]
    assert "It adds 100 prompt tokens a call (about $0.20 for 1,000 trials)." in said
    assert "style and motto were not cut together." in said
    assert "--cut 'style + motto'" in said
