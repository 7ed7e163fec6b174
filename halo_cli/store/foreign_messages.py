"""Read a prompt or a reply as another tool has recorded it.

A provider's own form goes to the reader of its API. What is left are the forms of LangChain, Vercel's AI SDK,
OpenInference and the like, which vary OpenAI's.
"""

import contextlib
import re
from typing import Any

from halo_cli.store.unreadable import NOT_MESSAGES, PARTIAL, Unreadable
from halo_plugin.language.text import parsed
from halo_plugin.messages import (
    MALFORMED,
    Media,
    Message,
    Part,
    Reasoning,
    TextPart,
    ToolCall,
    ToolResult,
    Unknown,
)
from halo_plugin.messages.apis import anthropic, gemini, openai_chat, openai_responses
from halo_plugin.messages.apis.common import as_text, listed, new_message, read_parts
from halo_plugin.messages.model import Json
from halo_plugin.messages.stored import read_stored_part

_ROLES = {"developer": "system", "human": "user", "ai": "assistant", "model": "assistant"}
_ROLE_LABEL = re.compile(r"^(system|developer|user|human|assistant|ai|tool): ", re.MULTILINE | re.IGNORECASE)
_RESPONSES_BLOCKS = ("input_text", "output_text", "input_image", "input_file")


def first_of(holder: Json, *names: str) -> Any:
    """The first of these fields that has a value."""
    return next((holder[name] for name in names if holder.get(name) is not None), None)


def read_prompt(given: Any) -> list[Message]:
    """Read a request's body, a list of messages, or a text. Raises Unreadable, or one of MALFORMED."""
    match given:
        case str():
            return _split_by_role(given)
        case {"contents": _}:
            return gemini.read_prompt({**(given.get("config") or {}), **given})
        case {"messages": rows}:
            system = [{"role": "system", "content": given["system"]}] if given.get("system") else []
            return read_prompt([*system, *rows])
        case {"input": _}:
            return openai_responses.read_prompt(given)
        case {"role": "user"}:
            return _read_rows([given])
        case [None, *_]:
            raise Unreadable(PARTIAL)
        case [dict(), *_]:
            return _read_rows([row for row in given if not is_tool_definition(row)])
    raise Unreadable(NOT_MESSAGES)


def read_reply(stored: Any) -> list[Message]:
    """Read a response's body, one or more messages, or a text. Raises one of MALFORMED."""
    match given := parsed(stored):
        case {"choices": list()}:
            return openai_chat.read_reply([given]).messages
        case {"object": "response"}:
            return openai_responses.read_reply([given]).messages
        case {"candidates": list()}:
            return gemini.read_reply([given]).messages
        case {"content": {"parts": list()}}:
            return gemini.read_reply([{"candidates": [given]}]).messages
        case {"message": {"role": _}}:
            return _read_rows([given["message"]])
        case [{"toolCallId": _}, *_]:
            return [Message("assistant", [_tool_call(call) for call in given])]
        case [None, *_]:
            raise ValueError("its start is lost")
    rows = listed(given)
    if rows and all(map(_is_reply_row, rows)):
        return _read_rows([row if "type" in row else {"role": "assistant"} | row for row in rows])
    # The model's own words may be JSON too.
    return [Message("assistant", [TextPart(as_text(stored))])]


def is_tool_definition(row: Any) -> bool:
    match row:
        case {"role": "tool", "content": {"function": {"name": _}} | {"name": _, "input_schema": _}}:
            return "tool_call_id" not in row
    return False


def _is_reply_row(row: Any) -> bool:
    if not isinstance(row, dict) or not row:
        return False
    is_item = row.get("type") in ("ai", "function_call", "reasoning")
    return is_item or "role" in row or row.keys() <= {"content", "tool_calls", "finish_reason"}


def _split_by_role(text: str) -> list[Message]:
    """Read a lone question, or "system: Be brief.\\nuser: Hi". Any further label may be a memory's."""
    if re.match(r'\s*[\[{]\s*["{]', text):
        raise ValueError("it is JSON that was cut short")
    match _ROLE_LABEL.split(text):
        case [_]:
            return [Message("user", [TextPart(text)])]
        case ["", "user", question]:
            return [Message("user", [TextPart(question)])]
        case ["", "system" | "developer", instructions, "user", question]:
            return [Message("system", [TextPart(instructions[:-1])]), Message("user", [TextPart(question)])]
    raise Unreadable(NOT_MESSAGES)


def _read_rows(rows: list[Json]) -> list[Message]:
    if any(map(_is_responses_item, rows)):
        return openai_responses.read_items(rows)
    parts = [part for row in rows for part in row.get("parts") or ()]
    if parts and not any("type" in part for part in parts):
        return gemini.read_prompt({"contents": rows})
    return [_read_message(row) for row in rows]


def _is_responses_item(row: Json) -> bool:
    if "role" not in row:
        return row["type"] not in ("system", "human", "ai", "tool")
    blocks = [block for block in listed(row.get("content")) if isinstance(block, dict)]
    return any(block.get("type") in _RESPONSES_BLOCKS for block in blocks)


def _read_message(row: Json) -> Message:
    role = str(first_of(row, "role", "type"))
    role = _ROLES.get(role, role)
    content = first_of(row, "parts", "contents", "content")
    calls = row.get("tool_calls") or (row.get("additional_kwargs") or {}).get("tool_calls") or []
    match parsed(content) if role in ("assistant", "tool") else None:
        # Koog writes tool calls in place of the content, at times under the role "tool".
        case [{"function": {"name": _}, "id": _}, *_] as written:
            role, content, calls = "assistant", None, written
    parts = read_parts(content, _read_block)
    if role in ("system", "user", "assistant") or any(isinstance(part, ToolResult) for part in parts):
        # Anthropic's calls, through LangChain, are both blocks and `tool_calls`.
        if not any(isinstance(part, ToolCall) for part in parts):
            parts += map(_tool_call, calls)
        return new_message(role, parts)
    # A result may be any JSON. LangChain for JavaScript gives the tool's name as the role.
    if any(isinstance(part, Unknown) for part in parts):
        parts = [TextPart(as_text(content))]
    return Message("tool", [ToolResult(first_of(row, "tool_call_id", "id"), parts)])


def _read_block(block: Json) -> Part:
    match block:
        case {"type": "tool-call"}:
            return _tool_call(block)
        case {"type": "tool-result"}:
            result = first_of(block, "output", "result")
            if isinstance(result, dict) and result.keys() == {"type", "value"}:
                result = result["value"]
            return ToolResult(block.get("toolCallId"), [TextPart(as_text(result))])
        case {"type": "image", "image": {"image": {"url": url}}}:
            return Media("image", url)
        case {"text": text} if len(block) == 1:
            return TextPart(text)
    kind = block["type"]
    for read in (openai_chat.read_block, read_stored_part, anthropic.read_block):
        with contextlib.suppress(*MALFORMED):
            if not isinstance(part := read(block), Unknown):
                return part
    return Reasoning("") if "reasoning" in kind.lower() else Unknown(kind)


def _tool_call(call: Json) -> ToolCall:
    function = first_of(call, "function", "custom") or call
    arguments = first_of(function, "arguments", "input", "args") or {}
    name = function.get("toolName") or function["name"]
    return ToolCall(first_of(call, "id", "toolCallId"), name, arguments, free_text="custom" in call)
