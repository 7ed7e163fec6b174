"""What a turn said to the user, out of all that it returned."""

from collections.abc import Mapping
from typing import Any

from halo_plugin.integrations.models import part_of, text_in
from halo_plugin.values import fields_of, text_of

_REPLY_KEYS = ("reply", "answer", "response", "output", "result", "generation")


def reply_in(result: Any, given: Any) -> str:
    """Not a graph's whole state, which may hold the very memories that an arm cuts."""
    if isinstance(result, str):
        return result
    if isinstance(result, list) and result and _is_models(result[-1]):
        return _said(result[-1])
    if _is_models(result):
        return _said(result)
    state = result if isinstance(result, Mapping) else fields_of(result)
    if pauses := state.get("__interrupt__"):
        return "\n".join(text_of(pause.value) for pause in pauses)
    messages = state.get("messages")
    if isinstance(messages, list) and messages and _is_models(messages[-1]):
        return _said(messages[-1])
    new = {key: held for key, held in state.items() if held is not None and held != part_of(given, key)}
    texts = [key for key, held in new.items() if isinstance(held, str) or _is_models(held)]
    for key in [key for key in _REPLY_KEYS if key in new] + texts[-1:]:
        return reply_in(new[key], None)
    return reply_in(messages[-1], None) if isinstance(messages, list) and messages else text_of(new or result)


def _is_models(message: Any) -> bool:
    if isinstance(message, tuple):
        return message[:1] in (("ai",), ("assistant",))
    return (part_of(message, "role") or part_of(message, "type")) in ("ai", "assistant", "AIMessageChunk")


def _said(message: Any) -> str:
    if isinstance(message, tuple):
        return text_in(message[1])
    calls = part_of(message, "tool_calls") or ()
    lines = [f"{part_of(call, 'name')}({text_of(part_of(call, 'args'))})" for call in calls]
    return "\n".join(filter(None, [text_in(part_of(message, "content")), *lines]))
