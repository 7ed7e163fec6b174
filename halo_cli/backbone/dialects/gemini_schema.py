"""Convert Gemini's own form of schema to JSON Schema."""

import re
from typing import Any

from halo_cli.backbone.dialects.base import Json

# The older client sends an enum as its number.
_TYPES = (None, "string", "number", "integer", "boolean", "array", "object", "null")
# Protobuf's JSON writes a 64-bit integer as a string.
_COUNTS = ("minItems", "maxItems", "minLength", "maxLength", "minProperties", "maxProperties")
WRAPPER = "value"


def camel(fields: Json) -> Json:
    """Rename the fields to camelCase, since Gemini also accepts snake_case, and drop nulls."""
    return {
        re.sub(r"_([a-z])", lambda found: found[1].upper(), name).rstrip("_"): value
        for name, value in fields.items()
        if value is not None
    }


def json_schema(gemini: Json) -> Json:
    schema = camel(gemini)
    kind = schema.pop("type", 0)
    kind = _TYPES[kind] if isinstance(kind, int) else kind.lower()
    order, nullable = schema.pop("propertyOrdering", ()), schema.pop("nullable", False)
    if schema.get("format") == "enum":
        del schema["format"]
    schema = dict(_keyword(name, value) for name, value in schema.items())
    if kind in _TYPES[1:]:
        schema = {"type": kind, **schema}
    if kind == "object":
        properties = schema.get("properties", {})
        schema["properties"] = {name: properties[name] for name in (*order, *properties)}
    return {"anyOf": [schema, {"type": "null"}]} if nullable else schema


def _keyword(name: str, value: Any) -> tuple[str, Any]:
    if name in ("properties", "defs"):
        return name.replace("defs", "$defs"), {key: json_schema(inner) for key, inner in value.items()}
    if name == "ref":
        return "$ref", value.replace("#/defs/", "#/$defs/")
    if name == "anyOf":
        return name, [json_schema(inner) for inner in value]
    if name in ("items", "additionalProperties") and isinstance(value, dict):
        return name, json_schema(value)
    return name, int(value) if name in _COUNTS else value


def wrapped(schema: Json) -> Json:
    """Wrap a list's or an enum's schema in an object, as OpenAI's structured output requires."""
    shared: Json = {name: schema[name] for name in ("$defs", "definitions") if name in schema}
    inner = {name: value for name, value in schema.items() if name not in shared}
    return {"type": "object", "properties": {WRAPPER: inner}, "required": [WRAPPER], **shared}
