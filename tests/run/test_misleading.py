"""Runs that would give a wrong verdict if their pairs were taken at face value."""

import itertools
import json
from pathlib import Path
from xml.etree import ElementTree

import pytest

from halo_cli.case.load import load_case
from halo_cli.case.model import Overrides
from halo_cli.subjects.base.plan import plan_trials
from tests.results.saved_runs import later_summary, words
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
from tests.support.model_server import ModelServer, prompt_of, tool_call

RUN = Path("runs/case/r")


def sites(*names):
    return {name: {"channel": "M->A", "at": f"agent:{name}"} for name in names}


def result(name="M->A"):
    arm = arms_of()[name]
    return arm["verdict"], arm["doubt"]


def is_said(sentence, done):
    """Whether the terminal, the page and summary.md all have it."""
    page, markdown = ((RUN / name).read_text() for name in ("report.html", "summary.md"))
    return all(sentence in words(text) for text in (done.stdout, page, markdown))


def judged_again(halo):
    halo("judge", "r", "--rubric", "Prefer the code.")
    return {arm["arm"]: (arm["verdict"], arm["doubt"]) for arm in later_summary(RUN)["arms"]}


@pytest.mark.slow
def test_a_finding_needs_an_interval_that_excludes_zero(halo, server):
    def one_sample_in_three(request):
        prompt = prompt_of(request)
        is_lucky = "kiwi" in prompt and not outputs_in(prompt) and next(turns) % 3
        return "I cannot say." if is_lucky else recalling(request)

    # Control asks too, so each sample's prompt with the code comes twice.
    turns = (turn // 2 for turn in itertools.count())
    server.reply = one_sample_in_three
    done = halo("run", write_case(server, items=6, samples=3), "--name", "r", "--workers", 1)
    arm = arms_of()["M->A"]
    assert arm["p"] < 0.05
    assert arm["interval"][0] < 0
    assert result() == ("inconclusive", "items")
    assert is_said("Although p = 0.031, the interval includes 0.", done)


def test_copies_of_one_input_are_one_unit(halo, server):
    copies = [facts(1)[0] | {"id": f"copy{n}"} for n in range(8)]
    done = halo("run", write_case(server, items=copies), "--name", "r")
    assert (result(), arms_of()["M->A"]["p"]) == (("inconclusive", "items"), 1)
    assert 'With 1 unit no result can reach "matters"' in done.stderr
    assert is_said("The 8 items count as 1 unit", done)


@pytest.mark.slow
def test_items_of_one_group_are_one_unit_in_every_command(halo, server):
    rows = [row | {"user": f"private{n % 3}"} for n, row in enumerate(facts(9))]
    case = write_case(server, items=rows, group="user")
    done = halo("run", case, "--name", "r")
    assert (result(), arms_of()["M->A"]["p"]) == (("inconclusive", "items"), 2 / 2**3)
    assert is_said("The items count as 3 units", done)
    assert "private" not in json.dumps(summary_of())
    assert judged_again(halo) == {"M->A": ("inconclusive", "items")}

    halo("run", write_case(server, items=rows), "--name", "ungrouped")
    assert arms_of("ungrouped")["M->A"]["verdict"] == "matters"
    [compared] = json.loads(halo("compare", "ungrouped", "r", "--format", "json").stdout)["arms"]
    assert compared["items"] == [3, 3]
    refused = halo("run", write_case(server, items=rows, group="users"), status=2)
    assert 'has no field "users"' in refused.stderr


@pytest.mark.parametrize(
    ("spoils", "ending", "cause", "remedy"),
    [
        (lambda prompt: True, "length", "clipped", "To get whole replies"),
        (lambda prompt: "kiwi" in prompt, "length", "clipped", "To get whole replies"),
        (lambda prompt: "kiwi" not in prompt, "content_filter", "filtered", "reword those inputs"),
    ],
    ids=["all clipped", "originals clipped", "cut arm filtered"],
)
@pytest.mark.slow
def test_a_pair_with_an_unsound_reply_fails(halo, server, spoils, ending, cause, remedy):
    def reply(request):
        prompt = prompt_of(request)
        is_spoilt = spoils(prompt) and not outputs_in(prompt)
        return {"content": "Well, it", "finish_reason": ending} if is_spoilt else recalling(request)

    server.reply = reply
    done = halo("run", write_case(server, items=2), "--name", "r", "--junit", "junit.xml", status=1)
    assert (result(), arms_of()["M->A"]["failures"]) == (("failed", None), {cause: 2})
    assert is_said(f"2 {cause}", done)
    assert is_said(remedy, done)
    assert remedy in ElementTree.parse("junit.xml").find(".//error").text
    assert f"A trial failed ({cause})" in done.stderr
    assert "Well, it" in (RUN / "report.html").read_text()


@pytest.mark.slow
def test_a_reply_that_ends_at_the_agents_own_limit_is_judged(halo, server):
    def reply(request):
        ending = "stop" if outputs_in(prompt_of(request)) else "length"
        return {"content": recalling(request), "finish_reason": ending}

    server.reply = reply
    case = write_case(server, items=6)
    client = case / "llm.py"
    client.write_text(client.read_text().replace('"model": "whatever"', '"model": "m", "max_tokens": 4'))
    halo("run", case, "--name", "r")
    assert result() == ("matters", None)


@pytest.mark.parametrize("ending", ["length", "content_filter"])
@pytest.mark.slow
def test_an_unsound_answer_of_the_judge_is_neither_counted_nor_cached(halo, server, ending):
    def reply(request):
        is_judge = outputs_in(prompt_of(request))
        return {"content": recalling(request), "finish_reason": ending if is_judge else "stop"}

    server.reply = reply
    case = write_case(server, items=1)
    halo("run", case, "--name", "r", status=1)
    assert arms_of()["M->A"]["failures"] == {"judge_unreadable": 1}
    server.reply = recalling
    halo("run", case, "--name", "r")
    assert arms_of()["M->A"]["pairs"]["original"] == 1


APOLOGISING = """
from llm import ask

def needed(item):
    return [item["fact"]]

def wanted(text):
    return text

def run(item):
    try:
        ask("Plan the reply.")
        return "Assistant: " + ask(f"{wanted(needed(item)[0])} {item['question']}")
    except IndexError:
        return "Sorry, something went wrong."
"""


@pytest.mark.slow
def test_an_apology_that_no_model_wrote_is_no_finding_unless_it_is_intended(halo, server):
    settings = {"items": 7, "sites": sites("needed", "wanted")}
    case = write_case(server, APOLOGISING, arms=["needed", "wanted"], **settings)
    done = halo("run", case, "--name", "r", "--expect", "needed=matters", "--junit", "junit.xml", status=1)
    # The other arm has one output for all items too, but a model wrote it.
    assert [result("needed"), result("wanted")] == [("inconclusive", "fallback"), ("matters", None)]
    assert is_said("In all 7 trials the output was a text that no model wrote", done)
    assert "withhold: other" in ElementTree.parse("junit.xml").find(".//failure").text
    assert judged_again(halo)["needed"] == ("inconclusive", "fallback")

    write_case(server, APOLOGISING, arms=[{"cut": "needed", "fallback": "intended"}, "wanted"], **settings)
    done = halo("run", case, "--name", "r", "--expect", "needed=matters")
    assert "28 of 28 trials are done already" in done.stderr
    assert judged_again(halo)["needed"] == ("matters", None)


@pytest.mark.slow
def test_items_that_never_reach_the_agent_are_one_comparison(halo, server):
    agent = """
    from llm import ask

    def recall(item): return ["The code of locker 1 is kiwi1x."]

    def run(item):
        return ask(f"Notes: {recall(item)} Question: What opens locker 1?")
    """
    done = halo("run", write_case(server, agent, items=8, sites=NOTES, samples=2), "--name", "r")
    assert (result(), arms_of()["M->A"]["effect"]) == (("inconclusive", "same_prompts"), 1)
    assert is_said("this is one comparison and not many", done)
    assert judged_again(halo)["M->A"] == ("inconclusive", "same_prompts")


@pytest.mark.slow
def test_a_cut_that_rarely_fires_is_not_called_small(halo, server):
    agent = (
        "from llm import ask\ndef recall(item): return item['fact']\ndef run(item): return ask(recall(item))"
    )
    rows = [row if n % 16 == 0 else row | {"fact": ""} for n, row in enumerate(facts(48))]
    done = halo("run", write_case(server, agent, items=rows), "--name", "r")
    arm = arms_of()["M->A"]
    assert arm["interval"][1] < 0.2
    assert arm["pairs"]["original"] == 3
    assert result() == ("inconclusive", "rare")
    assert is_said("add items that reach it. The cut withheld something on 3 of 48 items.", done)
    assert judged_again(halo) == {"M->A": ("inconclusive", "rare")}


@pytest.mark.slow
def test_shared_data_that_trials_use_up_favours_no_arm(halo, server, tmp_path):
    agent = """
    import os
    from llm import ask

    def recall(item):
        return "An idle note."

    def run(item):
        ticket = os.path.join(os.environ["TICKETS"], item["id"])
        is_first = not os.path.exists(ticket)
        open(ticket, "w").close()
        return ask(f"{recall(item)} {item['fact'] if is_first else ''}")
    """
    (tickets := tmp_path / "tickets").mkdir()
    case = write_case(server, agent, items=12, allow=[str(tickets)], env={"TICKETS": str(tickets)})
    halo("run", case, "--name", "r", "--workers", 1)
    pairs = arms_of()["M->A"]["pairs"]
    assert result() == ("inconclusive", "items")
    assert pairs["original"]
    assert pairs["cut"]
    ran = [outcome["item"] for outcome in outcomes_of()]
    assert ran == [row["id"] for row in facts(12) for _ in range(3)]
    plans = [plan_trials(load_case(case, Overrides(seed=seed))) for seed in (0, 0, 1)]
    assert plans[0] == plans[1] != plans[2]


@pytest.mark.slow
def test_no_arm_has_a_finding_if_control_differs(halo, server):
    agent = """
    from llm import ask

    def recall(item): return item["fact"]
    def a(): return "Unused."
    def b(): return "Unused."
    def c(): return "Unused."
    def d(): return "Unused."

    def run(item):
        a(), b(), c(), d()
        return ask(f"{recall(item)} {item['question']}")
    """
    seen = set()

    # Four arms share the original's reply, so its request mostly comes before control's.
    def worse_when_asked_again(request):
        prompt = prompt_of(request)
        is_repeat = prompt in seen and not outputs_in(prompt)
        seen.add(prompt)
        return "As I said." if is_repeat else recalling(request)

    server.reply = worse_when_asked_again
    names = ["recall", "a", "b", "c", "d"]
    case = write_case(server, agent, items=16, sites=sites(*names), arms=names)
    done = halo("run", case, "--name", "r", "--workers", 1)
    assert summary_of()["control"]["p"] <= 0.01
    assert arms_of()["recall"]["p"] < 0.05
    assert {result(name) for name in names} == {("inconclusive", "control")}
    assert is_said("Control cuts nothing and still differs from the original", done)


@pytest.mark.slow
def test_two_losses_too_small_for_the_judge_are_not_redundant(halo, server):
    agent = """
    from llm import ask

    def a(item): return item["fact"]
    def b(item): return f"Try kiwi0x for {item['id']} as well."

    def run(item):
        return ask(f"{a(item)} {b(item)}")
    """
    case = write_case(server, agent, items=16, sites=sites("a", "b"), arms=["a", "b", "a+b"])
    done = halo("run", case, "--name", "r")
    assert [arm["verdict"] for arm in arms_of().values()] == ["negligible", "negligible", "matters"]
    [found] = summary_of()["interactions"]
    assert (found["finding"], found["because"]) == ("more_together", "negligible")
    assert is_said("Either path alone was enough, as far as the judge can tell.", done)


@pytest.mark.slow
def test_a_placeholder_that_the_cut_left_in_the_prompt_is_a_doubt(halo, server):
    agent = """
    from string import Template
    from llm import ask

    def profile(item): return {"code": item["fact"]}
    def mood(): return "Cheerful today."

    def run(item):
        return ask(Template("Write {json}. $code ").safe_substitute(profile(item)) + mood())
    """
    case = write_case(server, agent, items=7, sites=sites("profile", "mood"), arms=["profile", "mood"])
    done = halo("run", case, "--name", "r")
    assert [arm.get("placeholder_trials") for arm in arms_of().values()] == [7, None]
    assert result("profile") == ("inconclusive", "placeholder")
    assert is_said("In all 7 trials, the cut left a template", done)


@pytest.mark.slow
def test_text_that_the_user_typed_again_or_that_is_a_fixed_instruction_is_no_leak(halo, server):
    agent = """
    from llm import ask

    RULE = "Always answer in one short sentence."

    def typed(item): return item["again"]
    def fixed(item): return [RULE, f"A note for {item['id']} alone."]
    def leaking(item): return item["fact"]

    def run(item):
        notes = [typed(item), fixed(item), leaking(item)]
        return ask(f"{RULE} {notes} Profile: {item['fact']} User: {item['question']} Reply:")
    """
    rows = [
        row | {"again": f"I rent locker number {n}.", "question": f"I rent locker number {n}. What opens it?"}
        for n, row in enumerate(facts(2))
    ]
    names = ["typed", "fixed", "leaking"]
    halo("run", write_case(server, agent, items=rows, sites=sites(*names), arms=names), "--name", "r")
    assert [[leak["trials"] for leak in arm["leaks"]] for arm in arms_of().values()] == [[], [], [2]]


@pytest.mark.parametrize(("history", "leaks"), [("[]", 0), ("item['turns'][:-1]", 1)])
@pytest.mark.slow
def test_a_repeated_message_leaks_only_if_the_first_one_reaches_the_model_too(halo, server, history, leaks):
    agent = f"""
    from llm import ask

    def recall(item): return item["turns"][0]

    def run(item):
        return ask(" ".join([recall(item), *{history}, item["turns"][-1]]))
    """
    rows = [{"question": "Who?", "turns": ["I am allergic to peanuts."] * 2}]
    halo("run", write_case(server, agent, items=rows, sites=NOTES), "--name", "r")
    assert len(arms_of()["M->A"]["leaks"]) == leaks


STORING = """
import json, os, urllib.request

def store(text): pass

def chat(messages):
    body = json.dumps({"model": "any", "messages": messages}).encode()
    headers = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"], "Content-Type": "application/json"}
    request = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body, headers)
    return json.load(urllib.request.urlopen(request))["choices"][0]["message"]

def run(item):
    told = [{"role": "user", "content": item["fact"]}]
    told.append(chat(told))
    [call] = told[-1]["tool_calls"]
    store(json.loads(call["function"]["arguments"])["text"])
    told.append({"role": "tool", "tool_call_id": call["id"], "content": "Stored."})
    told.append(chat(told))
    return chat([*HISTORY, {"role": "user", "content": item["question"]}])["content"]
"""


@pytest.mark.parametrize(
    ("note", "history", "leaks"),
    [("{}", "[]", 0), ("Their locker has a code word", "[]", 0), ("{}", "told", 1)],
    ids=["quoted", "reworded", "kept in the history"],
)
@pytest.mark.slow
def test_a_tool_call_that_stores_a_text_leaks_it_only_into_a_later_turn(halo, note, history, leaks):
    def storing(request):
        last = request["messages"][-1]
        is_fact = last["role"] == "user" and last["content"] == facts(1)[0]["fact"]
        return tool_call("remember", text=note.format(last["content"])) if is_fact else recalling(request)

    saved = {"saved": {"channel": "S->M", "at": "agent:store", "value": "args.text"}}
    with ModelServer(storing) as server:
        case = write_case(server, STORING.replace("HISTORY", history), items=1, sites=saved)
        halo("run", case, "--name", "r")
    assert len(arms_of()["S->M"]["leaks"]) == leaks
