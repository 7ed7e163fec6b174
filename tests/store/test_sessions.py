import json
import time
from datetime import UTC, datetime, timedelta

import pytest

from halo_cli.backbone.cache import ReplyCache
from halo_cli.base.errors import BadInput
from halo_cli.store.compact import compact
from halo_cli.store.ids import resolve
from halo_cli.store.query import connect
from halo_cli.store.times import parse_time
from halo_plugin.spans.segments import SegmentWriter
from tests.support.spans import select, span, stored_text, write


def listed(halo, *options):
    rows = json.loads(halo("sessions", "--format", "json", *options).stdout)
    return [(row["session_id"], row["session_kind"], row["spans"], row["left_out"]) for row in rows]


def test_a_session_is_marked_and_unmarked(traces, halo):
    write(traces / "daily", *(span({"session.id": name}) for name in ("a", "a", "b")))
    write(traces / "test", span({"session.id": "trial"}))
    before = halo("report").stdout
    halo("sessions", "mark", "a")
    assert listed(halo) == [("a", "test", 2, "marked as a test"), ("b", "daily", 1, None)]
    assert [row[0] for row in listed(halo, "--scope", "test")] == ["a", "trial"]
    assert halo("report").stdout != before
    halo("sessions", "unmark", "a")
    assert halo("report").stdout == before


def test_one_unknown_id_changes_nothing(traces, halo):
    write(traces / "daily", span({"session.id": "a"}))
    for action in ("mark", "forget"):
        assert 'no session "typo"' in halo("sessions", action, "a", "typo", status=2).stderr
    halo("sessions", "forget", status=2)
    halo("sessions", "--label", "x", "forget", "--older-than", "1d", status=2)
    assert listed(halo) == [("a", "daily", 1, None)]


def test_the_store_may_be_named_before_or_after_the_subcommand(tmp_path, halo):
    write(tmp_path / "other/daily", span({"session.id": "a"}))
    halo("sessions", "--traces", "other", "mark", "a")
    halo("sessions", "unmark", "a", "--traces", "other")
    assert listed(halo, "--traces", "other") == [("a", "daily", 1, None)]


def test_forgetting_removes_the_text_from_the_disk_while_the_agent_runs(traces, halo):
    agent = SegmentWriter(traces / "daily")
    root = span({"session.id": "it's {odd}", "text": "secret 1"})
    agent.append([root, span({"session.id": "other", "text": "harmless"}, trace=root)])
    compact(traces, force=True)
    agent.append([root, span({"text": "secret 2"}, trace=root), span(name="no session")])
    assert "secret 1" in stored_text(traces)
    assert halo("sessions", "forget", "it's {odd}").stdout == "Forgot 2 spans.\n"
    agent.append([span(name="later")])
    assert "secret" not in stored_text(traces)
    assert select(traces, "SELECT name FROM spans ORDER BY 1") == ["later", "no session", "work"]


def test_forgetting_by_age_takes_daily_and_test_spans(traces, halo):
    write(traces / "daily", span(name="ancient"), span(name="recent", start_ns=time.time_ns()))
    write(traces / "test", span(name="ancient"))
    assert halo("sessions", "forget", "--older-than", "30d").stdout == "Forgot 2 spans.\n"
    assert "ancient" not in stored_text(traces)
    assert select(traces, "SELECT name FROM spans", "all") == ["recent"]


def test_forgetting_removes_the_replies_cached_for_a_sessions_replays(traces, tmp_path, halo):
    write(traces / "daily", span({"session.id": "a"}), span({"session.id": "b"}))
    cache = ReplyCache(tmp_path / "runs/.cache")
    for origin in "ab":
        cache.put("0" * 64, {"body": {"said": origin}}, (origin,))
    halo("sessions", "forget", "a")
    assert [cache.get("0" * 64, (origin,)) for origin in "ab"] == [None, {"body": {"said": "b"}}]


def test_a_generated_id_may_be_given_by_a_unique_prefix(traces):
    ids = ["abc1" + "0" * 28, "abc2" + "0" * 28, "chat-10"]
    write(traces / "daily", *(span({"session.id": each}, span_id=f"{n}f" * 8) for n, each in enumerate(ids)))
    with connect(traces) as db:
        assert resolve(db, "session", "ABC1") == ids[0]
        assert resolve(db, "session", "chat-10") == "chat-10"
        assert resolve(db, "span", "2f") == "2f" * 8
        with pytest.raises(BadInput, match=f"{ids[0]}, {ids[1]}"):
            resolve(db, "session", "abc")
        for given in ("chat-1", "", "%"):
            with pytest.raises(BadInput, match="There is no session"):
                resolve(db, "session", given)


@pytest.mark.parametrize(("text", "hours"), [("90min", 1.5), ("12h", 12), ("7 days ago", 168), ("2W", 336)])
def test_ages(text, hours):
    before = datetime.now(UTC)
    assert before <= parse_time("--since", text) + timedelta(hours=hours) <= datetime.now(UTC)


def test_dates_are_local_unless_they_name_a_zone():
    assert parse_time("--since", "2026-03-01") == datetime(2026, 3, 1).astimezone()
    assert parse_time("--since", "2026-03-01T09:30+02:00") == datetime(2026, 3, 1, 7, 30, tzinfo=UTC)


@pytest.mark.parametrize("text", ["", "30", "6M", "6m", "-1d", "01/02/2026", "9" * 30 + "d"])
def test_an_unclear_time_is_refused(text):
    with pytest.raises(BadInput, match="is no time"):
        parse_time("--older-than", text)
