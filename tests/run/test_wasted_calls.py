"""A run that cannot give a result ends before much is paid for."""

from pathlib import Path

import pytest

from tests.support.cases import ONE_PATH, arms_of, facts, outcomes_of, write_case

NEEDS_A_FILE = f"""{ONE_PATH}
answer = run

def run(item):
    reply = answer(item)
    open(item["needs"]).close()
    return reply
"""
EMBEDS = f"""{ONE_PATH}
import json, os, urllib.request
answer = run

def run(item):
    reply = answer(item)
    body = json.dumps({{"model": "house-vectors", "input": [reply]}}).encode()
    headers = {{"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}}
    url = os.environ["OPENAI_BASE_URL"] + "/embeddings"
    urllib.request.urlopen(urllib.request.Request(url, body, headers))
    return reply
"""
PRICE = {"price": {"input": 1, "output": 1}}


def needing(files):
    rows = facts(len(files))
    return [{**row, "needs": str(Path(file).absolute())} for row, file in zip(rows, files, strict=True)]


@pytest.mark.parametrize("flags", [["--workers", "1"], ["--workers", "3", "--stop-early"]])
@pytest.mark.slow
def test_a_run_whose_originals_all_crash_stops_and_can_resume(halo, server, flags):
    write_case(server, NEEDS_A_FILE, items=needing(["licence"] * 12))
    said = halo("run", "case", "--name", "r", *flags, status=1).stderr
    assert "every uncut trial of the first 5 items failed" in said
    assert "FileNotFoundError" in said
    assert len({outcome["item"] for outcome in outcomes_of()}) < 9

    Path("licence").touch()
    halo("run", "case", "--name", "r", *flags)
    assert (arms_of()["M->A"]["verdict"], arms_of()["M->A"]["failures"]) == ("matters", {})


@pytest.mark.slow
def test_a_resumed_run_gets_past_first_items_that_always_crash(halo, server):
    write_case(server, NEEDS_A_FILE, items=needing(["absent"] * 5 + ["case/agent.py"] * 2))
    halo("run", "case", "--name", "r", "--workers", "1", status=1)
    halo("run", "case", "--name", "r", status=None)
    assert {outcome["item"] for outcome in outcomes_of() if outcome["status"] == "ok"} == {"i6", "i7"}


@pytest.mark.slow
def test_one_original_that_works_keeps_the_run_going(halo, server):
    write_case(server, NEEDS_A_FILE, items=needing(["absent"] * 4 + ["case/agent.py"] + ["absent"] * 2))
    halo("run", "case", "--name", "r", status=None)
    assert len(outcomes_of()) == 7 * 3


@pytest.mark.parametrize(
    ("settings", "unpriced"),
    [
        ({"judge": {"model": "house-judge"}}, 'judge "house-judge"'),
        ({"embedder": {"model": "named-vectors"}}, 'embedder "named-vectors"'),
        ({}, 'embedder "house-vectors"'),
    ],
)
def test_a_budget_with_an_unpriced_model_is_refused_before_any_call(halo, server, settings, unpriced):
    write_case(server, EMBEDS, backbone={"model": "scripted", "url": server.url, **PRICE}, **settings)
    said = halo("run", "case", "--max-cost", "5", status=2).stderr
    assert f"needs the price of the {unpriced}" in said
    assert server.requests == []
