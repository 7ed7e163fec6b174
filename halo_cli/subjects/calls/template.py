"""Compare recorded calls of one kind, to tell the fixed instructions, the user's words and what varies.

No agent without a past can be played here. So text is fixed if every recorded session has it.
"""

import functools
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from halo_cli.subjects.calls.recorded import RecordedCall
from halo_cli.subjects.prompts.chat import INSTRUCTING, Chat, Passage
from halo_cli.subjects.prompts.sections import section_around
from halo_plugin.text import Range, Text, cached_text
from halo_plugin.volatile import without_readings

# A tag, or the text up to the end of a line, a sentence, a label or a clause.
_CLAUSE = re.compile(
    r"</?[A-Za-z_][^<>\n]*>|\S.*?(?:(?:[.!?:;]|,(?! \d))(?=\s)|[。！？：，]|\\n|(?=</?[A-Za-z_][^<>\n]*>)|$)",
    re.M,
)
# A UUID that is labelled as a request's. Any other, such as an order's, may be a memory.
_REQUEST_ID = re.compile(
    r"(\b(?:request|trace|correlation|run)[ _-]?(?:id)?\W{1,4})[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b",
    re.I,
)
_BULLETS = ("- ", "* ", "• ")
# A text this long in a conversation is a log or a file. What an agent adds to it stands near its ends.
_LONGEST_SPLIT_TEXT = 100_000
_NEAR_AN_END = 10_000


class Clause(NamedTuple):
    passage: Passage
    place: Range
    # Its words, and how many earlier clauses of the prompt have the same.
    words: str
    copy: int = 0

    @property
    def text(self) -> str:
        return self.passage.text.raw[self.place.start : self.place.end]

    @property
    def is_tag(self) -> bool:
        return self.text.startswith("<") and self.text.endswith(">")


Line = list[Clause]


class RequestLayout(NamedTuple):
    """How one request is made up."""

    chat: Chat
    # What the user has just said.
    message: str
    # What the agent has added to the conversation: instructions, memories and this turn's tool results.
    added: list[Line]


class Template:
    def __init__(self, calls: Sequence[RecordedCall]) -> None:
        """`calls` are in the order of time."""
        chats = {call: Chat(call.request) for call in calls}
        self.has_sessions = len({call.session for call in calls}) > 1
        self.groups = {call: call.session if self.has_sessions else call.span_id for call in calls}
        holders = defaultdict(set)
        for call, chat in chats.items():
            for passage in chat.passages:
                for _, words in _clauses_of(passage) if passage.role == "user" else ():
                    holders[words].add(self.groups[call])
        most = max(1, len(set(self.groups.values())) // 2)
        # The wording that the agent puts around the user's messages.
        self._wording = {words for words, groups in holders.items() if len(groups) > most}
        self._examples = _fixed_opening(list(chats.values())) if self.has_sessions else 0
        self._recalled: set[str] = set()
        self.layouts = {call: self._lay_out(call, chat) for call, chat in chats.items()}
        self._fixed = self.in_every_session({call: self.clauses(call) for call in calls})

    def clauses(self, call: RecordedCall) -> list[Clause]:
        return [clause for line in self.layouts[call].added for clause in line]

    def in_every_session(self, clauses: dict[RecordedCall, list[Clause]]) -> set[tuple[str, int]]:
        by_group: dict[str, set[tuple[str, int]]] = {group: set() for group in self.groups.values()}
        for call, some in clauses.items():
            by_group[self.groups[call]] |= {(clause.words, clause.copy) for clause in some}
        return set.intersection(*by_group.values())

    def is_fixed(self, clause: Clause) -> bool:
        return (clause.words, clause.copy) in self._fixed

    def varying(self, call: RecordedCall) -> list[Clause]:
        return [clause for clause in self.clauses(call) if not (self.is_fixed(clause) or clause.is_tag)]

    def _lay_out(self, call: RecordedCall, chat: Chat) -> RequestLayout:
        history = chat.earlier_turns()
        added: list[Line] = []
        # The lines of the user's messages in each earlier turn, and then in the present one.
        earlier: dict[int, list[Line]] = defaultdict(list)
        present: list[Line] = []
        for passage in chat.passages:
            if passage.message in history[: self._examples]:
                lines = added
            elif passage.role == "user":
                lines = earlier[passage.message] if passage.message in history else present
            elif passage.role != "assistant" and passage.message not in history:
                lines = added
            else:
                continue
            lines.extend(self._lines(passage, call.start_time))
        self._note_what_was_read(call, present)
        said, around = self._split(present, call.known_words)
        usual = {clause.words for line in present for clause in line}
        for lines in earlier.values():
            _, extra = self._split(lines, "")
            # What is added to every message goes with the earlier turns, since this one has its own.
            if any(self._is_the_agents(c) and c.words not in usual for line in extra for c in line):
                added += extra
        is_wrapped = any(self._is_the_agents(clause) for line in around for clause in line)
        message = "\n".join(map(text_of_line, said)) if is_wrapped and not call.known_words else call.question
        return RequestLayout(chat, message, _numbered([*added, *around]))

    def _lines(self, passage: Passage, now: datetime) -> list[Line]:
        """Split a passage into lines, and leave out the clock. A tag or a fixed label starts one."""
        lines: list[Line] = []
        for place, words in _clauses_of(passage):
            clause = Clause(passage, place, words)
            if len(words) < _NEAR_AN_END and _shows_the_clock(clause.text, now):
                continue
            last = lines[-1][-1] if lines else None
            is_label = clause.text.endswith(":") and words in self._wording
            if not last or last.is_tag or clause.is_tag or is_label or "\n" in _between(last, clause):
                lines.append([])
            lines[-1].append(clause)
        return lines

    def _note_what_was_read(self, call: RecordedCall, lines: list[Line]) -> None:
        for line in lines if len(lines) > 1 else ():
            if any(read.occurs_in(cached_text(text_of_line(line))) for read in call.memories):
                self._recalled |= {clause.words for clause in line}

    def _is_the_agents(self, clause: Clause) -> bool:
        return clause.is_tag or clause.words in self._wording or clause.words in self._recalled

    def _split(self, lines: list[Line], known: str) -> tuple[list[Line], list[Line]]:
        """Split a message's lines into the user's own paragraph, and what surrounds it."""
        if known:
            return _split_at(lines, cached_text(known))
        if len(lines) < 2:
            return lines, []
        first = last = max(range(len(lines)), key=lambda number: (self._signs_of_user(lines[number]), number))
        while first > 0 and self._goes_on(lines[first - 1], lines[first], lines[first - 1]):
            first -= 1
        while last + 1 < len(lines) and self._goes_on(lines[last], lines[last + 1], lines[last + 1]):
            last += 1
        return lines[first : last + 1], lines[:first] + lines[last + 1 :]

    def _signs_of_user(self, line: Line) -> int:
        text = text_of_line(line)
        if line[0].is_tag or text.startswith("#") or text.endswith(":"):
            return 0
        section = section_around(line[0].passage.text, line[0].place.start) or ""
        signs = (
            text.endswith(("?", "？")),
            not section.startswith("<"),
            not text.startswith(_BULLETS),
            not any(map(self._is_the_agents, line)),
        )
        return 1 + sum(signs)

    def _goes_on(self, above: Line, below: Line, new: Line) -> bool:
        """Whether the `new` one of two lines belongs to the other's paragraph."""
        is_next = above[0].passage is below[0].passage and _between(above[-1], below[0]).count("\n") == 1
        return is_next and not (text_of_line(new).startswith(_BULLETS) or any(map(self._is_the_agents, new)))


def text_of_line(line: Line) -> str:
    return line[0].passage.text.raw[line[0].place.start : line[-1].place.end]


def overlap(one: Range, other: Range) -> bool:
    return one.start < other.end and other.start < one.end


def _between(one: Clause, following: Clause) -> str:
    return one.passage.text.raw[one.place.end : following.place.start]


def _clauses_of(passage: Passage) -> list[tuple[Range, str]]:
    is_a_log = passage.role not in INSTRUCTING and len(passage.text.raw) > _LONGEST_SPLIT_TEXT
    return _clauses_in(passage.text, is_a_log)


@functools.lru_cache(maxsize=256)
def _clauses_in(text: Text, joins_the_middle: bool) -> list[tuple[Range, str]]:
    """Return each clause's place and words. All request ids count as the same word."""
    raw = _REQUEST_ID.sub(lambda found: found[1].ljust(len(found[0]), "0"), text.raw)
    places = [Range(*found.span()) for found in _CLAUSE.finditer(raw)]
    if joins_the_middle:
        middle = [place for place in places if _NEAR_AN_END < place.start < len(raw) - _NEAR_AN_END]
        joined = [Range(middle[0].start, middle[-1].end)] if middle else []
        places = sorted([*set(places).difference(middle), *joined])
    clauses = [(place, Text(raw[place.start : place.end]).folded) for place in places]
    return [(place, words) for place, words in clauses if words.strip()]


def _shows_the_clock(text: str, now: datetime) -> bool:
    """Whether it has that moment's date or time in some time zone. Any other date may be a memory."""
    days = [now + timedelta(hours=hours) for hours in (-12, 0, 14)]
    if not any(map(str.isdigit, text)) or without_readings(text) == text:
        return text.endswith("day,") and any(text.endswith(f"{day:%A},") for day in days)
    numbers = set(map(int, re.findall(r"(?<!\d)\d{1,4}(?!\d)", text)))
    minutes = [int(minute) for minute in re.findall(r"\d:(\d\d)", text)[:1]]
    is_today = any({day.day, day.year} <= numbers for day in days)
    return is_today or any((now.minute - minute) % 15 <= 1 for minute in minutes)


def _fixed_opening(chats: list[Chat]) -> int:
    """How many messages all calls have at the start of their earlier turns. Those are examples."""
    histories = [[chat.messages[number] for number in chat.earlier_turns()] for chat in chats]
    length = 0
    for messages in zip(*histories, strict=False):
        if any(message != messages[0] for message in messages):
            break
        length += 1
    return length


def _split_at(lines: list[Line], message: Text) -> tuple[list[Line], list[Line]]:
    """Split the lines into those of the message's last occurrence, and the others."""
    holders = [line[0].passage for line in lines if line[0].passage.text.contains(message)]
    if not holders:
        return lines, []
    place = holders[-1].text.find(message)[-1]
    said, around = [], []
    for line in lines:
        inside = [c for c in line if c.passage is holders[-1] and overlap(c.place, place)]
        said.append(inside)
        around.append([clause for clause in line if clause not in inside])
    return list(filter(None, said)), list(filter(None, around))


def _numbered(lines: Iterable[Line]) -> list[Line]:
    copies = Counter[str]()

    def number(line: Line) -> Iterator[Clause]:
        for clause in line:
            yield clause._replace(copy=copies[clause.words])
            copies[clause.words] += 1

    return [list(number(line)) for line in lines]
