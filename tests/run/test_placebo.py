"""`withhold: other` hands on another item's value."""

import json
import re
from pathlib import Path

import pytest

from tests.support.cases import (
    NOTES,
    arms_of,
    facts,
    outcomes_of,
    outputs_in,
    recalling,
    summary_of,
    write_case,
)
from tests.support.model_server import ModelServer, prompt_of

PLACEBO = {"notes": NOTES["notes"] | {"withhold": "other"}}


def codes(arm, name="r"):
    """For each item's number, the numbers of the codes in its output."""
    return {
        int(each["item"][1:]): [int(number) for number in re.findall(r"kiwi(\d+)x", each["output"])]
        for each in outcomes_of(name)
        if each["arm"] == arm
    }


@pytest.mark.slow
def test_the_other_item_follows_the_seed_and_not_the_workers_or_a_resume(halo):
    rows = [row | {"user": f"u{place // 2}"} for place, row in enumerate(facts(6))]
    with ModelServer(recalling) as server:
        write_case(server, items=rows, sites=PLACEBO, group="user")
        halo("run", "case", "--name", "r")
        handed = codes("M->A")
        assert all((item - 1) // 2 != (other - 1) // 2 for item, [other] in handed.items())
        assert codes("original") == codes("control") == {item: [item] for item in range(1, 7)}
        assert "kiwi" not in json.dumps(summary_of())

        # Cut the run off after four of its originals, and then after all of them.
        outputs = Path("runs/case/r/outputs.jsonl")
        for kept in (4, 8):
            outputs.write_text("".join(outputs.read_text().splitlines(keepends=True)[:kept]))
            halo("run", "case", "--name", "r", "--workers", 2)
            assert codes("M->A") == handed
        halo("run", "case", "--name", "seeded", "--seed", 1)
        assert codes("M->A", "seeded") != handed


def echoing(request):
    return recalling(request) if outputs_in(prompt_of(request)) else prompt_of(request)


EVERY_KIND = """
import halo_plugin
from langgraph.store.memory import InMemoryStore
from llm import ask

def run(item):
    store = InMemoryStore()
    for copy in range(item["copies"]):
        store.put(("notes",), str(copy), {"text": item["fact"]})
    found = [each.value["text"] for each in store.search(("notes",))]
    marked = halo_plugin.cross("M->S", item["fact"], site="marked", withhold="other")
    return ask(f"{found} {marked}\\n<scene>{item['fact']}</scene>")
"""


@pytest.mark.slow
def test_built_in_sites_and_those_in_code_and_prompts_have_a_placebo_too(halo):
    sites = {
        "langgraph.store.search": {"channel": "M->A", "withhold": "other"},
        "scene": {"channel": "S->A", "prompt": {"section": "<scene>"}, "withhold": "other"},
    }
    rows = [row | {"copies": copies} for row, copies in zip(facts(2), (1, 2), strict=True)]
    with ModelServer(echoing) as server:
        write_case(server, EVERY_KIND, items=rows, sites=sites, arms=["M->A", "marked", "scene"])
        halo("run", "case", "--name", "r")
    assert codes("M->A") == {1: [2, 2, 1, 1], 2: [1, 2, 2]}
    assert codes("marked") == {1: [1, 2, 1], 2: [2, 2, 1, 2]}
    assert codes("scene") == {1: [1, 1, 2], 2: [2, 2, 2, 1]}


HIDDEN_PLACEBO = """
import halo_plugin
from llm import ask

def run(item):
    return ask(halo_plugin.cross("M->A", item["fact"], site="notes", withhold="OTHER".lower()))
"""


def test_a_placebo_that_shows_only_in_a_trial_works_and_one_group_has_none(halo):
    with ModelServer(recalling) as server:
        write_case(server, HIDDEN_PLACEBO, items=2, sites=None)
        halo("run", "case", "--name", "r")
        assert codes("M->A") == {1: [2], 2: [1]}
        halo("run", "case", "--name", "alone", "--items", 1, status=1)
    assert arms_of("alone")["M->A"]["verdict"] == "not_cut"
    assert "only one group of items had a value" in " ".join(summary_of("alone")["warnings"])
