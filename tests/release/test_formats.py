"""What a release stored still opens, whole. format1/ was made on a scripted model: never regenerate it.

`--max-calls 0` stops a run before any connection, so the case's long-gone server is never asked.
"""

import json
import re
import shutil
from pathlib import Path

import pytest

import halo_cli
from tests.support.cases import arms_of


@pytest.fixture(autouse=True)
def _stored(tmp_path):
    shutil.copytree(Path(__file__).with_name("format1"), tmp_path, dirs_exist_ok=True)


def test_the_trace_store_opens(halo):
    assert halo_cli.sql("SELECT count(*) FROM spans", scope="all").fetchall() == [(57,)]
    daily = "SELECT session_id, channel, attributes->>'halo.value' FROM crossings ORDER BY 1"
    assert halo_cli.sql(daily).fetchall() == [
        (day, "M->A", "Tea, no sugar.") for day in ("monday", "tuesday")
    ]
    [agent] = json.loads(halo("report", "--format", "json").stdout)["agents"]
    assert agent["channels"]["M->A"]["count"] == 2


@pytest.mark.parametrize("name", ["r", "again"], ids=["the run resumes", "the cache serves a new run"])
def test_the_case_run_and_cache_open(halo, name):
    halo("run", "case", "--name", name, "--max-calls", 0)
    arm = arms_of(name)["M->A"]
    assert (arm["verdict"], arm["crossings_cut"], arm["pairs"]["original"]) == ("matters", 6, 6)
    assert len(Path("runs/case", name, "outputs.jsonl").read_text().splitlines()) == 18


def test_a_stored_run_can_be_read_by_other_commands(halo):
    assert "matters" in halo("runs").stdout
    halo("run", "case", "--name", "again", "--max-calls", 0)
    assert "M->A" in halo("compare", "r", "again").stdout
    assert "differ" not in halo("table", "r", "again").stdout


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("case/case.yaml", "format: 1", "format: 2"),
        ("traces/test/format", "1", "2"),
        ("runs/.cache/format.json", "1", "2"),
        ("runs/case/r/manifest.json", '"format": 1', '"format": 2'),
    ],
)
def test_a_newer_format_is_refused_and_left_alone(halo, file, old, new):
    Path(file).write_text(Path(file).read_text().replace(old, new, 1))
    before = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
    error = halo("run", "case", "--name", "r", "--max-calls", 0, status=2).stderr
    assert re.search(r"format .?2", error)
    assert "upgrade" in error.lower()
    assert {path: path.read_bytes() for path in before} == before
