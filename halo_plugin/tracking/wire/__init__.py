"""Read prompts and replies in the providers' own formats, for the clients' integrations and the proxy."""

import contextlib
import json
import re
from typing import Any, NamedTuple, Protocol

from halo_plugin.tracking.models import Message, Reply
from halo_plugin.tracking.wire import anthropic, gemini, ollama, openai

_MAX_RECORDED_SIZE = 2_000_000


class Format(Protocol):
    """A module of this package. A body is JSON data, or the client's object for it."""

    def prompt_of(self, body: dict[str, Any]) -> list[Message]: ...
    def reply_of(self, body: Any) -> Reply: ...
    def streamed_reply(self, events: list[Any]) -> Reply: ...


class Route(NamedTuple):
    operation: str
    provider: str
    format: Format

    def prompt_of(self, body: dict[str, Any]) -> list[Message]:
        return [] if self.operation == "embeddings" else self.format.prompt_of(body)

    def raw_reply(self, data: bytes) -> Reply:
        """Read JSON, lines of JSON or server-sent events. The agent may have stopped in the middle."""
        with contextlib.suppress(ValueError):
            body = json.loads(data)
            return self.format.streamed_reply(body) if isinstance(body, list) else self.format.reply_of(body)
        events = []
        for line in data.splitlines():
            with contextlib.suppress(ValueError):
                events.append(json.loads(line.removeprefix(b"data:")))
        return self.format.streamed_reply(events)


# Only the end of a path counts, since providers put a version or a deployment before it.
_ROUTES = {
    "/chat/completions": Route("chat", "openai", openai),
    "/responses": Route("chat", "openai", openai),
    "/completions": Route("text_completion", "openai", openai),
    "/api/chat": Route("chat", "ollama", ollama),
    "/api/generate": Route("text_completion", "ollama", ollama),
    "/api/embed": Route("embeddings", "ollama", ollama),
    "/embeddings": Route("embeddings", "openai", openai),
    "/v1/messages": Route("chat", "anthropic", anthropic),
    ":generateContent": Route("chat", "gcp.gemini", gemini),
    ":streamGenerateContent": Route("chat", "gcp.gemini", gemini),
    ":embedContent": Route("embeddings", "gcp.gemini", gemini),
    ":batchEmbedContents": Route("embeddings", "gcp.gemini", gemini),
}


def route_of(url: str) -> Route | None:
    path = url.partition("?")[0].rstrip("/")
    return next((route for end, route in _ROUTES.items() if path.endswith(end)), None)


def model_of(url: str, body: dict[str, Any]) -> str | None:
    in_path = re.search(r"models/([^/:]+):", url)
    model = in_path[1] if in_path else body.get("model")
    return model if isinstance(model, str) else None


def recorded_call(url: str, body: dict[str, Any]) -> str | None:
    """Return a request as JSON from which it can be sent again, or None if it is too large to keep."""
    path = url.partition("?")[0].rstrip("/")
    # The rest of a URL says nothing of the format, and may hold a key.
    end = next(end for end in _ROUTES if path.endswith(end))
    start = f"/models/{model_of(url, body)}" if end.startswith(":") else ""
    text = json.dumps({"path": start + end, "body": body}, ensure_ascii=False, default=_as_data)
    return text if len(text) <= _MAX_RECORDED_SIZE else None


def _as_data(value: Any) -> Any:
    """Agents often put a client's own message objects back into a request."""
    return value.model_dump(mode="json", exclude_unset=True) if hasattr(value, "model_dump") else None
