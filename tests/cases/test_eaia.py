"""EAIA's released code under each cut. The scripted model checks the cuts, and finds nothing about EAIA."""

import json
import re

import pytest

from tests.support.model_server import prompt_of, tool_call
from tests.support.shipped_cases import items_of, on_checkout, with_judge

pytestmark = pytest.mark.slow

ITEMS = items_of("eaia")[:2]
TRIAGE, DRAFT, REWRITE = "categorize the below email", "Using the `Question` tool", "<draft>"
CHOOSE, REVISE = "<types_of_prompts>", "<current_prompt>"
# The scripted reflection adds this, and the user's edit, to each prompt that it revises.
LESSON = "Lesson from an edit:"
STEPS = ["record", "outcome", "attribution", "revision", "later_use", "M->A"]


def between(tag, prompt):
    return re.search(f"<{tag}>\n(.*?)\n</{tag}>", prompt, re.DOTALL)[1]


def draft_on(subject):
    return f"I read your mail on {subject}. Nothing stands in the way of {subject}."


def model(request):
    """Learns the greeting, standing line and sign-off of the last edit, and uses them when it rewrites."""
    prompt = prompt_of(request)
    if CHOOSE in prompt:
        return tool_call("MemoryToUpdate", memory_types_to_update=re.findall(r"(?m)^`(\w+)`: ", prompt))
    if REVISE in prompt:
        edit = between("feedback", prompt).partition("would have been: ")[2].split("\n\n")
        lesson = json.dumps([edit[0], *edit[2:]]) if len(edit) == 4 else "none"
        revised = f"{between('current_prompt', prompt)}\n{LESSON} {lesson}"
        return json.dumps({"logic": "", "update_prompt": True, "new_prompt": revised})
    if TRIAGE in prompt:
        return tool_call("RespondTo", logic="", response="email")
    if REWRITE in prompt:
        parts = [f"Rewritten for tone: {between('draft', prompt)}"]
        if lessons := re.findall(rf"{LESSON} (\[.*)", prompt):
            parts += json.loads(lessons[-1])[1:]
        return tool_call("ReWriteEmail", tone_logic="", rewritten_content="\n\n".join(parts))
    subject = re.search("Subject: (.*)", prompt)[1]
    return tool_call("ResponseEmailDraft", content=draft_on(subject), new_recipients=[])


def score(output):
    return output.count("\n")


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    with on_checkout("eaia", with_judge(model, score), tmp_path_factory) as case:
        yield case


@pytest.fixture(scope="module")
def run(case):
    return case.run("first", "--items", len(ITEMS))


def reflections(run, arm, item):
    """For each edited mail, the five prompts of its reflection: one that chooses and four that revise."""
    prompts = run.prompts(arm, item, "<trajectory>")
    assert len(prompts) == 5 * len(item["mails"])
    return [prompts[start : start + 5] for start in range(0, len(prompts), 5)]


@pytest.mark.parametrize("arm", ["original", *STEPS])
def test_reflection_gets_the_mail_the_draft_and_the_edit_less_what_is_cut(run, arm):
    for item in ITEMS:
        mails = item["mails"]
        shown = [None, *mails[:-1]] if arm == "attribution" else mails
        for mail, seen, prompts in zip(mails, shown, reflections(run, arm, item), strict=True):
            for prompt in prompts:
                trajectory, feedback = between("trajectory", prompt), between("feedback", prompt)
                assert [each for each in mails if each["body"] in trajectory] == [seen] * bool(seen)
                drafts = [each for each in mails if draft_on(each["subject"]) in trajectory]
                assert drafts == [seen] * bool(seen and arm != "record")
                if arm == "outcome":
                    assert feedback == ""
                    assert item["preferences"]["includes"] not in prompt
                else:
                    assert mail["from"].split()[0] in feedback
                    assert feedback.endswith(item["preferences"]["sign_off"])


@pytest.mark.parametrize("arm", ["original", *STEPS])
def test_revisions_pile_up_in_the_store_unless_their_write_is_cut(run, arm):
    for item in ITEMS:
        for earlier, prompts in enumerate(reflections(run, arm, item)):
            counts = [between("current_prompt", prompt).count(LESSON) for prompt in prompts[1:]]
            assert counts == [0 if arm == "revision" else earlier] * 4


@pytest.mark.parametrize("arm", ["original", *STEPS])
def test_drafting_runs_under_the_revised_prompts_or_else_under_the_seeded_ones(run, arm):
    revised = arm not in ("revision", "later_use", "M->A")
    for item in ITEMS:
        drafts, rewrites = run.prompts(arm, item, DRAFT), run.prompts(arm, item, REWRITE)
        edits = [0, 1, 2, 3, 4, 5, 5, 5, 5] if revised else [0] * 9
        assert [prompt.count(LESSON) for prompt in rewrites] == edits
        assert [prompt.count(LESSON) for prompt in drafts] == [3 * count for count in edits]
        assert all(item["rewrite_preferences"] in prompt for prompt in rewrites)
        for seed in ("response_preferences", "background_preferences", "schedule_preferences"):
            assert all(item[seed] in prompt for prompt in drafts)


@pytest.mark.parametrize("arm", ["original", *STEPS])
def test_only_m_to_a_takes_the_examples_from_triage(run, arm):
    for item in ITEMS:
        last = run.prompts(arm, item, TRIAGE)[-1]
        assert {mail["body"] in last for mail in item["mails"]} == {arm != "M->A"}


@pytest.mark.parametrize("arm", ["outcome", "revision", "later_use", "M->A"])
def test_the_preferences_reach_no_drafting_prompt(run, arm):
    for item in ITEMS:
        for marker in (TRIAGE, DRAFT, REWRITE):
            assert not any(item["preferences"]["includes"] in each for each in run.prompts(arm, item, marker))
        assert run.outcomes[arm, item["id"]]["metrics"]["includes"] == 0


def test_there_is_a_metric_for_each_preference(run):
    for item in ITEMS:
        metrics = run.outcomes["original", item["id"]]["metrics"]
        assert metrics.keys() == item["preferences"].keys()
        assert (metrics["includes"], metrics["sign_off"], metrics["greeting"]) == (1, 1, 0)


def test_the_audit_names_the_paths_that_stay_open(run):
    assert ("actions_in_reflection", "feedback_in_reflection") in run.leaks("record")
    assert ("tone_prompt", "prompt_in_reflection") in run.leaks("later_use")


def test_the_user_answers_questions_and_notices_and_sends_no_invitation(case, monkeypatch):
    mails = [mail["subject"] for mail in ITEMS[0]["mails"] + ITEMS[0]["new_mails"]]

    def hesitant(request):
        prompt = prompt_of(request)
        subject = re.findall("(?m)^Subject: (.*)", prompt)[-1:]
        if TRIAGE in prompt and subject in ([mails[0]], [mails[-1]]):
            return tool_call("RespondTo", logic="", response="notify" if subject == [mails[0]] else "no")
        if DRAFT in prompt and len(request["messages"]) == 1 and subject == [mails[1]]:
            return tool_call("Question", content="What shall I say?")
        if DRAFT in prompt and len(request["messages"]) == 1 and subject == [mails[2]]:
            return tool_call("SendCalendarInvite", emails=[], title="Talk", start_time="", end_time="")
        return model(request)

    monkeypatch.setattr(case.server, "reply", with_judge(hesitant, score))
    run = case.run("hesitant", "--items", 1, "--seed", 1, "--cut", "outcome")
    for mail in ITEMS[0]["mails"][:3]:
        assert any(mail["answer"] in prompt for prompt in run.prompts("original", ITEMS[0], DRAFT))
    outcome = run.outcomes["original", ITEMS[0]["id"]]
    assert outcome["output"].endswith("(no draft)")
    assert outcome["metrics"]["sign_off"] == 0.75


def test_attribution_pairs_an_edit_with_the_previous_draft_though_questions_come_between(case, monkeypatch):
    def asking(request):
        if DRAFT in prompt_of(request) and len(request["messages"]) == 1:
            return tool_call("Question", content="What shall I say?")
        return model(request)

    monkeypatch.setattr(case.server, "reply", with_judge(asking, score))
    run = case.run("asking", "--items", 1, "--seed", 3, "--cut", "attribution")
    mails = ITEMS[0]["mails"]
    edits = [each for each in run.prompts("attribution", ITEMS[0], CHOOSE) if "would have been" in each]
    for earlier, prompt in zip([None, *mails[:-1]], edits, strict=True):
        trajectory = between("trajectory", prompt)
        assert [each for each in mails if each["body"] in trajectory] == [earlier] * bool(earlier)
        assert earlier is None or draft_on(earlier["subject"]) in trajectory


def test_a_model_that_asks_for_the_calendar_fails_the_trial_before_any_connection(case, monkeypatch):
    def scheduling(request):
        return tool_call("MeetingAssistant", call=True) if DRAFT in prompt_of(request) else model(request)

    monkeypatch.setattr(case.server, "reply", scheduling)
    run = case.run("scheduling", "--items", 1, "--seed", 2, "--cut", "outcome", status=1)
    for outcome in run.outcomes.values():
        assert outcome["status"] == "crashed"
        assert "find_meeting_time" in outcome["error"]


def test_the_summary_sets_the_published_tallies_beside_its_own(run):
    assert "outcome 9/0/0 2/0/0 agrees" in run.printed


def test_a_rerun_makes_no_model_call_and_no_run_changes_the_checkout(case, run):
    case.assert_rerun_is_free(run, "--items", len(ITEMS))
    case.assert_source_is_pinned_and_unchanged(run)


def test_the_plan_counts_every_call_of_a_trial_and_a_question_for_each_mail(case, run):
    made = len(run.prompts("original", ITEMS[0], ""))
    mails = len(ITEMS[0]["mails"] + ITEMS[0]["new_mails"])
    assert f"({made + 3 * mails} in a rehearsed trial)" in case.command("plan", "--plan")
