"""Gemini's generateContent."""

import base64
import re
from collections import defaultdict
from typing import Any

from halo_plugin.language.text import parsed
from halo_plugin.messages.apis import common
from halo_plugin.messages.model import (
    Json,
    Media,
    Message,
    Part,
    Reasoning,
    Reply,
    TextPart,
    TokenUsage,
    ToolCall,
    ToolResult,
    Unknown,
)

_ROLES = {"model": "assistant", "system": "system"}


def camel_case(fields: Json) -> Json:
    """Rename fields such as `mime_type` to `mimeType`, since Gemini takes both, and drop nulls."""
    renamed = {}
    for name, value in fields.items():
        if value is not None:
            renamed[re.sub(r"_([a-z])", lambda found: found[1].upper(), name).rstrip("_")] = value
    return renamed


def field_of(fields: Json, path: tuple[str, ...]) -> Any:
    """Return the value at a path of names in camel case, however they are spelled there, or None."""
    value = camel_case(fields).get(path[0])
    return field_of(value or {}, path[1:]) if path[1:] else value


def put(fields: Json, path: tuple[str, ...], value: Any) -> Json:
    """Return a copy with a value at a path, whose names keep their spelling. None removes the field.

    >>> put({"generation_config": {"top_k": 5}}, ("generationConfig", "topK"), 9)
    {'generation_config': {'top_k': 9}}
    """
    name = next((name for name in fields if path[0] in camel_case({name: True})), path[0])
    if path[1:] and (name in fields or value is not None):
        value = put(fields.get(name) or {}, path[1:], value)
    return {key: held for key, held in {**fields, name: value}.items() if key != name or value is not None}


def read_prompt(body: Json) -> list[Message]:
    body = camel_case(body)
    messages = common.system_messages(_parts(body.get("systemInstruction") or {}))
    for content in common.listed(body["contents"]):
        role = "user" if isinstance(content, str) else _ROLES.get(content.get("role"), "user")
        messages.append(common.new_message(role, _parts(content)))
    return messages


def _parts(content: str | Json) -> list[Part]:
    return common.read_parts(content if isinstance(content, str) else content.get("parts"), read_block)


def read_block(block: Json) -> Part:
    block = camel_case(block)
    if block.get("thought") or block.keys() == {"thoughtSignature"}:
        return Reasoning(block.get("text", ""))
    if "text" in block:
        return TextPart(block["text"])
    if "inlineData" in block:
        blob = camel_case(block["inlineData"])
        return inline_part(blob["mimeType"], blob["data"])
    if call := block.get("functionCall"):
        return ToolCall(call.get("id"), call["name"], call.get("args") or {})
    if result := block.get("functionResponse"):
        response = TextPart(common.as_json(result.get("response", {})))
        return ToolResult(result.get("id"), [response, *_parts(result)], result["name"])
    return Unknown(next((name for name in block if name != "thoughtSignature"), "empty"))


def write_block(part: Part) -> Json:
    """Write a part into a copy of its `source`, or into a new block. Raises ValueError if none fits."""
    block = part.source or {}
    match part:
        case TextPart(text) if field_of(block, ("inlineData",)):
            return put(block, ("inlineData", "data"), base64.urlsafe_b64encode(text.encode()).decode())
        case TextPart(text):
            return {**block, "text": text}
        case ToolCall(_, name):
            call = field_of(block, ("functionCall",)) or {"name": name}
            if part.argument_object or call.get("args"):
                call = {**call, "args": part.argument_object}
            return put(block, ("functionCall",), call)
        case ToolResult(_, parts, name):
            texts = [inner.text for inner in parts if isinstance(inner, TextPart) and not inner.source]
            files = [write_block(inner) for inner in parts if inner.source or not isinstance(inner, TextPart)]
            result = field_of(block, ("functionResponse",)) or {"name": name}
            result = put(result, ("parts",), files or None) | {"response": _as_object("\n".join(texts))}
            return put(block, ("functionResponse",), result)
        case Media(_, str(url)) if not block:
            media_type, is_inline, data = url.removeprefix("data:").partition(";base64,")
            inline = {"inlineData": {"mimeType": media_type, "data": data}}
            return inline if is_inline else {"fileData": {"fileUri": url}}
    return common.as_it_came(part)


def _as_object(result: str) -> Json:
    data = parsed(result)
    return data if isinstance(data, dict) else {"output": result}


def inline_part(media_type: str, data: str) -> Part:
    """Read a file that is given in base64."""
    # The newer client writes the URL-safe alphabet, which a data URL does not take.
    data = data.replace("-", "+").replace("_", "/")
    data += "=" * (-len(data) % 4)
    url, family = f"data:{media_type};base64,{data}", media_type.partition("/")[0]
    if family in ("image", "audio"):
        return Media(family, url)
    if media_type == "application/pdf":
        return Media("document", url)
    if family == "text":
        return TextPart(base64.b64decode(data).decode())
    return Unknown(media_type)


def read_reply(events: list[Json]) -> Reply:
    events = [camel_case(event) for event in events]
    pieces_by_candidate: dict[int, list[Json]] = defaultdict(list)
    for event in events:
        for position, candidate in enumerate(event.get("candidates", ())):
            pieces_by_candidate[candidate.get("index") or position].append(camel_case(candidate))
    messages = []
    for _, pieces in sorted(pieces_by_candidate.items()):
        parts = [part for piece in pieces for part in _parts(piece.get("content", {}))]
        messages += common.reply_messages(parts, common.last_value(pieces, "finishReason"))
    counts = common.merged_counts(camel_case(event.get("usageMetadata", {})) for event in events)
    if "totalTokenCount" in counts:
        # Gemini leaves out a count of 0.
        counts.setdefault("candidatesTokenCount", 0)
    usage = TokenUsage(
        input_tokens=common.total(counts, "promptTokenCount", "toolUsePromptTokenCount"),
        output_tokens=common.total(counts, "candidatesTokenCount", "thoughtsTokenCount"),
        cache_read_tokens=common.total(counts, "cachedContentTokenCount"),
        reasoning_tokens=common.total(counts, "thoughtsTokenCount"),
        source=counts,
    )
    return Reply(messages, common.last_value(events, "modelVersion"), usage, common.error_code(events))
