"""A boundary case goes through the same judge and statistics, and claims no more than its checks show."""

import json
from pathlib import Path

import pytest

from tests.boundary.cases import REMOVE, command, journals, run, scripts, sql, write_case
from tests.support.cases import arms_of, outcomes_of, summary_of
from tests.support.model_server import prompt_of


@pytest.mark.parametrize("per_trial", [False, True])
def test_memory_matters_and_nothing_stays(product, judge, per_trial):
    write_case(product.url, judge, {"identity.per_trial": per_trial}, items=6)
    said = run("--workers", "3").said
    arm = arms_of()["memory"]
    assert (arm["verdict"], arm["effect"], arm["unchecked"]) == ("matters", 1, [])
    assert arm["sites"] == {"memory": ["M->A"]}
    # No trial met another's code.
    assert {(each["item"], each["output"]) for each in outcomes_of() if each["arm"] != "memory"} == {
        (f"i{n}", f"kiwi{n}") for n in range(1, 7)
    }
    assert len({request.body["user"] for request in product.sent()}) == (18 + 2 if per_trial else 1)
    assert product.kept == {"memories": {}, "conversations": {}}
    assert not journals()
    for text in (said, Path("runs/case/r/summary.md").read_text()):
        assert all(part in text for part in ("end-to-end", "product's own", "its real user"))
    assert "My code is" in prompt_of(judge.requests[0])
    assert not any("memory" in prompt_of(request) for request in judge.requests)


@pytest.mark.slow
def test_trials_are_shuffled_by_the_seed(product, judge):
    write_case(product.url, judge, items=4)
    orders = []
    for name, seed in (("a", "1"), ("b", "1"), ("c", "2")):
        command("run", "case", "--name", name, "--seed", seed)
        orders.append([(each["arm"], each["item"]) for each in outcomes_of(name)])
    assert orders[0] == orders[1] != orders[2]
    assert [arm for arm, _ in orders[0][:4]] != ["original"] * 4


def test_every_turn_is_a_test_span(product, judge):
    write_case(product.url, judge, items=1)
    run()
    turns = sql(
        "SELECT session_label, user_id, attributes->>'halo.turn.reply' AS r FROM spans WHERE name='turn'"
    )
    assert sorted(tuple(row.values()) for row in turns) == sorted(
        (f"case/r/{arm}", "tester", reply)
        for arm, last in (("original", "kiwi1"), ("control", "kiwi1"), ("memory", "No idea."))
        for reply in ("No idea.", last)
    )
    assert sql("SELECT arm, channel FROM crossings WHERE cut = 'off'") == [
        {"arm": "memory", "channel": "M->A"}
    ]
    assert sql("FROM spans", "daily") == []


@pytest.mark.parametrize("check", ["memories", "reply.used"])
@pytest.mark.slow
def test_an_ignored_switch_is_not_cut(product, judge, check):
    product.obeys_switch = False
    write_case(product.url, judge, {"controls.memory.check": check})
    assert "memory still acted in both trials with it off" in run(status=1).said
    assert arms_of()["memory"]["verdict"] == "not_cut"


def test_a_control_that_never_acts_when_on_is_not_cut(product, judge):
    write_case(product.url, judge, items=[{"conversations": ["Hello.", "What is my code?"]}])
    run(status=1)
    assert (arms_of()["memory"]["verdict"], arms_of()["memory"]["nothing_withheld"]) == (
        "not_cut",
        ["memory"],
    )


def only_tells_of_the_cat(product):
    """The product can recall, as a probe finds, but the items' questions make no use of that."""

    def before(request):
        product.recalls = request.path == "/chat" and "my cat" in request.body["message"]

    product.before, product.at_a_loss = before, lambda: f"No idea, at request {len(product.requests)}."


@pytest.mark.parametrize(("check", "verdict"), [("memories", "negligible"), ("none", "inconclusive")])
@pytest.mark.slow
def test_only_a_checked_switch_can_be_negligible(product, judge, check, verdict):
    only_tells_of_the_cat(product)
    changes = {"controls.memory.check": check, "band": 0.5, "http.conversations": REMOVE}
    write_case(product.url, judge, changes, items=6)
    said = run().said
    assert arms_of()["memory"]["verdict"] == verdict
    assert ("so would that of a switch that did nothing" in said) == (check == "none")
    assert ("unchecked" in Path("runs/case/r/summary.md").read_text()) == (check == "none")


@pytest.mark.slow
def test_another_judge_cannot_make_an_unchecked_switch_negligible(product, judge):
    only_tells_of_the_cat(product)
    write_case(product.url, judge, {"controls.memory.check": "none", "band": 0.5}, items=6)
    run()
    command("judge", "case/r", "--rubric", "Prefer any code.")
    summaries = [json.loads(file.read_text()) for file in Path("runs/case/r").rglob("summary.json")]
    assert [summary["arms"][0]["doubt"] for summary in summaries] == ["unchecked"] * 2


def test_controls_go_off_singly_and_together(product, judge):
    praise = {"message": "Well done.", "control": "feedback"}
    changes = {"controls.feedback": {"step": "outcome"}, "arms": ["m2a", "outcome", "memory + feedback"]}
    write_case(product.url, judge, changes, items=[{"conversations": [["It is kiwi1.", praise], "And?"]}])
    run()
    assert {name: list(arm["sites"]) for name, arm in arms_of().items()} == {
        "M->A": ["memory"],
        "outcome": ["feedback"],
        "memory+feedback": ["feedback", "memory"],
    }
    praised = sql(
        "SELECT arm FROM spans WHERE (attributes->>'halo.turn.message') = 'Well done.' ORDER BY arm"
    )
    assert [row["arm"] for row in praised] == ["M->A", "control", "original"]
    assert sum(not request.body["memory"] for request in product.sent()) == 3 + 2


@pytest.mark.slow
def test_a_failed_answer_fails_its_trial_and_is_tried_again_on_resume(product, judge):
    write_case(product.url, judge, items=scripts(1))
    product.before = lambda request: request.path == "/chat" and (200, {"status": "error"})
    said = run(status=1).said
    assert 'no success, as the answer has another "status"' in said
    assert "3 got no usable answer from the product" in said
    assert (arms_of()["memory"]["verdict"], len(product.sent())) == ("failed", 3)
    product.before = lambda request: None
    run()
    assert summary_of()["trials"]["failed"] == {}
    sent = len(product.sent())
    run()
    assert len(product.sent()) == sent


def test_the_plan_sends_nothing(product, judge):
    write_case(product.url, judge, {"http.memories": REMOVE, "settle": 2}, items=6)
    said = run("--plan").said
    for part in (
        "18 trials",
        "36 messages",
        "72 s of waiting",
        "cannot list memories",
        "unchecked",
        "24 calls",
    ):
        assert part in said
    assert (product.requests, judge.requests) == ([], [])


@pytest.mark.slow
def test_a_controls_span_names_that_control(product, judge):
    write_case(product.url, judge, items=1)
    run()
    cut = "span:" + sql("SELECT span_id FROM crossings")[0]["span_id"]
    assert f"{cut} is memory " in command("run", "case", "--name", "s", "--cut", cut).said
    assert [each["output"] for each in outcomes_of("s") if each["arm"] == cut] == ["No idea."]
    changes = {"controls": {"recall": {}}, "http.send.body.memory": "{control.recall}"}
    write_case(product.url, judge, changes)
    assert '"memory", which this case lacks' in run("--cut", cut, status=2).said


@pytest.mark.slow
def test_a_judge_that_was_never_asked_is_not_another_judge(product, judge):
    write_case(product.url, judge, items=1)
    run()
    product.obeys_switch = False
    command("run", "case", "--name", "s", status=1)
    assert "not judged alike" not in command("compare", "r", "s").said
    command("run", "case", "--name", "t", "--judge", "another", status=1)
    assert "not judged alike" in command("compare", "r", "t").said
