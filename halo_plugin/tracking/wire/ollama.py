"""Ollama's own chat and generate. Its messages have OpenAI's form."""

from typing import Any

from halo_plugin.tracking.models import Message, Reply, part_of
from halo_plugin.tracking.wire import openai


def prompt_of(body: dict[str, Any]) -> list[Message]:
    return openai.prompt_of({**body, "instructions": body.get("system")})


def reply_of(body: Any) -> Reply:
    return streamed_reply([body])


def streamed_reply(events: list[Any]) -> Reply:
    written = [part_of(event, "message") or {"content": part_of(event, "response")} for event in events]
    pieces = openai.prompt_of({"messages": written})
    text = "".join(piece.text for piece in pieces)
    calls = [call for piece in pieces for call in piece.tool_calls]
    last = events[-1] if events else None
    return Reply(
        [Message("assistant", text, calls)] if text or calls else [],
        *(part_of(last, name) for name in ("model", "prompt_eval_count", "eval_count")),
    )
