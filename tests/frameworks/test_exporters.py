"""Spans from other tools' real exporters give a verdict through --calls."""

import json
import subprocess
from pathlib import Path

import pytest

from tests.frameworks.lockers import TURNS, findings, python_of, set_up, variables, verdicts
from tests.support.environments import node_packages
from tests.support.otlp import Receiver

pytestmark = [pytest.mark.stack, pytest.mark.slow]

VERCEL = {
    "ai": "7.0.185",
    "@ai-sdk/openai": "4.0.133",
    "@ai-sdk/otel": "1.0.185",
    "@opentelemetry/exporter-trace-otlp-http": "0.223.3",
    "@opentelemetry/sdk-trace-node": "2.12.2",
}


@pytest.fixture
def collector():
    with Receiver("traces", "--content") as receiver:
        yield receiver.url


@pytest.mark.parametrize(
    "tracer",
    [
        "openinference.instrumentation.openai",
        "opentelemetry.instrumentation.openai",
        "OpenTelemetry",
        "LegacyOpenTelemetry",
    ],
)
def test_the_calls_give_a_verdict(halo, server, provider, collector, tracer):
    set_up()
    if "." in tracer:
        command = [python_of("frameworks"), "instrumented.py"]
    else:
        Path("node_modules").symlink_to(node_packages("vercel", VERCEL))
        command = ["node", "vercel.mjs"]
    traced = {"OTEL_EXPORTER_OTLP_ENDPOINT": collector}
    subprocess.run([*command, tracer, "1", str(TURNS)], env=variables(provider | traced), check=True)
    sent = server.requests[-1]

    using, ignoring = verdicts(halo, server, label=None)
    assert (set(using), findings(using), findings(ignoring)) == ({"look_up", "manner"}, {"look_up"}, set())
    items = [json.loads(line) for line in Path("case/inputs.jsonl").read_text().splitlines()]
    assert len(items) == TURNS
    kept = items[-1]["request"]
    assert [m.get("content") or None for m in kept["messages"]] == [
        m.get("content") or None for m in sent["messages"]
    ]
    assert kept["tools"][0]["function"]["parameters"] == sent["tools"][0]["function"]["parameters"]
