"""Arms that come from a recorded span, or from what the audit saw."""

import json
import shutil
import sys
from pathlib import Path

import pytest

from tests.run.test_verdicts import TWO_PATHS, TWO_SITES
from tests.support.cases import arms_of, summary_of, write_case

TWICE = """
from llm import ask

def recall(item, which):
    return [item[which]]

def run(item):
    return ask(f"{recall(item, 'question')} {recall(item, 'fact')}")
"""


def span_id(halo, where):
    query = f"SELECT min(span_id) AS id FROM spans WHERE {where}"
    return json.loads(halo("sql", query, "--scope", "all", "--format", "json").stdout)[0]["id"]


@pytest.mark.slow
def test_a_trials_span_selects_the_same_occurrence_and_outlives_its_trace(halo, server):
    case = write_case(server, TWICE)
    halo("run", case, "--items", 1)
    span = "span:" + span_id(halo, "occurrence = 2")[:10]
    assert f"{span} is notes#2" in halo("run", case, "--name", "r", "--cut", span).stderr
    assert (arms_of()[span]["verdict"], arms_of()[span]["crossings_cut"]) == ("matters", 8)
    assert json.loads(Path("runs/case/r/manifest.json").read_text())["spans"] == {span: "notes#2"}

    root = span_id(halo, "name = 'trial'")
    for wrong, message in ((root, "not a crossing"), ("0" * 16, "There is no span")):
        error = halo("run", case, "--cut", f"span:{wrong}", status=2).stderr
        assert message in error
        assert "M->A  notes#" in error

    shutil.rmtree("traces")
    halo("run", write_case(server, TWICE, arms=[span]), "--name", "again")
    assert arms_of("again") == arms_of()


@pytest.mark.slow
def test_a_daily_span_selects_its_whole_site(halo, server):
    use = "import halo_plugin as h\nfor _ in range(2): h.cross('M->A', 'x', site='notes')"
    halo("observe", "--", sys.executable, "-c", use)
    span = "span:" + span_id(halo, "occurrence = 2")
    done = halo("run", write_case(server, TWICE, items=1), "--name", "r", "--cut", span)
    assert f"{span} is notes\n" in done.stderr
    assert arms_of()[span]["crossings_cut"] == 2


@pytest.mark.parametrize(
    ("given", "added"), [(["M->A", "M->S"], ["M->A+M->S"]), (["M->A"], ["in_scene", "M->A+in_scene"])]
)
@pytest.mark.slow
def test_pairs_adds_the_joint_cut_for_a_leak(halo, server, given, added):
    case = write_case(server, TWO_PATHS, sites=TWO_SITES, arms=given)
    halo("run", case, "--name", "r", "--pairs", "--workers", 2)
    first = summary_of()
    assert list(arms_of()) == given + added
    assert [found["finding"] for found in first["interactions"]] == ["redundant"]
    halo("run", case, "--name", "r")
    assert summary_of()["arms"] == first["arms"]


def test_pairs_adds_nothing_without_a_leak(halo, server):
    case = write_case(server, TWICE, items=1, arms=["notes#1", "notes#2"])
    assert "no joint cut" in halo("run", case, "--name", "r", "--pairs").stderr
    assert list(arms_of()) == ["notes#1", "notes#2"]
