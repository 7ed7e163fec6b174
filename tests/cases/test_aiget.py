"""AiGet's released code under each cut. The scripted model checks the cuts, and finds nothing about AiGet."""

import json
import re

import pytest

from tests.support.model_server import prompt_of
from tests.support.shipped_cases import items_of, on_checkout, with_judge

pytestmark = pytest.mark.slow

EVERY_ITEM = items_of("aiget")
ITEMS = EVERY_ITEM[:3]
SCENE, SUGGEST, FORMAT = "Environment Depiction", "Knowledge Analysis", "Visual Output (v)"
FACTS = [
    "Ahead of you, this kind of thing was first described by a travelling monk.",
    "To your left stands something whose colour depends on iron traces.",
    "Overhead, swifts can stay aloft during ten whole months.",
    "Underfoot lies gravel that glaciers carried here.",
]


def model(request):
    """Offers the first two facts that its prompt does not hold, and says whether it knew of a profile."""
    prompt = prompt_of(request)
    tailored = any(item["profile"] in prompt for item in EVERY_ITEM)
    if SCENE in prompt:
        place = re.search(r"'location': (.*?), 'timestamp': '(.*?)'", prompt)
        return json.dumps({"Context Description": {"Where": place[0], "Angle": "tailored" * tailored}})
    if SUGGEST in prompt:
        facts = [fact for fact in FACTS if fact[:-1] not in prompt][:2]
        if tailored or '"Angle": "tailored"' in prompt:
            facts[0] = facts[0].replace(".", " (picked for you).")
        asked = "'user questions'" in prompt
        return json.dumps(
            {
                "Suggestion Type": "Single Comment" if asked else "Live Comments",
                "AI Suggestion": facts,
                "Primary": {"Name": "one thing"},
                "Peripheral": {"Name": "another"},
            }
        )
    if FORMAT in prompt:
        return json.dumps({"AI Suggestion": {"v": ["short"], "a": ["spoken"]}})
    return json.dumps({"frame_number": 1, "box": []})


def score(output):
    return ("picked for you" in output) + sum(fact[:-1] in output for fact in FACTS)


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    with on_checkout("aiget", with_judge(model, score), tmp_path_factory) as case:
        yield case


@pytest.fixture(scope="module")
def run(case):
    return case.run("first", "--items", len(ITEMS))


@pytest.mark.parametrize(
    ("arm", "in_scene", "in_suggestions"),
    [
        ("original", True, True),
        ("M->A", True, False),
        ("M->S", False, True),
        ("M->A+M->S", False, False),
        ("A->M", True, True),
    ],
)
def test_the_profile_reaches_only_the_prompts_that_are_not_cut(run, arm, in_scene, in_suggestions):
    for item in ITEMS:
        for marker, expected in ((SCENE, in_scene), (SUGGEST, in_suggestions)):
            prompts = run.prompts(arm, item, marker)
            assert len(prompts) == 2
            for prompt in prompts:
                assert {sentence in prompt for sentence in item["profile"].split(". ")} == {expected}
                # Neither AiGet's default profile nor the placeholder takes its place.
                assert "citizenship" not in prompt
                assert "PLACEHOLDER" not in prompt
        assert all(item["view"] in prompt for prompt in run.prompts(arm, item, SCENE))


def test_a_profile_cut_takes_nothing_else_from_the_prompt(run):
    item = ITEMS[0]
    for arm, marker in (("M->S", SCENE), ("M->A", SUGGEST)):
        whole = run.prompts("original", item, marker)[0]
        assert run.prompts(arm, item, marker)[0] == whole.replace(item["profile"], "")


def test_a_prompt_site_on_the_profile_gives_the_prompts_of_the_joint_cut(case, run):
    settings = case.folder / "aiget" / "case.yaml"
    as_shipped = settings.read_text()
    site = "  profile: {channel: M->A, prompt: {text: item.profile}}\n"
    settings.write_text(as_shipped.replace("sites:\n", f"sites:\n{site}"))
    try:
        at_the_edge = case.run("edge", "--items", len(ITEMS), "--cut", "profile")
    finally:
        settings.write_text(as_shipped)
    for item in ITEMS:
        assert sorted(at_the_edge.prompts("profile", item, "")) == sorted(run.prompts("M->A+M->S", item, ""))
        assert at_the_edge.prompts("profile", item, SCENE) != run.prompts("original", item, SCENE)


def test_the_audit_names_the_other_path_as_the_leak(run):
    assert run.leaks("M->A") == {("profile_in_suggestions", "profile_in_scene")}
    assert run.leaks("M->S") == {("profile_in_scene", "profile_in_suggestions")}
    assert run.leaks("M->A+M->S") == set()


@pytest.mark.parametrize("arm", ["original", "M->A", "M->S", "M->A+M->S", "A->M"])
def test_earlier_suggestions_reach_the_revisit_unless_cut(run, arm):
    for item in ITEMS:
        assert (FACTS[1] in run.prompts(arm, item, SUGGEST)[1]) == (arm != "A->M")
    # With a spoken question, AiGet also puts its last response into the scene prompt.
    [asking] = [item for item in ITEMS if "question_on_revisit" in item]
    revisit = run.prompts(arm, asking, SCENE)[1]
    assert (FACTS[1] in revisit) == (arm != "A->M")
    assert "Last Moment's Context Description" in revisit


def test_without_its_history_aiget_repeats_itself_and_its_filter_lets_that_through(run):
    for item in ITEMS:
        assert run.outcomes["original", item["id"]]["metrics"]["repeated_suggestions"] == 0
        assert run.outcomes["A->M", item["id"]]["metrics"]["repeated_suggestions"] == 2
    assert run.arms["A->M"]["pairs"]["original"] == len(ITEMS)


def test_a_suggestion_that_the_model_writes_again_is_no_leak(run):
    assert run.leaks("A->M") == set()


def test_suggestions_that_the_filter_drops_are_not_shown(case, monkeypatch):
    def stubborn(request):
        for message in request["messages"]:
            if message["role"] == "assistant":
                message["content"] = ""
        return model(request)

    monkeypatch.setattr(case.server, "reply", with_judge(stubborn, score))
    run = case.run("stubborn", "--items", 1, "--seed", 1, "--cut", "A->M")
    original = run.outcomes["original", ITEMS[0]["id"]]
    assert original["fields"]["revisit"].endswith("Second visit:\n(no suggestion)")
    assert run.outcomes["A->M", ITEMS[0]["id"]]["metrics"]["suggestions_on_revisit"] == 2


def test_of_a_long_history_aiget_keeps_the_ten_closest_to_the_scene(case, monkeypatch):
    close = [f"supermarket in Manchester {number}" for number in range(10)]

    def wordy(request):
        reply = json.loads(model(request))
        if SUGGEST in prompt_of(request):
            reply["AI Suggestion"] = ["zzzz", *close, "qqqq"]
        return json.dumps({"Where": close[0]} if SCENE in prompt_of(request) else reply)

    monkeypatch.setattr(case.server, "reply", with_judge(wordy, score))
    run = case.run("wordy", "--items", 1, "--seed", 2, "--cut", "A->M")
    revisit = run.prompts("original", ITEMS[0], SUGGEST)[1]
    assert [text for text in ["zzzz", *close, "qqqq"] if f"'{text}'" in revisit] == close


def test_the_summary_sets_the_published_tallies_beside_its_own(run):
    assert "M->A+M->S 13/4/1 3/0/0 agrees" in run.printed
    assert "Always-On Personal Intelligence" in run.printed


def test_a_rerun_makes_no_model_call_and_no_run_changes_the_checkout(case, run):
    case.assert_rerun_is_free(run, "--items", len(ITEMS))
    case.assert_source_is_pinned_and_unchanged(run)


def test_the_plan_counts_every_call_of_a_trial(case, run):
    made = len(run.prompts("original", ITEMS[0], ""))
    assert f"({made} in a rehearsed trial)" in case.command("plan", "--plan")
