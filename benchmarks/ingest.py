"""Durable OTLP/HTTP ingest of `halo serve`, against MLflow's tracking server on SQLite.

    uv venv /tmp/mlflow && uv pip install -p /tmp/mlflow mlflow
    python -m benchmarks.ingest --mlflow /tmp/mlflow/bin/mlflow

Both get the same protobuf requests from one client, and keep the spans' text. CPU and memory are those
of the server with all its children; HALO's CPU includes compacting what it got. Each server is killed
with SIGKILL after its last answer, and what it kept is counted.
"""

import argparse
import contextlib
import http.client
import os
import random
import socket
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import psutil
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

import halo_cli
from halo_cli.store.compact import compact

BATCH = 500
HEADERS = {"Content-Type": "application/x-protobuf", "x-mlflow-experiment-id": "0"}
QUIET = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "DO_NOT_TRACK": "true",
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
}


class Cost(NamedTuple):
    wall: float
    cpu: float
    idle_megabytes: float


def request(seed: int) -> bytes:
    """Traces of ten spans, each of about 1.1 KB."""
    draw = random.Random(seed)
    words = [draw.randbytes(3).hex() for _ in range(300)]
    message = ExportTraceServiceRequest()
    sender = message.resource_spans.add()
    sender.resource.attributes.add(key="service.name").value.string_value = "bench"
    spans = sender.scope_spans.add().spans
    for _ in range(BATCH // 10):
        trace, root = draw.randbytes(16), draw.randbytes(8)
        for place in range(10):
            span = spans.add(trace_id=trace, span_id=draw.randbytes(8) if place else root, name="chat")
            span.parent_span_id = root if place else b""
            span.start_time_unix_nano = time.time_ns()
            span.end_time_unix_nano = time.time_ns() + 10**6
            for key, text in {
                "session.id": f"session-{seed}",
                "gen_ai.operation.name": "chat",
                "gen_ai.request.model": "some-model",
                "input.value": " ".join(draw.choices(words, k=80)),
                "output.value": " ".join(draw.choices(words, k=40)),
            }.items():
                span.attributes.add(key=key).value.string_value = text
            span.attributes.add(key="gen_ai.usage.input_tokens").value.int_value = draw.randrange(999)
    return message.SerializeToString()


def post(port: int, body: bytes) -> None:
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=300)) as connection:
        connection.request("POST", "/v1/traces", body, HEADERS)
        response = connection.getresponse()
        if response.status != 200:
            sys.exit(f"The server answered {response.status}: {response.read()!r}")


def family(server: psutil.Process) -> list[psutil.Process]:
    return [server, *server.children(recursive=True)]


def cpu_seconds(server: psutil.Process) -> float:
    return sum(sum(process.cpu_times()[:4]) for process in family(server))


@contextlib.contextmanager
def running(command: list[str], folder: Path) -> Iterator[tuple[psutil.Process, int]]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with open(folder / "server.log", "w") as log:
        command = [*command, "--host", "127.0.0.1", "--port", str(port)]
        server = psutil.Popen(
            command, cwd=folder, env=os.environ | QUIET, stdout=log, stderr=subprocess.STDOUT
        )
    try:
        while True:
            with contextlib.suppress(ConnectionError):
                post(port, request(0))
                break
            if server.poll() is not None:
                sys.exit((folder / "server.log").read_text())
            time.sleep(0.5)
        yield server, port
    finally:
        with contextlib.suppress(psutil.NoSuchProcess):
            for process in family(server):
                process.kill()
        server.wait()


def measure(command: list[str], folder: Path, bodies: list[bytes]) -> Cost:
    with running(command, folder) as (server, port):
        time.sleep(2)
        idle = sum(process.memory_info().rss for process in family(server)) / 2**20
        cpu, start = cpu_seconds(server), time.perf_counter()
        for body in bodies:
            post(port, body)
        return Cost(time.perf_counter() - start, cpu_seconds(server) - cpu, idle)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mlflow", required=True, type=os.path.abspath, help="MLflow's own command")
    parser.add_argument("--spans", type=int, default=20_000)
    options = parser.parse_args()
    bodies = [request(seed + 1) for seed in range(options.spans // BATCH)]
    spans = len(bodies) * BATCH
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        serve = [sys.executable, "-m", "halo_cli", "serve", "--grpc-port", "0", "--content"]
        halo = measure([*serve, "--traces", str(folder / "traces")], folder, bodies)
        before = time.process_time()
        compact(folder / "traces", force=True)
        halo = halo._replace(cpu=halo.cpu + time.process_time() - before)
        kept = {"halo": halo_cli.sql("SELECT count(*) FROM spans", traces=folder / "traces").fetchall()[0][0]}
        store = ["--backend-store-uri", "sqlite:///mlflow.db"]
        mlflow = measure([options.mlflow, "server", "--workers", "1", *store], folder, bodies)
        with contextlib.closing(sqlite3.connect(folder / "mlflow.db")) as db:
            kept["mlflow"] = db.execute("SELECT count(*) FROM spans").fetchone()[0]
    print(f"{spans:,} spans of {len(bodies[0]) // BATCH} bytes, after {BATCH} to warm up")
    for who, cost in {"halo": halo, "mlflow": mlflow}.items():
        print(
            f"{who:7}{spans / cost.wall:8,.0f} spans/s {spans / cost.cpu:8,.0f} spans/CPU-s"
            f" {cost.idle_megabytes:5.0f} MB idle   kept {kept[who]:,} of {spans + BATCH:,}"
        )
    print(f"halo / mlflow: {mlflow.wall / halo.wall:.1f}x by wall time, {mlflow.cpu / halo.cpu:.1f}x by CPU")


if __name__ == "__main__":
    main()
