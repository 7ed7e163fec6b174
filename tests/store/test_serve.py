import contextlib
import gzip
import http.client
import json
import os
import signal
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from google.rpc.status_pb2 import Status
from starlette.datastructures import Headers

from halo_cli.base.access import Access
from halo_cli.base.errors import BadInput
from halo_cli.intake.otlp.wire import BODY_BYTES, SIGNALS, from_document
from tests.support.otlp import Receiver, otlp_json
from tests.support.spans import select, span

TRACES = SIGNALS[0]
PROTOBUF = "application/x-protobuf"


@pytest.fixture(scope="module")
def receiver(tmp_path_factory):
    with Receiver(tmp_path_factory.mktemp("traces")) as running:
        yield running


def is_stored(receiver, row):
    return row["span_id"] in select(receiver.traces, "SELECT span_id FROM spans")


def protobuf(*rows):
    return from_document(TRACES, otlp_json(*rows)).SerializeToString()


@pytest.mark.parametrize(
    ("encoding", "pack"),
    [
        ("identity", bytes),
        ("gzip", gzip.compress),
        ("gzip", lambda body: gzip.compress(body[:9]) + gzip.compress(body[9:])),
        ("deflate", zlib.compress),
    ],
)
def test_the_answer_has_the_requests_content_type(receiver, encoding, pack):
    first, second = span(), span()
    as_json = pack(json.dumps(otlp_json(first)).encode())
    answer = receiver.post(as_json, content_encoding=encoding, content_type="application/json; charset=utf-8")
    assert answer == (200, "application/json", b"{}")
    assert receiver.post(pack(protobuf(second)), content_encoding=encoding, content_type=PROTOBUF) == (
        200,
        PROTOBUF,
        b"",
    )
    assert is_stored(receiver, first)
    assert is_stored(receiver, second)


@pytest.mark.parametrize("path", ["/v1/traces", "/v1/logs"])
def test_an_empty_request_succeeds(receiver, path):
    assert receiver.post({}, path)[0] == receiver.post(b"", path, content_type=PROTOBUF)[0] == 200


def test_partial_success_counts_the_rejected_spans(receiver):
    good = span()
    status, _, body = receiver.post(otlp_json(good, span(span_id="0" * 16)))
    assert (status, json.loads(body)["partialSuccess"]["rejectedSpans"]) == (200, "1")
    assert is_stored(receiver, good)


@pytest.mark.parametrize(
    ("body", "headers", "status"),
    [
        (b"{", {}, 400),
        (b"[]", {}, 400),
        (b"[" * 200_000, {}, 400),
        (b'{"resourceSpans": [{"scopeSpans": "\\ud800"}]}', {}, 400),
        (b"\xff\xfe garbage", {"content_type": PROTOBUF}, 400),
        (b"not gzip", {"content_encoding": "gzip"}, 400),
        (gzip.compress(b"{}")[:-4], {"content_encoding": "gzip"}, 400),
        (b"not deflate", {"content_encoding": "deflate"}, 400),
        (b"{}", {"content_encoding": "br"}, 415),
        (b"{}", {"content_type": "text/plain"}, 415),
        # The answer comes although the body never does.
        (b"", {"content_length": str(BODY_BYTES + 1)}, 413),
        (gzip.compress(bytes(1 << 20)) * 4096, {"content_encoding": "gzip"}, 413),
    ],
    ids=range(12),
)
def test_garbage_and_oversize_bodies_get_a_status(receiver, body, headers, status):
    answered, media, answer = receiver.post(body, **headers)
    assert answered == status
    assert Status.FromString(answer).message if media == PROTOBUF else json.loads(answer)["message"]
    assert receiver.post({})[0] == 200


def test_an_oversize_body_of_unknown_length_is_refused(receiver):
    assert receiver.post(bytes(1 << 20) for _ in range((BODY_BYTES >> 20) + 1))[0] == 413


def test_a_sender_that_reads_only_after_sending_still_gets_its_refusal(receiver):
    assert receiver.post(bytes(BODY_BYTES + 1), connection="close")[0] == 413


def test_grpc_refusals(receiver):
    assert receiver.send_grpc(b"\xff garbage") == "INVALID_ARGUMENT"
    assert (
        receiver.send_grpc(bytes(BODY_BYTES + 1), compression=grpc.Compression.Gzip) == "RESOURCE_EXHAUSTED"
    )
    assert receiver.send_grpc(protobuf(span({"text": "x" * 5_000_000}))) == "OK"


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"host": "localhost:4318"}, 200),
        ({"host": "[::1]:4318"}, 200),
        ({"host": "localhost:4318", "origin": "http://localhost:4318"}, 200),
        ({"host": "rebound.example"}, 403),
        ({"host": "127.0.0.1.rebound.example", "origin": "http://127.0.0.1.rebound.example"}, 403),
        ({"origin": "https://other.example"}, 403),
        ({"origin": "http://127.0.0.1:1"}, 403),
        ({"origin": "null"}, 403),
    ],
)
def test_web_pages_are_refused(receiver, headers, status):
    row = span()
    assert receiver.post(otlp_json(row), **headers)[0] == status
    assert is_stored(receiver, row) == (status == 200)


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "localhost.example"])
def test_any_host_but_loopback_needs_a_token(host):
    with pytest.raises(BadInput, match="HALO_TOKEN"):
        Access(host)
    assert Access(host, "t").refusal(Headers({"host": "box:4318"}))[0] == 401
    assert Access(host, "t").refusal(Headers({"host": "box:4318", "authorization": "Bearer t"})) is None


def test_a_token_is_needed_on_both_ports_and_sigterm_ends_the_server(traces):
    with Receiver(traces, env=os.environ | {"HALO_TOKEN": "sesame"}) as receiver:
        for given, statuses in {
            "": (401, "UNAUTHENTICATED"),
            "Bearer sesam": (401, "UNAUTHENTICATED"),
            "Bearer sesame": (200, "OK"),
        }.items():
            over_http = receiver.post(otlp_json(span()), authorization=given)[0]
            assert (
                over_http,
                receiver.send_grpc(protobuf(span()), metadata=[("authorization", given)]),
            ) == statuses
        receiver.process.send_signal(signal.SIGTERM)
        assert receiver.process.wait() == 0
    assert select(traces, "SELECT count(*) FROM spans") == [2]


def test_a_port_in_use_is_explained(receiver, halo):
    assert (
        "Choose another --port" in halo("serve", "--port", receiver.port, "--grpc-port", 0, status=2).stderr
    )
    taken = receiver.grpc_url.rpartition(":")[2]
    assert "Choose another --grpc-port" in halo("serve", "--port", 0, "--grpc-port", taken, status=2).stderr


def test_what_cannot_be_stored_is_not_acknowledged_and_may_be_sent_again(traces):
    row = span()
    with Receiver(traces) as receiver:
        (traces / "daily/segments").touch()
        assert (receiver.post(otlp_json(row))[0], receiver.send_grpc(protobuf(row))) == (
            503,
            "UNAVAILABLE",
        )
        (traces / "daily/segments").unlink()
        assert receiver.post(otlp_json(row))[0] == 200
        receiver.process.send_signal(signal.SIGINT)
        assert receiver.process.wait() == 130
    assert is_stored(receiver, row)


@pytest.mark.slow
def test_killing_the_server_under_four_senders_loses_no_acknowledged_span(traces):
    acknowledged = set()

    def send(receiver, answered):
        with contextlib.suppress(OSError, http.client.HTTPException):
            while True:
                rows = [span() for _ in range(20)]
                if receiver.post(protobuf(*rows), content_type=PROTOBUF)[0] == 200:
                    acknowledged.update(row["span_id"] for row in rows)
                    answered.release()

    for answers in (5, 12, 30):
        answered = threading.Semaphore(0)
        with ThreadPoolExecutor(4) as pool, Receiver(traces) as receiver:
            for _ in range(4):
                pool.submit(send, receiver, answered)
            assert all(answered.acquire(timeout=120) for _ in range(answers))
        assert acknowledged <= set(select(traces, "SELECT span_id FROM spans"))
