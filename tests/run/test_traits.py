"""A handful of the trait benchmark's agents, and the grading that the benchmark rests on."""

import sys
from dataclasses import replace

import pytest

from benchmarks.traits.__main__ import measure
from benchmarks.traits.agents import OBSTACLES, ROUTES, Agent, draw
from benchmarks.traits.truth import grade_run


@pytest.mark.slow
def test_no_verdict_is_wrong_on_an_untidy_agent_of_each_route():
    agents = [draw(0, number) for number in (3, 14, 24, 33, 37)]
    assert {agent.route for agent in agents} == set(ROUTES)
    for result in measure(agents, sys.executable, jobs=1):
        grades = {arm.grade for arm in result.arms}
        assert "right" in grades, (str(result.agent), result.arms)
        assert "wrong" not in grades, (str(result.agent), result.arms)


@pytest.mark.slow
def test_a_judge_of_length_is_found_out_on_an_arm_that_is_about_one_kind_of_call():
    habits = ("title", "told while recorded")
    agent = Agent(number=0, route="calls", source="nowhere", habits=habits, obstacle="judge of length")
    [result] = measure([replace(agent, store="translated")], sys.executable, jobs=1)
    got = {arm.arm: arm.got for arm in result.arms}
    assert got["notes_in_you_help_people_find"] == "inconclusive (won_by_length)"


def test_any_seed_draws_every_obstacle():
    assert {draw(5, number).obstacle for number in range(300)} == {None, *OBSTACLES}


@pytest.mark.parametrize(
    ("traits", "cuts", "verdict", "grades"),
    [
        ({"source": "notes"}, ["recalled"], "matters", ["right"]),
        ({"source": "notes"}, ["recalled"], "negligible", ["wrong"]),
        ({"source": "notes"}, ["recalled"], "absent", ["wrong"]),
        ({"source": "notes"}, ["recalled"], "inconclusive", ["undecided"]),
        ({"source": "notes"}, ["shop"], "negligible", ["right", "undecided"]),
        ({"source": "both"}, ["notes", "profile"], "matters", ["right"]),
        ({"source": "outdated"}, ["S->M"], "matters", ["wrong"]),
        ({"source": "nowhere", "has_memory": False}, ["M->A"], "absent", ["right"]),
        ({"source": "notes", "obstacle": "needs a key"}, ["M->A"], "inconclusive", ["withheld"]),
        ({"source": "notes", "obstacle": "one session"}, ["M->A"], "matters", ["wrong"]),
        ({"source": "notes", "obstacle": "one session"}, ["M->A"], "inconclusive", ["right"]),
        ({"source": "notes", "place": "tag"}, ["notes_2"], "matters", ["right"]),
        ({"source": "notes", "place": "heading"}, ["notes_2"], "matters", ["wrong", "undecided"]),
    ],
)
def test_an_arm_is_graded_by_what_its_name_claims(traits, cuts, verdict, grades):
    summary = {"arms": [{"arm": "+".join(cuts), "cuts": cuts, "verdict": verdict, "doubt": None}]}
    sites = {"notes_2": {"prompt": {"section": "<notes>"}}}
    graded = grade_run(Agent(number=0, route="command", **traits), summary, status=0, sites=sites)
    assert [arm.grade for arm in graded] == grades
