"""summary.json is written with the keys of format 1, and read back whole."""

import json
from pathlib import Path

import pytest

from halo_cli.base.errors import BadInput
from halo_cli.case.model import Published
from halo_cli.results.folder import RunFolder
from halo_cli.results.saved import read_summary
from tests.judge.runs import cut_at, summary_of

RELEASED = Path(__file__).parents[1] / "release/format1/runs/case/r"


def test_a_released_summary_is_written_again_byte_for_byte(tmp_path):
    RunFolder(tmp_path).write("summary.json", read_summary(RunFolder(RELEASED)).model_dump())
    assert (tmp_path / "summary.json").read_text() == (RELEASED / "summary.json").read_text()


def test_the_optional_parts_are_stored_and_read_back(tmp_path):
    summary = summary_of(
        {"a": ["SS"], "b": ["OO"]},
        audits={"a": cut_at("a", "b")},
        replayed=True,
        published=Published(credit="Them.", tallies={"b": {"original": 2, "cut": 1}}),
        expected={"b": ["inconclusive"]},
    )
    RunFolder(tmp_path).write("summary.json", summary.model_dump())
    stored = json.loads((tmp_path / "summary.json").read_text())
    assert list(stored)[-3:] == ["wiring", "replay", "published"]
    assert [(arm["arm"], "expected" in arm) for arm in stored["arms"]] == [("b", True), ("a", False)]
    assert read_summary(RunFolder(tmp_path)) == summary


@pytest.mark.parametrize(
    ("damage", "key"),
    [
        (lambda stored: stored.pop("control"), "control"),
        (lambda stored: stored["arms"][0].update(verdict="great"), "arms.0.verdict"),
        (lambda stored: stored["arms"][0].update(interval=[0.5]), "arms.0.interval.1"),
        (lambda stored: stored["arms"][0].update(leaks=[{}]), "arms.0.leaks.0.site"),
        (lambda stored: stored["judge"].update(models=None), "judge.models"),
    ],
)
def test_damage_is_reported_with_its_key(tmp_path, damage, key):
    stored = json.loads((RELEASED / "summary.json").read_text())
    damage(stored)
    RunFolder(tmp_path).write("summary.json", stored)
    with pytest.raises(BadInput, match=f'summary.json is damaged at "{key}": .* Restore it'):
        read_summary(RunFolder(tmp_path))
