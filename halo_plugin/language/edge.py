"""Sites at an agent's edge: in the requests that it sends to a model, and in the files that it keeps."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from halo_plugin.language.conditions import parse_pattern
from halo_plugin.language.suggest import suggest

HEADING = re.compile(r"(#{1,6})[ \t]+(\S.*)")
TAG = re.compile(r"<([A-Za-z_][^<>\n]*)>")

_BARE = ("remembered", "history", "actions")
_WITH_OPERAND = ("section", "file", "tool", "offer", "text", "matches")


@dataclass(frozen=True)
class PromptPart:
    """The value of a site's `prompt:`."""

    kind: str
    operand: str = ""
    # With the kind `file`: only this section of the file.
    section: str | None = None
    # With the kind `text`: the messages in which the text is left alone.
    outside: tuple[str, ...] = ()


@dataclass(frozen=True)
class TurnStart:
    """What a trial reports when it moves on, so that HALO knows where each model call belongs."""

    conversation: str
    # `message` and `job` are turns of a script. `unscripted` is the start of a Python agent's conversation.
    kind: Literal["message", "job", "unscripted"] = "unscripted"
    message: str = ""


def is_at_edge(spec: Mapping[str, Any]) -> bool:
    return "prompt" in spec or "writes" in spec or "reads" in spec


def is_a_part(spec: Mapping[str, Any]) -> bool:
    """Whether the site is something that the agent is given: a file, a folder, a section or tools."""
    prompt = spec.get("prompt")
    return "reads" in spec or (isinstance(prompt, Mapping) and "offer" in prompt)


def parse_prompt(spec: Any) -> PromptPart:
    """Read a site's `prompt:`. Raises ValueError."""
    if spec in _BARE:
        return PromptPart(spec)
    if isinstance(spec, Mapping) and spec.keys() == {"file", "section"}:
        file = parse_operand("file", spec["file"])
        return PromptPart("file", file, parse_operand("section", spec["section"]))
    if isinstance(spec, Mapping) and spec.keys() == {"text", "outside"}:
        outside = spec["outside"] if isinstance(spec["outside"], list) else [spec["outside"]]
        if not all(place in ("history", "instructions") for place in outside):
            raise ValueError(f'`outside` takes history, instructions or both, not "{spec["outside"]}".')
        return PromptPart("text", parse_operand("text", spec["text"]), outside=tuple(outside))
    if isinstance(spec, Mapping) and len(spec) == 1 and next(iter(spec)) in _WITH_OPERAND:
        [(kind, operand)] = spec.items()
        return PromptPart(kind, parse_operand(kind, operand))
    word = ", ".join(map(str, spec)) if isinstance(spec, Mapping) else str(spec)
    known = (*_BARE, *(f"{{{kind}: X}}" for kind in _WITH_OPERAND))
    raise ValueError(f'`prompt` has no part "{word}". {suggest(word, known)}')


def parse_operand(kind: str, operand: Any) -> str:
    """Read the X of `{section: X}` and the like. Raises ValueError."""
    if not isinstance(operand, str) or not operand.strip():
        raise ValueError(f"`{kind}` takes a text. In YAML, put quotes around one that starts with # or [.")
    if kind == "matches":
        return parse_pattern(operand).pattern
    text = operand.strip()
    if kind == "section" and not (HEADING.fullmatch(text) or TAG.fullmatch(text)):
        raise ValueError(
            f'a section is a heading such as "## Known" or a tag such as "<memories>", not "{text}". '
            "For any other part, use {matches: REGEX}."
        )
    return text
