"""The tools of an OpenAI Responses request as plain functions, which is the one kind that all models take."""

import json
from dataclasses import dataclass, replace

from halo_cli.backbone.completions import without
from halo_cli.backbone.dialects import base
from halo_cli.backbone.dialects.base import Dialect, Json
from halo_cli.base.files import digest
from halo_plugin.messages import Part, TextPart, ToolCall, ToolResult
from halo_plugin.messages.apis.openai_responses import TOOL_SEARCH
from halo_plugin.messages.chat_form import function_tool

_LONGEST_NAME = 64
# The namespace that a tool is in if it names none.
_DEFAULT_NAMESPACE = "functions"
_TEXT_INPUT = {"type": "object", "properties": {"input": {"type": "string"}}, "required": ["input"]}


@dataclass(frozen=True)
class _Original:
    """A tool as the agent declared it."""

    kind: str
    name: str
    namespace: str | None = None


class Toolbox:
    """Collects a request's tools, and gives each call back in the form of the tool that it calls."""

    def __init__(self, dialect: Dialect) -> None:
        self._dialect = dialect
        self._functions: dict[str, Json] = {}
        self._originals: dict[str, _Original] = {}
        self._web_search: Json | None = None
        # The tools that the provider runs itself, in the chat form.
        self._hosted: list[Json] = []

    def add(self, tools: list[Json], namespace: str | None = None) -> None:
        for tool in tools:
            kind = tool["type"]
            if kind == "namespace":
                self.add(tool["tools"], tool["name"])
            elif kind == "function":
                original = _Original(kind, tool["name"], namespace)
                self._add(original, tool.get("description"), tool.get("parameters"), tool.get("strict"))
            elif kind == "custom":
                self._add(_Original(kind, tool["name"], namespace), _describe_custom(tool), _TEXT_INPUT)
            elif kind == TOOL_SEARCH and tool.get("execution") == "client":
                self._add(_Original(kind, TOOL_SEARCH), tool.get("description"), tool.get("parameters"))
            elif kind == TOOL_SEARCH:
                pass  # There is nothing to search for, since deferred tools are offered from the start.
            elif kind.startswith("web_search"):
                self._web_search = tool
            else:
                self._add_hosted(tool)

    def _add_hosted(self, tool: Json) -> None:
        """Keep a tool whose whole effect is on the reply's text, if the backbone can run it."""
        kind = tool["type"]
        # A container that is named by its id is one of daily use, which a trial must not change.
        runs_in_new_container = kind == "code_interpreter" and isinstance(tool.get("container"), dict)
        only_reads = kind == "file_search" or kind.startswith("web_search")
        if not (self._dialect.is_backbones_api and (only_reads or runs_in_new_container)):
            raise self._dialect.cannot(f"the built-in tool `{kind}`")
        self._hosted.append({"type": kind, kind: without("type", tool)})

    def _add(
        self, original: _Original, description: str | None, schema: Json | None, strict: bool | None = None
    ) -> None:
        name = _flat_name(original.name, original.namespace)
        if self._originals.setdefault(name, original) != original:
            raise self._dialect.cannot(f"two tools that are both called `{name}`")
        self._functions[name] = function_tool(name, description, schema, strict)

    def request_fields(self, choice: str | Json | None, parallel: bool | None) -> Json:
        """Return the fields of the chat request that are about tools."""
        # Coding agents offer a search with every call. A call with no function is made for the search.
        if self._web_search and self._functions:
            self._dialect.left_out.append(self._web_search["type"])
        elif self._web_search:
            self._add_hosted(self._web_search)
        functions = self._functions
        if isinstance(choice, dict):
            if choice["type"] == "allowed_tools":
                allowed = {_name_of(tool) for tool in choice["tools"] if "name" in tool}
                functions = {name: function for name, function in functions.items() if name in allowed}
                choice = choice["mode"]
            elif choice["type"] in ("function", "custom"):
                choice = base.forced_tool(_name_of(choice))
            else:
                raise self._dialect.cannot(f"a `tool_choice` of type `{choice['type']}`")
        tools = [*functions.values(), *self._hosted]
        return {"tools": tools, "tool_choice": choice, "parallel_tool_calls": parallel} if tools else {}

    def item_for(self, call: Json) -> Json:
        """Turn the backbone's call of a function into an output item."""
        function = call["function"]
        original = self._originals.get(function["name"], _Original("function", function["name"]))
        item: Json = {"id": f"fc_{call['id']}", "call_id": call["id"]}
        if original.kind == TOOL_SEARCH:
            arguments = base.arguments_of(call)
            return {**item, "type": "tool_search_call", "execution": "client", "arguments": arguments}
        item |= base.without_nulls({"name": original.name, "namespace": original.namespace})
        if original.kind == "custom":
            text = base.arguments_of(call).get("input")
            text = text if isinstance(text, str) else function["arguments"]
            return {**item, "type": "custom_tool_call", "id": f"ctc_{call['id']}", "input": text}
        return {**item, "type": "function_call", "arguments": function["arguments"]}


def as_plain_function(part: Part) -> Part:
    """Write an earlier call or a search's result with the names that the backbone knows the tools by."""
    if isinstance(part, ToolCall):
        return replace(part, name=_flat_name(part.name, part.namespace))
    if isinstance(part, ToolResult) and part.source and part.source["type"] == "tool_search_output":
        return replace(part, parts=[TextPart(_describe_found(part.source["tools"]))])
    return part


def _describe_found(tools: list[Json]) -> str:
    """Write the result of a tool search. The tools themselves are added to the request."""
    names = []
    for tool in tools:
        if tool["type"] == "namespace":
            names += [_flat_name(inner["name"], tool["name"]) for inner in tool["tools"]]
        else:
            names.append(tool.get("name") or tool["type"])
    return json.dumps({"tools_now_available": names})


def _name_of(item: Json) -> str:
    return _flat_name(item["name"], item.get("namespace"))


def _flat_name(name: str, namespace: str | None) -> str:
    if namespace in (None, _DEFAULT_NAMESPACE):
        return name
    joined = f"{namespace}__{name}"
    return joined if len(joined) <= _LONGEST_NAME else f"{digest(joined)[:8]}_{joined[9 - _LONGEST_NAME :]}"


def _describe_custom(tool: Json) -> str:
    """Describe a tool that takes free text. The backbone reads its grammar, but is not held to it."""
    lines = [tool.get("description"), "Put the whole text for this tool in `input`."]
    form = tool.get("format") or {}
    if form.get("type") == "grammar":
        lines.append(f"The text must match this {form['syntax']} grammar:\n{form['definition']}")
    return "\n\n".join(filter(None, lines))
