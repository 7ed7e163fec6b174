"""Turn an OTLP request into the store's rows. A log record becomes a span without duration."""

import base64
import hashlib
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.logs.v1.logs_pb2 import SEVERITY_NUMBER_ERROR, LogRecord
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from halo_cli.intake.otlp.wire import ExportRequest

_KINDS = {2: "server", 3: "client", 4: "producer", 5: "consumer"}
_STATUSES = {1: "ok", 2: "error"}
_LATEST_NS = 2**63 - 1

Row = dict[str, Any]


@dataclass(frozen=True)
class Rejected:
    """Says why a span cannot be stored."""

    reason: str


def rows_of(request: ExportRequest) -> Iterator[Row | Rejected]:
    if isinstance(request, ExportTraceServiceRequest):
        for spans in request.resource_spans:
            resource = _attributes(spans.resource.attributes)
            yield from (_span(span, resource) for scope in spans.scope_spans for span in scope.spans)
        return
    seen: Counter[bytes] = Counter()
    for logs in request.resource_logs:
        resource = _attributes(logs.resource.attributes)
        sender = logs.resource.SerializeToString(deterministic=True)
        for record in (record for scope in logs.scope_logs for record in scope.log_records):
            # A log record has no id. An id made from its content stays the same when it is resent.
            content = hashlib.sha256(sender + record.SerializeToString(deterministic=True)).digest()
            seen[content] += 1
            yield _log(record, resource, hashlib.sha256(b"%b%d" % (content, seen[content])).hexdigest())


def _span(span: Span, resource: Row) -> Row | Rejected:
    trace_id, span_id, parent_id = span.trace_id, span.span_id, span.parent_span_id
    if not (_is_id(trace_id, 16) and _is_id(span_id, 8) and len(parent_id) in (0, 8)):
        return Rejected("A trace id needs 32 hex digits and a span id 16, not all of them zero.")
    start, end, status = span.start_time_unix_nano, span.end_time_unix_nano, span.status
    if max(start, end) > _LATEST_NS:
        return Rejected("A span's time is after the year 2262. Give nanoseconds since 1970.")
    return {
        "trace_id": trace_id.hex(),
        "span_id": span_id.hex(),
        "parent_id": parent_id.hex() if any(parent_id) else None,
        "name": span.name,
        "kind": _KINDS.get(span.kind, "internal"),
        "start_ns": start or end,
        "end_ns": end or start,
        "status": _STATUSES.get(status.code, "unset"),
        "status_message": status.message or None,
        "attributes": _attributes(span.attributes),
        "resource": resource,
        "events": [
            {"name": event.name, "time_ns": event.time_unix_nano, "attributes": _attributes(event.attributes)}
            for event in span.events
        ],
        "links": [_link(to) for to in span.links if _is_id(to.trace_id, 16) and _is_id(to.span_id, 8)],
    }


def _link(to: Span.Link) -> Row:
    attributes = _attributes(to.attributes)
    return {"trace_id": to.trace_id.hex(), "span_id": to.span_id.hex(), "attributes": attributes}


def _log(record: LogRecord, resource: Row, digest: str) -> Row | Rejected:
    when = record.time_unix_nano or record.observed_time_unix_nano or time.time_ns()
    if when > _LATEST_NS:
        return Rejected("A log record's time is after the year 2262. Give nanoseconds since 1970.")
    attributes, body = _attributes(record.attributes), _value(record.body)
    name = record.event_name or str(attributes.get("event.name") or "log")
    # Claude Code names an event in full only in the body.
    if body == f"claude_code.{name}":
        name = body
    if body is not None and body != name:
        attributes["log.body"] = body
    in_trace = _is_id(record.trace_id, 16)
    return {
        "trace_id": record.trace_id.hex() if in_trace else digest[:32],
        "span_id": digest[32:48],
        "parent_id": record.span_id.hex() if in_trace and _is_id(record.span_id, 8) else None,
        "name": name,
        "kind": "log",
        "start_ns": when,
        "end_ns": when,
        "status": "error" if record.severity_number >= SEVERITY_NUMBER_ERROR else "unset",
        "status_message": None,
        "attributes": attributes,
        "resource": resource,
        "events": [],
        "links": [],
    }


def _is_id(value: bytes, length: int) -> bool:
    return len(value) == length and any(value)


def _attributes(pairs: Iterable[KeyValue]) -> Row:
    # Most values are text, and trying that first makes the receiver faster.
    return {pair.key: pair.value.string_value or _value(pair.value) for pair in pairs}


def _value(value: AnyValue) -> Any:
    which = value.WhichOneof("value")
    if which == "array_value":
        return [_value(member) for member in value.array_value.values]
    if which == "kvlist_value":
        return _attributes(value.kvlist_value.values)
    if which == "bytes_value":
        return base64.b64encode(value.bytes_value).decode()
    return getattr(value, which) if which else None
