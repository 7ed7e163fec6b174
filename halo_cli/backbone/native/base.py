"""What the makers' APIs share: a chat request goes in, and a chat completion comes out.

A request that an agent made in the same API has the rest of its body under NATIVE. So are its settings as
they were read: only those that a cut, the case or a workaround has changed are written anew.
"""

import re
from typing import Any, ClassVar

from halo_cli.backbone.completions import BOOKKEEPING, NATIVE, NATIVE_USAGE, Json
from halo_cli.backbone.native import messages
from halo_plugin.messages import Message, TextPart, TokenUsage, ToolCall
from halo_plugin.messages.apis import common
from halo_plugin.messages.apis.gemini import field_of, put
from halo_plugin.messages.chat_form import with_call_ids
from halo_plugin.messages.model import without_nulls

Path = tuple[str, ...]
_NO_SETTINGS = (NATIVE, BOOKKEEPING, "messages", "tools", "model")
# The case's `options` add to these groups of settings, and replace any other field.
_GROUPS = ("generationConfig", "output_config")


class NativeApi:
    name: str
    blocks: messages.Blocks
    version: str
    key_header: str
    # Where a body has its instructions and its turns, and where a turn has its blocks.
    system_path: Path
    turns_field: str
    blocks_field: str
    # The API's name for each role that its turns usually have.
    roles: ClassVar[dict[str, str]]
    # The chat form's word for each way in which a reply ends, unless that is a filter.
    endings: ClassVar[dict[str, str]]

    def route(self, request: Json) -> tuple[str, dict[str, str]]:
        """Return the path and the headers with which a request is sent."""
        raise NotImplementedError

    def write_setting(self, name: str, value: Any) -> dict[Path, Any]:
        """Say where a chat setting goes, and as what. One that the API does not rename stays as it is."""
        if name in _GROUPS and isinstance(value, dict):
            return {(name, inner): value[inner] for inner in value}
        return {(name,): value}

    def write_tools(self, functions: list[Json]) -> list[Json]:
        raise NotImplementedError

    def drop_tools(self, tools: Any, names: set[str]) -> list[Json]:
        raise NotImplementedError

    def write_content(self, turn: Message) -> str | list[Json]:
        return [self.blocks.write_block(part) for part in turn.parts]

    def base_url(self, url: str) -> str:
        """A URL may be given with or without the API's version."""
        return url if re.search(r"/v\d\w*(/|$)", url) else f"{url}/{self.version}"

    def read_messages(self, body: Json) -> tuple[list[Json], Json]:
        """Split a body into chat messages and its other fields."""
        system = common.read_parts(field_of(body, self.system_path) or None, self.blocks.read_block)
        raw_turns = common.listed(body[self.turns_field])
        turns = with_call_ids([self._read_turn(raw) for raw in raw_turns])
        chat = messages.write_turn(Message("system", system), None, self.blocks) if system else []
        for raw, turn in zip(raw_turns, turns, strict=True):
            fields = put(raw, (self.blocks_field,), None)
            follows_a_result = turn.role == "user" and chat and chat[-1]["role"] == "tool"
            is_usual = fields == {"role": self.roles.get(turn.role, "")} and not follows_a_result
            chat += messages.write_turn(turn, None if is_usual else fields, self.blocks)
        rest = put(body, self.system_path, []) if system else body
        return chat, {name: value for name, value in rest.items() if name not in (self.turns_field, "model")}

    def _read_turn(self, raw: Json) -> Message:
        roles = {self.roles["assistant"]: "assistant", "system": "system"}
        parts = common.read_parts(raw.get(self.blocks_field), self.blocks.read_block)
        return Message(roles.get(raw.get("role", ""), "user"), parts)

    def to_body(self, request: Json) -> Json:
        """Write a request. Raises ValueError for what the API does not have."""
        kept = request.get(NATIVE, {"fields": {}, "settings": {}, "tools": []})
        body = self._with_messages({**kept["fields"], **request.get(BOOKKEEPING, {})}, request)
        functions = [tool["function"] for tool in request.get("tools") or ()]
        if dropped := set(kept["tools"]) - {function["name"] for function in functions}:
            body = put(body, ("tools",), self.drop_tools(body["tools"], dropped) or None)
        if added := [function for function in functions if function["name"] not in kept["tools"]]:
            body["tools"] = [*common.listed(body.get("tools")), *self.write_tools(added)]
        for name in {**kept["settings"], **request}:
            is_as_read = name in kept["settings"] and kept["settings"][name] == request.get(name)
            if not (is_as_read or name in _NO_SETTINGS):
                for path, value in self.write_setting(name, request.get(name)).items():
                    body = put(body, path, value)
        return body

    def _with_messages(self, body: Json, request: Json) -> Json:
        system, turns = Message("system", []), []
        for turn, fields in messages.read_turns(request["messages"], self.blocks):
            if NATIVE not in request:
                # Unlike chat, these APIs refuse a text that is empty.
                turn.parts = [part for part in turn.parts if part != TextPart("")]
            if turn.role == "system" and fields is None:
                system.parts += turn.parts
            elif turn.parts or NATIVE in request:
                fields = {"role": self.roles[turn.role]} if fields is None else fields
                turns.append({**fields, self.blocks_field: self.write_content(turn)})
        if system.parts:
            body = put(body, self.system_path, self.write_content(system))
        return {**body, self.turns_field: turns}

    def to_completion(self, events: list[Json]) -> Json:
        """Read a reply. One that has no end has the `finish_reason` "error"."""
        reply = self.blocks.read_reply(events)
        choices = []
        for message in reply.messages:
            ending = self.endings.get(message.finish_reason or "", "content_filter")
            if ending == "stop" and message.tool_calls:
                ending = "tool_calls"
            text = "".join(part.text for part in message.parts if isinstance(part, TextPart))
            written = {"content": text or None, "tool_calls": list(map(_chat_call, message.tool_calls))}
            choices.append(
                {"message": written, "finish_reason": ending if message.finish_reason else "error"}
            )
        usage = {"usage": _chat_usage(reply.usage), NATIVE_USAGE: reply.usage.source}
        return {"model": reply.model, "choices": choices, **usage}


def _chat_call(call: ToolCall) -> Json:
    written = {"id": call.id, "function": {"name": call.name, "arguments": common.as_text(call.arguments)}}
    if signature := field_of(call.source or {}, ("thoughtSignature",)):
        return {**written, "extra_content": {"google": {"thought_signature": signature}}}
    return written


def _chat_usage(usage: TokenUsage) -> Json:
    cached = {"cached_tokens": usage.cache_read_tokens, "cache_write_tokens": usage.cache_write_tokens}
    return {
        "prompt_tokens": usage.input_tokens,
        "completion_tokens": usage.output_tokens,
        "prompt_tokens_details": without_nulls(cached),
        "completion_tokens_details": without_nulls({"reasoning_tokens": usage.reasoning_tokens}),
    }
