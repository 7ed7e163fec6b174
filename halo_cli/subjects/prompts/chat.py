"""The texts of a chat request, and a changed copy of it that providers still accept."""

import copy
import json
import zlib
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from halo_cli.backbone.completions import Json
from halo_cli.case.document import Keys, texts_in
from halo_plugin.language.text import parsed
from halo_plugin.messages.chat_form import FROM_TOOL_CALL, without_tool_marks
from halo_plugin.text import Range, Text, cached_text, replace_ranges

INSTRUCTING = ("system", "developer")
# Several providers refuse a message with no text.
_NOTHING = "(empty)"


@dataclass(frozen=True, eq=False)
class Passage:
    """One string of a message: its content, a part of that, or an argument of a tool call.

    An attachment, such as an image, is a passage too. Its text only names it: "[image_url 5e1c07aa]".
    """

    # The number of the message, and the keys that lead to the string in it.
    message: int
    keys: Keys
    role: str
    text: Text

    @property
    def whole(self) -> Range:
        return Range(0, len(self.text.raw))


class Chat:
    """Collects changes to a request. All places refer to the request as it came."""

    def __init__(self, request: Json) -> None:
        self._request = request
        self.messages: list[Json] = request["messages"]
        self.passages = [
            Passage(number, keys, message["role"], cached_text(text))
            for number, message in enumerate(self.messages)
            for keys, text in texts_of_message(message)
        ]
        self.attachments = [
            Passage(number, keys, message["role"], Text(name))
            for number, message in enumerate(self.messages)
            for keys, name in _attachments_of(message)
        ]
        self.all_passages = [*self.passages, *self.attachments]
        self._changes: dict[Passage, list[tuple[Range, str]]] = defaultdict(list)
        self._swaps: dict[int, list[Json]] = {}

    def tool_of(self, passage: Passage) -> str | None:
        """Name the tool whose result this is."""
        return self._tool_of(passage.message)

    def tools_behind(self, attachment: Passage) -> set[str]:
        """Name the tools that may have returned an attachment.

        A tool message holds only text, so a result's images follow it in a user message.
        """
        if tool := self.tool_of(attachment):
            return {tool}
        call_id = self.messages[attachment.message]["content"][attachment.keys[1]].get(FROM_TOOL_CALL)
        tools = set()
        for number in reversed(range(attachment.message)):
            if self.messages[number]["role"] == "assistant":
                break
            if call_id in (None, self.messages[number].get("tool_call_id")) and (
                tool := self._tool_of(number)
            ):
                tools.add(tool)
        return tools

    def _tool_of(self, number: int) -> str | None:
        result = self.messages[number]
        if result["role"] not in ("tool", "function"):
            return None
        for message in reversed(self.messages[:number]):
            for call in message.get("tool_calls") or ():
                if call.get("id") == result.get("tool_call_id"):
                    return str((call.get("function") or call["custom"])["name"])
        return result.get("name")

    def contents(self) -> list[list[Passage]]:
        """Group the parts of each message's content, in their order. Any other passage is alone."""
        groups = defaultdict(list)
        for passage in self.all_passages:
            is_content = passage.keys[0] == "content"
            groups[passage.message, None if is_content else passage.keys].append(passage)
        return [sorted(group, key=lambda passage: passage.keys) for group in groups.values()]

    def passages_outside(self, places: Container[str]) -> list[Passage]:
        """List the passages that are not in `places`, which may name the history and the instructions."""
        history = set(self.earlier_turns() if "history" in places else ())
        roles = INSTRUCTING if "instructions" in places else ()
        return [each for each in self.passages if each.message not in history and each.role not in roles]

    def earlier_turns(self) -> list[int]:
        """Number the messages of the turns before the last question, as far as their roles show."""
        roles = [message["role"] for message in self.messages]
        last = max((number for number, role in enumerate(roles) if role == "user"), default=0)
        # An image that a tool has returned comes as a user message, in the middle of a turn.
        while last and roles[last - 1] == "tool":
            last = max((number for number in range(last) if roles[number] == "user"), default=0)
        if "assistant" not in roles[:last]:
            return []
        first = roles.index("assistant")
        return self.turns_between(first - 1 if roles[first - 1 : first] == ["user"] else first, last)

    def turns_between(self, first: int, question: int) -> list[int]:
        """Number the messages from `first` to the last answer before `question`, without instructions."""
        numbers = [n for n in range(first, question) if self.messages[n]["role"] not in INSTRUCTING]
        answers = [n for n in numbers if self.messages[n]["role"] != "user"]
        # A user message after the last answer belongs to the present turn. Agents put memories there.
        return [n for n in numbers if n <= answers[-1]] if answers else numbers

    def replace_text(self, passage: Passage, place: Range, text: str) -> None:
        self._changes[passage].append((place, text))

    def replace_messages(self, numbers: list[int], messages: list[Json]) -> None:
        self._swaps |= {number: [] for number in numbers}
        self._swaps[numbers[0]] = messages

    def changed(self) -> Json:
        return without_tool_marks(
            {**self._request, "messages": self.changed_messages(range(len(self.messages)))}
        )

    def changed_messages(self, numbers: Iterable[int]) -> list[Json]:
        texts: dict[int, dict[Keys, str]] = defaultdict(dict)
        for passage, changes in self._changes.items():
            texts[passage.message][passage.keys] = replace_ranges(passage.text.raw, changes)
        messages = []
        for number in numbers:
            message = self.messages[number]
            if number in self._swaps:
                messages += self._swaps[number]
            else:
                messages.append(_with_texts(message, texts[number]) if number in texts else message)
        return messages

    def left_of(self, passage: Passage, place: Range) -> str:
        """Return the text of a place, without what the changes so far take out of it."""
        if passage.message in self._swaps:
            return ""
        taken = [(changed, "") for changed, _ in self._changes.get(passage, ())]
        return replace_ranges(passage.text.raw[: place.end], [(Range(0, place.start), ""), *taken])


def texts_of_message(message: Json) -> Iterator[tuple[Keys, str]]:
    content = message.get("content")
    if isinstance(content, str):
        yield ("content",), content
    for number, part in enumerate(content if isinstance(content, list) else ()):
        if isinstance(part.get("text"), str):
            yield ("content", number, "text"), part["text"]
    for number, call in enumerate(message.get("tool_calls") or ()):
        if "function" in call:
            yield from texts_in(_arguments(call), ("tool_calls", number, "function", "arguments"))
        elif "custom" in call:
            yield ("tool_calls", number, "custom", "input"), call["custom"]["input"]


def _attachments_of(message: Json) -> Iterator[tuple[Keys, str]]:
    content = message.get("content")
    for number, part in enumerate(content if isinstance(content, list) else ()):
        if not isinstance(part.get("text"), str):
            kind = part.get("type")
            yield ("content", number), f"[{kind} {zlib.crc32(json.dumps(part.get(kind)).encode()):08x}]"


def _arguments(call: Json) -> Any:
    """Parse a call's arguments, so that a cut changes only their strings and leaves valid JSON."""
    arguments = call["function"].get("arguments")
    data = parsed(arguments)
    return data if isinstance(data, dict) else arguments


def _with_texts(message: Json, texts: dict[Keys, str]) -> Json:
    message = copy.deepcopy(message)
    calls = [message["tool_calls"][number] for number in {k[1] for k in texts if k[0] == "tool_calls"}]
    functions = [call for call in calls if "function" in call]
    for call in functions:
        call["function"]["arguments"] = _arguments(call)
    for (*keys, last), text in texts.items():
        holder: Any = message
        for key in keys:
            holder = holder[key]
        is_attachment = keys == ["content"]
        holder[last] = {"type": "text", "text": text} if is_attachment else text
    for call in functions:
        if not isinstance(arguments := call["function"]["arguments"], str):
            call["function"]["arguments"] = json.dumps(arguments, ensure_ascii=False)
    content = message.get("content")
    if isinstance(content, list):
        content = [part for part in content if part.get("text", "other").strip()]
    elif content and not content.strip():
        content = None
    return {**message, "content": content or (None if message.get("tool_calls") else _NOTHING)}
