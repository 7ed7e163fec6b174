"""`halo compare` and `halo runs`."""

import json
import random
from fractions import Fraction
from pathlib import Path

import pytest

from halo_cli.base.records import Arm
from halo_cli.judge.difference import difference
from tests.judge.runs import cut_at
from tests.results.saved_runs import save_run, words
from tests.support.cases import ONE_PATH, write_case


def compared(halo):
    return {
        arm["arm"]: arm for arm in json.loads(halo("compare", "a", "b", "--format", "json").stdout)["arms"]
    }


@pytest.mark.slow
def test_two_versions_of_a_real_agent(halo, server):
    halo("run", write_case(server), "--name", "a")
    deaf = ONE_PATH.replace("{recall(item)}", "{recall(item) and ''}").replace("Notes:", "None:")
    halo("run", write_case(server, deaf), "--name", "b", "--backbone", "newer")
    said = words(halo("compare", "case/a", Path("runs/case/b")).stdout)
    assert (
        "The effect of cutting M->A changed. It went from +1.00 to 0.00 on 8 shared items (p = 0.008)."
        in said
    )
    assert 'settings.backbone.model: "scripted" to "newer"' in said
    assert "code.agent.py:" in said
    assert "llm.py" not in said
    assert "may be the judge's" in said

    halo("run", "case", "--name", "stopped", "--seed", 1, "--max-calls", 3, status=1)
    rows = json.loads(halo("runs", "case", "--format", "json").stdout)
    assert [(row["run"], row["verdicts"]) for row in rows] == [
        ("case/a", {"M->A": "matters"}),
        ("case/b", {"M->A": "inconclusive"}),
        ("case/stopped", None),
    ]
    assert rows[2]["state"].startswith("unfinished: ")
    assert rows[2]["state"].endswith(" of 24 trials")
    assert "is not finished" in halo("compare", "a", "stopped", status=2).stderr


def test_two_verdicts_that_differ_are_no_change(halo):
    save_run({"notes": ["O"] * 6 + ["T"] * 4}, "a")
    save_run({"notes": ["O"] * 5 + ["T"] * 5}, "b")
    assert compared(halo)["notes"]["verdicts"] == ["matters", "inconclusive"]
    said = words(halo("compare", "a", "b").stdout)
    assert "is not shown to have changed" in said
    assert "The verdict went from matters to inconclusive, but chance alone can do that." in said
    assert said.endswith("What differed in the manifests Nothing.")


def test_an_effect_can_change_under_one_verdict(halo):
    save_run({"notes": ["OOO"] * 12}, "a")
    save_run({"notes": ["OTT"] * 12}, "b")
    arm = compared(halo)["notes"]
    assert (arm["verdicts"], arm["changed"], arm["p"]) == (["matters", "matters"], True, 2 / 2**12)
    assert arm["change"] == pytest.approx(-2 / 3)


def test_a_change_needs_an_interval_that_excludes_zero(halo):
    save_run({"notes": ["OOO"] * 8}, "a")
    save_run({"notes": ["OOT"] * 8}, "b")
    arm = compared(halo)["notes"]
    assert (arm["changed"], arm["p"]) == (False, 2 / 2**8)


def test_more_samples_alone_are_no_change(halo):
    # With one tie in ten, one sample often shows none, and five show one for most items.
    save_run({"notes": ["O"] * 12}, "a")
    save_run({"notes": ["OOOOO"] * 6 + ["OOTOO"] * 6}, "b")
    assert compared(halo)["notes"]["changed"] is False
    assert "each counts with its first 1" in words(halo("compare", "a", "b").stdout)


def test_p_is_adjusted_over_the_arms_compared(halo):
    save_run({"x": ["O"] * 6, "y": ["T"] * 6, "dead": ["O"] * 6, "old": ["O"] * 6}, "a")
    dead = {"dead": cut_at("dead", never_fired=("dead",))}
    save_run({"x": ["T"] * 6, "y": ["T"] * 6, "dead": ["S"] * 6}, "b", audits=dead)
    arms = compared(halo)
    assert [arm["changed"] for arm in arms.values()] == [False, False, None, None]
    assert arms["x"]["p"] == 2 * 2 / 2**6
    said = words(halo("compare", "a", "b").stdout)
    for sentence in ("fewer than 7 items", "It was not cut in demo/b.", "demo/b has no such arm."):
        assert sentence in said


def test_items_and_arms_match_by_content_and_not_by_name(halo):
    questions, letters = list("abcdefgh"), list("OOOOCCCC")
    save_run({"x+y": letters}, "a", questions=questions)
    renamed = [Arm(name="both", cuts=("y", "x"))]
    save_run({"both": letters[::-1]}, "b", questions=questions[::-1], arms=renamed)
    arm = compared(halo)["both"]
    assert (arm["paired"], arm["items"]) == (True, [8, 8])
    # Only the two pseudo-items are left to give it any width.
    assert arm["interval"] == pytest.approx([-0.6744, 0.6744], abs=1e-4)


def test_other_items_are_compared_unpaired(halo):
    save_run({"notes": ["O"] * 20}, "a")
    save_run({"notes": ["T"] * 12}, "b", questions=list("abcdefghijkl"))
    arm = compared(halo)["notes"]
    assert (arm["paired"], arm["items"], arm["changed"]) == (False, [20, 12], True)
    assert "a change may be the items'" in words(halo("compare", "a", "b").stdout)


@pytest.mark.parametrize(("sizes", "samples", "apart"), [((24, 24), (3, 3), 0), ((6, 60), (3, 3), 99)])
@pytest.mark.parametrize("weights", [(1, 1, 1), (8, 1, 1)])
@pytest.mark.slow
def test_equal_effects_are_rarely_called_changed(sizes, samples, apart, weights):
    draw = random.Random(0)

    def scores(items, samples, start):
        return {
            str(start + item): Fraction(sum(draw.choices((1, 0, -1), weights, k=samples)), samples)
            for item in range(items)
        }

    found = [difference(*map(scores, sizes, samples, (0, apart))) for _ in range(400)]
    assert sum(each.p <= 0.05 for each in found) <= 0.06 * len(found)
    assert sum(each.interval[0] <= 0 <= each.interval[1] for each in found) >= 0.93 * len(found)


def test_a_comparison_that_makes_no_sense_is_refused(halo):
    folder = save_run({"notes": ["O"]}, "a")
    assert "Give two runs" in halo("compare", "a", folder, status=2).stderr
    (save_run({"notes": ["O"]}, "b") / "verdicts.jsonl").unlink()
    assert "verdicts.jsonl lacks verdicts" in halo("compare", "a", "b", status=2).stderr


def test_a_damaged_run_hides_no_other(halo):
    assert "There are no runs" in halo("runs").stderr
    assert json.loads(halo("runs", "--format", "json").stdout) == []
    save_run({"notes\x1b[2J": ["O"] * 6}, "whole")
    (save_run({"notes": ["O"]}, "broken") / "manifest.json").write_text("{")
    (save_run({"notes": ["O"]}, "newer") / "summary.json").write_text('{"format": 2}')
    said = words(halo("runs").stdout)
    assert r"demo/whole 2026-03-01 09:00 finished 6 1 1 notes\x1b[2J matters" in said
    assert "demo/broken unreadable: manifest.json is damaged" in said
    assert "demo/newer unreadable: summary.json has format 2" in said
    assert 'Did you mean "demo"?' in halo("runs", "dmeo", status=2).stderr
