"""The stock OpenTelemetry exporters deliver to `halo serve`."""

import hashlib
import json
import os
import shutil
import subprocess

import pytest
from filelock import FileLock
from opentelemetry.exporter.otlp.proto.grpc.log_exporter import OTLPLogExporter as GrpcLogs
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter as GrpcSpans
from opentelemetry.exporter.otlp.proto.http.log_exporter import OTLPLogExporter as HttpLogs
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter as HttpSpans
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import SimpleLogRecordProcessor
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from platformdirs import user_cache_path

from tests.support.otlp import Receiver
from tests.support.spans import select

# Releases that run on Node 20 as well.
NODE_PACKAGES = {
    "@opentelemetry/api": "1.9.0",
    "@opentelemetry/sdk-trace-base": "2.2.0",
    "@opentelemetry/exporter-trace-otlp-http": "0.208.0",
    "@opentelemetry/exporter-trace-otlp-proto": "0.208.0",
}
NODE_SCRIPT = """
const { BasicTracerProvider, SimpleSpanProcessor } = require("@opentelemetry/sdk-trace-base");
const [form, url] = process.argv.slice(1);
const { OTLPTraceExporter } = require(`@opentelemetry/exporter-trace-otlp-${form}`);
const exporter = new OTLPTraceExporter({ url, timeoutMillis: 120000 });
const provider = new BasicTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] });
const attributes = { "session.id": form, count: 3, cut: "ok 😀".slice(0, 4) };
const span = provider.getTracer("test").startSpan("from node", { attributes });
span.end();
console.log(span.spanContext().traceId);
provider.shutdown();
"""


@pytest.fixture(scope="module")
def receiver(tmp_path_factory):
    with Receiver(tmp_path_factory.mktemp("traces"), "--content") as running:
        yield running


@pytest.fixture(scope="module")
def node_modules():
    if not shutil.which("npm") and os.environ.get("CI") != "true":
        pytest.skip("npm is not installed, so the Node exporters cannot be tried")
    manifest = json.dumps({"private": True, "dependencies": NODE_PACKAGES})
    folder = user_cache_path("halo-tests") / f"node-{hashlib.sha256(manifest.encode()).hexdigest()[:12]}"
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "lock"):
        if not (folder / "installed").exists():
            (folder / "package.json").write_text(manifest)
            quiet = ["--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier"]
            subprocess.run(["npm", "install", *quiet], cwd=folder, check=True)
            (folder / "installed").touch()
    return folder / "node_modules"


@pytest.mark.parametrize("compression", ["gzip", None])
@pytest.mark.parametrize("transport", ["http", "grpc"])
def test_python(receiver, monkeypatch, transport, compression):
    monkeypatch.setenv(
        "OTEL_EXPORTER_OTLP_ENDPOINT", receiver.url if transport == "http" else receiver.grpc_url
    )
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "120")
    if compression:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_COMPRESSION", compression)
    spans, logs = (HttpSpans(), HttpLogs()) if transport == "http" else (GrpcSpans(), GrpcLogs())
    resource = Resource({"service.name": "stock"})
    tracing, logging = TracerProvider(resource=resource), LoggerProvider(resource=resource)
    tracing.add_span_processor(SimpleSpanProcessor(spans))
    logging.add_log_record_processor(SimpleLogRecordProcessor(logs))
    with tracing.get_tracer("test").start_as_current_span("turn", attributes={"said": "你好"}) as turn:
        logging.get_logger("test").emit(body="noted", event_name="agent.note")
    tracing.shutdown()
    logging.shutdown()
    query = f"""
        SELECT name, agent, parent_id, coalesce(attributes->>'said', attributes->>'log.body') FROM spans
        WHERE trace_id = '{turn.context.trace_id:032x}' ORDER BY 1
    """
    assert select(receiver.traces, query) == [
        ("agent.note", "stock", f"{turn.context.span_id:016x}", "noted"),
        ("turn", "stock", None, "你好"),
    ]


@pytest.mark.parametrize("form", ["http", "proto"])
@pytest.mark.slow
def test_node(receiver, node_modules, form):
    command = ["node", "-e", NODE_SCRIPT, form, f"{receiver.url}/v1/traces"]
    trace = subprocess.check_output(command, env=os.environ | {"NODE_PATH": str(node_modules)}, text=True)
    query = f"""
        SELECT trace_id, name, attributes->>'count', left(attributes->>'cut', 4)
        FROM spans WHERE session_id = '{form}'
    """
    assert select(receiver.traces, query) == [(trace.strip(), "from node", "3", "ok \ufffd")]
