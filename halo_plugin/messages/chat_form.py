"""Write messages in OpenAI's chat form, in which HALO sends every request to a model.

Cache keys are made of this form, so what it gives for a message must not change.
"""

from dataclasses import replace

from halo_plugin.messages.apis.common import as_text
from halo_plugin.messages.model import (
    Json,
    Media,
    Message,
    Part,
    Reasoning,
    TextPart,
    ToolCall,
    ToolResult,
    Unknown,
    without_nulls,
)

_SOUNDS = {"audio/wav": "wav", "audio/x-wav": "wav", "audio/mp3": "mp3", "audio/mpeg": "mp3"}
# Where several results share a message, this key of an image names the call that returned it. A cut of one
# tool needs that. It is no part of OpenAI's form, so `without_tool_marks` takes it out before a call is sent.
FROM_TOOL_CALL = "halo_tool_call_id"


class NoChatForm(Exception):
    """A part cannot be written in the chat form. The message names it, as in "the `fileData` part"."""


def to_chat(messages: list[Message], *, is_recorded: bool = False) -> list[Json]:
    """Write messages, without their reasoning. Raises NoChatForm.

    In a recorded call each text part stays a paragraph, which tells a document from the question beside it.

    >>> to_chat([Message("user", [TextPart("Hello"), TextPart("there")])])
    [{'role': 'user', 'content': 'Hello\\nthere'}]
    """
    between_parts = "\n\n" if is_recorded else "\n"
    return [written for message in messages for written in _chat_messages(message, between_parts)]


def _chat_messages(message: Message, between_parts: str) -> list[Json]:
    results, calls = [], []
    content: list[Json] = []
    has_several_results = sum(isinstance(part, ToolResult) for part in message.parts) > 1
    for part in message.parts:
        if isinstance(part, ToolResult):
            texts = ["Error:"] if part.is_error else []
            texts += [inner.text for inner in part.parts if isinstance(inner, TextPart)]
            results.append({"role": "tool", "tool_call_id": part.call_id, "content": "\n".join(texts)})
            # A tool message holds only text, so a result's images follow it in a user's message.
            mark = {FROM_TOOL_CALL: part.call_id} if has_several_results else {}
            content += [
                _content_part(inner) | mark for inner in part.parts if not isinstance(inner, TextPart)
            ]
        elif isinstance(part, ToolCall):
            calls.append(_function_call(part))
        elif not isinstance(part, Reasoning):
            content.append(_content_part(part))
    if not (calls or content):
        return results
    written: Json = {"role": "user" if message.role == "tool" else message.role, "content": content or None}
    # Plain text is the form that every server takes.
    if content and all("text" in part for part in content):
        written["content"] = between_parts.join(part["text"] for part in content)
    if calls:
        written["tool_calls"] = calls
    return [*results, written]


def without_tool_marks(request: Json) -> Json:
    """The request as a provider gets it, and as its cache key is made."""
    if "messages" not in request:
        return request
    messages = []
    for message in request["messages"]:
        if isinstance(message.get("content"), list):
            content = [
                {key: part[key] for key in part if key != FROM_TOOL_CALL} for part in message["content"]
            ]
            message = {**message, "content": content}
        messages.append(message)
    return {**request, "messages": messages}


def _function_call(call: ToolCall) -> Json:
    """A tool that takes free text becomes a function of one argument, which every model can call."""
    arguments = as_text({"input": call.arguments} if call.free_text else call.arguments)
    return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments}}


def _content_part(part: Part) -> Json:
    match part:
        case TextPart(text):
            return {"type": "text", "text": text}
        case Media(modality, None):
            raise NoChatForm(f"the {modality} whose data was not kept")
        case Media("image", url, _, detail):
            return {"type": "image_url", "image_url": {"url": url} | ({"detail": detail} if detail else {})}
        case Media("audio", str(url)):
            media_type, _, data = url.removeprefix("data:").partition(";base64,")
            if media_type not in _SOUNDS:
                raise NoChatForm(f"the `{media_type}` part")
            return {"type": "input_audio", "input_audio": {"data": data, "format": _SOUNDS[media_type]}}
        case Media("document", url, name):
            return {"type": "file", "file": {"filename": name or "document.pdf", "file_data": url}}
        case Unknown(kind, fault):
            raise NoChatForm(f"the `{kind}` part {fault}".strip())
    raise NoChatForm(f"a {type(part).__name__} part in this place")


def results_after_calls(chat: list[Json]) -> list[Json]:
    """Move tools' results before any user's message that parts them from their calls, as chat demands."""
    ordered: list[Json] = []
    for message in chat:
        position = len(ordered)
        if message["role"] == "tool":
            while position and ordered[position - 1]["role"] not in ("assistant", "tool"):
                position -= 1
        ordered.insert(position, message)
    return ordered


def with_call_ids(messages: list[Message]) -> list[Message]:
    """Give ids to tool calls and results, for APIs and recordings that pair them by name and order.

    Raises ValueError if a result follows no call.
    """
    count = 0
    unanswered: list[ToolCall] = []
    paired = []
    for message in messages:
        parts: list[Part] = []
        for part in message.parts:
            if isinstance(part, ToolCall):
                count += 1
                part = replace(part, id=part.id or f"call{count:05}")
                unanswered.append(part)
            elif isinstance(part, ToolResult):
                calls = [call for call in unanswered if part.name in (call.name, None)]
                if not calls:
                    raise ValueError(f'the result of "{part.name or "a tool"}" follows no call of it')
                call = next((call for call in calls if call.id == part.call_id), calls[0])
                unanswered.remove(call)
                part = replace(part, call_id=call.id)
            parts.append(part)
        paired.append(replace(message, parts=parts))
    return paired


def function_tool(
    name: str, description: str | None, schema: Json | None, strict: bool | None = None
) -> Json:
    """Declare a tool, for the `tools` of a chat request."""
    parameters = schema or {"type": "object", "properties": {}}
    function = {"name": name, "description": description, "parameters": parameters, "strict": strict}
    return {"type": "function", "function": without_nulls(function)}
