"""Turn the trace exports of Tempo, Jaeger, Langfuse and Phoenix into OTLP JSON."""

import hashlib
import json
import re
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from halo_cli.intake.otlp.wire import NotOtlp
from halo_plugin.language.text import parsed
from halo_plugin.messages.model import Json, without_nulls

_OTLP_ERROR = 2
_OTLP_STATUSES = {"OK": 1, "ERROR": _OTLP_ERROR}
_JAEGER_KINDS = {"server": 2, "client": 3, "producer": 4, "consumer": 5}
# The attributes that Langfuse's own SDK gives these fields of an observation.
_LANGFUSE = {
    "type": "langfuse.observation.type",
    "input": "langfuse.observation.input",
    "output": "langfuse.observation.output",
    "model": "langfuse.observation.model.name",
    "providedmodelname": "langfuse.observation.model.name",
    "modelparameters": "langfuse.observation.model.parameters",
    "usage": "langfuse.observation.usage_details",
    "usagedetails": "langfuse.observation.usage_details",
    "sessionid": "session.id",
    "userid": "user.id",
}


def as_otlp(document: Any) -> Any:
    """Return the document as OTLP JSON if it is such an export, and otherwise as it is. Raises NotOtlp."""
    if not isinstance(document, dict):
        return document
    for wrapper in ("trace", "result"):
        if isinstance(inner := document.get(wrapper), dict) and inner.keys() & {"resourceSpans", "batches"}:
            return as_otlp(inner)
    if "batches" in document:
        return {"resourceSpans": document["batches"]}
    try:
        resources = list(_resources_in(document))
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
        problem = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise NotOtlp(f"This export cannot be read: {problem}.") from None
    return {"resourceSpans": resources} if resources else document


def _resources_in(record: Any) -> Iterator[Json]:
    """Convert a span, a trace, or an API's page of either. Each tool's records are known by their keys."""
    if not isinstance(record, dict):
        return
    if record.keys() >= {"spans", "processes"}:
        yield from _from_jaeger(record)
    elif "start_time" in record and record.keys() & {"context", "context.span_id"}:
        yield _from_phoenix(record)
    elif record.keys() >= {"span_id", "start_time_unix_nano"}:
        yield _resource("phoenix", {}, [record])
    else:
        yield from map(_from_langfuse, _observations(record))
        for key in ("data", "traces", "spans"):
            if isinstance(record.get(key), list):
                for member in record[key]:
                    yield from _resources_in(member)


def _resource(service: str, attributes: Json, spans: list[Json]) -> Json:
    described = _attributes({**attributes, "service.name": service})
    return {"resource": {"attributes": described}, "scopeSpans": [{"spans": spans}]}


def _attributes(values: Json) -> list[Json]:
    return [{"key": key, "value": _value(value)} for key, value in values.items() if value is not None]


def _value(value: Any) -> Json:
    kinds = {bool: "boolValue", int: "intValue", float: "doubleValue", str: "stringValue"}
    if type(value) in kinds:
        return {kinds[type(value)]: value}
    return {"stringValue": json.dumps(value, ensure_ascii=False)}


def _from_jaeger(trace: Json) -> Iterator[Json]:
    """Jaeger leaves out an id's leading zeros, and counts microseconds."""
    for span in trace["spans"]:
        process, tags = trace["processes"][span["processID"]], _tags(span.get("tags"))
        references = span.get("references") or []
        parents = [to["spanID"] for to in references if to["refType"] == "CHILD_OF"]
        links = [_jaeger_ids(to) for to in references if to["refType"] != "CHILD_OF"]
        converted = {
            **_jaeger_ids(span),
            "parentSpanId": parents[0].zfill(16) if parents else "",
            "name": span["operationName"],
            "kind": _JAEGER_KINDS.get(tags.pop("span.kind", ""), 1),
            "startTimeUnixNano": span["startTime"] * 1000,
            "endTimeUnixNano": (span["startTime"] + span["duration"]) * 1000,
            "status": {"code": _OTLP_ERROR} if tags.pop("error", None) in (True, "true") else {},
            "attributes": _attributes(tags),
            "events": list(map(_jaeger_event, span.get("logs") or ())),
            "links": links,
        }
        yield _resource(process["serviceName"], _tags(process.get("tags")), [converted])


def _jaeger_ids(holder: Json) -> Json:
    return {"traceId": holder["traceID"].zfill(32), "spanId": holder["spanID"].zfill(16)}


def _tags(tags: list[Json] | None) -> Json:
    return {tag["key"]: tag["value"] for tag in tags or ()}


def _jaeger_event(log: Json) -> Json:
    fields = _tags(log["fields"])
    name = str(fields.pop("event", "log"))
    return {"name": name, "timeUnixNano": log["timestamp"] * 1000, "attributes": _attributes(fields)}


def _observations(record: Json) -> Iterator[Json]:
    """Yield the observations of a Langfuse trace, or the record if it is one. Keys lose their case."""
    fields = {key.replace("_", "").lower(): value for key, value in record.items()}
    if "observations" in fields:
        trace = record["trace"] if isinstance(record.get("trace"), dict) else record
        shared = {key: trace.get(key) for key in ("sessionId", "userId")} | {"traceId": trace.get("id")}
        for observation in fields["observations"]:
            if not isinstance(observation, dict):
                raise ValueError("it lists only the ids of Langfuse's observations. Export the observations")
            yield from _observations(shared | without_nulls(observation))
    elif fields.keys() >= {"id", "traceid", "type", "starttime"}:
        yield fields


def _from_langfuse(observation: Json) -> Json:
    metadata = _mapping(observation.get("metadata"))
    # Where a span came to Langfuse by OTLP, the metadata has its own attributes, such as its tools.
    attributes = _mapping(metadata.get("attributes"))
    for key, name in _LANGFUSE.items():
        if observation.get(key) not in (None, {}):
            attributes[name] = observation[key]
    parent = observation.get("parentobservationid")
    failed = observation.get("level") == "ERROR"
    span = {
        "traceId": _hex_id(observation["traceid"], 32),
        "spanId": _hex_id(observation["id"], 16),
        "parentSpanId": _hex_id(parent, 16) if parent else "",
        "name": observation.get("name") or observation["type"].lower(),
        "startTimeUnixNano": _nanoseconds(observation["starttime"]),
        "endTimeUnixNano": _nanoseconds(observation.get("endtime") or observation["starttime"]),
        "status": {"code": _OTLP_ERROR if failed else None, "message": observation.get("statusmessage")},
        "attributes": _attributes(attributes),
    }
    return _resource("langfuse", _mapping(metadata.get("resourceAttributes")), [span])


def _mapping(given: Any) -> Json:
    value = parsed(given)
    return value if isinstance(value, dict) else {}


def _from_phoenix(record: Json) -> Json:
    """Convert a span of Phoenix's downloads, API or command, or a row of its data frame of spans."""
    fields = dict(_flattened(record))
    attributes = {"openinference.span.kind": record.get("span_kind")}
    for key, value in fields.items():
        if key.startswith("attributes.") and value is not None:
            attributes[key.removeprefix("attributes.")] = value
    parent = record.get("parent_id")
    status = {
        "code": _OTLP_STATUSES.get(record.get("status_code", "")),
        "message": record.get("status_message"),
    }
    span = {
        "traceId": _hex_id(fields["context.trace_id"], 32),
        "spanId": _hex_id(fields["context.span_id"], 16),
        "parentSpanId": _hex_id(parent, 16) if parent else "",
        "name": record["name"],
        "startTimeUnixNano": _nanoseconds(record["start_time"]),
        "endTimeUnixNano": _nanoseconds(record.get("end_time") or record["start_time"]),
        "status": status,
        "attributes": _attributes(attributes),
        "events": [_phoenix_event(event) for event in record.get("events") or ()],
    }
    return _resource("phoenix", {}, [span])


def _phoenix_event(event: Json) -> Json:
    attributes = _attributes(event.get("attributes") or {})
    return {"name": event["name"], "timeUnixNano": _nanoseconds(event["timestamp"]), "attributes": attributes}


def _flattened(mapping: Json, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield nested values under dotted keys: {"a": [{"b": 1}]} gives ("a.0.b", 1)."""
    for key, value in mapping.items():
        if isinstance(value, list) and any(isinstance(member, dict) for member in value):
            value = dict(enumerate(value))
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _hex_id(given: str, digits: int) -> str:
    """Langfuse allows any text as an id. One of another form gives the same digits at every import."""
    is_whole = re.fullmatch(f"[0-9a-f]{{{digits}}}", given)
    return given if is_whole else hashlib.sha256(given.encode(errors="replace")).hexdigest()[:digits]


def _nanoseconds(time: str | int) -> int:
    """Read a time in ISO 8601, or in milliseconds since 1970, as pandas writes it."""
    if isinstance(time, int):
        return time * 10**6
    moment = datetime.fromisoformat(time)
    return round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 10**6) * 1000
