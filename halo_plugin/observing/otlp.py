"""Export to the collector that the standard variables name. HTTP needs nothing but the standard library."""

import contextlib
import gzip
import importlib
import json
import os
import time
from pathlib import Path
from typing import Any, Protocol
from urllib.parse import unquote, urlsplit

from halo_plugin.gate.gate import warn
from halo_plugin.observing import otlp_encoding
from halo_plugin.observing.outbox import Row

_RETRIED = (429, 502, 503, 504)
_PAUSES = (0.25, 1.0)
_GRPC_METHOD = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"


class Exporter(Protocol):
    place: str

    def send(self, rows: list[Row]) -> None: ...


def _setting(name: str, default: str = "") -> str:
    found = os.environ.get(f"OTEL_EXPORTER_OTLP_TRACES_{name}") or os.environ.get(
        f"OTEL_EXPORTER_OTLP_{name}"
    )
    return (found or default).strip()


def from_environment() -> Exporter | None:
    """None unless an endpoint is set: HALO sends nothing to a default address."""
    wanted = "otlp" in os.environ.get("OTEL_TRACES_EXPORTER", "otlp")
    if not _setting("ENDPOINT") or not wanted or os.environ.get("OTEL_SDK_DISABLED", "").lower() == "true":
        return None
    try:
        return _Grpc() if _setting("PROTOCOL") == "grpc" else _Http()
    except ValueError as error:
        warn(f"no spans are exported. Check the OTEL_EXPORTER_OTLP variables: {error}")
        return None


class _Collector:
    def __init__(self, url: str) -> None:
        self._url = urlsplit(url)
        if self._url.scheme not in ("http", "https") or not self._url.hostname:
            raise ValueError("the endpoint must start with http:// or https://.")
        # Without any credentials that the URL holds.
        self.place = self._url.netloc.rpartition("@")[2]
        pairs = (pair.partition("=") for pair in _setting("HEADERS").split(","))
        self._headers = {key.strip().lower(): unquote(value.strip()) for key, _, value in pairs if value}
        # The specification counts in milliseconds, and Python's exporters in seconds.
        timeout = float(_setting("TIMEOUT", "10"))
        self._timeout = timeout / 1000 if timeout >= 100 else timeout
        self._gzip = _setting("COMPRESSION") == "gzip"


class _Http(_Collector):
    def __init__(self) -> None:
        whole = os.environ.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "").strip()
        super().__init__(whole or f"{_setting('ENDPOINT').rstrip('/')}/v1/traces")
        self._json = _setting("PROTOCOL") == "http/json"
        self._headers["content-type"] = "application/json" if self._json else "application/x-protobuf"
        self._headers.update({"content-encoding": "gzip"} if self._gzip else {})

    def send(self, rows: list[Row]) -> None:
        request = otlp_encoding.request_of(rows)
        body = json.dumps(request).encode() if self._json else otlp_encoding.protobuf_of(request)
        body = gzip.compress(body) if self._gzip else body
        status = self._post(body)
        for pause in _PAUSES:
            if status in _RETRIED:
                time.sleep(pause)
                status = self._post(body)
        if not 200 <= status < 300:
            raise OSError(f"it answered {status}")

    def _post(self, body: bytes) -> int:
        # Not urllib, which the application may instrument, and which would take the headers to a redirect.
        import http.client

        connection = (
            http.client.HTTPSConnection(self.place, timeout=self._timeout, context=_tls())
            if self._url.scheme == "https"
            else http.client.HTTPConnection(self.place, timeout=self._timeout)
        )
        with contextlib.closing(connection):
            path = (self._url.path or "/") + (f"?{self._url.query}" if self._url.query else "")
            connection.request("POST", path, body, self._headers)
            return connection.getresponse().status


def _tls() -> Any:
    import ssl

    context = ssl.create_default_context(cafile=_setting("CERTIFICATE") or None)
    if certificate := _setting("CLIENT_CERTIFICATE"):
        context.load_cert_chain(certificate, _setting("CLIENT_KEY") or None)
    return context


class _Grpc(_Collector):
    def __init__(self) -> None:
        url = _setting("ENDPOINT")
        scheme = "http" if _setting("INSECURE").lower() == "true" else "https"
        super().__init__(url if "://" in url else f"{scheme}://{url}")

    def send(self, rows: list[Row]) -> None:
        try:
            grpc = importlib.import_module("grpc")
        except ImportError:
            raise OSError("gRPC needs grpcio in the agent's environment. Install it, or use HTTP") from None
        if self._url.scheme == "https":
            files = map(_setting, ("CERTIFICATE", "CLIENT_KEY", "CLIENT_CERTIFICATE"))
            keys = [Path(file).read_bytes() if file else None for file in files]
            channel = grpc.secure_channel(self.place, grpc.ssl_channel_credentials(*keys))
        else:
            channel = grpc.insecure_channel(self.place)
        with channel:
            try:
                channel.unary_unary(_GRPC_METHOD)(
                    otlp_encoding.protobuf_of(otlp_encoding.request_of(rows)),
                    timeout=self._timeout,
                    metadata=list(self._headers.items()),
                    compression=grpc.Compression.Gzip if self._gzip else None,
                )
            except grpc.RpcError as error:
                raise OSError(f"it answered {error.code().name}") from None
