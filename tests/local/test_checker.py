"""The real flan-t5-base as the reference checker."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from halo_cli.backbone.local import checker

pytestmark = pytest.mark.slow

QUESTION, REFERENCE = "Where did I park?", "The car is behind the library."


@pytest.fixture(scope="module")
def score():
    check = checker.load("google/flan-t5-base")
    return lambda reply: check(QUESTION, reply, REFERENCE)


@pytest.mark.parametrize("reply", ["Your car is behind the library.", "You left the car behind the library."])
def test_a_reply_that_states_the_fact_passes(score, reply):
    assert score(reply) > 0


@pytest.mark.parametrize(
    "reply", ["Your car is at the airport.", "I do not know.", "", "\ud83d {reply} 駐車場"]
)
def test_any_other_reply_fails(score, reply):
    assert score(reply) < 0


def test_the_end_of_a_long_reply_is_read(score):
    chatter = "Parking in town is hard on market days, and the weather has been poor. " * 30
    assert score(chatter) < 0 < score(chatter + "Your car is behind the library.")


def test_threads_get_the_same_scores(score):
    replies = ["Behind the library.", "At the airport.", "No idea."]
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(score, replies)) == [score(reply) for reply in replies]
