"""Export by the standard variables, from an interpreter with no exporter and no protobuf."""

import gzip
import json
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer

import grpc
import pytest
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as service
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2_grpc as service_grpc

from tests.support.observing import bare_python, observe, recorded, script

AGENT = r"""
import halo_plugin
halo_plugin.cross("S->M", "private words \ud83d", site="keep")
print(len(halo_plugin.cross("M->A", "private words \ud83d", site="notes")))
"""


@pytest.fixture
def collector():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            status = server.statuses.pop(0) if server.statuses else 200
            if status == 200:
                server.received.append((self.path, self.headers, body))
            self.send_response(status)
            self.end_headers()

        def log_message(self, *arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.received, server.statuses = [], []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def otlp(**variables):
    return {f"OTEL_EXPORTER_OTLP_{name.upper()}": value for name, value in variables.items()}


def spans_in(requests):
    return [span for each in requests for span in each.resource_spans[0].scope_spans[0].spans]


def test_protobuf_holds_what_the_store_holds_and_no_text(collector):
    collector.statuses = [503]
    variables = otlp(endpoint=collector.url + "/base/", headers="x-team=a%20b", compression="gzip")
    assert observe(bare_python(), script(AGENT), env=variables).stderr == ""
    assert {(path, headers["x-team"]) for path, headers, _ in collector.received} == {
        ("/base/v1/traces", "a b")
    }
    bodies = [gzip.decompress(body) for *_, body in collector.received]
    write, read = spans_in(map(service.ExportTraceServiceRequest.FromString, bodies))
    stored = recorded()[1]
    assert (read.span_id.hex(), read.start_time_unix_nano) == (stored["span_id"], stored["start_ns"])
    sent = {pair.key: getattr(pair.value, pair.value.WhichOneof("value")) for pair in read.attributes}
    assert sent == stored["attributes"]
    assert [link.span_id for link in read.links] == [write.span_id]
    assert b"private" not in b"".join(bodies)


def test_json_with_content_can_be_imported(collector, halo):
    variables = otlp(traces_endpoint=collector.url + "/mine", protocol="http/json")
    observe(bare_python(), script(AGENT), flags=["--content"], env=variables)
    assert {path for path, *_ in collector.received} == {"/mine"}
    script("".join(body.decode() + "\n" for *_, body in collector.received), "sent.jsonl")
    halo("import", "sent.jsonl", "--content", "--traces", "other")
    query = "SELECT channel, attributes->>'halo.value' AS text FROM crossings ORDER BY start_time"
    rows = json.loads(halo("sql", query, "--traces", "other", "--format", "json").stdout)
    assert rows == [{"channel": channel, "text": "private words ?"} for channel in ("S->M", "M->A")]


def test_grpc():
    received = []

    class Service(service_grpc.TraceServiceServicer):
        def Export(self, request, context):
            received.append(request)
            return service.ExportTraceServiceResponse()

    server = grpc.server(ThreadPoolExecutor(1))
    service_grpc.add_TraceServiceServicer_to_server(Service(), server)
    variables = otlp(endpoint=f"http://127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}", protocol="grpc")
    server.start()
    try:
        observe(sys.executable, script(AGENT), env=variables)
        assert "needs grpcio" in observe(bare_python(), "agent.py", env=variables).stderr
    finally:
        server.stop(None).wait()
    assert [span.name for span in spans_in(received)] == ["keep", "notes"]


@pytest.mark.parametrize("listens", [False, True], ids=["refuses", "never answers"])
def test_a_dead_collector_costs_the_agent_and_the_store_nothing(listens):
    with socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))
        if listens:
            dead.listen()
        variables = otlp(endpoint=f"http://user:hidden@127.0.0.1:{dead.getsockname()[1]}", timeout="90")
        done = observe(bare_python(), script(AGENT), env=variables, timeout=60)
    assert done.stdout == "15\n"
    assert done.stderr.count("are being dropped") == (not listens)
    assert done.stderr.endswith(": 2.\n")
    assert "hidden" not in done.stderr
    assert len(recorded()) == 2


@pytest.mark.parametrize("off", [{"OTEL_TRACES_EXPORTER": "none"}, {"OTEL_SDK_DISABLED": "true"}])
def test_switching_export_off_leaves_the_store_on(collector, off):
    observe(bare_python(), script(AGENT), env={**otlp(endpoint=collector.url), **off})
    assert (collector.received, len(recorded())) == ([], 2)
