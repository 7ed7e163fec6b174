"""Anthropic's Messages."""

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

# Anthropic counts the tokens that it read from its cache, or wrote there, apart from the others.
_CACHE_READ, _CACHE_WRITE = "cache_read_input_tokens", "cache_creation_input_tokens"
# The field of a block that each kind of delta adds to.
_GROWING_FIELDS = {name: name for name in ("text", "thinking", "signature", "content")} | {
    "partial_json": "input"
}


def read_prompt(body: Json) -> list[Message]:
    messages = common.system_messages(common.read_parts(body.get("system") or None, read_block))
    for turn in body["messages"]:
        messages.append(common.new_message(turn["role"], common.read_parts(turn["content"], read_block)))
    return messages


def read_block(block: Json) -> Part:
    match block["type"]:
        case "text":
            return TextPart(block["text"])
        case "thinking" | "redacted_thinking":
            return Reasoning(block.get("thinking") or "")
        case "tool_use":
            return ToolCall(block["id"], block["name"], block["input"])
        case "tool_result":
            parts = common.read_parts(block.get("content") or None, read_block)
            return ToolResult(block["tool_use_id"], parts, is_error=bool(block.get("is_error")))
        case "image" | "document":
            return _attachment(block)
        case kind:
            return Unknown(kind)


def _attachment(block: Json) -> Part:
    kind, source = block["type"], block["source"]
    match kind, source["type"]:
        case "image", "url":
            return Media(kind, source["url"])
        case _, "base64":
            return Media(kind, f"data:{source['media_type']};base64,{source['data']}", block.get("title"))
        case "document", "text":
            return TextPart("\n".join(filter(None, [*_heading(block), source["data"]])))
    return Unknown(kind, f"from a {source['type']} source")


def _heading(document: Json) -> list[str]:
    return [document[name] for name in ("title", "context") if document.get(name)]


def write_block(part: Part) -> Json:
    """Write a part into a copy of its `source`, or into a new block. Raises ValueError if none fits."""
    block = part.source or {}
    match part:
        case TextPart(text) if block.get("type") == "document":
            heading = "".join(f"{line}\n" for line in _heading(block))
            if text and not text.startswith(heading):
                block = {name: block[name] for name in block if name not in ("title", "context")}
            return {**block, "source": {**block["source"], "data": text.removeprefix(heading)}}
        case TextPart(text):
            return {"type": "text", **block, "text": text}
        case ToolCall(call_id, name):
            return {"type": "tool_use", "id": call_id, "name": name, **block, "input": part.argument_object}
        case ToolResult(call_id, parts):
            block = {"type": "tool_result", "tool_use_id": call_id, **block}
            if not parts:
                return {name: value for name, value in block.items() if name != "content" or not value}
            is_text = all(isinstance(inner, TextPart) and inner.source is None for inner in parts)
            return {**block, "content": part.text if is_text else list(map(write_block, parts))}
        case Media("image" | "document" as kind, str(url)) if not block:
            media_type, is_inline, data = url.removeprefix("data:").partition(";base64,")
            inline = {"type": "base64", "media_type": media_type, "data": data}
            return {"type": kind, "source": inline if is_inline else {"type": "url", "url": url}}
    return common.as_it_came(part)


def read_reply(events: list[Json]) -> Reply:
    # The message comes whole or in a stream's first event. Later events change its fields and its blocks.
    states = [event.get("message") or event for event in events]
    states += [event["delta"] for event in events if event.get("type") == "message_delta"]
    parts = common.read_parts(reply_blocks(events), read_block)
    return Reply(
        common.reply_messages(parts, common.last_value(states, "stop_reason")),
        common.last_value(states, "model"),
        _usage(common.merged_counts(state.get("usage") for state in states)),
        common.error_code(events),
    )


def reply_blocks(events: list[Json]) -> list[Json]:
    """List a reply's blocks. In a stream, a tool's input stays the text that it came as."""
    whole = common.last_value((event.get("message") or event for event in events), "content") or ()
    blocks: dict[int, Json] = {}
    for event in events:
        if event.get("type") == "content_block_start":
            blocks[event["index"]] = dict(event["content_block"])
        elif event.get("type") == "content_block_delta":
            block = blocks.setdefault(event["index"], {"type": "text"})
            for in_delta, in_block in _GROWING_FIELDS.items():
                if piece := event["delta"].get(in_delta):
                    block[in_block] = (block.get(in_block) or "") + piece
    return [*whole, *blocks.values()]


def _usage(usage: Json) -> TokenUsage:
    counts = usage
    # Compacting the conversation is billed too, but the counts of the whole call leave it out.
    steps = [step for step in usage.get("iterations") or () if step.get("type") in ("message", "compaction")]
    if any(step["type"] == "compaction" for step in steps):
        names = ("input_tokens", "output_tokens", _CACHE_READ, _CACHE_WRITE)
        counts = {name: sum(step.get(name) or 0 for step in steps) for name in names}
    return TokenUsage(
        input_tokens=common.total(counts, "input_tokens", _CACHE_READ, _CACHE_WRITE),
        output_tokens=common.total(counts, "output_tokens"),
        cache_read_tokens=common.total(counts, _CACHE_READ),
        cache_write_tokens=common.total(counts, _CACHE_WRITE),
        reasoning_tokens=common.total(usage.get("output_tokens_details") or {}, "thinking_tokens"),
        source=usage,
    )
