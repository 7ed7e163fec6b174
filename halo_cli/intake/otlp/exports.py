"""Turn the trace exports of Tempo, Jaeger and Langfuse into OTLP JSON."""

import hashlib
import json
import re
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from halo_cli.intake.otlp.wire import Malformed

Json = dict[str, Any]

_OTLP_ERROR = 2
_JAEGER_KINDS = {"server": 2, "client": 3, "producer": 4, "consumer": 5}
# The attributes that Langfuse's own SDK gives these fields of an observation.
_LANGFUSE = {
    "type": "langfuse.observation.type",
    "input": "langfuse.observation.input",
    "output": "langfuse.observation.output",
    "model": "langfuse.observation.model.name",
    "providedmodelname": "langfuse.observation.model.name",
    "modelparameters": "langfuse.observation.model.parameters",
    "sessionid": "session.id",
    "userid": "user.id",
}


def as_otlp(document: Any) -> Any:
    """Return the document as OTLP JSON if it is such an export, and otherwise as it is. Raises Malformed."""
    if not isinstance(document, dict):
        return document
    for wrapper in ("trace", "result"):
        if isinstance(inner := document.get(wrapper), dict) and inner.keys() & {"resourceSpans", "batches"}:
            return as_otlp(inner)
    if "batches" in document:
        return {"resourceSpans": document["batches"]}
    lists = (document[key] for key in ("data", "traces") if isinstance(document.get(key), list))
    listed = next(lists, [document])
    try:
        if listed and all(
            isinstance(each, dict) and each.keys() >= {"spans", "processes"} for each in listed
        ):
            return {"resourceSpans": [resource for trace in listed for resource in _from_jaeger(trace)]}
        if observations := [found for each in listed for found in _observations(each)]:
            return {"resourceSpans": [_resource("langfuse", {}, list(map(_from_langfuse, observations)))]}
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
        problem = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise Malformed(f"This export cannot be read: {problem}.") from None
    return document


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
    for span in trace["spans"]:
        process, tags = trace["processes"][span["processID"]], _tags(span.get("tags"))
        references = span.get("references") or []
        parents = [each["spanID"] for each in references if each["refType"] == "CHILD_OF"]
        converted = {
            # Jaeger leaves out an id's leading zeros, and counts microseconds.
            "traceId": span["traceID"].zfill(32),
            "spanId": span["spanID"].zfill(16),
            "parentSpanId": parents[0].zfill(16) if parents else "",
            "name": span["operationName"],
            "kind": _JAEGER_KINDS.get(tags.pop("span.kind", ""), 1),
            "startTimeUnixNano": span["startTime"] * 1000,
            "endTimeUnixNano": (span["startTime"] + span["duration"]) * 1000,
            "status": {"code": _OTLP_ERROR} if tags.pop("error", None) in (True, "true") else {},
            "attributes": _attributes(tags),
            "events": list(map(_jaeger_event, span.get("logs") or ())),
            "links": [
                {"traceId": each["traceID"].zfill(32), "spanId": each["spanID"].zfill(16)}
                for each in references
                if each["refType"] != "CHILD_OF"
            ],
        }
        yield _resource(process["serviceName"], _tags(process.get("tags")), [converted])


def _tags(tags: list[Json] | None) -> Json:
    return {tag["key"]: tag["value"] for tag in tags or ()}


def _jaeger_event(log: Json) -> Json:
    fields = _tags(log["fields"])
    name = str(fields.pop("event", "log"))
    return {"name": name, "timeUnixNano": log["timestamp"] * 1000, "attributes": _attributes(fields)}


def _observations(record: Any) -> Iterator[Json]:
    """Yield the observations of a Langfuse trace, or the record if it is one. Keys lose their case."""
    if not isinstance(record, dict):
        return
    fields = {key.replace("_", "").lower(): value for key, value in record.items()}
    if "observations" in fields:
        trace = record["trace"] if isinstance(record.get("trace"), dict) else record
        shared = {key: trace.get(key) for key in ("sessionId", "userId")} | {"traceId": trace.get("id")}
        for observation in fields["observations"]:
            if not isinstance(observation, dict):
                raise ValueError("it lists only the ids of Langfuse's observations. Export the observations")
            known = {key: value for key, value in observation.items() if value is not None}
            yield from _observations({**shared, **known})
    elif fields.keys() >= {"id", "traceid", "type", "starttime"}:
        yield fields


def _from_langfuse(observation: Json) -> Json:
    attributes = {
        name: observation[key] for key, name in _LANGFUSE.items() if observation.get(key) is not None
    }
    usage = observation.get("usagedetails") or observation.get("usage")
    if isinstance(usage, dict):
        attributes |= {f"gen_ai.usage.{side}_tokens": usage.get(side) for side in ("input", "output")}
    parent = observation.get("parentobservationid")
    return {
        "traceId": _hex_id(observation["traceid"], 32),
        "spanId": _hex_id(observation["id"], 16),
        "parentSpanId": _hex_id(parent, 16) if parent else "",
        "name": observation.get("name") or observation["type"].lower(),
        "startTimeUnixNano": _nanoseconds(observation["starttime"]),
        "endTimeUnixNano": _nanoseconds(observation.get("endtime") or observation["starttime"]),
        "status": {"code": _OTLP_ERROR} if observation.get("level") == "ERROR" else {},
        "attributes": _attributes(attributes),
    }


def _hex_id(given: str, digits: int) -> str:
    """Langfuse allows any text as an id. One of another form gives the same digits at every import."""
    is_whole = re.fullmatch(f"[0-9a-f]{{{digits}}}", given)
    return given if is_whole else hashlib.sha256(given.encode(errors="replace")).hexdigest()[:digits]


def _nanoseconds(text: str) -> int:
    moment = datetime.fromisoformat(text)
    return round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 10**6) * 1000
