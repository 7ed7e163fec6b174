"""LangChain's chains, chat models, tools and retrievers."""

import itertools
from collections.abc import Mapping
from typing import Any

from halo_plugin.language import span_names as names
from halo_plugin.language.values import texts_of, with_fields
from halo_plugin.messages import Message, Reply, TokenUsage, ToolCall
from halo_plugin.messages.apis import openai_chat
from halo_plugin.messages.routes import Request
from halo_plugin.spans.scope import Scope
from halo_plugin.tracking import texts
from halo_plugin.tracking.intercepted import InterceptedCall, watch, watch_methods
from halo_plugin.tracking.memory import OutermostMemoryCall
from halo_plugin.tracking.models import ModelCallHook
from halo_plugin.tracking.observer import Observer
from halo_plugin.tracking.turns import TurnCall

_ROLES = {"human": "user", "ai": "assistant", "AIMessageChunk": "assistant"}
# A message has its tool calls in `tool_calls`. Some providers' blocks in its content repeat them.
_REPEATED_CALLS = ("tool_use", "tool_call", "tool_call_chunk", "function_call", "custom_tool_call")
_INVOCATIONS = ("invoke", "ainvoke", "stream", "astream")


class Chain(TurnCall):
    family = "langchain"
    keeps_elements = True

    @classmethod
    def applies(cls, scope: Scope, subject: Any) -> bool:
        return scope.turn is None or scope.turn.over

    def enter(self) -> None:
        chain = self.call.instance
        given = self.call.get(self.call.positional[0])
        span = self.begin(getattr(chain, "name", None) or type(chain).__name__, given, self.configurable())
        span.attributes[names.NODES] = tuple(step.get_name() for step in getattr(chain, "steps", ()))

    def leave(self, result: Any) -> Any:
        self.record(self.spans[0], names.RESULT, result)
        return super().leave(result)


class ChatModel(ModelCallHook):
    family = "langchain.chat"

    def enter(self) -> None:
        model = self.call.instance
        messages = self.call.get("messages")
        if messages is None:
            messages = _input_as_messages(model, self.call.get("input"))
        fields = vars(model)
        name = self.call.kwargs.get("model") or fields.get("model_name") or fields.get("model")
        name = name or fields.get("model_id")
        base_url = getattr(fields.get("root_client"), "base_url", None)
        request = Request(
            operation="chat",
            provider=type(model).__module__.partition(".")[0].removeprefix("langchain_"),
            model=name if isinstance(name, str) else None,
            messages=list(map(_message, messages)),
            host=getattr(base_url, "host", None),
        )
        self.record_request(request)

    def leave(self, result: Any) -> Any:
        if not isinstance(result, list):
            messages = [generation.message for generation in result.generations]
        elif self.call.method.endswith("_events"):
            messages = list(filter(None, [getattr(self.call.get("stream"), "output_message", None)]))
        else:
            # Adding a stream's chunks joins them into one message.
            messages = [result[0] + result[1:]] if len(result) > 1 else result
        reply = Reply(list(map(_message, messages)))
        if messages:
            # With several choices, each carries the usage of the whole call.
            reply.usage = _usage(getattr(messages[0], "usage_metadata", None) or {})
            metadata = messages[0].response_metadata
            reply.model = metadata.get("model_name") or metadata.get("model")
        self.record_reply(reply)
        return result


def _input_as_messages(model: Any, given: Any) -> Any:
    """Private API: convert a text, a prompt or a list of pairs to messages, as the model will."""
    return model._convert_input(given).to_messages()


def _generating_methods(model: type) -> list[str]:
    """Private API: every call of a chat model passes through one of these methods."""
    newer = [name for name in ("_iter_v2_events", "_aiter_v2_events") if hasattr(model, name)]
    return ["_generate_with_cache", "_agenerate_with_cache", "stream", "astream", *newer]


def _message(message: Any) -> Message:
    fields = vars(message)
    role = fields.get("role") or _ROLES.get(message.type, message.type)
    read = openai_chat.read_message(
        {"role": role, "content": message.content, "tool_call_id": fields.get("tool_call_id")}
    )
    read.parts = [part for part in read.parts if getattr(part, "kind", None) not in _REPEATED_CALLS]
    for call in fields.get("tool_calls") or ():
        read.parts.append(ToolCall(call.get("id"), call["name"], call["args"]))
    return read


def _usage(counts: dict[str, Any]) -> TokenUsage:
    read_details = counts.get("input_token_details") or {}
    return TokenUsage(
        input_tokens=counts.get("input_tokens"),
        output_tokens=counts.get("output_tokens"),
        cache_read_tokens=read_details.get("cache_read"),
        cache_write_tokens=read_details.get("cache_creation"),
        reasoning_tokens=(counts.get("output_token_details") or {}).get("reasoning"),
    )


class Tool(InterceptedCall):
    family = "langchain.tool"
    outermost_only = True  # A tool that calls a tool gives the model one result.

    def enter(self) -> None:
        tool = self.call.instance
        span = self.start(f"execute_tool {tool.name}", "execute_tool")
        span.attributes["gen_ai.tool.name"] = tool.name
        if self.keeps_text:
            self.record(span, names.REQUEST, _chosen_arguments(tool, self.call.get("tool_input")))
        self.enclose(span)

    def leave(self, result: Any) -> Any:
        [span] = self.spans
        self.record(span, names.RESULT, result)
        if getattr(result, "type", None) == "tool" and result.status == "error":
            span.set_error()
        site = self.site(self.family, "A->S", self.call.instance.name)
        contents = _contents(result)
        crossing, handed = self.cross(span, site, contents)
        self.observer.uttered(self.scope.turn, texts.HEARD, texts_of(handed))
        span.end()
        return _with_contents(result, handed) if crossing.cut_by else result


def _chosen_arguments(tool: Any, given: Any) -> Any:
    """The arguments that the model chose, without the state, store or runtime that the graph injects."""
    if not isinstance(given, Mapping):
        return given
    fields = getattr(tool.tool_call_schema, "model_fields", None)
    if fields is None or not tool.args_schema:
        return dict(given)
    return {name: held for name, held in given.items() if name in fields}


def _is_tool_message(value: Any) -> bool:
    return hasattr(value, "tool_call_id") and hasattr(value, "content")


def _is_command(value: Any) -> bool:
    return hasattr(value, "goto") and hasattr(value, "update")


def _is_several_results(value: Any) -> bool:
    return isinstance(value, list) and any(_is_command(part) or _is_tool_message(part) for part in value)


def _contents(result: Any) -> list[Any]:
    """What the model will be shown of a tool's result."""
    if _is_command(result):
        messages = result.update.get("messages") if isinstance(result.update, dict) else None
        return [message.content for message in messages or () if _is_tool_message(message)]
    if _is_several_results(result):
        return [content for element in result for content in _contents(element)]
    return [result.content if _is_tool_message(result) else result]


def _with_contents(result: Any, contents: list[Any]) -> Any:
    """Put `contents` where `_contents` found the old ones. It consumes the list."""
    if _is_command(result):
        if not _contents(result):
            return result
        given = result.update["messages"]
        messages = [_with_contents(old, contents) if _is_tool_message(old) else old for old in given]
        return with_fields(result, {"update": {**result.update, "messages": messages}})
    if _is_several_results(result):
        return [_with_contents(element, contents) for element in result]
    content = contents.pop(0)
    # Providers refuse an empty list of blocks, and accept an empty text.
    return with_fields(result, {"content": content or ""}) if _is_tool_message(result) else content


class Retriever(OutermostMemoryCall):
    family = "langchain.retriever"

    def enter(self) -> None:
        self.place = self.call.instance.name or type(self.call.instance).__name__
        span = self.start(f"retrieval {self.place}", "retrieval")
        self.record(span, names.REQUEST, self.call.get("input"))
        self.enclose_memory(span)

    def leave(self, result: Any) -> Any:
        [span] = self.spans
        self.record(span, names.RESULT, result)
        pages = [document.page_content for document in result]
        handed = self.read(span, self.family, pages, [[page] for page in pages], [])
        if handed is pages:
            return result
        documents = zip(itertools.cycle(result), handed)
        return [with_fields(old, {"page_content": page}) for old, page in documents]


def install(observer: Observer) -> None:
    def watch_models(base: type) -> None:
        watch_methods(observer, ChatModel, base, *_generating_methods(base))

    runnables = "langchain_core.runnables"
    watch(observer, Chain, f"{runnables}.base:RunnableSequence", *_INVOCATIONS, "batch", "abatch")
    watch(observer, Chain, f"{runnables}.base:RunnableParallel", *_INVOCATIONS)
    watch(observer, Chain, f"{runnables}.base:RunnableLambda", *_INVOCATIONS)
    watch(observer, Chain, f"{runnables}.branch:RunnableBranch", *_INVOCATIONS)
    watch(observer, Chain, f"{runnables}.history:RunnableWithMessageHistory", *_INVOCATIONS)
    watch(observer, Chain, "langchain.chains.base:Chain", "invoke", "ainvoke")
    watch(observer, Chain, "langchain_classic.chains.base:Chain", "invoke", "ainvoke")
    watch(observer, Tool, "langchain_core.tools.base:BaseTool", "run", "arun")
    watch(observer, Retriever, "langchain_core.retrievers:BaseRetriever", "invoke", "ainvoke")
    observer.patches.when_imported("langchain_core.language_models.chat_models:BaseChatModel", watch_models)
