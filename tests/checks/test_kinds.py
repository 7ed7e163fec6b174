"""Checks at a closed product's boundary, in a replay, on a cluster, with no sandbox and on the run page."""

import json
from pathlib import Path

import pytest

from tests.boundary import cases as boundary
from tests.boundary.product import FakeProduct
from tests.replay.conftest import server  # noqa: F401
from tests.replay.test_replay import FIVE_READS, record
from tests.support.browser import AWKWARD, browser, page  # noqa: F401
from tests.support.cases import arms_of, facts, outcomes_of, recalling, summary_of, write_case
from tests.support.cluster import Cluster
from tests.support.model_server import ModelServer

WRITER = """
from llm import ask

def recall(item):
    return [item["fact"]]

def run(item):
    reply = ask(f"Notes: {recall(item)} Question: {item['question']}")
    open("diary.txt", "a").write(f"{reply} {item['question']}\\n")
    return reply
"""
IN_THE_DIARY = {"noted": {"run": ["sh", "-c", 'cat "$1"; grep -q kiwi "$1"', "sh", "{case}/diary.txt"]}}


def write_diarist(model, items):
    files = {"diary.txt": "Dear diary.\n"}
    return write_case(
        model, WRITER, items=items, files=files, state=["diary.txt"], judge=None, checks=IN_THE_DIARY
    )


@pytest.mark.slow
def test_a_closed_product_needs_no_judge(halo, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    with FakeProduct() as product, ModelServer() as unused:
        checks = {"code": {"contains": "kiwi"}, "own": {"run": ["test", "-n", "{output}"]}}
        boundary.write_case(product.url, unused, {"judge": boundary.REMOVE, "checks": checks}, items=2)
        halo("run", "case", "--name", "r")
        assert product.kept == {"memories": {}, "conversations": {}}
    arm = arms_of()["memory"]
    assert (arm["verdict"], arm["broken_items"]) == ("needed", [1, 2])
    assert arm["checks"] == {"code": 0.0, "own": 1.0}


@pytest.mark.slow
def test_a_replay_is_checked_in_the_agents_folder(halo, server):  # noqa: F811
    record(server, FIVE_READS, "use")
    halo("case", "init", "cases/mine", "--from-session", "main", "--", "python", "agent.py")
    checks = {"here": {"run": ["ls", "agent.py"]}, "same": {"unchanged": "llm.py"}, "no": {"equals": "No."}}
    with open("cases/mine/case.yaml", "a") as file:
        file.write(f"\nbackbone: scripted\nchecks: {json.dumps(checks)}\n")
    shown = halo("case", "check", "cases/mine").stdout
    assert "Check here: passed.\nCheck same: passed.\nCheck no: failed." in shown


@pytest.mark.slow
def test_checks_and_fresh_pairs_run_on_a_cluster(halo, tmp_path_factory):
    with ModelServer(recalling) as model, Cluster(tmp_path_factory.getbasetemp()) as cluster:
        cluster.add_worker(threads=2)
        halo("run", write_diarist(model, 1), "--dask", cluster.address, "--name", "r")
    assert (arms_of()["M->A"]["verdict"], summary_of()["original"]["passed"]) == ("needed", 1.0)


@pytest.mark.slow
def test_a_check_gets_the_trials_copy_even_with_no_sandbox(halo):
    with ModelServer(recalling) as model:
        halo("run", write_diarist(model, 6), "--name", "r", "--sandbox", "off")
    assert arms_of()["M->A"]["verdict"] == "matters"
    assert all(outcome["changes"].count("\n+") == 2 for outcome in outcomes_of())
    assert Path("case/diary.txt").read_text() == "Dear diary.\n"


@pytest.mark.slow
def test_a_pair_shows_each_checks_output_and_the_changes_to_files(halo, page):  # noqa: F811
    markup = AWKWARD["markup"]
    with ModelServer(recalling) as model:
        halo("run", write_diarist(model, [facts(1)[0] | {"question": markup}]), "--name", "r")
    page.goto(Path("runs/case/r/report.html").resolve().as_uri())
    pair = page.locator(".pair").first
    assert pair.locator(".check summary").all_text_contents() == ["✓ Passed: noted", "✗ Failed: noted"]
    assert f"I cannot say. {markup}" in pair.locator(".fails pre").inner_text()
    pair.get_by_text("Changes to files").click()
    pair.locator(".added").first.wait_for()
    added = pair.locator(".added").all_text_contents()
    assert added == [f"+It is kiwi1x. {markup}\n", f"+I cannot say. {markup}\n"]
