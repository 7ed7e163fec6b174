"""Check that an uncut replay sends the recorded prompts, until a model gives another reply than it did."""

import difflib
import itertools
import json
import threading
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NoReturn

from halo_plugin.language.secrets import HIDDEN, without_secrets
from halo_plugin.language.values import text_of
from halo_plugin.messages import Message, Part, TextPart, ToolCall, ToolResult
from halo_plugin.messages.model import text_in
from halo_plugin.messages.span import bounded_json
from halo_plugin.messages.stored import read_stored
from halo_plugin.volatile import with_recorded_readings

# The first recordings hold none of the text in these items of OpenAI's Responses.
_ADDED_LATER = ("custom_tool_call", "custom_tool_call_output", "tool_search_call", "tool_search_output")
_BEFORE, _AFTER = 50, 130
_SHOWN = 3
_ADVICE = (
    "So this is not the agent as it ran. If its code, prompts or files have changed, record again. "
    "If a value did not come back, write a case with its own entry."
)


class RecordedPrompts:
    """Calls `differs` with the difference. Calls may come in any order, and from any thread."""

    def __init__(self, recorded: dict[str, Any], differs: Callable[[str], NoReturn]) -> None:
        # Each sent prompt is filtered, and an older recording may hold a secret that its filter missed.
        recorded = without_secrets(recorded)
        calls = []
        for call in recorded["calls"]:
            prompt = transcript([recorded["messages"][at] for at in call["prompt"]])
            reply = None if call["reply"] is None else transcript(call["reply"])
            calls.append({**call, "prompt": prompt, "reply": reply})
        # A call that got its reply comes before a failed attempt at it.
        self._waiting = sorted(calls, key=lambda call: call["reply"] is None)
        self._recorded = list(self._waiting)
        self._differs = differs
        self._lock = threading.Lock()
        self._sent = 0
        # False once a reply has differed, since any prompt may follow from that.
        self._in_step = True

    def sent(self, prompt: list[Message]) -> Callable[[list[Message]], None]:
        """Check a prompt. Returns the function that takes its reply, which is empty if the call failed."""
        unfiltered = "\n".join(message.all_text for message in prompt)
        with self._lock:
            self._sent += 1
            if HIDDEN in unfiltered:
                self._differs(_lacks_a_secret(self._sent, unfiltered))
            call = self._match(transcripts_if_recorded(prompt)) if self._in_step else None

        def replied(reply: list[Message]) -> None:
            if call is None or not reply or call["reply"] not in transcripts_if_recorded(reply):
                self._in_step = False

        return replied

    def finish(self) -> None:
        """Check that no recorded call was left out."""
        missing = [call for call in self._waiting if call["reply"] is not None and call["awaited"]]
        if missing and self._in_step:
            text = missing[0]["prompt"]
            self._differs(
                "The replay left out a model call of the recording, though every reply was the same.\n"
                f"recorded: {_quoted(text, len(text) - _AFTER)}\n{_ADVICE}"
            )

    def _match(self, forms: list[str]) -> dict[str, Any]:
        call = _first_with_prompt(self._waiting, forms)
        if call is None:
            self._differs(self._describe(forms))
        self._waiting.remove(call)
        return call

    def _describe(self, forms: list[str]) -> str:
        if _first_with_prompt(self._recorded, forms):
            return f"The replay's prompt {self._sent} was sent more often than it was recorded.\n{_ADVICE}"
        text = forms[0]
        candidates = [call["prompt"] for call in self._waiting or self._recorded]
        nearest = max(candidates, key=lambda candidate: _shared_start(candidate, text))
        heading = f"The replay's prompt {self._sent} is not one that was recorded."
        return "\n".join([heading, *_differences(nearest, text), _ADVICE])


def transcript(stored: Any) -> str:
    """Write stored messages with a line such as "[user]" wherever the role changes.

    The ids of tool calls are left out, since each run gets new ones.
    """
    messages = [message for message in read_stored(stored) if message.text or message.tool_calls]
    lines: list[str] = []
    for role, group in itertools.groupby(messages, key=lambda message: message.role):
        joined = Message(role, [part for message in group for part in message.parts])
        lines += filter(None, [f"[{role}]", joined.text])
        lines += [f"{call.name}({text_of(call.parsed_arguments)})" for call in joined.tool_calls]
    return "\n".join(lines)


def transcripts_if_recorded(messages: list[Message]) -> list[str]:
    """Return what a recording of these messages gives: one made today, and one of the first kind."""
    first_kind = [replace(message, parts=_as_first_recorded(message.parts)) for message in messages]
    return [transcript(json.loads(without_secrets(bounded_json(form)))) for form in (messages, first_kind)]


def _as_first_recorded(parts: list[Part]) -> list[Part]:
    """The first recordings hold only calls of functions, and the `text` or `content` of each block."""
    kept: list[Part] = []
    for part in parts:
        source = part.source or {}
        if source.get("type") in _ADDED_LATER or source.get("thought"):
            continue
        if isinstance(part, ToolResult):
            kept.append(replace(part, parts=_as_first_recorded(part.parts)))
        elif isinstance(part, ToolCall):
            kept += [] if part.free_text else [part]
        else:
            kept.append(TextPart(text_in([source])) if source else part)
    return kept


def _lacks_a_secret(number: int, text: str) -> str:
    return (
        f"The replay's prompt {number} has a placeholder where the agent had a value.\n"
        f"replayed: {_quoted(text, text.index(HIDDEN))}\n"
        "HALO never stores a field that is named like a secret. If it is none, rename it and record again."
    )


def _first_with_prompt(calls: list[dict[str, Any]], forms: list[str]) -> dict[str, Any] | None:
    for form in forms:
        for call in calls:
            if call["prompt"] == with_recorded_readings(form, call["prompt"]):
                return call
    return None


def _differences(recorded: str, sent: str) -> list[str]:
    """Quote both texts at the first few lines that differ."""
    old, new = recorded.split("\n"), with_recorded_readings(sent, recorded).split("\n")
    changes = [step for step in difflib.SequenceMatcher(None, old, new).get_opcodes() if step[0] != "equal"]
    lines = []
    for _, old_start, old_end, new_start, new_end in changes[:_SHOWN]:
        one, other = "\n".join(old[old_start:old_end]), "\n".join(new[new_start:new_end])
        place = _shared_start(one, other)
        lines += [f"recorded: {_quoted(one, place)}", f"replayed: {_quoted(other, place)}"]
    return lines


def _shared_start(one: str, other: str) -> int:
    unequal = (place for place, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(unequal, min(len(one), len(other)))


def _quoted(text: str, place: int) -> str:
    """The text around `place`, on one line and without control characters."""
    start, end = max(place - _BEFORE, 0), max(place, 0) + _AFTER
    return repr(("..." if start else "") + text[start:end] + ("..." if end < len(text) else ""))
