"""The `openai` client: chat completions, responses, completions and embeddings."""

import contextlib
import functools
import json
from types import ModuleType
from typing import Any

from halo_plugin.gate.driver import CallHandler, follow_stream
from halo_plugin.tracking.intercepted import watch_methods
from halo_plugin.tracking.models import Message, ModelCall, Reply, part_of, text_in
from halo_plugin.tracking.observer import Observer

# Matched at the end of the path, since Azure puts a deployment before it.
_OPERATIONS = {
    "/chat/completions": "chat",
    "/responses": "chat",
    "/completions": "text_completion",
    "/embeddings": "embeddings",
}
_BODY_METHODS = ("iter_bytes", "aiter_bytes", "close", "aclose")


class Request(ModelCall):
    """Every method of the client comes through here, with its body built and before any retry."""

    family = "openai.request"

    def enter(self) -> None:
        options = self.call.get("options")
        found = [operation for end, operation in _OPERATIONS.items() if options.url.endswith(end)]
        self._is_model_call = bool(found) and options.method == "post" and isinstance(options.json_data, dict)
        self._streaming = False
        if self._is_model_call:
            prompt = [] if found[0] == "embeddings" else _prompt(options.json_data)
            self.record_request(
                found[0], "openai", options.json_data.get("model"), prompt, self.call.instance
            )

    def leave(self, result: Any) -> Any:
        if not self._is_model_call:
            return result
        if self._streaming:
            is_raw = bool(result) and isinstance(result[0], bytes)
            self.record_reply(_raw_reply(b"".join(result)) if is_raw else _streamed_reply(result))
        elif _follow_body(result, self) or (self.call.get("stream") and _follow_events(result, self)):
            self._streaming = True
        else:
            self.record_reply(_reply(_body(result)))
        return result


def _follow_events(stream: Any, handler: CallHandler) -> bool:
    """Private API: give `handler` the events of a Stream when it ends. A raw response has none."""
    if not hasattr(stream, "_iterator"):
        return False
    stream._iterator = follow_stream(stream._iterator, lambda: handler)
    return True


def _follow_body(raw: Any, handler: CallHandler) -> bool:
    """Give `handler` the bytes of a raw response that is still open, once the agent has read them.

    `parse`, `json` and `iter_lines` all read through `iter_bytes`, or through `aiter_bytes`.
    """
    response = getattr(raw, "http_response", None)
    if response is None or response.is_closed:
        return False

    def first_use(name: str, *args: Any, **kwargs: Any) -> Any:
        for each in _BODY_METHODS:
            vars(response).pop(each, None)
        if name.endswith("close"):
            list(follow_stream(iter(()), lambda: handler))  # The call ends with its body unread.
            return getattr(response, name)(*args, **kwargs)
        return follow_stream(getattr(response, name)(*args, **kwargs), lambda: handler)

    for name in _BODY_METHODS:
        setattr(response, name, functools.partial(first_use, name))
    return True


def _prompt(body: dict[str, Any]) -> list[Message]:
    given = body.get("messages") or body.get("input") or body.get("prompt") or []
    messages = [_message(each) for each in (given if isinstance(given, list | tuple) else [given])]
    return [Message("system", body["instructions"]), *messages] if body.get("instructions") else messages


def _message(message: Any) -> Message:
    """A chat message, or an item of the Responses API."""
    if isinstance(message, str):
        return Message("user", message)
    kind = part_of(message, "type")
    if kind == "function_call_output":
        return Message("tool", text_in(part_of(message, "output")))
    functions = [part_of(call, "function") for call in part_of(message, "tool_calls") or ()]
    functions += [message] if kind == "function_call" else []
    calls = [(part_of(function, "name"), part_of(function, "arguments")) for function in functions]
    return Message(part_of(message, "role") or "assistant", text_in(part_of(message, "content")), calls)


def _body(result: Any) -> Any:
    """A raw response's body only if it has been read: reading it here would take it from the agent."""
    if not hasattr(result, "http_response"):
        return result
    with contextlib.suppress(ValueError, RuntimeError):
        return json.loads(result.http_response.content)
    return None


def _reply(body: Any) -> Reply:
    usage, choices = part_of(body, "usage"), part_of(body, "choices") or ()
    found = [part_of(each, "message") or {"content": part_of(each, "text")} for each in choices]
    messages = [_message(each) for each in (*found, *(part_of(body, "output") or ()))]
    return Reply(
        [message for message in messages if message.text or message.tool_calls],
        part_of(body, "model"),
        part_of(usage, "prompt_tokens") or part_of(usage, "input_tokens"),
        part_of(usage, "completion_tokens") or part_of(usage, "output_tokens"),
    )


def _raw_reply(data: bytes) -> Reply:
    """Read a JSON body or server-sent events. The agent may have stopped in the middle of either."""
    with contextlib.suppress(ValueError):
        return _reply(json.loads(data))
    events = []
    for line in data.splitlines():
        with contextlib.suppress(ValueError):
            events.append(json.loads(line.removeprefix(b"data:")))
    return _streamed_reply(events)


def _streamed_reply(events: list[Any]) -> Reply:
    if events and (response := part_of(events[-1], "response")):
        return _reply(response)
    choices = [choice for event in events for choice in part_of(event, "choices") or ()]
    text = ""
    functions: dict[int, dict[str, str]] = {}
    for choice in choices:
        if part_of(choice, "index"):
            continue  # Only the first choice is recorded.
        delta = part_of(choice, "delta")
        text += text_in(part_of(delta, "content") or part_of(choice, "text"))
        for call in part_of(delta, "tool_calls") or ():
            function = functions.setdefault(part_of(call, "index"), {"name": "", "arguments": ""})
            for name in function:
                function[name] += part_of(part_of(call, "function"), name) or ""
    message = {"content": text, "tool_calls": [{"function": each} for each in functions.values()]}
    last = events[-1] if events else None
    body = {
        "choices": [{"message": message}],
        "model": part_of(last, "model"),
        "usage": part_of(last, "usage"),
    }
    return _reply(body)


def install(observer: Observer) -> None:
    def watch_clients(module: ModuleType) -> None:
        """Private API: every client inherits `request` from one of these classes."""
        for client in (module.SyncAPIClient, module.AsyncAPIClient):
            watch_methods(observer, Request, client, "request")

    observer.patches.when_imported("openai._base_client", watch_clients)
