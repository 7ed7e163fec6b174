"""Find the part of a request that a `prompt:` site names."""

import itertools
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any

from halo_cli.backbone.completions import Json
from halo_cli.backbone.faults import ModelError
from halo_cli.base.wording import listed
from halo_cli.case.document import texts_in
from halo_cli.case.needs import FEEDBACK
from halo_cli.subjects.prompts.chat import Chat, Passage
from halo_cli.subjects.prompts.file_sections import find_file_section
from halo_cli.subjects.prompts.sections import find_section
from halo_cli.subjects.prompts.transcript import Transcript
from halo_plugin.language.edge import PromptPart
from halo_plugin.language.span_names import NOT_HISTORY, RECORDING
from halo_plugin.language.values import text_of
from halo_plugin.text import Range, Text, cached_text, merge_ranges, replace_ranges, sentences_in


@dataclass(frozen=True)
class FoundText:
    """Ranges of text, and attachments. Their value is one text, and a cut hands on in place of the first."""

    places: list[tuple[Passage, Range]]
    # Why a cut could not take exactly this part, if it could not.
    obstacle: str | None = None

    def value(self, chat: Chat) -> str:
        return "\n".join(passage.text.raw[start:end] for passage, (start, end) in self.places)

    def left(self, chat: Chat) -> str:
        """The value, without what the cuts of other sites have taken."""
        return "\n".join(filter(None, (chat.left_of(passage, place) for passage, place in self.places)))

    def ranges_in(self, passage: Passage) -> list[Range]:
        return [place for holder, place in self.places if holder is passage]

    def hand_on(self, chat: Chat, value: Any) -> None:
        if self.obstacle:
            raise ModelError(self.obstacle)
        for number, (passage, place) in enumerate(self.places):
            chat.replace_text(passage, place, text_of(value) if value and number == 0 else "")


@dataclass(frozen=True)
class FoundMessages:
    """Whole turns, so that each tool call comes and goes with its result."""

    numbers: list[int]
    # The user's words in messages that stay, since the agent has put more in them, such as its memory.
    words: FoundText | None = None

    def value(self, chat: Chat) -> list[Json]:
        words = [{"role": "user", "content": self.words.value(chat)}] if self.words else []
        return [*words, *(chat.messages[number] for number in self.numbers)]

    def left(self, chat: Chat) -> list[Json]:
        words = [{"role": "user", "content": self.words.left(chat)}] if self.words else []
        return [*words, *chat.changed_messages(self.numbers)]

    def ranges_in(self, passage: Passage) -> list[Range]:
        if passage.message in self.numbers:
            return [passage.whole]
        return self.words.ranges_in(passage) if self.words else []

    def hand_on(self, chat: Chat, value: Any) -> None:
        are_messages = isinstance(value, list) and all(isinstance(m, dict) and "role" in m for m in value)
        if value and not are_messages:
            value = [{"role": "user", "content": text_of(value)}]
        if self.words:
            self.words.hand_on(chat, "")
        if self.numbers:
            chat.replace_messages(self.numbers, value or [])


@dataclass(frozen=True)
class FoundActions:
    """The turns before some feedback. `said` has each one's request and then its reply."""

    said: list[str]
    # Where each of those is in the prompt. The value has "" for one that is not there.
    found: list[FoundText]

    def value(self, chat: Chat) -> list[str]:
        return [text.value(chat) for text in self.found]

    def left(self, chat: Chat) -> list[str]:
        return [text.left(chat) for text in self.found]

    def one_turn_earlier(self) -> list[str]:
        """The value with which the feedback seems to be about the action before the right one."""
        earlier = ["", "", *self.said]
        return [said if text.places else "" for said, text in zip(earlier, self.found, strict=False)]

    def ranges_in(self, passage: Passage) -> list[Range]:
        return [place for text in self.found for place in text.ranges_in(passage)]

    def hand_on(self, chat: Chat, value: Any) -> None:
        handed = value if isinstance(value, list) else [value]
        for text, new in zip(self.found, itertools.chain(handed, itertools.repeat("")), strict=False):
            text.hand_on(chat, new)


Found = FoundText | FoundMessages | FoundActions


@dataclass(frozen=True)
class Finder:
    chat: Chat
    transcript: Transcript
    item: Mapping[str, Any]
    # For each passage that could be compared with an agent with no past: what it has beyond that one's.
    remembered: Mapping[Passage, list[Range]] = field(default_factory=dict)

    def find(self, part: PromptPart, *, is_memory: bool = False) -> Found | None:
        match part.kind:
            case "remembered":
                return self._from_other_conversations()
            case "history":
                return self._history()
            case "actions":
                return self._actions()
            case "file":
                return self._file(part)
            case "section":
                return self._section(part.operand, is_memory=is_memory)
            case "tool":
                return self._results(part.operand)
            case "matches":
                patterns = self._operands(part)
                return self._each(lambda passage: [s for p in patterns for s in _matches(passage.text, p)])
        texts = self._operands(part)
        wholes, sentences = list(map(cached_text, texts)), sentences_in(texts)
        searched = set(self.chat.passages_outside(part.outside))
        return self._each(
            lambda passage: _places(passage.text, wholes, sentences) if passage in searched else []
        )

    def _operands(self, part: PromptPart) -> list[str]:
        if not part.operand.startswith("item."):
            return [part.operand]
        value = self.item.get(part.operand.removeprefix("item."))
        texts = [str(value)] if isinstance(value, int | float) else [text for _, text in texts_in(value)]
        return [text for text in texts if text.strip()]

    def _each(self, find: Callable[[Passage], Iterable[Range]]) -> FoundText | None:
        places = [
            (passage, place)
            for passage in self.chat.passages
            for place in merge_ranges(passage.text.raw, find(passage))
        ]
        return FoundText(places) if places else None

    def _from_other_conversations(self) -> FoundText | None:
        """Where there is nothing to compare with, look for the sentences that were said."""
        by_words = self._recalled([], self.transcript.from_other_conversations())
        places = []
        for passage in self.chat.all_passages:
            found = self.remembered.get(passage, by_words.ranges_in(passage) if by_words else [])
            places += [(passage, place) for place in found]
        return FoundText(places) if places else None

    def _section(self, name: str, *, is_memory: bool) -> FoundText | None:
        places = []
        for passages in self.chat.contents():
            places += _section_in(passages, name, self.chat.attachments)
        if is_memory and name.startswith("#"):
            places = [(passage, self._with_own_headings(passage, body)) for passage, body in places]
        return FoundText(places) if places else None

    def _with_own_headings(self, passage: Passage, body: Range) -> Range:
        """A memory may begin with a heading of its own, which must not end the section that it was put in."""
        for place in self.remembered.get(passage, ()):
            if place.end > body.start:
                follows = place.start >= body.end and not passage.text.raw[body.end : place.start].strip()
                return Range(body.start, place.end) if follows else body
        return body

    def _results(self, pattern: str) -> FoundText | None:
        places, obstacle = [], None
        for passage in self.chat.passages:
            if (tool := self.chat.tool_of(passage)) and fnmatchcase(tool, pattern):
                places.append((passage, passage.whole))
        for attachment in self.chat.attachments:
            tools = self.chat.tools_behind(attachment)
            named = {tool for tool in tools if fnmatchcase(tool, pattern)}
            if named:
                places.append((attachment, attachment.whole))
            if named and named != tools:
                obstacle = (
                    f"The request does not show which of the tools {listed(sorted(tools))} returned an "
                    "image or a file. Cut them together, with one site whose `tool:` is a glob for them all."
                )
        return FoundText(places, obstacle) if places else None

    def _file(self, part: PromptPart) -> FoundText | None:
        texts = self.transcript.situation.files[part.operand]
        if part.section:
            places = find_file_section([passage.text for passage in self.chat.passages], texts, part.section)
            return self._outside_the_question(lambda passage: places[passage.text])
        wholes = [cached_text(text.strip()) for text in texts if "\n" in text.strip()]
        return self._recalled([whole for whole in wholes if whole.has_words], sentences_in(texts))

    def _recalled(self, wholes: list[Text], sentences: list[Text]) -> FoundText | None:
        return self._outside_the_question(lambda passage: _places(passage.text, wholes, sentences))

    def _outside_the_question(self, find: Callable[[Passage], list[Range]]) -> FoundText | None:
        """Find what the agent has brought back. The message that it is answering is never among that."""
        holder, message = self.transcript.current_message(self.chat) or (None, None)

        def find_outside(passage: Passage) -> list[Range]:
            places = find(passage)
            if passage is holder and message:
                kept = passage.text.find(message)[-1]
                places = [place for place in places if place.end <= kept.start or place.start >= kept.end]
            return places

        return self._each(find_outside)

    def _actions(self) -> FoundActions | None:
        said = self.transcript.before_feedback(self.item.get(FEEDBACK))
        found = [self._recalled([], sentences) or FoundText([]) for sentences in said]
        texts = [" ".join(sentence.raw for sentence in sentences) for sentences in said]
        return FoundActions(texts, found) if any(text.places for text in found) else None

    def _earlier_turns(self) -> FoundMessages | None:
        """A recorded call says which text of its earlier turns is the agent's own. That stays."""
        turns, recording = self.chat.earlier_turns(), self.item.get(RECORDING)
        patterns = recording.get(NOT_HISTORY, []) if isinstance(recording, dict) else []
        staying, said = set(), []
        for passage in self.chat.passages:
            kept = merge_ranges(passage.text.raw, (at for p in patterns for at in _matches(passage.text, p)))
            if kept and passage.message in turns:
                staying.add(passage.message)
            bounds = [0, *itertools.chain.from_iterable(kept), passage.whole.end]
            said += [(passage, Range(*place)) for place in zip(bounds[::2], bounds[1::2], strict=True)]
        said = [(p, at) for p, at in said if p.message in staying and Text(p.text.raw[slice(*at)]).has_words]
        numbers = [number for number in turns if number not in staying]
        return FoundMessages(numbers, FoundText(said) if said else None) if numbers or said else None

    def _history(self) -> Found | None:
        situation = self.transcript.situation
        if situation.said is None:
            return self._earlier_turns()
        earlier = [cached_text(message) for message in self.transcript.messages_here()[:-1]]
        if not (earlier and situation.answering):
            return None
        sentences = self.transcript.from_earlier_turns()
        holder, _ = self.transcript.current_message(self.chat) or (None, None)
        # Some agents send their instructions as user messages too. Those come first, and stay.
        for passage in self.chat.passages if holder else ():
            assert holder
            is_earlier = passage.message < holder.message and passage.role in ("user", "assistant")
            if is_earlier and _places(passage.text, earlier, sentences):
                turns = self.chat.turns_between(passage.message, holder.message)
                return _only_what_was_said(self.chat, turns, earlier, holder.message)
        # The agent has written the earlier turns into one prompt.
        return self._recalled([], sentences)


def _only_what_was_said(chat: Chat, turns: list[int], said: list[Text], question: int) -> FoundMessages:
    """Take the earlier turns, but leave what the agent has added to the user's messages, such as a memory.

    What it adds to every message, such as the time, is in the message numbered `question` too, and goes.
    """
    present = [passage.text.raw for passage in chat.passages if passage.message == question]
    usual = {word for text in present for word in Text(text).words}
    staying, places = set(), []
    for passage in chat.passages:
        # A user message that follows a tool's result holds that tool's images.
        is_the_users = passage.role == "user" and chat.messages[passage.message - 1]["role"] != "tool"
        if passage.message not in turns or not is_the_users:
            continue
        found = merge_ranges(passage.text.raw, _places(passage.text, said, []))
        places += [(passage, place) for place in found]
        added = Text(replace_ranges(passage.text.raw, [(place, "") for place in found]))
        if any(word.isalpha() and word not in usual for word in added.words):
            staying.add(passage.message)
    places = [(passage, place) for passage, place in places if passage.message in staying]
    numbers = [number for number in turns if number not in staying]
    return FoundMessages(numbers, FoundText(places) if places else None)


def _section_in(parts: list[Passage], name: str, attachments: list[Passage]) -> list[tuple[Passage, Range]]:
    """Find a section in one message's content. It may span parts, as in "<photo>", an image, "</photo>"."""
    content = cached_text("\n".join(part.text.raw for part in parts))
    starts = list(itertools.accumulate((len(part.text.raw) + 1 for part in parts), initial=0))
    places = []
    for body in merge_ranges(content.raw, [section.body for section in find_section(content, name)]):
        covered = []
        for part, offset in zip(parts, starts, strict=False):
            place = Range(max(body.start - offset, 0), min(body.end - offset, part.whole.end))
            if place.start <= place.end:
                covered.append((part, place))
        last, _ = covered[-1]
        is_the_task = last is parts[-1] and last.role == "user" and last not in attachments
        if name.startswith("#") and is_the_task and len(covered) > 1:
            # Nothing closes a heading's section, so it would run on into what the user asks.
            covered.pop()
        places += covered
    return places


def _places(text: Text, wholes: list[Text], sentences: list[Text]) -> list[Range]:
    places = [place for whole in wholes for place in text.find(whole)]
    return places + [place for sentence in sentences for place in text.find_sentence(sentence)]


def _matches(text: Text, pattern: str) -> list[Range]:
    """Find each match, or its first group if the pattern has one."""
    group = min(1, re.compile(pattern).groups)

    def spans(searched: str) -> list[Range]:
        return [Range(*found.span(group)) for found in re.finditer(pattern, searched) if found[group]]

    return spans(text.raw) or [text.raw_range(*span) for span in spans(text.decoded)]
