import pytest

from halo_cli.base.errors import BadInput
from halo_cli.case.load import load_case
from halo_cli.case.model import Overrides
from tests.support.cases import recalling, summary_of, write_case
from tests.support.model_server import ModelServer


@pytest.mark.slow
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
