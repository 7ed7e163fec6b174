import asyncio
import os
from pathlib import Path

import pytest

from halo_cli.intake.reported import log
from halo_cli.intake.reported.tools import INSTRUCTION
from halo_cli.store.compact import compact
from halo_cli.store.forget import forget_sessions
from tests.support.mcp_agent import in_process
from tests.support.spans import declare_test_identity, select, span, stored_text, write

pytestmark = pytest.mark.anyio

CLAIMS = "SELECT site, channel, step FROM crossings ORDER BY start_time, channel, step"


async def test_a_step_claims_no_channel_that_its_references_do_not_stand_for(traces):
    async with in_process(traces) as agent:
        seen, recall, action, note = [
            await agent.log(k) for k in ("observed", "recalled", "did", "remembered")
        ]
        await agent.log("recalled", seen, note)
        await agent.log("did", action)
        await agent.log("remembered", recall)
        await agent.log("revised", seen, await agent.log("outcome"))
    assert select(traces, CLAIMS) == [("mcp.outcome", None, "outcome"), ("mcp.revised", None, "revision")]


async def test_several_references_make_one_crossing_for_each_channel(traces):
    async with in_process(traces) as agent:
        one, two, action = [await agent.log(kind) for kind in ("observed", "observed", "did")]
        note = await agent.log("remembered", one, two, one.upper(), action)
        await agent.log("did", note, await agent.log("recalled", note))
    assert select(traces, CLAIMS) == [
        ("mcp.remembered", "A->M", "record"),
        ("mcp.remembered", "S->M", None),
        ("mcp.did", "M->A", None),
    ]
    assert select(traces, "SELECT count(*) - count(DISTINCT (span_id, linked_span_id)) FROM links") == [0]


async def test_a_pause_starts_a_session_and_an_old_input_is_not_the_current_one(traces, monkeypatch):
    async with in_process(traces) as agent:
        seen = await agent.log("observed")
        rule = await agent.log("recalled", await agent.log("revised"))
        compact(traces, force=True)
        monkeypatch.setattr(log, "_PAUSE_NS", -1)
        await agent.log("did", seen[:6], rule)
    assert select(traces, "SELECT count(*) FROM sessions") == [2]
    assert select(traces, CLAIMS) == [("mcp.revised", None, "revision"), ("mcp.did", "M->A", "later_use")]


async def test_a_wrong_call_says_how_to_mend_it_and_stores_nothing(traces):
    twins = [f"abcdef{digit * 10}" for digit in "12"]
    step = {"halo.reported.kind": "did", "halo.labelled_by": "reported", "session.id": "s"}
    write(traces / "daily", *(span(step, span_id=each, name="mcp.did", agent="mcp") for each in twins))
    async with in_process(traces) as agent:
        seen = await agent.log("observed")
        before = stored_text(traces)
        reply = await agent.refused(
            "outcome", twins[0], "abcdef", "0123456789abcdef", seen, seen[:2], "step 1"
        )
        assert reply == (
            f'Nothing was stored. "abcdef" starts several ids: {twins[0]}, {twins[1]}.'
            ' "0123456789abcdef" is not the id of a step that you logged.'
            f' "{seen}" is a step of kind observed, but outcome may name only the action that it is about,'
            f' of kind did. "{seen[:2]}" is not the id of a step that you logged.'
            ' "step 1" is not the id of a step that you logged.'
            " Take the right id from log_step's earlier reply or from find_steps, or leave it out of `used`"
            " if that step was never logged. Then call log_step again."
        )
        assert "`kind`: Input should be 'observed', 'recalled'," in await agent.refused("thought")
        assert "`uses`: Extra inputs" in await agent.refused("did", uses=[seen])
        assert "`text`: String should have at most" in await agent.refused("did", text="x" * 10_001)
        assert "Call log_step or find_steps" in await agent.call("log", fails=True)
        assert stored_text(traces) == before
        await agent.log("outcome", twins[0], text=None, keywords=None)


@pytest.mark.slow
async def test_steps_are_found_by_keywords_and_never_with_their_text(traces):
    async with in_process(traces, content=True) as agent:
        both = await agent.log("remembered", text="Is vegetarian.", keywords=["Diet notes"])
        one = await agent.log("remembered", keywords=["notes", "旅行"])
        others = [await agent.log("did") for _ in range(11)]
        reply = await agent.call("find_steps", keywords=["notes/DIET"])
        assert [line.split()[0] for line in reply.splitlines()[1:-1]] == [both, one]
        assert "vegetarian" not in reply
        assert await agent.find("weather") == others[:0:-1]
        assert (await agent.call("find_steps", keywords=["x"], kind="remembered")).startswith(
            "No keyword matched"
        )


@pytest.mark.parametrize("other", [{"test": True}, {"agent": "other"}, {"user": "other"}])
async def test_a_test_another_agent_or_another_user_cannot_name_a_step(traces, other):
    async with in_process(traces) as daily, in_process(traces, **other) as stranger:
        ours, theirs = await daily.log("did"), await stranger.log("did")
        assert "is not the id" in await stranger.refused("outcome", ours)
        assert await daily.find() == [ours] != [theirs]


async def test_a_test_keeps_its_text_and_a_test_identity_stays_out_of_daily_results(traces):
    declare_test_identity(traces, "tester")
    async with in_process(traces, test=True) as agent:
        await agent.log("did", text="for a test")
    async with in_process(traces, user="tester") as agent:
        action = await agent.log("did", text="private", user="someone")
    async with in_process(traces, user="real") as agent:
        before = await agent.log("observed")
        await agent.log("outcome", action, user="tester")
        after = await agent.log("did", before)
    assert select(traces, "SELECT span_id FROM spans WHERE parent_id IS NULL ORDER BY start_time") == [
        before,
        after,
    ]
    assert select(traces, "SELECT DISTINCT user_id FROM spans") == ["real"]
    assert "for a test" in stored_text(traces / "test")
    assert "private" not in stored_text(traces)


async def test_a_forgotten_step_is_not_found_again(traces):
    async with in_process(traces) as agent:
        await agent.log("did", keywords=["diet"])
        forget_sessions(traces, select(traces, "SELECT session_id FROM sessions"), lambda sessions: None)
        assert await agent.find("diet") == []


async def test_a_step_is_synced_before_its_reply_and_a_failure_is_not_acknowledged(traces, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    async with in_process(traces) as agent:
        await agent.log("observed")
        with monkeypatch.context() as patch:
            patch.setattr(os, "fdatasync", full, raising=False)
            assert "carry on with your work" in await agent.refused("did")
        await agent.log("did")
        (traces / "daily" / "format").write_text("2\n")
        assert "Upgrade HALO" in await agent.call("find_steps", fails=True)


async def test_steps_logged_at_once_share_a_session(traces):
    async with in_process(traces) as agent:
        await asyncio.gather(*(agent.log("outcome") for _ in range(20)))
    assert select(traces, "SELECT count(DISTINCT session_id), count(DISTINCT occurrence) FROM spans") == [
        (1, 20)
    ]


def test_the_manual_has_the_standing_instruction():
    assert INSTRUCTION in (Path(__file__).parents[2] / "docs" / "collecting.md").read_text("utf-8")
