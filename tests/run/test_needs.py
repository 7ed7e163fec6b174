"""An arm with `needs:` runs, and is judged, on its own items."""

import json
from collections import Counter
from pathlib import Path

import pytest

from halo_cli.base.errors import BadInput
from halo_cli.base.records import ArmAudit, Item
from halo_cli.case.arms import are_judged_alike
from halo_cli.case.load import load_case
from halo_cli.case.model import Overrides
from halo_cli.case.needs import needs_of
from halo_cli.results.saved import planned_trials
from halo_cli.subjects.command.scripts import built_in_scripts, with_unanswered_scripts
from tests.support.cases import arms_of, facts, outcomes_of, write_case

ARMS = [{"cut": "notes", "needs": "code"}, {"cut": "notes", "name": "in_chat", "needs": ["chat"]}]


def mixed_case(server, codes, chats, **settings):
    rows = [row | {"needs": "code"} for row in facts(codes)]
    rows += [
        {"id": f"c{n}", "question": f"Say kiwi{n}x.", "fact": "Rain.", "needs": "Chat, other"}
        for n in range(1, chats + 1)
    ]
    return write_case(server, items=rows, **{"arms": ARMS, "band": 0.4, **settings})


@pytest.mark.slow
@pytest.mark.parametrize("flags", [[], ["--stop-early"]])
def test_each_arm_gets_the_verdict_of_its_own_items(halo, server, flags):
    size = 16 if flags else 8
    halo("run", mixed_case(server, size, size), "--name", "r", *flags)
    assert {name: arm["verdict"] for name, arm in arms_of().items()} == {
        "notes": "matters",
        "in_chat": "negligible",
    }
    ran = {(outcome["arm"], outcome["item"][0]) for outcome in outcomes_of()}
    assert ran.isdisjoint({("notes", "c"), ("in_chat", "i")})
    assert planned_trials(json.loads(Path("runs/case/r/manifest.json").read_text())) == 6 * size


def test_flags_choose_among_each_arms_own_items(server):
    case = mixed_case(server, 4, 4)

    def kinds(**flags):
        return Counter(item.id[0] for item in load_case(case, Overrides(**flags)).items)

    assert kinds(items=2) == {"i": 2, "c": 2}
    assert kinds(cuts=("in_chat",)) == {"c": 4}
    assert kinds(cuts=("M->A",)) == {"i": 4, "c": 4}


def test_a_few_items_come_from_each_need_of_an_arm(server):
    case = mixed_case(server, 4, 4, arms=[{"cut": "notes", "needs": ["code", "chat"]}])
    assert [item.id for item in load_case(case, Overrides(items=4)).items] == ["i1", "i2", "c1", "c2"]


TWO_PATHS = """
from llm import ask

def recall(item):
    return [item["fact"]]

def profile(item):
    return [item["fact"]]

def run(item):
    return ask(f"Notes: {recall(item)} Profile: {profile(item)} Question: {item['question']}")
"""


@pytest.mark.slow
def test_an_added_arm_is_not_negligible_on_items_that_were_written_for_another(halo, server):
    sites = {name: {"channel": "M->A", "at": f"agent:{name}"} for name in ("recall", "profile")}
    rows = [row | {"needs": "code"} for row in facts(8)]
    arms = [{"cut": "recall", "needs": "code"}]
    halo("run", write_case(server, TWO_PATHS, items=rows, sites=sites, arms=arms, band=0.4), "--name", "r")
    assert {name: (arm["verdict"], arm.get("doubt")) for name, arm in arms_of().items()} == {
        "recall": ("negligible", None),
        "profile": ("inconclusive", "scripts"),
        "recall+profile": ("matters", None),
    }


def test_an_arm_with_no_item_is_left_out_unless_it_was_asked_for(server):
    folder = mixed_case(server, 2, 0)
    case = load_case(folder, Overrides())
    assert [arm.name for arm in case.arms] == ["notes"]
    assert 'no item needs chat, so the arm "in_chat" is left out' in case.warnings[0]
    with pytest.raises(BadInput, match='"in_chat" cannot run'):
        load_case(folder, Overrides(cuts=("in_chat",)))


def test_arms_whose_needs_choose_the_same_items_are_judged_alike(server):
    arms = [{"cut": "notes", "needs": "chat"}, {"cut": "M->A", "needs": "other"}]
    assert are_judged_alike(*load_case(mixed_case(server, 2, 2, arms=arms), Overrides()).arms)


def test_items_that_no_arm_runs_on_are_counted(server):
    case = load_case(mixed_case(server, 2, 3, arms=ARMS[:1]), Overrides())
    assert len(case.items) == 2
    assert "3 items will not run" in case.warnings[0]


@pytest.mark.parametrize(
    ("fields", "needs"),
    [
        ({"message": "Hi"}, None),
        ({"conversations": [["a"], ["b"]]}, {"memory"}),
        ({"conversations": '[["a", "b"]]'}, {"history"}),
        ({"conversations": [["a"], [{"run": "wake"}]]}, {"memory", "job"}),
        ({"conversations": [["a", "No."], ["b"]], "feedback": "No."}, {"memory", "feedback"}),
        ({"conversations": [["a"], ["b", "c"]], "needs": ["memory"]}, {"memory"}),
    ],
)
def test_a_script_that_names_no_needs_has_those_of_its_shape(fields, needs):
    assert needs_of(Item("a", fields)) == needs


@pytest.mark.parametrize(("is_built_in", "doubts"), [(True, ["scripts"]), (False, [])])
def test_ties_on_the_built_in_scripts_for_the_history_are_no_evidence(is_built_in, doubts):
    fields = built_in_scripts()["history-1"] if is_built_in else {"conversations": [["Hello.", "Bye."]]}
    sites = {"history": {"prompt": "history"}}
    audit = with_unanswered_scripts(ArmAudit(sites=("history",)), [Item("a", fields)], sites)
    assert [gap.doubt for gap in audit.gaps] == doubts
