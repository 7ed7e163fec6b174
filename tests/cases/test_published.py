import pytest

from halo_cli.base.errors import BadInput
from halo_cli.case.load import load_case
from halo_cli.case.model import Overrides, Published
from halo_cli.results.published import with_published
from tests.support.cases import recalling, summary_of, write_case
from tests.support.model_server import ModelServer


def compared(theirs, ours, verdict="inconclusive", key="M->A+M->S", name="M->A+M->S"):
    pairs = dict(zip(("original", "cut"), ours, strict=True))
    arm = {"arm": name, "cuts": ["M->A", "M->S"], "verdict": verdict, "pairs": pairs}
    published = Published(credit="Them.", tallies={key: {"original": theirs[0], "cut": theirs[1]}})
    return [
        row["direction"]
        for row in with_published({"arms": [arm]}, published).get("published", {}).get("arms", [])
    ]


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


def test_every_report_shows_the_tallies_with_their_credit(halo, tmp_path):
    published = {"credit": "A paper of 2020.", "tallies": {"M->A": {"original": 5, "cut": 1}}}
    with ModelServer(recalling) as server:
        printed = halo("run", write_case(server, items=2, published=published), "--name", "r").stdout
    assert summary_of()["published"] == {
        "credit": "A paper of 2020.",
        "arms": [{"arm": "M->A", "pairs": {"original": 5, "cut": 1, "tie": None}, "direction": "agrees"}],
    }
    assert "M->A 5/1/? 2/0/0 agrees" in " ".join(printed.split())
    for report in (
        printed,
        *((tmp_path / "runs/case/r" / name).read_text() for name in ("summary.md", "report.html")),
    ):
        for text in ("5/1/?", "A paper of 2020.", "either lead may be chance"):
            assert text in " ".join(report.split())


def test_a_tally_for_no_arm_is_a_mistake_but_one_that_cut_leaves_out_is_not():
    def load(arm):
        published = {"credit": "Them.", "tallies": {arm: {"original": 5, "cut": 1}}}
        with ModelServer() as server:
            return load_case(write_case(server, published=published), Overrides(cuts=("notes",)))

    assert [arm.name for arm in load("M->A").arms] == ["notes"]
    with pytest.raises(BadInput, match=r'case.yaml:\d+: published: the case has no arm "M->S"\..*M->A'):
        load("M->S")
