"""What an agent with no past sends. Whatever the real agent's prompts have beyond that is what it remembers.

HALO plays a script's last conversation to a fresh agent, and keeps the lines of its prompts. So a memory is
found however it was reworded, and fixed instructions are never taken for one.
"""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence

from halo_cli.backbone.completions import Json
from halo_cli.subjects.prompts.chat import Chat, Passage
from halo_cli.subjects.prompts.insertions import inserted
from halo_plugin.text import Range

# Hides the clock readings and ids in a line.
MaskLine = Callable[[str], str]

_LINE = re.compile(r"[^\n]+")
_WORD_WITH_A_DIGIT = re.compile(r"\b(?=[^\W\d]*\d)\w+")


class NoPast:
    def __init__(self, conversation: str, requests: Sequence[Json], printed: str, mask: MaskLine) -> None:
        self.conversation = conversation
        self.printed = printed
        # Each line as it was sent, by its masked form.
        self._lines: dict[str, str] = {}
        self._first_lines: set[str] = set()
        self._tool_calls: set[str] = set()
        # The shapes of lines that differ from trial to trial by chance, such as "Ticket 0".
        self.noise: set[str] = set()
        for number, request in enumerate(requests):
            chat = Chat(request)
            for passage in chat.all_passages:
                self._lines |= {mask(line): line for line, _ in _lines_of(passage)}
                self._tool_calls.add(_call_answered_by(passage, chat))
            if number == 0:
                self._first_lines = set(self._lines)

    def noise_beside(self, other: "NoPast") -> set[str]:
        """Compare two plays of the same conversation."""
        return {_shape(line) for line in self._lines.keys() ^ other._lines.keys()}

    def begins_like(self, chat: Chat, mask: MaskLine) -> bool:
        """Whether the conversation's first request lacks no line. A past can remove one: "You are new." """
        lines = {mask(line) for passage in chat.all_passages for line, _ in _lines_of(passage)}
        return all(_shape(line) in self.noise for line in self._first_lines - lines)

    def comparable(self, chat: Chat, question: Passage | None) -> list[Passage]:
        """The passages that the agent with no past would have too, whatever its model chose to do."""
        answers = [n for n, message in enumerate(chat.messages) if message["role"] == "assistant"]
        own_answer = min(
            (n for n in answers if question and n > question.message), default=len(chat.messages)
        )
        passages = []
        for passage in chat.all_passages:
            if chat.tool_of(passage):
                is_comparable = _call_answered_by(passage, chat) in self._tool_calls
            else:
                is_comparable = passage.message < own_answer
            if is_comparable:
                passages.append(passage)
        return passages

    def has_sent(self, passage: Passage) -> bool:
        """Whether the agent with no past sent each line of the passage, to the letter."""
        known = set(self._lines.values())
        return all(line in known for line, _ in _lines_of(passage))

    def beyond(self, chat: Chat, passages: Iterable[Passage], mask: MaskLine) -> dict[Passage, list[Range]]:
        """For each of these passages, the ranges that the agent with no past did not send."""
        sent = {line for passage in chat.all_passages for line, _ in _lines_of(passage)}
        # Most lines are the same to the letter, and need no masking.
        known = set(self._lines.values())
        masked = {line: mask(line) for line in sent - known}
        changed = [line for key, line in self._lines.items() if not (line in sent or key in masked.values())]
        found: dict[Passage, list[Range]] = {}
        for passage in passages:
            # A tool's result often says how long it took.
            noise = self.noise | set(map(_shape, changed)) if chat.tool_of(passage) else self.noise
            found[passage] = []
            for line, start in _lines_of(passage):
                if line in known or masked[line] in self._lines or _shape(masked[line]) in noise:
                    continue
                found[passage] += _new_in(line, start, changed, passage.text.raw)
        return found


def _new_in(line: str, start: int, changed: list[str], text: str) -> list[Range]:
    places = inserted(line, changed)
    if places == [Range(0, len(line))]:
        # Taking the line break too leaves the very prompt of the agent with no past, whose reply is cached.
        return [Range(start, min(start + len(line) + 1, len(text)))]
    return [Range(start + place.start, start + place.end) for place in places]


def _lines_of(passage: Passage) -> Iterator[tuple[str, int]]:
    """Yield each line, and where it starts."""
    return ((found[0], found.start()) for found in _LINE.finditer(passage.text.raw))


def _shape(line: str) -> str:
    return _WORD_WITH_A_DIGIT.sub("0", line)


def _call_answered_by(passage: Passage, chat: Chat) -> str:
    """The name and arguments of the tool call whose result this is, or "" for any other passage."""
    wanted = chat.messages[passage.message].get("tool_call_id")
    for message in reversed(chat.messages[: passage.message]) if wanted else ():
        for call in message.get("tool_calls") or ():
            if call.get("id") == wanted:
                return json.dumps(call.get("function") or call.get("custom"))
    return ""
