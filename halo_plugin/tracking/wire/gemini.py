"""Gemini's generateContent. Its fields may be written in camel case or with underscores."""

import json
from typing import Any

from halo_plugin.tracking.models import Message, Reply, part_of


def prompt_of(body: dict[str, Any]) -> list[Message]:
    instruction = body.get("systemInstruction") or body.get("system_instruction")
    system = [Message("system", _message(instruction).text)] if instruction else []
    return system + [_message(each) for each in _listed(body.get("contents"))]


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value] if value else []


def _message(content: Any) -> Message:
    role = "assistant" if part_of(content, "role") == "model" else "user"
    texts, calls = [], []
    for part in _listed(part_of(content, "parts")):
        if call := part_of(part, "functionCall") or part_of(part, "function_call"):
            calls.append((part_of(call, "name"), part_of(call, "args")))
        elif result := part_of(part, "functionResponse") or part_of(part, "function_response"):
            role = "tool"
            texts.append(json.dumps(part_of(result, "response"), ensure_ascii=False, default=str))
        elif not part_of(part, "thought"):
            texts.append(part_of(part, "text"))
    return Message(role, "\n".join(filter(None, texts)), calls)


def reply_of(body: Any) -> Reply:
    return streamed_reply([body])


def streamed_reply(events: list[Any]) -> Reply:
    """Only the first candidate is recorded."""
    candidates = [each for event in events for each in _listed(part_of(event, "candidates"))[:1]]
    pieces = [_message(part_of(each, "content")) for each in candidates]
    text = "".join(piece.text for piece in pieces)
    calls = [call for piece in pieces for call in piece.tool_calls]
    last = events[-1] if events else None
    usage = part_of(last, "usageMetadata")
    written = sum(part_of(usage, kind) or 0 for kind in ("candidatesTokenCount", "thoughtsTokenCount"))
    return Reply(
        [Message("assistant", text, calls)] if text or calls else [],
        part_of(last, "modelVersion"),
        part_of(usage, "promptTokenCount"),
        written or None,
    )
