"""The one table of the model APIs' routes, and how to read a request or a reply on each."""

import contextlib
import json
import re
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from halo_plugin.messages.apis import (
    anthropic,
    gemini,
    gemini_interactions,
    ollama,
    openai_chat,
    openai_responses,
)
from halo_plugin.messages.apis.common import MALFORMED, error_code
from halo_plugin.messages.model import Json, Message, Reply, part_of

_SSE_FIELD = re.compile(r"^data: ?", re.MULTILINE)
# Each event starts a line. In a JSON array that is cut short, a bracket or a comma may come first.
_EVENT_START = re.compile(r"^[\[,]?(?=\{)", re.MULTILINE)
# Some servers give no reason why a reply has ended, and only mark the end of their stream.
_STREAM_END = re.compile(rb'^data: ?\[DONE]|"message_stop"|"done": ?true', re.MULTILINE)


class ApiReader(Protocol):
    """A module of `apis`."""

    def read_prompt(self, body: Json) -> list[Message]: ...
    def read_reply(self, events: list[Json]) -> Reply: ...


class Route(NamedTuple):
    # Only the end of a path counts, since providers put a version or a deployment before it.
    ending: str
    operation: str
    provider: str
    api: ApiReader

    def read_reply(self, answer: bytes | list[Json]) -> Reply:
        """Read a response's body, or its events. One of another form gives an empty reply."""
        given = events_in(answer) if isinstance(answer, bytes) else answer
        events = [event for event in given if isinstance(event, dict)]
        try:
            return self.api.read_reply(events)
        except MALFORMED:
            return Reply(error=error_code(events))


ROUTES = (
    Route("/chat/completions", "chat", "openai", openai_chat),
    Route("/completions", "text_completion", "openai", openai_chat),
    Route("/responses", "chat", "openai", openai_responses),
    Route("/api/chat", "chat", "ollama", ollama),
    Route("/api/generate", "text_completion", "ollama", ollama),
    Route("/api/embed", "embeddings", "ollama", ollama),
    Route("/api/embeddings", "embeddings", "ollama", ollama),
    Route("/embeddings", "embeddings", "openai", openai_chat),
    Route("/v1/messages", "chat", "anthropic", anthropic),
    Route("/interactions", "chat", "gcp.gemini", gemini_interactions),
    Route(":generateContent", "chat", "gcp.gemini", gemini),
    Route(":streamGenerateContent", "chat", "gcp.gemini", gemini),
    Route(":embedContent", "embeddings", "gcp.gemini", gemini),
    Route(":batchEmbedContents", "embeddings", "gcp.gemini", gemini),
)
# Amazon Bedrock's routes, which have no reader.
_UNREAD_ENDINGS = ("/converse", "/converse-stream")


@dataclass(kw_only=True)
class Request:
    """What an agent asks of a model. A framework's call has no route and no body."""

    operation: str
    provider: str | None
    model: str | None
    messages: list[Message]
    host: str | None = None
    # The end user whom the agent names to the provider.
    user: str | None = None
    route: Route | None = None
    body: Json | None = None


def route_of(url: str) -> Route | None:
    path = url.partition("?")[0].rstrip("/")
    return next((route for route in ROUTES if path.endswith(route.ending)), None)


def route_at_any_host(url: str) -> Route | None:
    """Like `route_of`, for a server of any kind. A survey may have /responses, but not /v1/responses."""
    route = route_of(url)
    is_common_word = route and route.ending in ("/responses", "/completions", "/embeddings")
    return None if route and is_common_word and f"/v1{route.ending}" not in url else route


def is_model_call(url: str) -> bool:
    """Whether a request to any server at all asks a model for text, as far as its URL shows."""
    if route := route_at_any_host(url):
        return route.operation != "embeddings"
    return url.partition("?")[0].endswith(_UNREAD_ENDINGS)


def read_request(url: str, body: Any, host: str | None = None) -> Request | None:
    """Read a request, or return None if it is no model call. A malformed one has no messages."""
    route = route_of(url)
    if route is None or not isinstance(body, dict):
        return None
    messages = []
    if route.operation != "embeddings":
        with contextlib.suppress(*MALFORMED):
            messages = route.api.read_prompt(body)
    return Request(
        operation=route.operation,
        provider=route.provider,
        model=model_of(url, body),
        messages=messages,
        host=host,
        user=user_of(body),
        route=route,
        body=body,
    )


def model_of(url: str, body: Json) -> str | None:
    """Gemini names the model in the path, as in /v1beta/models/gemini-2.5-pro:generateContent."""
    in_path = re.search(r"([^/]+):[a-zA-Z]+$", url.partition("?")[0].rstrip("/"))
    model = in_path[1] if in_path else body.get("model")
    return model if isinstance(model, str) else None


def user_of(body: Json) -> str | None:
    """OpenAI's APIs name the end user in `user` or `safety_identifier`, and Anthropic's in `metadata`."""
    user = body.get("user") or body.get("safety_identifier") or part_of(body.get("metadata"), "user_id")
    return str(user) if isinstance(user, str | int) else None


def events_in(answer: bytes) -> list[Json]:
    """Parse JSON, lines of JSON or server-sent events. The stream may have stopped in the middle."""
    text = answer.decode("utf-8-sig", "replace")
    with contextlib.suppress(ValueError):
        body = json.loads(text)
        return body if isinstance(body, list) else [body]
    text = _SSE_FIELD.sub("", text)
    events, end, decoder = [], 0, json.JSONDecoder()
    for start in _EVENT_START.finditer(text):
        if start.end() >= end:
            with contextlib.suppress(ValueError):
                event, end = decoder.raw_decode(text, start.end())
                events.append(event)
    return events


def broke_off(answer: bytes, reply: Reply) -> bool:
    """Whether a stream has begun a reply, and has no end."""
    has_no_reason = all(message.finish_reason in (None, "in_progress") for message in reply.messages)
    if not (reply.messages and has_no_reason) or _STREAM_END.search(answer):
        return False
    return answer.lstrip().startswith((b"data:", b"event:")) or len(events_in(answer)) > 1
