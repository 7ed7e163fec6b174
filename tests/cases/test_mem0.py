"""The mem0 case in its own environment. The scripted model checks the cuts, and finds nothing about mem0."""

import json

import pytest

from tests.support.model_server import ModelServer, prompt_of
from tests.support.shipped_cases import ShippedCase, items_of, with_judge

pytestmark = pytest.mark.slow

# One item with a single earlier conversation, and one with three.
ITEMS = items_of("mem0")[7:9]
REPLY, EXTRACTION = "What you know of the user", "## New Messages"


def model(request):
    """Keeps each message as a memory, and answers with the memories that it is shown."""
    prompt = prompt_of(request)
    if EXTRACTION not in prompt:
        return prompt.partition(REPLY)[2]
    message = prompt.rpartition(EXTRACTION)[2].partition("##")[0].strip().removeprefix("user: ")
    return json.dumps({"memory": [{"id": "0", "text": f"Noted that {message}"}]})


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    with ModelServer(with_judge(model, lambda output: output.count("Noted"))) as server:
        case = ShippedCase("mem0", tmp_path_factory.mktemp("mem0"), server)
        (case.folder / "mem0" / "inputs.jsonl").write_text("\n".join(map(json.dumps, ITEMS)))
        yield case


@pytest.fixture(scope="module")
def run(case):
    return case.run("first")


def test_the_original_recalls_what_the_user_said(run):
    for item in ITEMS:
        assert "Noted that" in run.prompts("original", item, REPLY)[-1]
        assert len(run.prompts("original", item, EXTRACTION)) == len(item["earlier"])


def test_no_trial_starts_with_the_memories_of_another(run):
    for item in ITEMS:
        for arm in ("original", "control"):
            assert "Nothing yet." in run.prompts(arm, item, REPLY)[0]


def test_s_to_m_keeps_messages_from_memory_but_not_from_their_own_reply(run):
    for item in ITEMS:
        prompts = run.prompts("S->M", item, "")
        assert len(prompts) == len(item["earlier"]) + 1
        for prompt, message in zip(prompts, [*item["earlier"], item["question"]], strict=True):
            assert prompt.endswith(f"{REPLY}:\nNothing yet.\n{message}")
    assert run.leaks("S->M") == set()


def test_m_to_a_keeps_memories_from_replies_while_mem0_goes_on_storing(run):
    for item in ITEMS:
        assert not any("Noted that" in prompt for prompt in run.prompts("M->A", item, REPLY))
        assert run.prompts("M->A", item, EXTRACTION) == run.prompts("original", item, EXTRACTION)
    assert run.leaks("M->A") == {("memories_in_reply", "memories_in_extraction")}


def test_prompts_hold_the_fixed_date(run):
    assert "## Current Date\n2026-03-02" in run.prompts("original", ITEMS[0], EXTRACTION)[0]


def test_the_users_own_mem0_folder_is_not_made(case, run):
    assert not (case.folder / "home" / ".mem0").exists()


def test_a_rerun_makes_no_model_call(case, run):
    case.assert_rerun_is_free(run)
