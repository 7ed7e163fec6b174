"""The demo, shortened: on the real local models, and moved to an endpoint."""

import json
from pathlib import Path

import pytest

from tests.support.model_server import ModelServer, prompt_of

pytestmark = pytest.mark.slow

CASE = Path(__file__).parents[2] / "cases" / "quickstart"
# Three arms need seven decided items. Two more allow for a wrong reply on another processor.
ITEMS = 9


def run(halo, name):
    halo("run", CASE, "--items", ITEMS, "--name", name)
    folder = Path("runs/quickstart", name)
    outputs = [json.loads(line) for line in (folder / "outputs.jsonl").read_text().splitlines()]
    replies = {(row["arm"], row["item"]): row["output"] for row in outputs}
    return json.loads((folder / "summary.json").read_text()), replies


def test_only_the_joint_cut_matters_and_a_rerun_is_free(halo):
    summary, replies = run(halo, "first")
    arms = {arm["arm"]: arm for arm in summary["arms"]}

    assert "Biscuit" in replies["original", "dog"]
    assert "Biscuit" not in replies["M->A+M->S", "dog"]
    assert arms["M->A+M->S"]["verdict"] == "matters"
    assert arms["M->A+M->S"]["leaks"] == []
    for single, other_site in (("M->A", "memories_in_reading"), ("M->S", "memories_in_reply")):
        assert arms[single]["verdict"] in ("inconclusive", "negligible")
        assert [(leak["through"], leak["trials"]) for leak in arms[single]["leaks"]] == [(other_site, ITEMS)]
    assert [(found["arms"], found["finding"]) for found in summary["interactions"]] == [
        (["M->A", "M->S"], "redundant")
    ]
    assert summary["usage"]["backbone"]["calls"] == 5 * ITEMS

    again, replies_again = run(halo, "second")
    assert [usage["calls"] for usage in again["usage"].values()] == [0] * len(summary["usage"])
    assert (replies_again, again["arms"]) == (replies, summary["arms"])


def test_two_flags_move_it_to_an_endpoint_and_the_pairwise_judge(halo):
    def reply(request):
        if request["model"] == "judge":
            return json.dumps({"reason": "Scripted.", "winner": "tie"})
        return f"Biscuit is named {prompt_of(request).count('Biscuit')} times."

    with ModelServer(reply) as server:
        endpoints = ["--backbone-url", server.url, "--judge-url", server.url]
        halo("run", CASE, "--items", 1, "--backbone", "large", "--judge", "judge", *endpoints)

    asked = [prompt_of(request) for request in server.requests if request["model"] == "large"]
    # The original, control, each single cut and the joint cut.
    assert sorted(prompt.count("My dog is called Biscuit.") for prompt in asked) == [0, 1, 1, 2, 2]
    judged = [prompt_of(request) for request in server.requests if request["model"] == "judge"]
    assert judged
    for prompt in judged:
        assert "answers the question correctly" in prompt
        assert "What is my dog called?" in prompt
        assert "My dog is called Biscuit." in prompt
        assert "The dog is called Biscuit." not in prompt


@pytest.mark.stack
def test_a_trim_keeps_one_path_and_names_the_other_as_its_stand_in(halo):
    halo("trim", CASE, "--items", 4, "--name", "r")
    trim = json.loads(Path("runs/quickstart/r/summary.json").read_text())["trim"]
    [kept] = [part for part in trim["parts"] if part["name"] in trim["kept"]]
    assert [other["parts"] for other in kept["stand_ins"]] == [trim["dropped"]]
