"""No secret reaches the disk through `halo serve` or MCP, even where text is kept."""

import asyncio
import json
import shutil

import pytest

from halo_cli.intake.otlp.intake import Intake
from halo_cli.intake.otlp.wire import SIGNALS, from_document
from halo_plugin.language.secrets import HIDDEN
from tests.support.mcp_agent import connected, in_process
from tests.support.otlp import Receiver, any_value, otlp_json, pairs
from tests.support.spans import select, span, stored_text

TRACES, LOGS = SIGNALS
FIELDS = {"accessToken": "sesame", "x-api-key": "sesame", "private_key": "sesame", "secretary": "Ada"}
TEXT = f"The tool said {json.dumps(FIELDS)} and stopped."
ATTRIBUTES = FIELDS | {
    "nested": [{"inner": FIELDS}],
    "input.value": json.dumps(FIELDS),
    "output.value": TEXT,
    "http.request.header.authorization": ["Bearer sesame"],
    "tool.arguments.0.refresh-token": "sesame",
    "metadata.credentials.github": "sesame",
    "url.full": "https://example.test/v1?api_key=sesame&page=2",
    "db.connection_string": "postgres://ada:sesame@example.test/notes",
    "process.command_args": ["agent", "--api-key=sesame"],
    "exception.message": "Refused OPENAI_API_KEY=sesame with Authorization: Bearer sesame",
}


@pytest.fixture(scope="module", params=["daily", "test"])
def kind(request):
    return request.param


@pytest.fixture(scope="module")
def running(kind, tmp_path_factory):
    """A receiver that keeps the text of this kind of span."""
    options = ["--content"] if kind == "daily" else []
    with Receiver(tmp_path_factory.mktemp("traces"), *options) as receiver:
        yield receiver


@pytest.fixture
def receiver(running, kind):
    """The running receiver, without the spans of earlier tests."""
    shutil.rmtree(running.traces / kind / "segments", ignore_errors=True)
    return running


def request_with_secrets(signal, kind):
    """Return a request that has secrets in each place that can hold text."""
    resource = FIELDS | {"halo.session.kind": kind}
    if signal is LOGS:
        records = [{"body": any_value(body), "attributes": pairs(ATTRIBUTES)} for body in (TEXT, FIELDS)]
        logs = {"resource": {"attributes": pairs(resource)}, "scopeLogs": [{"logRecords": records}]}
        return {"resourceLogs": [logs]}
    document = otlp_json(span(ATTRIBUTES, name=TEXT), resource=resource)
    document["resourceSpans"][0]["scopeSpans"][0]["spans"][0].update(
        status={"code": 2, "message": TEXT},
        events=[{"name": TEXT, "attributes": pairs(ATTRIBUTES)}],
        links=[{"traceId": "1" * 32, "spanId": "1" * 16, "attributes": pairs(ATTRIBUTES)}],
    )
    return document


def assert_only_secrets_are_hidden(traces, kind):
    stored = stored_text(traces / kind)
    assert "sesame" not in stored_text(traces)
    assert "Ada" in stored
    assert HIDDEN in stored


@pytest.mark.parametrize("signal", SIGNALS, ids=["traces", "logs"])
@pytest.mark.parametrize("transport", ["json", "protobuf", "grpc"])
def test_the_receiver_stores_no_secret(receiver, kind, signal, transport):
    document = request_with_secrets(signal, kind)
    protobuf = from_document(signal, document).SerializeToString()
    if transport == "json":
        assert receiver.post(document, signal.path)[0] == 200
    elif transport == "protobuf":
        assert receiver.post(protobuf, signal.path, content_type="application/x-protobuf")[0] == 200
    else:
        assert receiver.send_grpc(protobuf, signal) == "OK"
    assert_only_secrets_are_hidden(receiver.traces, kind)


@pytest.mark.slow
def test_mcp_over_http_stores_no_secret(receiver, kind):
    url = f"{receiver.url}/mcp?test={int(kind == 'test')}"
    asyncio.run(log_secrets(connected(url)))
    assert_only_secrets_are_hidden(receiver.traces, kind)


def test_mcp_stores_no_secret(traces, kind):
    asyncio.run(log_secrets(in_process(traces, content=kind == "daily", test=kind == "test")))
    assert_only_secrets_are_hidden(traces, kind)


async def log_secrets(connection):
    async with connection as agent:
        await agent.log("observed", text=TEXT, keywords=["sesame"])
        await agent.log("remembered", text=json.dumps(FIELDS))


def test_a_secret_has_no_size_or_digest_by_which_to_guess_it(traces):
    Intake(traces, content=False).take(from_document(TRACES, otlp_json(span(FIELDS))))
    [attributes] = map(json.loads, select(traces, "SELECT attributes FROM spans"))
    assert {key: value for key, value in attributes.items() if "Token" in key} == {"accessToken": HIDDEN}
    assert attributes["secretary.size"] == 3
