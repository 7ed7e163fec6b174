"""Keep the turns of a native request in the chat form, so that cuts work on them and nothing is lost.

A text, a tool call or a result gets its usual form, and under NATIVE the rest of its block:
{"type": "text", "text": "Hi", NATIVE: {"type": "text", "text": "", "cache_control": ...}}.
So each text is held once, where a cut can change it. A user's other blocks are attachments of type NATIVE.
A turn's first message has its layout under TURN: the order of its blocks, and the model's other blocks.
"""

import copy
from dataclasses import replace
from typing import Protocol

from halo_cli.backbone.completions import NATIVE, Json
from halo_cli.backbone.reasoning import ITEMS
from halo_plugin.messages import Message, Part, Reasoning, TextPart, ToolCall, ToolResult
from halo_plugin.messages.apis import common, openai_chat
from halo_plugin.messages.apis.gemini import put
from halo_plugin.messages.routes import ApiReader
from halo_plugin.text import Text, sentences_in

TURN = "halo_turn"
_USUAL_ORDER = ("result", "content", "call")


class Blocks(ApiReader, Protocol):
    """A module of `apis` that also writes."""

    def read_block(self, block: Json) -> Part: ...
    def write_block(self, part: Part) -> Json: ...


def write_turn(turn: Message, fields: Json | None, blocks: Blocks) -> list[Json]:
    """Write one turn as chat messages. `fields` are the turn's own, if they are not the usual ones."""
    held: dict[str, list[Json]] = {place: [] for place in _USUAL_ORDER}
    layout: list[str | Json | None] = []
    for part in turn.parts:
        if turn.role == "assistant" and not isinstance(part, TextPart | ToolCall):
            layout.append(part.source)
        else:
            place, written = _write_part(part, blocks)
            layout.append(place)
            held[place].append(written)
    messages = held["result"].copy()
    if held["content"] or held["call"] or not messages:
        calls = {"tool_calls": held["call"]} if held["call"] else {}
        messages.append({"role": turn.role, "content": _content(turn.parts, held["content"]), **calls})
    kept: Json = {} if fields is None else {"fields": fields}
    if layout != [place for place in _USUAL_ORDER for _ in held[place]]:
        kept["layout"] = layout
    if kept:
        messages[0] = {**messages[0], TURN: kept}
    return messages


def _write_part(part: Part, blocks: Blocks) -> tuple[str, Json]:
    match part:
        case TextPart(text):
            return "content", {"type": "text", "text": text, **_rest(replace(part, text=""), blocks)}
        case ToolCall(call_id, name, arguments):
            function = {"name": name, "arguments": common.as_json(arguments)}
            call = {"id": call_id, "type": "function", "function": function}
            return "call", call | _rest(replace(part, arguments={}), blocks)
        case ToolResult(call_id, parts):
            content = _content(parts, [_write_part(inner, blocks)[1] for inner in parts])
            result = {"role": "tool", "tool_call_id": call_id, "content": content}
            return "result", result | _rest(replace(part, parts=[]), blocks)
    return "content", {"type": NATIVE, NATIVE: part.source}


def _rest(emptied: Part, blocks: Blocks) -> Json:
    """Keep what a block has beside its value, unless a new block would have just the same."""
    rest = blocks.write_block(emptied)
    return {} if rest == blocks.write_block(replace(emptied, source=None)) else {NATIVE: rest}


def _content(parts: list[Part], written: list[Json]) -> str | list[Json] | None:
    if is_plain_text(parts):
        return str(written[0]["text"])
    return written or None


def is_plain_text(parts: list[Part]) -> bool:
    """Whether content came as one string, and not as blocks."""
    return len(parts) == 1 and isinstance(parts[0], TextPart) and parts[0].source is None


def read_turns(chat: list[Json], blocks: Blocks) -> list[tuple[Message, Json | None]]:
    """Undo `write_turn`. Unless marked otherwise, tools' results share a turn with the user's next words."""
    groups: list[list[Json]] = []
    for message in chat:
        follows_a_result = groups and groups[-1][-1]["role"] == "tool"
        if follows_a_result and message["role"] in ("tool", "user") and TURN not in message:
            groups[-1].append(message)
        else:
            groups.append([message])
    tool_names: dict[str | None, str] = {}
    turns = []
    for group in groups:
        turn = _read_turn(group, blocks, tool_names)
        tool_names |= {call.id: call.name for call in turn.tool_calls}
        turns.append((turn, group[0].get(TURN, {}).get("fields")))
    return turns


def _read_turn(group: list[Json], blocks: Blocks, tool_names: dict[str | None, str]) -> Message:
    held: dict[str, list[Part]] = {place: [] for place in _USUAL_ORDER}
    for message in group:
        content = _read_content(message.get("content") or message.get("refusal"), blocks)
        if message["role"] == "tool":
            call_id = message.get("tool_call_id")
            source = message.get(NATIVE)
            held["result"].append(ToolResult(call_id, content, tool_names.get(call_id), source=source))
        else:
            held["content"] += content
            held["call"] += [_read_call(call, blocks) for call in message.get("tool_calls") or ()]
    parts: list[Part] = []
    for entry in group[0].get(TURN, {}).get("layout") or group[0].get(ITEMS, ()):
        if isinstance(entry, dict):
            parts += common.read_parts(entry, blocks.read_block)
        elif held[entry]:
            parts.append(held[entry].pop(0))
    parts += [part for place in _USUAL_ORDER for part in held[place]]
    return Message("user" if group[0]["role"] == "tool" else group[0]["role"], parts)


def _read_content(content: str | list[Json] | None, blocks: Blocks) -> list[Part]:
    parts = []
    for part in common.read_parts(content, openai_chat.read_block):
        if part.source and part.source.get("type") == NATIVE:
            parts += common.read_parts(part.source[NATIVE], blocks.read_block)
        else:
            parts.append(replace(part, source=part.source and part.source.get(NATIVE, {})))
    return parts


def _read_call(call: Json, blocks: Blocks) -> Part:
    [part] = openai_chat.read_message({"role": "assistant", "tool_calls": [call]}).tool_calls
    source = call.get(NATIVE)
    if signature := call.get("extra_content", {}).get("google", {}).get("thought_signature"):
        source = {"thoughtSignature": signature, **(source or {})}
    return replace(part, source=source)


def without_reasoning(message: Json, blocks: Blocks) -> Json:
    """Remove a message's thinking blocks, and Gemini's signatures, which hold its thoughts encrypted."""
    message = copy.deepcopy(message)
    if layout := message.get(TURN, {}).get("layout"):
        layout[:] = [entry for entry in layout if not _is_reasoning(entry, blocks)]
    for holder in [*common.listed(message.get("content")), *message.get("tool_calls", ())]:
        if isinstance(holder, dict) and NATIVE in holder:
            holder[NATIVE] = put(holder[NATIVE], ("thoughtSignature",), None)
    return message


def _is_reasoning(entry: str | Json, blocks: Blocks) -> bool:
    return isinstance(entry, dict) and isinstance(common.read_parts(entry, blocks.read_block)[0], Reasoning)


def without_withheld_reasoning(came: list[Json], cut: list[Json], blocks: Blocks) -> list[Json]:
    """Remove the reasoning of each message that a cut has changed, or that quotes what a cut has withheld."""
    if cut == came:
        return cut
    before, after = ("\n".join(turn.all_text for turn, _ in read_turns(chat, blocks)) for chat in (came, cut))
    changed_lines = set(before.splitlines()) - set(after.splitlines())
    left = Text(after)
    withheld = [sentence for sentence in sentences_in(changed_lines) if not left.contains(sentence)]
    checked = []
    for message in cut:
        [(turn, _)] = read_turns([message], blocks)
        thoughts = Text("\n".join(part.text for part in turn.parts if isinstance(part, Reasoning)))
        is_outdated = message not in came or any(map(thoughts.contains, withheld))
        checked.append(without_reasoning(message, blocks) if is_outdated else message)
    return checked
