"""The base class of the dialects, and helpers that build settings and responses."""

import json
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal

from halo_cli.backbone.completions import BOOKKEEPING, NATIVE, is_json
from halo_cli.backbone.faults import ModelError
from halo_cli.backbone.native import NATIVE_APIS
from halo_cli.base.hosts import origin_of
from halo_plugin.language.text import parsed
from halo_plugin.messages import MALFORMED, Message, Reasoning, ToolCall, Unknown
from halo_plugin.messages.chat_form import NoChatForm, to_chat
from halo_plugin.messages.model import Json as Json
from halo_plugin.messages.model import without_nulls as without_nulls
from halo_plugin.messages.routes import ApiReader, model_of

# Fields that say how an agent gets its reply, and not what the model writes.
_REPLY_DELIVERY = ("background", "webhook_config", "logprobs", "top_logprobs", "responseLogprobs")


# Anthropic's and Gemini's fields for the user's own ids.
_BOOKKEEPING = ("metadata", "labels")


@dataclass(frozen=True)
class Passthrough:
    """The backbone's API, and the servers under the case's `allow:`."""

    api: str | None = None
    allowed: Collection[tuple[str, int | None]] = ()


@dataclass(frozen=True, kw_only=True)
class HttpRequest:
    path: str
    body: bytes
    method: str = "POST"
    query: Mapping[str, str] = field(default_factory=dict)
    headers: Mapping[str, str] = field(default_factory=dict)
    client_connected: Callable[[], bool] = lambda: True
    # True for a request from a recording, whose reply goes to no agent.
    is_recorded: bool = False
    # Names the socket that it came through, for workers that have one token from their template.
    entrance: str = ""


@dataclass(frozen=True)
class Response:
    status: int
    body: bytes
    content_type: str = "application/json"


class Untranslatable(Exception):
    """The request cannot be put to the backbone without changing its meaning."""

    def __init__(self, message: str, what: str | None = None) -> None:
        super().__init__(message)
        # What in a valid request is the cause, such as "the built-in tool `web_search`".
        self.what = what


class UnknownConversation(Untranslatable):
    """The request goes on from a reply that the gateway did not give."""


class Dialect:
    """Translates one call. `request` is its OpenAI form, and `left_out` names settings that have none."""

    name: ClassVar[str]
    operation: ClassVar[Literal["chat", "embeddings"]] = "chat"
    api: ApiReader
    # The `api:` of a backbone that speaks it, if that takes more than a translated request.
    backbone_api: ClassVar[str | None] = None
    # What the API calls a model's reasoning. The gateway writes none, so any in a request is another model's.
    reasoning_name = "thinking"
    # The kinds of unknown parts that a call can do without, each with its name in the warning.
    optional_parts: ClassVar[Mapping[str, str]] = {}

    def __init__(
        self, http: HttpRequest, conversations: dict[str, list[Json]], passthrough: Passthrough
    ) -> None:
        self.http = http
        self._allowed = passthrough.allowed
        self.is_backbones_api = self.backbone_api is not None and self.backbone_api == passthrough.api
        # What passes the request on whole, if the backbone speaks Anthropic's or Gemini's API too.
        self.native = NATIVE_APIS.get(passthrough.api or "") if self.is_backbones_api else None
        self.conversations = conversations
        self.left_out: list[str] = []
        try:
            self.body = without_nulls(json.loads(http.body))
            self.asked_model = model_of(http.path, self.body) or ""
            self.request = without_nulls(self.read())
            if self.operation == "chat":
                check_shape(self.request)
        except NoChatForm as error:
            raise self.cannot(str(error)) from None
        except MALFORMED as error:
            fault = f"{error} is missing" if isinstance(error, KeyError) else error
            raise Untranslatable(f"This is not a valid {self.name} request: {fault}.") from None

    def read(self) -> Json:
        """Translate `self.body` to a request in OpenAI's form."""
        raise NotImplementedError

    def respond(self, reply: Json) -> Response:
        """Translate a reply in OpenAI's form to this dialect."""
        raise NotImplementedError

    def keep_whole(self, settings: Json, **route: object) -> Json:
        """Make the chat form of a request that is passed on. `settings` are those that this form has too."""
        assert self.native
        messages, fields = self.native.read_messages(self.body)
        bookkeeping = {name: fields.pop(name) for name in _BOOKKEEPING if name in fields}
        settings = without_nulls(settings)
        kept = {
            "api": self.native.name,
            "fields": fields,
            "settings": {name: value for name, value in settings.items() if name != "tools"},
            "tools": [tool["function"]["name"] for tool in settings.get("tools", ())],
            # The query may also hold the trial's token.
            "query": {name: self.http.query[name] for name in ("alt", "beta") if name in self.http.query},
            **route,
        }
        return {"messages": messages, **settings, NATIVE: kept, BOOKKEEPING: bookkeeping or None}

    def check_tool_server(self, url: str) -> None:
        """The provider would call this server for the trial, from where no sandbox can stop it."""
        server = origin_of(url)
        if not (server and {(server.host, server.port), (server.host, None)} & set(self._allowed)):
            place = f"{server.host}:{server.port}" if server else "its host and port"
            message = (
                f"The agent lets its provider call an MCP server. If a test may, add {place} to `allow:`."
            )
            raise Untranslatable(message, "an MCP server")

    def chat_messages(self, messages: list[Message]) -> list[Json]:
        """Write messages for the backbone. An unknown part is refused, unless it is optional."""
        kept = [self.without_optional_parts(message) for message in messages]
        return to_chat(kept, is_recorded=self.http.is_recorded)

    def without_optional_parts(self, message: Message) -> Message:
        kept = []
        for part in message.parts:
            if isinstance(part, Reasoning):
                self.left_out.append(self.reasoning_name)
            elif isinstance(part, Unknown) and part.kind in self.optional_parts:
                self.left_out.append(self.optional_parts[part.kind])
            else:
                kept.append(part)
        return replace(message, parts=kept)

    @classmethod
    def failure(cls, status: int, message: str) -> Response:
        """Make an error response. Every provider's SDK finds its own fields in this one body."""
        kind = "api_error" if status >= 500 else "invalid_request_error"
        error = {"type": kind, "code": status, "message": f"HALO: {message}"}
        return Response(status, json.dumps({"type": "error", "error": error}).encode())

    def cannot(self, what: str) -> Untranslatable:
        return Untranslatable(f"The gateway cannot translate {what} ({self.name}) for the backbone.", what)

    def earlier_turns(self, field_name: str, reply_id: str | None) -> list[Json]:
        """Return the conversation up to a reply, for APIs in which the server remembers it."""
        if reply_id and reply_id not in self.conversations:
            raise UnknownConversation(str(self.cannot(f"a `{field_name}` from outside this trial")))
        return self.conversations[reply_id] if reply_id else []

    def check_fields(
        self, fields: Iterable[str], known: Collection[str], refused: Collection[str] = ()
    ) -> None:
        """Refuse the fields without which the call would be another. Unknown ones are left out."""
        for name in () if self.native else fields:
            if name in refused and not (self.http.is_recorded and name in _REPLY_DELIVERY):
                raise self.cannot(f"`{name}`")
            if name not in known:
                self.left_out.append(name)


class Unserved(Dialect):
    name = "unknown"

    def __init__(self, http: HttpRequest, *others: object) -> None:
        path = "/".join(part for part in http.path.split("/") if not part.startswith("halo-"))
        raise Untranslatable(
            f"The gateway does not serve {path}. It serves OpenAI chat, Responses and embeddings, "
            "Anthropic Messages, Gemini generateContent, interactions and embedContent, "
            "and Ollama chat and embed."
        )


def check_shape(request: Json) -> None:
    """Refuse a request that could not be recorded as a span, even if the backbone would accept it."""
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


def forced_tool(name: str) -> Json:
    return {"type": "function", "function": {"name": name}}


def schema_format(schema: Json) -> Json:
    return {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}}


def mentioning_json(messages: list[Json], form: Json | None) -> list[Json]:
    """OpenAI refuses JSON mode unless the prompt says the word. `form` is the `response_format`."""
    if form != {"type": "json_object"} or "json" in str(messages).lower():
        return messages
    return [{"role": "system", "content": "Reply in JSON."}, *messages]


def text_and_calls(choice: Json) -> tuple[str, list[ToolCall]]:
    """Read a reply for an API that has no refusals, and whose tools take their arguments as an object."""
    message = choice["message"]
    calls = message.get("tool_calls", ())
    parsed_calls = [ToolCall(call["id"], call["function"]["name"], arguments_of(call)) for call in calls]
    return message["content"] or message.get("refusal") or "", parsed_calls


def arguments_of(call: Json) -> Json:
    function = call["function"]
    arguments = parsed(function["arguments"])
    if not isinstance(arguments, dict):
        raise ModelError(f'The backbone called "{function["name"]}" with arguments that are no JSON object.')
    return arguments


def as_json(body: object) -> Response:
    return Response(200, json.dumps(body).encode())


def as_it_came(body: str) -> Response:
    return Response(200, body.encode(), "application/json" if is_json(body) else "text/event-stream")


def as_events(events: Iterable[Json], *, named: bool = False, last: str = "") -> Response:
    """Respond with server-sent events. The reply is already whole, so they are all sent at once."""
    lines = []
    for event in events:
        if named:
            lines.append(f"event: {event['type']}\n")
        lines.append(f"data: {json.dumps(event)}\n\n")
    return Response(200, ("".join(lines) + last).encode(), "text/event-stream")
