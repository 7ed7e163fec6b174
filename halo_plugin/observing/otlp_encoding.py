"""Rows as an OTLP request, in JSON or protobuf. The agent may have no protobuf, or an old one."""

import struct
from collections.abc import Mapping, Sequence
from typing import Any

_KINDS = {"internal": 1, "server": 2, "client": 3, "producer": 4, "consumer": 5}
_STATUSES = {"unset": 0, "ok": 1, "error": 2}

# Each message's fields, with their numbers and types, from opentelemetry/proto/trace/v1/trace.proto.
_IDS = {"traceId": (1, "id"), "spanId": (2, "id")}
_MESSAGES: dict[str, dict[str, tuple[int, str]]] = {
    "Request": {"resourceSpans": (1, "ResourceSpans")},
    "ResourceSpans": {"resource": (1, "Resource"), "scopeSpans": (2, "ScopeSpans")},
    "Resource": {"attributes": (1, "KeyValue")},
    "ScopeSpans": {"scope": (1, "Scope"), "spans": (2, "Span")},
    "Scope": {"name": (1, "string")},
    "Span": {
        **_IDS,
        "parentSpanId": (4, "id"),
        "name": (5, "string"),
        "kind": (6, "varint"),
        "startTimeUnixNano": (7, "fixed64"),
        "endTimeUnixNano": (8, "fixed64"),
        "attributes": (9, "KeyValue"),
        "links": (13, "Link"),
        "status": (15, "Status"),
    },
    "Link": {**_IDS, "attributes": (4, "KeyValue")},
    "Status": {"message": (2, "string"), "code": (3, "varint")},
    "KeyValue": {"key": (1, "string"), "value": (2, "AnyValue")},
    "AnyValue": {
        "stringValue": (1, "string"),
        "boolValue": (2, "varint"),
        "intValue": (3, "varint"),
        "arrayValue": (5, "ArrayValue"),
    },
    "ArrayValue": {"values": (1, "AnyValue")},
}


def request_of(rows: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """The rows are of one process, so they have one resource."""
    scope = {"scope": {"name": "halo"}, "spans": [_span(row) for row in rows]}
    return {
        "resourceSpans": [{"resource": {"attributes": _pairs(rows[0]["resource"])}, "scopeSpans": [scope]}]
    }


def protobuf_of(message: Mapping[str, Any], kind: str = "Request") -> bytes:
    return b"".join(
        _field(*_MESSAGES[kind][name], element)
        for name, held in message.items()
        for element in (held if isinstance(held, list) else [held])
    )


def _span(row: Mapping[str, Any]) -> dict[str, Any]:
    return {
        **_linked(row),
        "parentSpanId": row["parent_id"] or "",
        "name": _valid(row["name"]),
        "kind": _KINDS[row["kind"]],
        "startTimeUnixNano": str(row["start_ns"]),
        "endTimeUnixNano": str(row["end_ns"]),
        "links": [_linked(link) for link in row["links"]],
        "status": {"code": _STATUSES[row["status"]], "message": _valid(row["status_message"] or "")},
    }


def _linked(row: Mapping[str, Any]) -> dict[str, Any]:
    return {"traceId": row["trace_id"], "spanId": row["span_id"], "attributes": _pairs(row["attributes"])}


def _pairs(attributes: Mapping[str, Any]) -> list[dict[str, Any]]:
    return [{"key": _valid(key), "value": _value(held)} for key, held in attributes.items()]


def _value(held: Any) -> dict[str, Any]:
    if isinstance(held, bool):
        return {"boolValue": held}
    if isinstance(held, int):
        return {"intValue": str(held)}
    if isinstance(held, list | tuple):
        return {"arrayValue": {"values": [_value(element) for element in held]}}
    return {"stringValue": _valid(str(held))}


def _valid(text: str) -> str:
    """For one lone surrogate, a collector would refuse the whole batch."""
    return text.encode(errors="replace").decode()


def _field(number: int, kind: str, value: Any) -> bytes:
    if kind == "varint":
        return _varint(number << 3) + _varint(int(value) % 2**64)
    if kind == "fixed64":
        return _varint(number << 3 | 1) + struct.pack("<Q", int(value))
    data = (
        bytes.fromhex(value)
        if kind == "id"
        else value.encode()
        if kind == "string"
        else protobuf_of(value, kind)
    )
    return _varint(number << 3 | 2) + _varint(len(data)) + data


def _varint(number: int) -> bytes:
    data = bytearray()
    while number > 127:
        data.append(number & 127 | 128)
        number >>= 7
    return bytes([*data, number])
