"""What `--dask` sends to a worker."""

import io
import zipfile
from pathlib import Path

from halo_cli.base.records import Provenance
from halo_cli.case.load import load_case
from halo_cli.case.model import Overrides
from halo_cli.run.cluster.parcel import make_parcel
from halo_cli.run.pipeline import RunOptions
from halo_plugin.spans.private import ignored_folder
from tests.support.cases import write_case


def test_another_cases_recording_is_not_sent(server):
    case = write_case(server, source={"path": ".."})
    Path("helpers.py").write_text("")
    ignored_folder(case)
    (ignored_folder(Path("recorded")) / "inputs.jsonl").write_text('{"message": "My diary"}')
    context = RunOptions(traces=Path("traces"), runs=Path("runs")).context("r", print)

    parcel, _ = make_parcel("r", load_case(case, Overrides()), context, Provenance(files={}))

    sent = {Path(name).name for name in zipfile.ZipFile(io.BytesIO(parcel.archive)).namelist()}
    assert sent == {"agent.py", "case.yaml", "helpers.py", "llm.py"}
