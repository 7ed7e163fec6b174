"""Products that would mislead a test which only switches a control and compares the replies."""

import re
import threading
import uuid

import pytest

from tests.boundary.cases import REMOVE, run, write_case
from tests.support.cases import arms_of, outcomes_of, summary_of

QUICK = {"identity.per_trial": True, "http.conversations": REMOVE, "band": 0.5}


def answer(text):
    return 200, {"status": "done", "out": [{"text": text}]}


def when_off(reply):
    """Answer in the product's place while memory is off."""
    return lambda request: request.path == "/chat" and not request.body["memory"] and answer(reply())


def result():
    arm = arms_of()["memory"]
    return arm["verdict"], arm["doubt"]


@pytest.mark.slow
def test_trials_wait_until_a_listed_memory_can_be_recalled(product, judge):
    indexed = set()

    def indexing(request):
        if request.path != "/chat" or not request.body["memory"]:
            return None
        user, codes = request.body["user"], re.findall(r"kiwi\d+", request.body["message"])
        if codes:
            threading.Timer(0.5, indexed.add, [user]).start()
        return None if codes or user in indexed else answer("No idea.")

    product.before = indexing
    write_case(product.url, judge, {**QUICK, "settle": 0.1}, items=6)
    run("--workers", "6")
    assert result() == ("matters", None)
    assert not product.kept["memories"]


@pytest.mark.slow
def test_a_memory_that_is_never_recalled_is_not_negligible(product, judge):
    product.recalls = False
    write_case(product.url, judge, QUICK, items=6)
    assert "set `settle:`" in run().said
    assert result() == ("inconclusive", "no_recall")


def test_the_probe_does_not_contradict_its_script(product, judge):
    names = {}

    def keeping_the_first_name(request):
        if request.path != "/chat" or not request.body["memory"]:
            return None
        known, message = names.setdefault(request.body["user"], {}), request.body["message"]
        for pet, name in re.findall(r"(\w+) is called (\w+)", message):
            known.setdefault(pet, name)
        return answer(" ".join(name for pet, name in known.items() if pet in message) or "No idea.")

    product.before = keeping_the_first_name
    told = [f"My cat is called kiwi{letter}." for letter in "abcdef"]
    rows = [{"conversations": [[message], ["Who is my cat?"]]} for message in told]
    write_case(product.url, judge, {**QUICK, "http.memories": REMOVE}, items=rows)
    run()
    assert result() == ("matters", None)


@pytest.mark.slow
def test_a_memory_that_the_control_does_not_switch_is_not_negligible(product, judge):
    said = {}

    def unlisted(request):
        if request.path != "/chat":
            return None
        said.setdefault(request.body["user"], []).extend(re.findall(r"kiwi\d+", request.body["message"]))
        return not request.body["memory"] and answer(" ".join(said[request.body["user"]]))

    product.before = unlisted
    write_case(product.url, judge, QUICK, items=6)
    assert "even with every control off" in run().said
    assert result() == ("inconclusive", "recalled_when_off")


@pytest.mark.slow
def test_a_canned_error_is_no_loss(product, judge):
    product.before = when_off(lambda: f"Sorry, something went wrong. Reference {uuid.uuid4()}")
    write_case(product.url, judge, QUICK, items=6)
    run()
    assert result() == ("inconclusive", "fallback")


@pytest.mark.parametrize("banner", ["[Temporary chat] {}", "{}\nThis chat is not saved."])
@pytest.mark.slow
def test_a_banner_is_not_judged(product, judge, banner):
    product.before = when_off(lambda: banner.format("No idea."))
    write_case(product.url, judge, QUICK, items=6)
    run()
    assert {outcome["output"] for outcome in outcomes_of() if outcome["arm"] == "memory"} == {"No idea."}
    assert result() == ("matters", None)
    assert any("banner" in note for note in summary_of()["notes"])


def test_a_product_with_no_memory_is_not_told_that_it_matters(product, judge):
    def better_when_on(request):
        number = len(product.requests)
        return answer(f"Have a kiwi, {number}." if request.body["memory"] else f"Have a plum, {number}.")

    product.before = better_when_on
    write_case(product.url, judge, {**QUICK, "http.memories": REMOVE}, items=6)
    run()
    assert result() == ("inconclusive", "no_recall")
