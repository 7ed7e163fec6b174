"""OpenAI's chat completions, Responses and completions."""

from typing import Any

from halo_plugin.tracking.models import Message, Reply, part_of, text_in


def prompt_of(body: dict[str, Any]) -> list[Message]:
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


def reply_of(body: Any) -> Reply:
    usage, choices = part_of(body, "usage"), part_of(body, "choices") or ()
    found = [part_of(each, "message") or {"content": part_of(each, "text")} for each in choices]
    messages = [_message(each) for each in (*found, *(part_of(body, "output") or ()))]
    return Reply(
        [message for message in messages if message.text or message.tool_calls],
        part_of(body, "model"),
        part_of(usage, "prompt_tokens") or part_of(usage, "input_tokens"),
        part_of(usage, "completion_tokens") or part_of(usage, "output_tokens"),
    )


def streamed_reply(events: list[Any]) -> Reply:
    if events and (response := part_of(events[-1], "response")):
        return reply_of(response)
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
    return reply_of(body)
