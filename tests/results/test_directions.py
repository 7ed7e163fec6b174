"""A run's tallies beside published ones."""

import pytest

from halo_cli.base.records import Arm
from halo_cli.case.model import Published
from halo_cli.results.summary import compare_with_published
from tests.judge.runs import summary_of


def compared(theirs, ours, verdict="inconclusive", key="M->A+M->S", name="M->A+M->S"):
    letters = [*"O" * ours[0], *"C" * ours[1], "T"]
    [arm] = summary_of({name: letters}, arms=[Arm(name=name, cuts=("M->A", "M->S"))]).arms
    arm.verdict = verdict
    published = Published(credit="Them.", tallies={key: {"original": theirs[0], "cut": theirs[1]}})
    found = compare_with_published([arm], published)
    return [row.direction for row in found.arms] if found else []


@pytest.mark.parametrize(
    ("theirs", "ours", "direction"),
    [
        ((13, 4), (40, 2), "agrees"),
        ((5, 10), (1, 2), "agrees"),
        ((13, 4), (2, 3), "opposite"),
        ((5, 10), (3, 2), "opposite"),
        ((6, 6), (9, 0), "published_even"),
        ((9, 0), (0, 0), "run_even"),
        ((6, 6), (2, 2), "both_even"),
    ],
)
def test_direction_is_the_side_that_won_more_pairs(theirs, ours, direction):
    assert compared(theirs, ours) == [direction]


@pytest.mark.parametrize("verdict", ["failed", "not_cut"])
def test_an_arm_without_a_result_agrees_with_nothing(verdict):
    assert compared((9, 0), (3, 0), verdict) == ["no_result"]


def test_a_tally_finds_its_arm_by_name_or_by_its_cuts_in_any_spelling():
    assert compared((9, 0), (3, 0), key="m-s + M2A") == ["agrees"]
    assert compared((9, 0), (3, 0), key="both paths", name="both paths") == ["agrees"]
    assert compared((9, 0), (3, 0), name="judged another way") == []
    assert compared((9, 0), (3, 0), key="M->A") == []
