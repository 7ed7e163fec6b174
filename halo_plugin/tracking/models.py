"""Model calls, as spans in OpenTelemetry's GenAI conventions."""

import contextlib
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from halo_plugin.gate.gate import MAX_TEXT, shortened
from halo_plugin.language.values import plain, text_of, texts_of
from halo_plugin.spans.scope import Scope
from halo_plugin.tracking import texts
from halo_plugin.tracking.intercepted import InterceptedCall
from halo_plugin.tracking.lineage import latest_key


@dataclass(slots=True)
class Message:
    role: str
    text: str
    # The name and the arguments of each.
    tool_calls: list[tuple[str, Any]] = field(default_factory=list)


@dataclass(slots=True)
class Reply:
    messages: list[Message]
    model: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None


def part_of(holder: Any, name: str) -> Any:
    """A field of a mapping or of an object."""
    return holder.get(name) if isinstance(holder, dict) else getattr(holder, name, None)


def text_in(content: Any) -> str:
    """The text of a message's content, without its images and files."""
    if isinstance(content, str):
        return content
    if not isinstance(content, list | tuple):
        return ""
    blocks = (
        each if isinstance(each, str) else part_of(each, "text") or part_of(each, "content")
        for each in content
    )
    return "\n".join(filter(None, map(text_in, blocks)))


class ModelCall(InterceptedCall):
    keeps_elements = True
    _on_reply: Callable[[str | None], None] | None = None

    @classmethod
    def applies(cls, scope: Scope, subject: Any) -> bool:
        """A framework's call and that of the client beneath it are one, and their tokens count once."""
        return not isinstance(scope.call, ModelCall)

    def record_request(
        self, operation: str, provider: str, model: Any, prompt: list[Message], client: Any
    ) -> None:
        """Start the call's span. `client` is the provider's client object, if there is one."""
        model = model if isinstance(model, str) else None
        span = self.start(f"{operation} {model}" if model else operation, operation)
        span.kind = "client"
        host = getattr(getattr(client, "base_url", None), "host", None)
        span.attributes |= {
            "gen_ai.provider.name": provider,
            "gen_ai.request.model": model,
            "server.address": host,
        }
        if self.gate.cuts:
            self.spans.clear()  # The gateway records a trial's model calls.
        elif self.keeps_text and prompt:
            span.attributes["gen_ai.input.messages"] = messages_as_json(prompt)
        if self.observer.on_prompt and prompt and operation == "chat":
            self._on_reply = self.observer.on_prompt(messages_as_json(prompt))
        self.enclose(span if self.spans else None)
        # A memory library's own model calls are not the agent's prompts or replies.
        if prompt and not self.scope.memory:
            text = "\n".join(map(all_text, prompt))
            self.observer.prompted(self.scope.turn, self.session, text)
            if not self.scope.turn and prompt[-1].role == "user":
                self.observer.uttered(None, texts.HEARD, [prompt[-1].text])

    def fail(self, error: BaseException) -> None:
        if self._on_reply:
            self._on_reply(None)
        super().fail(error)

    def record_reply(self, reply: Reply) -> None:
        if self._on_reply:
            self._on_reply(messages_as_json(reply.messages) if reply.messages else None)
        if reply.messages and not self.scope.memory:
            for message in reply.messages:
                self.observer.uttered(self.scope.turn, texts.SAID, said_in(message))
            if self.spans:
                self.observer.lineage.keep(
                    self.spans, [latest_key(self.session, "model call")], lasting=False
                )
        for span in self.spans:
            span.attributes["gen_ai.response.model"] = reply.model
            span.attributes["gen_ai.usage.input_tokens"] = reply.input_tokens
            span.attributes["gen_ai.usage.output_tokens"] = reply.output_tokens
            if self.keeps_text and reply.messages:
                span.attributes["gen_ai.output.messages"] = messages_as_json(reply.messages)
            span.end()


def all_text(message: Message) -> str:
    text = message.text
    for _, arguments in message.tool_calls:
        text += f"\n{text_of(arguments)}"
    return text


def said_in(message: Message) -> list[str]:
    """The texts of a reply, with each field of a structured one, since agents store single fields."""
    said = texts_of(message.text)
    if "{" in message.text or "[" in message.text:
        said += _fields_in(message.text)
    for _, arguments in message.tool_calls:
        said += _fields_in(arguments)
    return said


def _fields_in(data: Any) -> list[str]:
    """The texts in a mapping, or in a text that holds JSON."""
    if not isinstance(data, str):
        return texts_of(data) if isinstance(data, Mapping) else []
    if data.lstrip().startswith(("{", "[")):
        with contextlib.suppress(ValueError, RecursionError):
            return texts_of(json.loads(data))
    return []


def messages_as_json(messages: list[Message]) -> str:
    """The messages as JSON for one attribute. Each text is shortened alone, so that it stays JSON."""
    lengths = [len(message.text) for message in messages]
    share = MAX_TEXT if sum(lengths) <= MAX_TEXT else MAX_TEXT // len(messages)
    rows = []
    for message in messages:
        parts: list[dict[str, Any]] = []
        if message.text:
            parts.append({"type": "text", "content": shortened(message.text)[:share]})
        for name, arguments in message.tool_calls:
            parts.append({"type": "tool_call", "name": name, "arguments": plain(arguments)})
        rows.append({"role": message.role, "parts": parts})
    return json.dumps(rows, ensure_ascii=False)
