"""Anthropic's Messages."""

from typing import Any, ClassVar

from halo_cli.backbone.completions import NATIVE, Json
from halo_cli.backbone.native.base import NativeApi, Path
from halo_cli.backbone.native.messages import is_plain_text
from halo_cli.backbone.reasoning import ITEMS
from halo_plugin.messages import Message
from halo_plugin.messages.apis import anthropic, common
from halo_plugin.messages.model import without_nulls

# The API demands a limit, and thinking counts against it.
_USUAL_LIMIT = 16_000


class AnthropicApi(NativeApi):
    name = "anthropic"
    blocks = anthropic
    version = "v1"
    key_header = "x-api-key"
    system_path = ("system",)
    turns_field = "messages"
    blocks_field = "content"
    roles: ClassVar = {"user": "user", "assistant": "assistant"}
    endings: ClassVar = {
        **dict.fromkeys(("end_turn", "stop_sequence", "tool_use", "pause_turn", "compaction"), "stop"),
        **dict.fromkeys(("max_tokens", "model_context_window_exceeded"), "length"),
    }

    def route(self, request: Json) -> tuple[str, dict[str, str]]:
        return "/messages", {"anthropic-version": "2023-06-01", **request.get(NATIVE, {}).get("headers", {})}

    def to_body(self, request: Json) -> Json:
        body = {"model": request["model"], "max_tokens": _USUAL_LIMIT} | super().to_body(request)
        if "tool_choice" in body:
            # `parallel_tool_calls` alone gives a choice with no type.
            body["tool_choice"] = {"type": "auto", **body["tool_choice"]}
        return body

    def write_content(self, turn: Message) -> str | list[Json]:
        if is_plain_text(turn.parts):
            return turn.text
        return super().write_content(turn)

    def write_setting(self, name: str, value: Any) -> dict[Path, Any]:
        match name, value:
            case "seed" | "n", _:
                return {}
            case "stop", _:
                return {("stop_sequences",): common.listed(value) or None}
            case "reasoning_effort", "none":
                return {("thinking",): {"type": "disabled"}}
            case "reasoning_effort", _:
                return {("output_config", "effort"): "low" if value == "minimal" else value}
            case "response_format", {"json_schema": {"schema": schema}}:
                return {("output_config", "format"): {"type": "json_schema", "schema": schema}}
            case "response_format", {"type": kind}:
                raise ValueError(f"response_format {kind} is not supported")
            case "tool_choice", {"function": {"name": tool}}:
                return {("tool_choice", "type"): "tool", ("tool_choice", "name"): tool}
            case "tool_choice", str():
                return {
                    ("tool_choice", "type"): value.replace("required", "any"),
                    ("tool_choice", "name"): None,
                }
            case "parallel_tool_calls", _:
                return {("tool_choice", "disable_parallel_tool_use"): True if value is False else None}
        return super().write_setting(name, value)

    def write_tools(self, functions: list[Json]) -> list[Json]:
        tools = []
        for function in functions:
            schema = {"type": "object", **(function.get("parameters") or {})}
            tool = {
                "name": function["name"],
                "description": function.get("description"),
                "input_schema": schema,
            }
            tools.append(without_nulls(tool))
        return tools

    def drop_tools(self, tools: Any, names: set[str]) -> list[Json]:
        return [tool for tool in tools if tool.get("name") not in names]

    def to_completion(self, events: list[Json]) -> Json:
        completion = super().to_completion(events)
        if thoughts := [block for block in anthropic.reply_blocks(events) if "thinking" in block["type"]]:
            completion["choices"][0]["message"][ITEMS] = thoughts
        return completion
