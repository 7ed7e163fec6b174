"""Each verdict, from an agent whose wiring is known."""

import json
from pathlib import Path

import pytest

from tests.support.cases import (
    NOTES,
    arms_of,
    backbone_requests,
    facts,
    outputs_in,
    recalling,
    summary_of,
    verdict,
    write_case,
)
from tests.support.model_server import prompt_of

WIRED = """
from llm import ask

def recall(item):
    return [item["fact"]]

def mislead(item):
    return "A stale note."

def unused(item):
    return "This goes nowhere at all."

def blank():
    return []

def never():
    return "x"

def fragile():
    return ["needed"]

def run(item):
    unused(item), blank(), fragile()[0]
    reply = ask(f"Notes: {recall(item)} Question: {item['question']}")
    doubt = " But wrong." if mislead(item) else ""
    return {"output": reply + doubt, "metrics": {"codes": reply.count("kiwi")}}
"""
TWO_PATHS = """
from llm import ask

def describe(profile, question):
    return ask(f"Describe. {profile} {question}")

def reply(profile, scene):
    return ask(f"Reply. {profile} {scene}")

def run(item):
    return reply(item["fact"], describe(item["fact"], item["question"]))
"""
TWO_SITES = {
    "in_scene": {"channel": "M->S", "at": "agent:describe", "value": "args.profile"},
    "in_reply": {"channel": "M->A", "at": "agent:reply", "value": "args.profile"},
}


def sites(*names):
    return {name: {"channel": "M->A", "at": f"agent:{name}"} for name in names}


def test_matters_harms_and_negligible(halo, server):
    names = ["recall", "mislead", "unused"]
    case = write_case(server, WIRED, items=20, sites=sites(*names), arms=names)
    done = halo("run", case, "--name", "r", "--workers", 2)
    arms = arms_of()
    assert [arms[name]["verdict"] for name in names] == ["matters", "harms", "negligible"]
    assert arms["recall"]["pairs"] == {"original": 20, "cut": 0, "tie": 0, "failed": 0}
    assert (arms["recall"]["effect"], arms["recall"]["crossings_cut"], arms["recall"]["leaks"]) == (1, 20, [])
    assert [arms[name]["prompts_changed"] for name in names] == [20, 0, 0]
    assert summary_of()["control"]["verdict"] not in ("matters", "harms")
    assert "smaller than ±0.2" in done.stdout
    for name in ("summary.json", "summary.md"):
        assert "kiwi" not in Path("runs/case/r", name).read_text()


@pytest.mark.slow
def test_not_cut_failed_and_inconclusive(halo, server):
    names = ["never", "blank", "fragile", "recall"]
    case = write_case(server, WIRED, items=3, sites=sites(*names), arms=[*names, "recall+never", "recall#2"])
    done = halo("run", case, "--name", "r", status=1)
    verdicts = [arm["verdict"] for arm in arms_of().values()]
    assert verdicts == ["not_cut", "not_cut", "failed", "inconclusive", "not_cut", "not_cut"]
    assert "IndexError" in done.stderr
    assert 'no result can reach "matters"' in done.stderr


@pytest.mark.slow
def test_two_paths_are_redundant_and_each_leak_is_named(halo, server):
    case = write_case(server, TWO_PATHS, items=12, sites=TWO_SITES, arms=["M->A", "m-s", "M2A + M→S"])
    done = halo("run", case, "--name", "r", "--workers", 2)
    arms = arms_of()
    assert [arm["verdict"] for arm in arms.values()] == ["inconclusive", "inconclusive", "matters"]
    leaks = {name: [(leak["site"], leak["through"]) for leak in arm["leaks"]] for name, arm in arms.items()}
    assert leaks == {"M->A": [("in_reply", "in_scene")], "M->S": [("in_scene", "in_reply")], "M->A+M->S": []}
    [found] = summary_of()["interactions"]
    assert (found["arms"], found["finding"]) == (["M->A", "M->S"], "redundant")
    assert "in_scene" in done.stdout


@pytest.mark.slow
def test_a_judge_that_always_says_a_gives_no_finding(halo, server):
    server.reply = lambda request: verdict("A") if outputs_in(prompt_of(request)) else recalling(request)
    halo("run", write_case(server, items=20), "--name", "r", "--workers", 2)
    arm = arms_of()["M->A"]
    assert (arm["verdict"], arm["pairs"]["tie"]) == ("inconclusive", 20)
    assert summary_of()["interactions"] == []


def test_the_judge_sees_no_name_of_the_experiment(halo, server):
    halo("run", write_case(server, items=2), "--name", "secretrun")
    prompts = [prompt_of(request) for request in server.requests if outputs_in(prompt_of(request))]
    assert prompts
    assert not [
        word for word in ("secretrun", "M->A", "notes", "original", "control") if word in str(prompts)
    ]


def test_a_leak_is_found_through_escaping_and_without_a_site(halo, server):
    agent = """
    import json
    from llm import ask

    def recall(item):
        return item["fact"]

    def run(item):
        return ask(recall(item) + json.dumps({"also": item["fact"].upper()}))
    """
    rows = [
        {**row, "fact": fact}
        for row, fact in zip(facts(2), ['Zoë said "no\tnuts" twice.', "我对花生严重过敏请注意"], strict=True)
    ]
    halo("run", write_case(server, agent, items=rows), "--name", "r")
    [leak] = arms_of()["M->A"]["leaks"]
    assert (leak["site"], leak["through"], leak["trials"]) == ("notes", None, 2)


def test_text_at_its_origin_is_no_leak(halo, server):
    agent = """
    from llm import ask

    def hear(message):
        return ask(message)

    def recall(item):
        return [item["fact"]]

    def run(item):
        hear(item["fact"])
        return ask(f"{recall(item)} {item['question']}")
    """
    heard = {"heard": {"channel": "S->A", "at": "agent:hear", "value": "args.message"}}
    halo("run", write_case(server, agent, items=2, sites=NOTES | heard, arms=["M->A"]), "--name", "r")
    assert arms_of()["M->A"]["leaks"] == []


def test_trials_without_a_backbone_call_are_reported(halo, server):
    agent = "def recall(item): return item['fact']\ndef run(item): return recall(item)"
    halo("run", write_case(server, agent, items=2), "--name", "r")
    assert backbone_requests(server) == []
    assert any("no backbone call" in warning for warning in summary_of()["warnings"])


def test_the_spans_can_be_queried_in_test_scope_only(halo, server):
    halo("run", write_case(server, items=2), "--name", "r")
    query = "SELECT arm, item, sample, occurrence, cut, labelled_by FROM crossings WHERE cut > '' ORDER BY 2"
    rows = json.loads(halo("sql", query, "--scope", "test", "--format", "json").stdout)
    shared = {"arm": "M->A", "sample": 1, "occurrence": 1, "cut": "empty", "labelled_by": "declared"}
    assert rows == [{"item": "i1", **shared}, {"item": "i2", **shared}]
    assert json.loads(halo("sql", "SELECT count(*) AS n FROM spans", "--format", "json").stdout) == [{"n": 0}]


@pytest.mark.slow
def test_a_skipped_revision_does_not_leak_what_it_kept(halo, server):
    agent = """
    from llm import ask

    rules = {"now": "Always answer in one short sentence."}

    def read():
        return rules["now"]

    def save(text):
        rules["now"] = text

    def run(item):
        save(f"{read()} {item['fact']}")
        return ask(f"{read()} {item['question']}")
    """
    steps = {
        "read": {"step": "later_use", "at": "agent:read"},
        "save": {"step": "revision", "at": "agent:save"},
    }
    halo("run", write_case(server, agent, sites=steps), "--name", "r")
    assert [(arm["verdict"], arm["leaks"]) for arm in arms_of().values()] == [("matters", [])] * 2


def test_a_cut_that_breaks_the_agent_and_a_memory_left_behind_are_both_named(halo, server):
    agent = """
    import os
    from llm import ask

    def recall(item):
        return [item["fact"]]

    def run(item):
        found = [os.path.exists(name) for name in ("profile.txt", "copied.txt", "nowhere.txt")]
        try:
            return ask(f"{recall(item)[0]} {found}")
        except IndexError:
            return "Sorry."
    """
    write_case(server, agent, items=2, files={"profile.txt": "", "copied.txt": ""}, state=["copied.txt"])
    printed = " ".join(halo("run", "case", "--name", "r").stdout.split())
    assert "In both trials the output was a text that no model wrote" in printed
    [warning] = [warning for warning in summary_of()["warnings"] if "looked for" in warning]
    assert warning.startswith("The agent looked for profile.txt, and ran without it")
