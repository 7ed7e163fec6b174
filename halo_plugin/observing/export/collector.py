"""Find the collector that OpenTelemetry's standard variables name."""

import os
from dataclasses import dataclass
from urllib.parse import urlsplit


@dataclass(frozen=True)
class Collector:
    """Neither `url` nor `place`, which is the host and port, holds the endpoint's user name or password."""

    url: str
    place: str
    timeout_seconds: float


def otlp_setting(name: str, default: str = "") -> str:
    """Read an exporter variable. The one for traces wins over the general one."""
    for_traces = os.environ.get(f"OTEL_EXPORTER_OTLP_TRACES_{name}")
    return (for_traces or os.environ.get(f"OTEL_EXPORTER_OTLP_{name}") or default).strip()


def find_collector() -> Collector | None:
    """Return None unless an endpoint is set: HALO sends nothing to a default address. Raises ValueError."""
    endpoint = otlp_setting("ENDPOINT")
    is_wanted = "otlp" in os.environ.get("OTEL_TRACES_EXPORTER", "otlp")
    if not endpoint or not is_wanted or os.environ.get("OTEL_SDK_DISABLED", "").lower() == "true":
        return None
    if otlp_setting("PROTOCOL") == "grpc":
        scheme = "http" if otlp_setting("INSECURE").lower() == "true" else "https"
        endpoint = endpoint if "://" in endpoint else f"{scheme}://{endpoint}"
    elif not os.environ.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"):
        endpoint = f"{endpoint.rstrip('/')}/v1/traces"
    url = urlsplit(endpoint)
    if url.scheme not in ("http", "https") or not url.hostname:
        raise ValueError("the endpoint must start with http:// or https://.")
    place = url.netloc.rpartition("@")[2]
    # The specification counts in milliseconds, and Python's exporters in seconds.
    timeout = float(otlp_setting("TIMEOUT", "10"))
    seconds = timeout / 1000 if timeout >= 100 else timeout
    return Collector(url._replace(netloc=place).geturl(), place, seconds)
