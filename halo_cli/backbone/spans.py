"""A gateway call as the attributes of a span, in OpenTelemetry's GenAI conventions."""

import json
from typing import Any

from halo_cli.backbone.client import Call
from halo_plugin.language import vocabulary as v

_SETTINGS = ("temperature", "top_p", "top_k", "max_tokens")
_MODALITIES = {"image_url": "image", "input_audio": "audio"}


def call_attributes(call: Call) -> dict[str, Any]:
    """Describe a call. Images, sound and files are named, but their data is left out."""
    request = call.request
    messages = request.get("messages") or [
        {"role": "user", "content": text} for text in request.get("input", ()) if isinstance(text, str)
    ]
    attributes = {
        "gen_ai.operation.name": call.operation,
        "gen_ai.request.model": call.asked_model,
        "gen_ai.input.messages": _as_json([_message(message) for message in messages]),
        **{f"gen_ai.request.{name}": request[name] for name in _SETTINGS if name in request},
    }
    if tools := request.get("tools"):
        definitions = [{"type": tool.get("type"), **tool.get("function", {})} for tool in tools]
        attributes["gen_ai.tool.definitions"] = _as_json(definitions)
    if call.error:
        attributes["error.type"] = "stopped" if call.stopped else "model_error"
    if call.unsound:
        attributes[v.UNSOUND] = call.unsound
    if call.at_own_limit:
        attributes[v.OWN_LIMIT] = True
    if call.response:
        attributes["gen_ai.response.model"] = call.model
        attributes["gen_ai.usage.input_tokens"] = call.input_tokens
        attributes["gen_ai.usage.output_tokens"] = call.output_tokens
        if choices := call.response.get("choices"):
            replies = [{**_message(c["message"]), "finish_reason": c["finish_reason"]} for c in choices]
            attributes["gen_ai.output.messages"] = _as_json(replies)
            attributes["gen_ai.response.finish_reasons"] = [choice["finish_reason"] for choice in choices]
    return attributes


def _message(message: dict[str, Any]) -> dict[str, Any]:
    content = message.get("content") or []
    if isinstance(content, str):
        content = [{"text": content}]
    parts = [_part(part) for part in content]
    if message["role"] == "tool":
        result = "\n".join(part.get("content", "") for part in parts)
        parts = [{"type": "tool_call_response", "id": message.get("tool_call_id"), "response": result}]
    for call in message.get("tool_calls") or ():
        function = call.get("function") or call.get("custom") or {}
        arguments = _parse_arguments(function.get("arguments", function.get("input")))
        parts.append(
            {"type": "tool_call", "id": call.get("id"), "name": function.get("name"), "arguments": arguments}
        )
    return {"role": message["role"], "parts": parts}


def _part(part: dict[str, Any]) -> dict[str, Any]:
    if "text" in part or "refusal" in part:
        return {"type": "text", "content": str(part.get("text", part.get("refusal")))}
    return {"type": "blob", "modality": _MODALITIES.get(str(part.get("type")), "document")}


def _parse_arguments(arguments: Any) -> Any:
    """Parse a tool call's arguments. As text they would be escaped twice, and a search would miss them."""
    try:
        return json.loads(arguments, parse_constant=str)
    except (TypeError, ValueError):
        return arguments


def _as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
