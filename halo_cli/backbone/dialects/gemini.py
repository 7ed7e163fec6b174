"""Gemini's generateContent and embedContent, from both of Google's Python clients."""

import contextlib
import json
from typing import Any

from halo_cli.backbone.completions import NATIVE
from halo_cli.backbone.dialects import base
from halo_cli.backbone.dialects.base import Dialect, Json, Response
from halo_cli.backbone.dialects.openai import Embeddings
from halo_cli.backbone.native.gemini import SETTINGS
from halo_plugin.messages.apis import gemini
from halo_plugin.messages.apis.common import listed
from halo_plugin.messages.apis.gemini import camel_case
from halo_plugin.messages.chat_form import function_tool, with_call_ids

_TRANSLATED = ("model", "contents", "systemInstruction", "generationConfig", "tools", "toolConfig", "labels")
_FORMATS = ("responseMimeType", "responseSchema", "responseJsonSchema", "responseModalities")
_REFUSED_SETTINGS = ("responseLogprobs", "logprobs", "speechConfig", "imageConfig", "responseFormat")
_DECLARED = ("name", "description", "parameters", "parametersJsonSchema")
_RETURNED = ("response", "responseJsonSchema")
# The older client sends an enum as its number.
_MODES = {"ANY": "required", 2: "required", "NONE": "none", 3: "none"}
_FINISH_REASONS = {"length": "MAX_TOKENS", "content_filter": "SAFETY"}
# The older client sends an enum as its number.
_TYPES = (None, "string", "number", "integer", "boolean", "array", "object", "null")
# Protobuf's JSON writes a 64-bit integer as a string.
_COUNTS = ("minItems", "maxItems", "minLength", "maxLength", "minProperties", "maxProperties")
_WRAPPER_KEY = "value"


class Gemini(Dialect):
    name = "Gemini"
    api = gemini
    backbone_api = "gemini"
    reasoning_name = "thought"

    def read(self) -> Json:
        body = {name: value for name, value in camel_case(self.body).items() if value}
        self.check_fields(body, (*_TRANSLATED, "serviceTier", "store"), refused=("cachedContent",))
        config = {
            name: value for name, value in camel_case(body.get("generationConfig", {})).items() if value != []
        }
        self.check_fields(config, (*SETTINGS, *_FORMATS), _REFUSED_SETTINGS)
        settings = {ours: config.get(theirs) for theirs, ours in SETTINGS.items()}
        if settings["top_k"] is not None:
            settings["top_k"] = int(settings["top_k"])
        form = self._format(config)
        settings |= {"response_format": form, **self._tools(body)}
        # A recorded call's reply goes straight to the judge, which reads only text.
        needs_text = self.http.is_recorded or not self.native
        kinds = config.get("responseModalities", ["IMAGE"] if "imageConfig" in config else [])
        if needs_text and any(kind not in ("TEXT", "Text", 1) for kind in kinds):
            raise self.cannot("`responseModalities` other than text")
        if self.native:
            return self.keep_whole(settings, streams=self.http.path.endswith(":streamGenerateContent"))
        messages = self.chat_messages(with_call_ids(gemini.read_prompt(body)))
        return {"messages": base.mentioning_json(messages, form), **settings}

    def _format(self, config: Json) -> Json | None:
        self._mime_type = config.get("responseMimeType") or "text/plain"
        if not self.native and self._mime_type not in ("text/plain", "application/json", "text/x.enum"):
            raise self.cannot(f"a reply in {self._mime_type}")
        schema = _schema_in(config, "responseSchema", "responseJsonSchema")
        self._wrapped = schema is not None and schema.get("type") != "object"
        if schema is not None:
            return base.schema_format(wrap_in_object(schema) if self._wrapped else schema)
        return {"type": "json_object"} if self._mime_type == "application/json" else None

    def _tools(self, body: Json) -> Json:
        config = camel_case(camel_case(body.get("toolConfig", {})).get("functionCallingConfig", {}))
        allowed, tools = config.get("allowedFunctionNames"), []
        for group in map(camel_case, listed(body.get("tools", []))):
            built_in = sorted(group.keys() - {"functionDeclarations"})
            if built_in and not self.native:
                raise self.cannot(f"the built-in tool `{built_in[0]}`")
            for server in group.get("mcpServers", ()):
                self.check_tool_server(gemini.field_of(server, ("streamableHttpTransport", "url")) or "")
            for function in map(camel_case, group.get("functionDeclarations", ())):
                self.check_fields(function, (*_DECLARED, *_RETURNED))
                # Named in full, or the warning would seem to be about structured output.
                self.check_fields(
                    [f"functionDeclarations.{name}" for name in _RETURNED if name in function], ()
                )
                if self.native or not allowed or function["name"] in allowed:
                    schema = _schema_in(function, "parameters", "parametersJsonSchema")
                    tools.append(function_tool(function["name"], function.get("description"), schema))
        mode = config.get("mode", "")
        choice = _MODES.get(mode.upper() if isinstance(mode, str) else mode)
        return {"tools": tools, "tool_choice": choice} if tools else {}

    def respond(self, reply: Json) -> Response:
        if NATIVE in reply:
            return base.as_it_came(reply[NATIVE])
        usage = reply["usage"]
        body = {
            "candidates": [self._candidate(choice) for choice in reply["choices"]],
            "usageMetadata": {
                "promptTokenCount": usage["prompt_tokens"],
                "candidatesTokenCount": usage["completion_tokens"],
                "totalTokenCount": usage["total_tokens"],
            },
            "modelVersion": reply["model"],
            "responseId": reply["id"].removeprefix("chatcmpl-"),
        }
        if not self.http.path.endswith(":streamGenerateContent"):
            return base.as_json(body)
        return base.as_events([body]) if self.http.query.get("alt") == "sse" else base.as_json([body])

    def _candidate(self, choice: Json) -> Json:
        text, calls = base.text_and_calls(choice)
        if self._wrapped:
            text = unwrap(text, as_json=self._mime_type != "text/x.enum")
        parts: list[Json] = [{"text": text}] if text or not calls else []
        for call in calls:
            parts.append({"functionCall": {"id": call.id, "name": call.name, "args": call.arguments}})
        return {
            "index": choice["index"],
            "content": {"role": "model", "parts": parts},
            "finishReason": _FINISH_REASONS.get(choice["finish_reason"], "STOP"),
        }


class GeminiEmbeddings(Embeddings):
    name = "Gemini embeddings"
    api = gemini

    def read(self) -> Json:
        requests = [camel_case(request) for request in self.body.get("requests", [self.body])]
        texts = []
        for request in requests:
            self.check_fields(request, ("model", "content", "outputDimensionality"))
            parts = listed(request["content"]["parts"])
            if not all("text" in part for part in parts):
                raise self.cannot("anything but text")
            texts.append("\n".join(part["text"] for part in parts))
        return {"input": texts, "dimensions": requests[0].get("outputDimensionality")}

    def respond(self, reply: Json) -> Response:
        rows = [{"values": vector} for vector in self.vectors(reply)]
        return base.as_json({"embeddings": rows} if "requests" in self.body else {"embedding": rows[0]})


def _schema_in(fields: Json, own_form: str, json_form: str) -> Json | None:
    return json_schema(fields[own_form]) if fields.get(own_form) else fields.get(json_form)


def json_schema(given: Json) -> Json:
    schema = camel_case(given)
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


def unwrap(text: str, *, as_json: bool = True) -> str:
    """Undo `wrap_in_object`. Text that does not fit the schema reaches the agent as the model wrote it."""
    with contextlib.suppress(ValueError, LookupError, TypeError):
        value = json.loads(text)[_WRAPPER_KEY]
        return json.dumps(value, ensure_ascii=False) if as_json else str(value)
    return text


def wrap_in_object(schema: Json) -> Json:
    """Wrap a list's or an enum's schema in an object, as OpenAI's structured output requires."""
    shared: Json = {name: schema[name] for name in ("$defs", "definitions") if name in schema}
    inner = {name: value for name, value in schema.items() if name not in shared}
    return {"type": "object", "properties": {_WRAPPER_KEY: inner}, "required": [_WRAPPER_KEY], **shared}
