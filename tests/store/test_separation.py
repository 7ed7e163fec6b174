"""Test wins: by trace, by session and by identity."""

import json
import random

import pytest

from halo_cli.base.errors import BadInput
from halo_cli.intake.otlp.files import import_file
from halo_cli.report.daily import daily_report
from halo_cli.store import sessions
from halo_cli.store.compact import compact
from halo_cli.store.forget import forget_sessions
from halo_cli.store.query import connect
from tests.support.model_server import ModelServer
from tests.support.otlp import Receiver, otlp_json
from tests.support.spans import declare_test_identity, select, span, write

TEST = {"halo.session.kind": "test"}


def imported(traces, *rows, resource=()):
    path = traces.with_name("spans.json")
    path.write_text(json.dumps(otlp_json(*rows, resource=resource)))
    assert import_file(traces, str(path), content=False).problems == []


def names(traces, scope="daily"):
    return select(traces, "SELECT name FROM spans ORDER BY 1", scope)


def expected_daily(rows, marked, identities):
    """The rule, written without SQL."""

    def get(row, key):
        return row["attributes"].get(key)

    tests = [row for row in rows if get(row, "halo.session.kind") == "test"]
    ids = marked | {get(row, "session.id") for row in tests} - {None}
    tests += [row for row in rows if get(row, "session.id") in ids or get(row, "user.id") in identities]
    return {row["span_id"] for row in rows if row["trace_id"] not in {test["trace_id"] for test in tests}}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.slow
def test_no_interleaving_puts_a_test_span_into_a_daily_result(traces, seed):
    draw = random.Random(seed)
    rows, marked, identities = [], set(), set()

    def some(share_of_tests):
        for _ in range(draw.randint(1, 4)):
            ids = {"session.id": f"s{draw.randrange(20)}", "user.id": f"u{draw.randrange(20)}"}
            attributes = {key: value for key, value in ids.items() if draw.random() < 0.7}
            labels = {"halo.channel": "M->A"} | (TEST if draw.random() < share_of_tests else {})
            rows.append(span(attributes | labels, trace=draw.randint(1, 40)))
            yield rows[-1]

    def mark():
        session = f"s{draw.randrange(20)}"
        sessions.mark(traces, [session])
        marked.add(session)

    def unmark():
        if marked:
            marked.difference_update(sessions.unmark(traces, [min(marked)], force=False))

    def declare():
        user = f"u{draw.randrange(20)}"
        declare_test_identity(traces, user)
        identities.add(user)

    with Receiver(traces) as receiver:
        steps = [
            lambda: write(traces / "daily", *some(0)),
            lambda: write(traces / "test", *some(1)),
            lambda: imported(traces, *some(0.1)),
            lambda: receiver.post(otlp_json(*some(0.1))),
            lambda: receiver.post(otlp_json(*draw.sample(rows, min(len(rows), 3)))),
            lambda: compact(traces, force=True),
            *(mark, unmark, declare),
        ]
        for step in draw.sample(steps, counts=[6, 2, 3, 3, 2, 3, 3, 2, 1], k=25):
            step()
            daily = expected_daily(rows, marked, identities)
            assert sorted(select(traces, "SELECT span_id FROM spans")) == sorted(daily)
    assert 0 < len(daily) < len(rows)
    assert sorted(select(traces, "SELECT span_id FROM spans", "test")) == sorted(
        {r["span_id"] for r in rows} - daily
    )
    assert daily_report(traces).agents[0].channels["M->A"].count == len(daily)
    with connect(traces) as db:
        assert db.execute("SELECT count(*) FROM crossings").fetchall() == [(len(daily),)]


def test_a_span_stored_as_both_is_one_test_span(traces):
    row = span(name="both")
    write(traces / "daily", row)
    imported(traces, row | {"attributes": TEST})
    assert (names(traces), names(traces, "all")) == ([], ["both"])


@pytest.mark.parametrize("kind", ["test", "Test", "eval", True])
def test_any_kind_but_daily_is_a_test(traces, kind):
    imported(traces, span({"halo.session.kind": kind}), span({"halo.session.kind": "Daily"}, name="daily"))
    assert names(traces) == ["daily"]


@pytest.mark.parametrize(
    ("attributes", "resource"),
    [({"session.id": "main"}, TEST), ({"gen_ai.conversation.id": "main", **TEST}, {})],
)
def test_an_agents_own_id_marks_nothing(traces, attributes, resource):
    write(traces / "daily", span({"session.id": "main"}, name="real"))
    imported(traces, span(attributes, name="trial"), resource=resource)
    assert (names(traces), names(traces, "test")) == (["real"], ["trial"])


def test_a_session_labelled_as_a_test_is_left_out_shown_and_can_be_brought_back(traces, halo):
    trial = span({"session.id": "main", **TEST}, name="trial")
    write(traces / "daily", span({"session.id": "main"}, name="real"), span(name="child", trace=trial))
    imported(traces, trial)
    assert names(traces) == []
    assert "test span in its session" in halo("sessions").stdout
    assert "--force" in halo("sessions", "unmark", "main", status=2).stderr
    halo("sessions", "unmark", "--force", "main")
    assert (names(traces), names(traces, "test")) == (["real"], ["child", "trial"])


def test_a_test_identity_takes_its_traces_out_of_daily_use(traces):
    root = span({"user.id": "tester"}, name="root")
    write(traces / "daily", root, span(name="child", trace=root), span({"user.id": "ann"}, name="real"))
    assert [sessions.is_daily_user(traces, user) for user in ("tester", "ann", "an")] == [True, True, False]
    declare_test_identity(traces, "tester")
    assert names(traces) == ["real"]
    assert not sessions.is_daily_user(traces, "tester")


def test_forgetting_a_test_does_not_turn_the_rest_of_its_trace_into_daily_use(traces, tmp_path):
    trial = span({"session.id": "trial", **TEST})
    write(traces / "test", trial)
    write(traces / "daily", span({"session.id": "main"}, name="exported", trace=trial))
    assert forget_sessions(traces, ["trial"], lambda sessions: None) == 1
    assert (names(traces), names(traces, "test")) == ([], ["exported"])


def test_damaged_marks_stop_a_query_rather_than_let_tests_in(traces):
    sessions.mark(traces, ["s"])
    (traces / "daily/marks.json").write_text("{")
    with pytest.raises(BadInput, match="damaged"):
        names(traces)


@pytest.mark.slow
def test_a_real_run_changes_no_byte_of_the_daily_report(traces, tmp_path, halo):
    case = tmp_path / "case"
    case.mkdir()
    (case / "inputs.jsonl").write_text('{"q": "a"}\n')
    (case / "agent.py").write_text(
        "def recall():\n    return 'tea'\ndef run(item):\n    return 'I like ' + recall()\n"
    )
    (case / "case.yaml").write_text(
        "format: 1\nentry: agent:run\ninputs: inputs.jsonl\nsamples: 1\njudge: {rubric: Prefer tea.}\n"
        "sites: {notes: {channel: M->A, at: 'agent:recall', value: return}}\n"
    )
    write(traces / "daily", span({"session.id": "main", "halo.site": "notes", "halo.channel": "M->A"}))
    before = halo("report", "--format", "json").stdout
    with ModelServer(lambda request: '{"reason": "same", "winner": "tie"}') as server:
        halo("run", case, "--backbone", "scripted", "--backbone-url", server.url, "--workers", 1)
    assert select(traces, "SELECT DISTINCT arm FROM crossings ORDER BY 1", "test") == [
        "M->A",
        "control",
        "original",
    ]
    assert halo("report", "--format", "json").stdout == before
