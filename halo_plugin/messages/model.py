"""A message and its parts, whichever API or tool they came from."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from halo_plugin.language.values import text_of

Json = dict[str, Any]


@dataclass(slots=True)
class Part:
    # The block of the request or reply that the part was read from, if it has one of its own.
    source: Json | None = field(default=None, kw_only=True, compare=False, repr=False)


@dataclass(slots=True)
class TextPart(Part):
    text: str


@dataclass(slots=True)
class Reasoning(Part):
    """What a model thought before it answered. The text is empty if the provider encrypted it."""

    text: str


@dataclass(slots=True)
class Media(Part):
    # "image", "audio" or "document".
    modality: str
    # A link or a data URL. It is None in a stored message, which keeps no files.
    url: str | None = None
    name: str | None = None
    detail: str | None = None


@dataclass(slots=True)
class ToolCall(Part):
    id: str | None
    name: str
    # As the API gave them: a text, or JSON data.
    arguments: Any
    # True for a tool that takes any text, such as a patch, in place of JSON.
    free_text: bool = False
    namespace: str | None = None

    @property
    def parsed_arguments(self) -> Any:
        """The arguments as data, if they are JSON: '{"city": "Oslo"}' gives {"city": "Oslo"}."""
        if self.free_text or not isinstance(self.arguments, str):
            return self.arguments
        try:
            return json.loads(self.arguments, parse_constant=str)
        except (ValueError, RecursionError):
            return self.arguments

    @property
    def argument_object(self) -> Json:
        """The arguments for an API that takes only an object."""
        parsed = self.parsed_arguments or {}
        return parsed if isinstance(parsed, dict) else {"input": parsed}


@dataclass(slots=True)
class ToolResult(Part):
    call_id: str | None
    parts: list[Part]
    # The tool's name, in APIs that give it.
    name: str | None = None
    is_error: bool = False

    @property
    def text(self) -> str:
        return _joined_text(self.parts)


@dataclass(slots=True)
class Unknown(Part):
    """A part that HALO has no type for, such as a provider's own web search. `source` holds it."""

    kind: str
    # Why a part of a known kind could not be read, as in "whose data is not in the request".
    fault: str = ""

    @property
    def text(self) -> str:
        return text_in([self.source])


@dataclass(slots=True)
class Message:
    # "system", "user", "assistant", or "tool" if it holds a tool's result.
    role: str
    parts: list[Part]
    finish_reason: str | None = None

    @property
    def text(self) -> str:
        """The texts and tool results, one to a line. Reasoning and tool calls are left out."""
        return _joined_text(self.parts)

    @property
    def all_text(self) -> str:
        """The text, followed by the arguments of each tool call."""
        return "\n".join([self.text, *(text_of(call.arguments) for call in self.tool_calls)])

    @property
    def tool_calls(self) -> list[ToolCall]:
        return [part for part in self.parts if isinstance(part, ToolCall)]

    def all_parts(self) -> Iterator[Part]:
        """Yield each part, and after a tool's result the parts within it."""
        for part in self.parts:
            yield part
            if isinstance(part, ToolResult):
                yield from part.parts


@dataclass(frozen=True, slots=True)
class TokenUsage:
    """A count is None if the provider gave none."""

    # All that the model read, with the tokens that it read from the provider's cache or wrote there.
    input_tokens: int | None = None
    # All that the model wrote, with its reasoning.
    output_tokens: int | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    reasoning_tokens: int | None = None
    # The counts in the provider's own form, where they may hold more that is billed, such as web searches.
    source: Json | None = field(default=None, compare=False, repr=False)


@dataclass(slots=True)
class Reply:
    messages: list[Message] = field(default_factory=list)
    model: str | None = None
    usage: TokenUsage = TokenUsage()
    # The provider's code for an error in the body, such as "overloaded_error". Its HTTP status may be 200.
    error: str | None = None


def without_nulls(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def part_of(holder: Any, name: str) -> Any:
    """A field of a mapping or of an object."""
    return holder.get(name) if isinstance(holder, dict) else getattr(holder, name, None)


def text_in(content: Any) -> str:
    """The text in content of any form: [{"text": "a"}, {"content": "b"}, {"url": "c"}] gives "a\\nb"."""
    if isinstance(content, str):
        return content
    texts = []
    for block in content if isinstance(content, list | tuple) else ():
        inner = block if isinstance(block, str) else part_of(block, "text") or part_of(block, "content")
        texts.append(text_in(inner))
    return "\n".join(filter(None, texts))


def _joined_text(parts: list[Part]) -> str:
    texts = [part.text for part in parts if isinstance(part, TextPart | ToolResult | Unknown)]
    return "\n".join(filter(None, texts))
