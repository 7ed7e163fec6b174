"""Anthropic's Messages."""

from typing import Any

from halo_plugin.tracking.models import Message, Reply, part_of, text_in


def prompt_of(body: dict[str, Any]) -> list[Message]:
    system = [Message("system", text_in(body["system"]))] if body.get("system") else []
    return system + [_message(each) for each in body.get("messages") or ()]


def _message(message: Any) -> Message:
    content = part_of(message, "content")
    blocks = content if isinstance(content, list | tuple) else ()
    uses = [block for block in blocks if part_of(block, "type") == "tool_use"]
    is_result = any(part_of(block, "type") == "tool_result" for block in blocks)
    role = "tool" if is_result else part_of(message, "role") or "assistant"
    return Message(role, text_in(content), [(part_of(use, "name"), part_of(use, "input")) for use in uses])


def reply_of(body: Any) -> Reply:
    usage, message = part_of(body, "usage"), _message(body)
    # Anthropic counts the tokens that it read from its cache, or wrote there, apart from the others.
    kinds = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
    return Reply(
        [message] if message.text or message.tool_calls else [],
        part_of(body, "model"),
        sum(part_of(usage, kind) or 0 for kind in kinds) or None,
        part_of(usage, "output_tokens"),
    )


def streamed_reply(events: list[Any]) -> Reply:
    reply, text = Reply([]), ""
    calls: dict[int, list[str]] = {}
    for event in events:
        kind, block, delta = (part_of(event, name) for name in ("type", "content_block", "delta"))
        if kind == "message_start":
            reply = reply_of(part_of(event, "message"))
        elif kind == "message_delta":
            reply.output_tokens = part_of(part_of(event, "usage"), "output_tokens")
        elif part_of(block, "type") == "tool_use":
            calls[part_of(event, "index")] = [part_of(block, "name"), ""]
        elif call := calls.get(part_of(event, "index")):
            call[1] += part_of(delta, "partial_json") or ""
        else:
            text += part_of(delta, "text") or ""
    if text or calls:
        reply.messages = [Message("assistant", text, [(name, given) for name, given in calls.values()])]
    return reply
