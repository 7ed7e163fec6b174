"""What a trial is told to add to its case."""

import pytest

from halo_cli.base.records import Outcome
from halo_cli.proofs.original import gaps_in
from halo_cli.sandbox.findings import breach, cautions
from halo_cli.sandbox.messages import Findings


def test_one_changed_file_of_chromas_names_its_whole_folder(tmp_path):
    store = tmp_path / "memory"
    store.mkdir()
    (store / "chroma.sqlite3").touch()
    for changed in ("chroma.sqlite3", "index/length.bin"):
        assert breach(Findings(changed=[str(store / changed)]), []).endswith(f"state: [{store}]")


@pytest.mark.parametrize(
    ("host", "may_be_allowed"),
    [("api.openai.com", False), ("api.anthropic.com", False), ("db.example", True)],
)
def test_allow_is_never_advised_for_a_models_server(host, may_be_allowed):
    [warning] = cautions(Findings(unknown_hosts=[host]))
    outcome = Outcome(
        arm="original", item="a", sample=1, status="ok", session_id="", trace_id="", refused=[host]
    )
    [gap] = gaps_in([outcome], without=[])
    assert ("allow:" in warning, "allow:" in gap.text) == (may_be_allowed, may_be_allowed)
