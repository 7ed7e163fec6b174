"""OTLP requests for tests, and a running `halo serve` to send them to."""

import http.client
import json
import subprocess
import sys
from contextlib import closing

import grpc

from halo_cli.intake.otlp.wire import SIGNALS


def any_value(value):
    if isinstance(value, list):
        return {"arrayValue": {"values": [any_value(member) for member in value]}}
    if isinstance(value, dict):
        return {"kvlistValue": {"values": pairs(value)}}
    key = {bool: "boolValue", int: "intValue", float: "doubleValue", str: "stringValue"}[type(value)]
    return {key: str(value) if key == "intValue" else value}


def pairs(attributes):
    return [{"key": key, "value": any_value(value)} for key, value in attributes.items()]


def otlp_json(*rows, resource=()):
    """An OTLP JSON request that holds rows made by `tests.support.spans.span`."""
    spans = [
        {
            "traceId": row["trace_id"],
            "spanId": row["span_id"],
            "parentSpanId": row["parent_id"] or "",
            "name": row["name"],
            "startTimeUnixNano": str(row["start_ns"]),
            "endTimeUnixNano": str(row["end_ns"]),
            "attributes": pairs(row["attributes"]),
            "links": [{"traceId": link["trace_id"], "spanId": link["span_id"]} for link in row["links"]],
        }
        for row in rows
    ]
    sender = {"attributes": pairs({"service.name": "helper", **dict(resource)})}
    return {"resourceSpans": [{"resource": sender, "scopeSpans": [{"spans": spans}]}]}


class Receiver:
    """`halo serve` on free loopback ports."""

    def __init__(self, traces, *options, env=None):
        self.traces = traces
        ports = ["--port", "0", "--grpc-port", "0"]
        command = [sys.executable, "-m", "halo_cli", "serve", *ports, "--traces", str(traces), *options]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=env)
        self.url, self.grpc_url = (self.process.stdout.readline().split()[-1] for _ in range(2))
        self.port = int(self.url.rpartition(":")[2])

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.communicate()

    def send_grpc(self, body, signal=SIGNALS[0], **options):
        """Send a protobuf request over gRPC, and return the name of the answer's status."""
        address = self.grpc_url.removeprefix("http://")
        with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
            try:
                channel.unary_unary(f"/{signal.service}/Export")(body, timeout=120, **options)
            except grpc.RpcError as error:
                return error.code().name
        return "OK"

    def post(self, body, path="/v1/traces", **headers):
        """The status, content type and body of the answer. A dict is sent as JSON."""
        headers = {"content-type": "application/json"} | {k.replace("_", "-"): v for k, v in headers.items()}
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)) as connection:
            connection.request("POST", path, json.dumps(body) if isinstance(body, dict) else body, headers)
            response = connection.getresponse()
            return response.status, response.getheader("content-type"), response.read()
