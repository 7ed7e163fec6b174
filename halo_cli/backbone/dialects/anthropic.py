"""Anthropic Messages."""

import json
from collections.abc import Iterator

from halo_cli.backbone.completions import BOOKKEEPING, NATIVE
from halo_cli.backbone.dialects import base, memory_tool
from halo_cli.backbone.dialects.base import Dialect, Json, Response
from halo_plugin.messages import Media, Message, Part, TextPart, ToolCall, ToolResult
from halo_plugin.messages.apis import anthropic
from halo_plugin.messages.apis.common import last_value
from halo_plugin.messages.chat_form import function_tool
from halo_plugin.messages.routes import events_in

_PASSED_ON = ("max_tokens", "temperature", "top_p", "top_k")
_TRANSLATED = ("model", "messages", "system", "stream", "stop_sequences", "tools", "tool_choice", "thinking")
# A thread's later turns do not send these again.
_KEPT_BY_THREAD = ("system", "tools", "messages")
_FORMATS = ("output_config", "output_format")
_BOOKKEEPING = (
    "metadata",
    "service_tier",
    "cache_control",
    "inference_geo",
    "speed",
    "user_profile_id",
    "workspace_id",
    "billing_policy",
    "diagnostics",
    "resumption",
    "server_timeout_minutes",
)
_REFUSED = ("container", "mcp_servers", "compaction")
_NO_THINKING = {"type": "disabled"}
_HEADERS = ("anthropic-beta", "anthropic-version")
_TOOL_FIELDS = ("type", "name", "description", "input_schema", "cache_control", "eager_input_streaming")
_CHOICES = {"auto": "auto", "any": "required", "none": "none"}
_FINISH_REASONS = {"length": "max_tokens", "content_filter": "refusal"}


class Anthropic(Dialect):
    name = "Anthropic Messages"
    api = anthropic
    backbone_api = "anthropic"

    def read(self) -> Json:
        # HALO keeps a thread itself, so that cuts can see its earlier turns.
        self._thread = self.body.pop("thread", None)
        body = self.body = self._with_thread(self.body)
        self.check_fields(body, (*_PASSED_ON, *_TRANSLATED, *_FORMATS, *_BOOKKEEPING), _REFUSED)
        if not self.native and body.get("thinking", {}).get("type", "disabled") != "disabled":
            self.left_out.append("thinking")
        output = body.get("output_config", {})
        self.check_fields(output, ("format",))
        reply_format = output.get("format") or body.get("output_format")
        settings = {
            **{name: body.get(name) for name in _PASSED_ON},
            "stop": body.get("stop_sequences") or None,
            "response_format": base.schema_format(reply_format["schema"]) if reply_format else None,
            **self._tools(),
        }
        if not self.native:
            # Claude thinks unless told not to. Replies that were cached without this field stay valid.
            not_thinking = {"thinking": _NO_THINKING} if body.get("thinking") == _NO_THINKING else None
            return {"messages": self._messages(), **settings, BOOKKEEPING: not_thinking}
        for server in body.get("mcp_servers", ()):
            self.check_tool_server(server["url"])
        container = body.get("container", {})
        self.earlier_turns("container", container if isinstance(container, str) else container.get("id"))
        headers = {name: self.http.headers[name] for name in _HEADERS if name in self.http.headers}
        return self.keep_whole(settings, headers=headers)

    def _with_thread(self, body: Json) -> Json:
        """Add the thread's earlier turns to the request. The SDK's tool runner uses a thread by default."""
        thread = self._thread
        if thread is None or thread["type"] == "create":
            return body
        [earlier] = self.earlier_turns("thread", thread["previous_message_id"])
        return {**earlier, **body, "messages": [*earlier["messages"], *body["messages"]]}

    def _messages(self) -> list[Json]:
        prompt = anthropic.read_prompt(self.body)
        for message in prompt:
            self._check_documents(message)
            message.parts = _without_tool_loading(message.parts)
        messages = self.chat_messages(prompt)
        # Other models would start a new reply, where the agent expects the rest of this one.
        if messages and messages[-1]["role"] == "assistant":
            raise self.cannot("a prefilled reply (a last message from the assistant)")
        return messages

    def _check_documents(self, message: Message) -> None:
        for part in message.all_parts():
            if part.source and part.source.get("type") == "document":
                if (part.source.get("citations") or {}).get("enabled"):
                    raise self.cannot("`citations`")
                if isinstance(part, Media) and part.source.get("context"):
                    self.left_out.append("context")

    def _tools(self) -> Json:
        tools = []
        for tool in map(base.without_nulls, self.body.get("tools", ())):
            kind = tool.get("type", "custom")
            if self.native and kind != "custom":
                tools += [function_tool(tool["name"], None, None)] if "name" in tool else []
                continue
            # A search would find nothing, since deferred tools are offered from the start.
            if kind.startswith("tool_search_tool"):
                continue
            if kind == memory_tool.TYPE:
                tool |= {"description": memory_tool.DESCRIPTION, "input_schema": memory_tool.SCHEMA}
            elif kind != "custom":
                raise self.cannot(f"the built-in tool `{kind}`")
            self.check_fields(tool, (*_TOOL_FIELDS, "defer_loading"))
            tools.append(function_tool(tool["name"], tool.get("description"), tool["input_schema"]))
        choice = self.body.get("tool_choice")
        if not (tools and choice):
            return {"tools": tools or None}
        return {
            "tools": tools,
            "tool_choice": _CHOICES.get(choice["type"]) or base.forced_tool(choice["name"]),
            "parallel_tool_calls": False if choice.get("disable_parallel_tool_use") else None,
        }

    def respond(self, reply: Json) -> Response:
        if NATIVE in reply:
            self._see_native_reply(events_in(reply[NATIVE].encode()))
            return base.as_it_came(reply[NATIVE])
        choice, usage = reply["choices"][0], reply["usage"]
        text, calls = base.text_and_calls(choice)
        blocks: list[Json] = [{"type": "text", "text": text}] if text or not calls else []
        for call in calls:
            blocks.append({"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments})
        stop_reason = "tool_use" if calls else "end_turn"
        if choice["message"].get("refusal"):
            stop_reason = "refusal"
        message = {
            "id": reply["id"].replace("chatcmpl-", "msg_"),
            "type": "message",
            "role": "assistant",
            "model": reply["model"],
            "content": blocks,
            "stop_reason": _FINISH_REASONS.get(choice["finish_reason"], stop_reason),
            "stop_sequence": None,
            "usage": {"input_tokens": usage["prompt_tokens"], "output_tokens": usage["completion_tokens"]},
        }
        self._keep_thread(message["id"], blocks)
        return (
            base.as_events(_events(message), named=True) if self.body.get("stream") else base.as_json(message)
        )

    def _see_native_reply(self, events: list[Json]) -> None:
        states = [event.get("message") or event.get("delta") or event for event in events]
        if container := last_value(states, "container"):
            self.conversations[container["id"]] = []
        if self._thread:
            blocks = anthropic.reply_blocks(events)
            for block in blocks:
                if isinstance(block.get("input"), str):
                    block["input"] = ToolCall(None, block["name"], block["input"]).argument_object
            self._keep_thread(last_value(states, "id"), blocks)

    def _keep_thread(self, reply_id: str, blocks: list[Json]) -> None:
        if self._thread:
            kept = {name: self.body[name] for name in _KEPT_BY_THREAD if name in self.body}
            kept["messages"] = [*kept["messages"], {"role": "assistant", "content": blocks}]
            self.conversations[reply_id] = [kept]


def _without_tool_loading(parts: list[Part]) -> list[Part]:
    """Deferred tools are offered from the start, so the blocks that find and load them can go."""
    kept: list[Part] = []
    for part in parts:
        block = part.source or {}
        is_search = block.get("type") == "server_tool_use" and block["name"].startswith("tool_search_tool")
        if isinstance(part, ToolResult):
            part.parts = _without_tool_loading(part.parts)
        if block.get("type") == "tool_reference":
            kept.append(TextPart(f"The tool {block['tool_name']} is now available."))
        elif not is_search and block.get("type") not in ("tool_search_tool_result", "tool_addition"):
            kept.append(part)
    return kept


def _events(message: Json) -> Iterator[Json]:
    usage = message["usage"]
    start: Json = {**message, "content": [], "stop_reason": None, "usage": {**usage, "output_tokens": 0}}
    yield {"type": "message_start", "message": start}
    for index, block in enumerate(message["content"]):
        if block["type"] == "text":
            empty, delta = {**block, "text": ""}, {"type": "text_delta", "text": block["text"]}
        else:
            empty = {**block, "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
        yield {"type": "content_block_start", "index": index, "content_block": empty}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    ending = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": ending, "usage": usage}
    yield {"type": "message_stop"}
