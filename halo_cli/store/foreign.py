"""Find the prompt, the reply and the tools in a model call's span, whichever tool wrote it.

This module knows where OpenInference, OpenLLMetry, Langfuse and Vercel's AI SDK put them.
`foreign_messages` reads what it finds there.
"""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

from halo_cli.store.foreign_messages import first_of, is_tool_definition, read_prompt, read_reply
from halo_cli.store.unreadable import KEPT_BY_PROVIDER, MALFORMED_CALL, NO_FILE, NO_TEXT, PARTIAL, Unreadable
from halo_plugin.language.text import parsed
from halo_plugin.language.values import texts_of
from halo_plugin.messages import MALFORMED, Media, Message
from halo_plugin.messages.apis.common import listed
from halo_plugin.messages.chat_form import (
    NoChatForm,
    function_tool,
    results_after_calls,
    to_chat,
    with_call_ids,
)
from halo_plugin.messages.model import Json

# Where each may be, the most exact first. Some are prefixes, as in `llm.input_messages.0.message.role`.
_PROMPTS = (
    "gen_ai.input.messages",
    "ai.prompt.messages",
    "langfuse.observation.input",
    "llm.input_messages",
    "gen_ai.prompt",
    "input.value",
    "llm.prompts",
)
_REPLIES = (
    "gen_ai.output.messages",
    "langfuse.observation.output",
    "llm.output_messages",
    "gen_ai.completion",
    "ai.response.text",
    "ai.response.toolCalls",
    "output.value",
)
_TOOLS = ("gen_ai.tool.definitions", "ai.prompt.tools", "llm.tools", "llm.request.functions")
_PARAMETERS = (
    "llm.invocation_parameters",
    "langfuse.observation.model.parameters",
    "model_request_parameters",
)
# In OpenInference's keys, these words only repeat the name of the list.
_FILLER_WORDS = ("message", "message_content", "tool_call", "tool")


def prompt_in(spans: Sequence[Json]) -> list[Message]:
    """Read a call's prompt from the attributes of its spans, the innermost first. Raises Unreadable."""
    found = [parsed(value) for value in _values(spans, _PROMPTS)]
    problems = []
    # A prompt that was joined into one text has lost its tool calls, so any other form comes first.
    for given in sorted(found, key=lambda given: isinstance(given, str)):
        try:
            return _with_instructions(read_prompt(given), spans)
        except Unreadable as problem:
            problems.append(problem)
        except MALFORMED:
            problems.append(Unreadable(MALFORMED_CALL))
    raise problems[0] if problems else Unreadable(NO_TEXT)


def reply_in(spans: Sequence[Json]) -> list[Message]:
    """Read a call's reply. It is empty if none was kept."""
    # OpenLIT writes "None" for a reply that only calls tools.
    for given in sorted(_values(spans, _REPLIES), key=lambda given: given == "None"):
        with contextlib.suppress(*MALFORMED):
            return read_reply(given)
    return []


def chat_request(prompt: list[Message], reply: list[Message], spans: Sequence[Json]) -> Json:
    """Write a call as a chat request in OpenAI's form, with its tools and settings. Raises Unreadable."""
    parameters = _parameters(spans)
    if parameters.get("previous_response_id") or parameters.get("conversation"):
        raise Unreadable(KEPT_BY_PROVIDER)
    for message in prompt:
        # Langfuse and OpenInference put a note in place of a file's data.
        files = [part for part in message.all_parts() if isinstance(part, Media)]
        if not all(str(file.url).startswith(("data:", "http")) for file in files):
            raise Unreadable(NO_FILE)
    try:
        request = {
            "messages": results_after_calls(to_chat(with_call_ids(prompt), is_recorded=True)),
            **_settings(parameters, spans),
        }
    except ValueError:
        raise Unreadable(PARTIAL) from None
    except NoChatForm as part:
        raise Unreadable(f"with {part}, which HALO cannot send") from None
    tools: dict[str, Json] = {}
    for tool in _tools(parameters, spans):
        tools.setdefault(tool["function"]["name"], tool)
    # Some providers refuse the result of a tool that is not declared.
    for message in (*prompt, *reply):
        for call in message.tool_calls:
            tools.setdefault(call.name, function_tool(call.name, None, None))
    return request | {"tools": list(tools.values())} if tools else request


def text_of_records(stored: str) -> str | None:
    """Read `gen_ai.memory.records`: '[{"id": "1", "content": "Bees"}]' gives the text Bees."""
    records = parsed(stored)
    if not isinstance(records, list):
        return None
    contents = [record.get("content") if isinstance(record, dict) else record for record in records]
    return "\n".join(texts_of(contents))


def _values(spans: Sequence[Json], keys: Sequence[str]) -> Iterator[Any]:
    for attributes in spans:
        for key in keys:
            value = attributes.get(key) or _numbered(attributes, key)
            if value and value not in ("null", "[]", "__REDACTED__"):
                # This list holds the one text of a completion.
                yield listed(parsed(value))[0] if key == "llm.prompts" else value


def _numbered(attributes: Json, prefix: str) -> list[Any]:
    """Rebuild a list: {"PREFIX.0.message.role": "user"} gives [{"role": "user"}]. None marks a lost start."""
    tree: Json = {}
    for key, value in attributes.items():
        steps = key.removeprefix(f"{prefix}.").split(".")
        if key.startswith(f"{prefix}.") and steps[0].isdecimal():
            holder = tree
            for step in steps[:-1]:
                if step not in _FILLER_WORDS:
                    if not isinstance(holder.get(step), dict):
                        holder[step] = {}
                    holder = holder[step]
            holder[steps[-1]] = value
    # An SDK drops a span's first attributes if it has too many. Some tools keep number 0 for instructions.
    lost = [None] if tree and min(map(int, tree)) > 1 else []
    return [*lost, *_with_lists(tree)]


def _with_lists(tree: Any) -> Any:
    if not isinstance(tree, dict):
        return tree
    if all(map(str.isdecimal, tree)):
        return [_with_lists(tree[key]) for key in sorted(tree, key=int)]
    return {key: _with_lists(value) for key, value in tree.items()}


def _parameters(spans: Sequence[Json]) -> Json:
    """The request's fields beside its messages, from every place that holds some."""
    parameters: Json = {}
    for value in map(parsed, _values(spans, (*_PARAMETERS, *_PROMPTS))):
        if isinstance(value, dict):
            # Google's SDK has its settings and tools in `config`.
            config = value.get("config")
            parameters = (config if isinstance(config, dict) else {}) | value | parameters
        # Langfuse's handler for LangChain adds each tool to the prompt, as a message.
        if tools := [row["content"] for row in listed(value) if is_tool_definition(row)]:
            parameters["tools"] = tools
    return parameters


def _with_instructions(messages: list[Message], spans: Sequence[Json]) -> list[Message]:
    """Put first the instructions that the span has apart from its messages, unless they hold them too."""
    given = next(_values(spans, ["gen_ai.system_instructions"]), None)
    content = parsed(given) or _parameters(spans).get("instructions")
    if not content:
        return messages
    [instructions] = read_prompt([{"role": "system", "content": content}])
    return messages if instructions.text == messages[0].text else [instructions, *messages]


def _settings(parameters: Json, spans: Sequence[Json]) -> Json:
    settings: Json = {}
    for name in ("temperature", "top_p", "max_tokens"):
        value = parsed(spans[0].get(f"gen_ai.request.{name}", parameters.get(name)))
        # Some tools write -1 for a setting that was not given.
        if isinstance(value, int | float) and value >= 0:
            settings[name] = value
    stop = parsed(spans[0].get("gen_ai.request.stop_sequences", parameters.get("stop")))
    return settings | {"stop": stop} if stop and isinstance(stop, list) else settings


def _tools(parameters: Json, spans: Sequence[Json]) -> Iterator[Json]:
    """Declare each function that was offered. A provider's own tool, such as its web search, has no name."""
    # The last two are Pydantic AI's.
    places = [*_values(spans, _TOOLS), *map(parameters.get, ("tools", "function_tools", "output_tools"))]
    for given in [tool for place in places for tool in listed(parsed(place))]:
        tool = parsed(given)
        tool = parsed(tool.get("json_schema", tool))
        for function in first_of(tool, "function_declarations", "functionDeclarations") or [
            tool.get("function", tool)
        ]:
            schema = first_of(function, "parameters", "inputSchema", "input_schema", "parameters_json_schema")
            if "name" in function:
                yield function_tool(function["name"], function.get("description"), parsed(schema))
