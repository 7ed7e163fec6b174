import pytest

from halo_cli.base.records import Arm, ArmAudit
from halo_cli.report.html import marks
from halo_cli.report.html.marks import Mark
from halo_cli.results.cells import CutLoop
from halo_plugin.language.vocabulary import CHANNELS, STEPS
from tests.judge.runs import cut_at, summary_of

LOUD, QUIET = ["O"] * 24, ["S"] * 24
UNTESTED = Mark("blank", "not tested")


def judged(summary, labels, **settings):
    return marks.judged(CutLoop(summary, settings), labels)


@pytest.mark.parametrize(
    ("letters", "audit", "mark"),
    [
        (LOUD, cut_at("notes"), Mark("matters", "matters")),
        (["C"] * 24, cut_at("notes"), Mark("harms", "harms")),
        (QUIET, cut_at("notes"), Mark("negligible", "negligible")),
        (QUIET, cut_at("notes", "scene"), Mark("negligible", "negligible", "its text leaked")),
        (["O"] * 3, cut_at("notes"), Mark("inconclusive", "inconclusive")),
        (["O" * 24], cut_at("notes"), Mark("inconclusive", "cut on one input")),
        (["X"] * 24, cut_at("notes"), Mark("failed", "failed")),
        (QUIET, ArmAudit(never_fired=("M->A",)), Mark("not_cut", "not_cut")),
    ],
)
def test_an_arm_marks_its_own_channel_and_no_other(letters, audit, mark):
    drawing = judged(summary_of({"M->A": letters}, audits={"M->A": audit}), CHANNELS)
    assert drawing == (dict.fromkeys(CHANNELS, UNTESTED) | {"M->A": mark}, [])


def test_a_joint_arm_gives_no_channel_its_verdict():
    summary = summary_of({"M->A": QUIET, "M->A+M->S": LOUD})
    drawing = judged(summary, CHANNELS)
    assert drawing.marks["M->A"] == Mark("negligible", "negligible", see=(1,))
    assert drawing.marks["M->S"] == Mark("blank", "not tested alone", see=(1,))
    assert drawing.footnotes == [("M->A+M->S", Mark("matters", "matters"))]
    assert judged(summary, STEPS) == (dict.fromkeys(STEPS, UNTESTED), [])


def test_one_quiet_site_does_not_clear_its_channel():
    drawing = judged(
        summary_of({"notes": QUIET}, labels={"notes": ("M->A",), "profile": ("M->A",)}), CHANNELS
    )
    assert drawing.marks["M->A"] == Mark("blank", "tested in part", see=(1,))


def test_a_placebo_does_not_clear_its_channel():
    summary = summary_of({"M->A": QUIET}, audits={"M->A": cut_at("notes")})
    drawing = judged(summary, CHANNELS, sites={"notes": {"withhold": "other"}})
    assert drawing.marks["M->A"] == Mark("blank", "tested against a placebo", see=(1,))


def test_of_two_arms_on_one_channel_neither_speaks_for_it():
    arms = [Arm(name=name, cuts=("M->A",), rubric=name) for name in ("tone", "facts")]
    drawing = judged(summary_of({"tone": QUIET, "facts": LOUD}, arms=arms), CHANNELS)
    assert drawing.marks["M->A"] == Mark("blank", "several arms", see=(1, 2))


def test_control_is_never_drawn_as_a_finding():
    summary = summary_of({"M->A": QUIET, "control": LOUD})
    assert marks.of_arm(summary.control, summary) == Mark("control", "(see warning)")
