"""What the dialects share."""

import json
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from halo_cli.backbone.faults import ModelError

Json = dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Request:
    method: str
    path: str
    query: Mapping[str, str]
    headers: Mapping[str, str]
    body: bytes
    client_connected: Callable[[], bool]


@dataclass(frozen=True)
class Response:
    status: int
    body: bytes
    content_type: str = "application/json"


class Untranslatable(Exception):
    """The request cannot be put to the backbone without changing its meaning."""


class Dialect:
    """One call. `request` is its OpenAI form, and `left_out` names the settings that have none."""

    name: ClassVar[str]
    operation: ClassVar[Literal["chat", "embeddings"]] = "chat"

    def __init__(self, http: Request, conversations: dict[str, list[Json]]) -> None:
        self.http = http
        self.conversations = conversations
        self.left_out: list[str] = []
        try:
            self.body = without_nulls(json.loads(http.body))
            self.asked_model = str(self.body.get("model", ""))
            self.request = without_nulls(self.read())
            if self.operation == "chat":
                _check_shape(self.request)
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            fault = f"{error} is missing" if isinstance(error, KeyError) else error
            raise Untranslatable(f"This is not a valid {self.name} request: {fault}.") from None

    def read(self) -> Json:
        raise NotImplementedError

    def respond(self, reply: Json) -> Response:
        raise NotImplementedError

    @classmethod
    def failure(cls, status: int, message: str) -> Response:
        """One body serves all clients: each finds its own fields in it."""
        kind = "api_error" if status >= 500 else "invalid_request_error"
        error = {"type": kind, "code": status, "message": f"HALO: {message}"}
        return Response(status, json.dumps({"type": "error", "error": error}).encode())

    def cannot(self, what: str) -> Untranslatable:
        return Untranslatable(f"The gateway cannot translate {what} ({self.name}) for the backbone.")

    def check_fields(self, fields: Json, known: Collection[str], tuning: Collection[str] = ()) -> None:
        """Refuse what is not `known`. `tuning` is for one maker's models: it is left out with a warning."""
        for name in fields:
            if name in tuning:
                self.left_out.append(name)
            elif name not in known:
                raise self.cannot(f"`{name}`")


class Unknown(Dialect):
    name = "unknown"

    def __init__(self, http: Request, conversations: dict[str, list[Json]]) -> None:
        path = "/".join(part for part in http.path.split("/") if not part.startswith("halo-"))
        raise Untranslatable(
            f"The gateway does not serve {path}. It serves OpenAI chat, Responses and embeddings, "
            "Anthropic Messages, and Gemini generateContent and embedContent."
        )


def _check_shape(request: Json) -> None:
    """What is recorded must be readable later, whatever the backbone makes of it."""
    if not request["messages"]:
        raise ValueError("it has no messages")
    for message in request["messages"]:
        content = message.get("content") or ""
        parts = [*([] if isinstance(content, str) else content), *(message.get("tool_calls") or ())]
        if not isinstance(message["role"], str) or not _are_objects(parts):
            raise ValueError("a message has the wrong form")
    if not _are_objects(request.get("tools", [])):
        raise ValueError("a tool has the wrong form")


def _are_objects(values: list[Any]) -> bool:
    return all(isinstance(value, dict) and isinstance(value.get("function", {}), dict) for value in values)


def without_nulls(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def text_part(text: str) -> Json:
    return {"type": "text", "text": text}


def image_part(url: str, detail: str | None = None) -> Json:
    return {"type": "image_url", "image_url": without_nulls({"url": url, "detail": detail})}


def file_part(data_url: str, name: str = "document.pdf") -> Json:
    return {"type": "file", "file": {"filename": name, "file_data": data_url}}


def tool_call(call_id: str, name: str, arguments: str | Json) -> Json:
    text = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": text}}


def tool(name: str, description: str | None, schema: Json | None, strict: bool | None = None) -> Json:
    parameters = schema or {"type": "object", "properties": {}}
    function = {"name": name, "description": description, "parameters": parameters, "strict": strict}
    return {"type": "function", "function": without_nulls(function)}


def forced_tool(name: str) -> Json:
    return {"type": "function", "function": {"name": name}}


def schema_format(schema: Json) -> Json:
    return {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}}


def messages_of(role: str, parts: list[Json]) -> list[Json]:
    """A turn as chat messages. Its `parts` may include tool calls, and `tool_result`s with their parts."""
    results, calls, content = [], [], []
    for part in parts:
        if part["type"] == "tool_result":
            text = "\n".join(inner["text"] for inner in part["parts"] if "text" in inner)
            results.append({"role": "tool", "tool_call_id": part["id"], "content": text})
            # A tool message holds only text, so a result's images follow it in the user's message.
            content += [inner for inner in part["parts"] if "text" not in inner]
        elif part["type"] == "function":
            calls.append(part)
        else:
            content.append(part)
    if not (calls or content):
        return results
    # Plain text is the form that every server takes.
    plain = all("text" in part for part in content)
    message: Json = {
        "role": role,
        "content": "\n".join(part["text"] for part in content) if plain else content,
    }
    return [
        *results,
        {**message, "content": message["content"] or None, "tool_calls": calls} if calls else message,
    ]


def arguments_of(call: Json) -> Json:
    """A call's arguments, for dialects that carry them as an object."""
    function = call["function"]
    try:
        arguments = json.loads(function["arguments"])
    except ValueError:
        arguments = None
    if not isinstance(arguments, dict):
        raise ModelError(f'The backbone called "{function["name"]}" with arguments that are no JSON object.')
    return arguments


def as_json(body: object) -> Response:
    return Response(200, json.dumps(body).encode())


def as_events(events: Iterable[Json], *, named: bool = False, last: str = "") -> Response:
    """Server-sent events. The reply is already whole, so they all leave at once."""
    lines = [
        (f"event: {event['type']}\n" if named else "") + f"data: {json.dumps(event)}\n\n" for event in events
    ]
    return Response(200, ("".join(lines) + last).encode(), "text/event-stream")
