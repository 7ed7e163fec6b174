"""The run as a function, and the values that cross from one process to another."""

import contextlib
import json
from dataclasses import asdict, replace

import pytest
from pydantic import TypeAdapter

from halo_cli.base.progress import Progress
from halo_cli.case.load import load_case
from halo_cli.case.model import Overrides
from halo_cli.run.pipeline import RunOptions, run_case
from halo_cli.run.subjects import make_subject
from halo_cli.subjects.base.plan import plan_requests
from halo_plugin.trial import messages
from tests.support.cases import write_case

SETTINGS = messages.WorkerSettings(
    output_limit=1000,
    agent="case",
    entry="agent:run",
    sites={"notes": {"channel": "M→A"}},
    builtin=True,
    in_code_labels=["M->A"],
    import_path=["/case"],
    seed="0",
    clock=1.5,
    isolation=None,
    paths=["/allowed"],
    hosts=[("127.0.0.1", 80), ("db", None)],
    folder="/s",
    private="/s/trial",
    work="/s/trial/work",
    report="/s/report",
    copies={"/real": "/s/trial/copy"},
)
REPLAY = messages.ReplaySettings(folder="/home", arguments=["a.py"], libraries=["json"], originals="/s/o")
TRIAL = messages.RunTrial(
    item={"id": "1", "text": "two\nlines \ud83d", "hosts": [[1]]},
    cuts=["M->A"],
    seed="[0]",
    clock=None,
    session_id="s",
    label="case/r/M->A",
    attributes={"halo.sample": 1},
    parent={"trace_id": "t", "span_id": "s"},
)


@pytest.mark.parametrize(
    "message",
    [
        SETTINGS,
        replace(SETTINGS, replay=REPLAY),
        TRIAL,
        messages.Ready(forks=True, shared=None, reads=["/case/agent.py"]),
        messages.Started(12),
        messages.Exited(-9),
        messages.TrialEnd(status="ok", output="é", fields={"a": "b"}, metrics={"n": 0.5}),
        messages.TrialEnd(status="mistaken", mistakes=[(("sites", "notes"), "It is not there.")]),
    ],
    ids=lambda message: type(message).__name__,
)
def test_a_worker_message_survives_as_one_line_of_json(message):
    line = message.to_json()
    assert b"\n" not in line
    assert type(message).from_json(line) == message


def through_json(value):
    return TypeAdapter(type(value)).validate_json(json.dumps(asdict(value)))


def test_a_request_and_its_result_survive_as_json(server, tmp_path):
    case = load_case(write_case(server, items=1), Overrides())
    context = RunOptions(traces=tmp_path / "traces", runs=tmp_path / "runs").context("r", print)
    request = next(request for request in plan_requests(case) if request.arm.cuts)
    assert through_json(request) == request
    with make_subject(case, context) as subject, subject.batch([request]):
        result = subject.run(through_json(request))
    assert (result.outcome.arm, result.outcome.output) == ("M->A", "I cannot say.")
    assert "agent.py" in result.files
    assert "notes" in [span["name"] for span in result.spans]
    assert through_json(result) == result


@pytest.mark.slow
def test_a_run_prints_nothing_and_reports_to_its_progress(server, tmp_path, capfd):
    said, counts = [], {}

    def bar(title, live):
        return contextlib.nullcontext(lambda done, total: counts.update({title: (done, total)}))

    case = load_case(write_case(server, items=2), Overrides())
    options = RunOptions(traces=tmp_path / "traces", runs=tmp_path / "runs", name="r")
    summary = run_case(case, options, Progress(said.append, bar))
    assert [(arm.arm, arm.effect) for arm in summary.arms] == [("M->A", 1.0)]
    assert counts["Trials"] == (6, 6)
    assert said[0].startswith("Warning:")
    assert capfd.readouterr() == ("", "")
