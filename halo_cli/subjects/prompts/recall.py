"""Compare one trial's last conversation with that of an agent with no past."""

from collections.abc import Iterable, Mapping

from halo_cli.subjects.prompts.chat import Chat, Passage
from halo_cli.subjects.prompts.no_past import MaskLine, NoPast
from halo_cli.subjects.prompts.parts import Found
from halo_cli.subjects.prompts.transcript import Transcript
from halo_plugin.text import Range, Text, merge_ranges

NO_SITE = ""


class Recall:
    def __init__(self, no_past: NoPast, mask: MaskLine, *, is_cut: bool) -> None:
        self.no_past, self._mask = no_past, mask
        # The sites through which something remembered has reached the model.
        self.ways: set[str] = set()
        # A cut may leave out a line that the agent with no past has, such as "No notes yet."
        self._checks_missing_lines = not is_cut

    def find(self, chat: Chat, transcript: Transcript) -> dict[Passage, list[Range]]:
        """For each passage that can be compared, what it has of an earlier conversation."""
        if transcript.situation.conversation != self.no_past.conversation:
            return {}
        if self._checks_missing_lines and not self.no_past.begins_like(chat, self._mask):
            self.ways.add(NO_SITE)
        self._checks_missing_lines = False
        question, _ = transcript.current_message(chat) or (None, None)
        beyond = self.no_past.beyond(chat, self.no_past.comparable(chat, question), self._mask)
        said_here = transcript.said_here()
        for passage, places in beyond.items():
            if places:
                present = [place for text in said_here for place in passage.text.find_sentence(text)]
                moved = [_moved_before(place, present, passage.text.raw) for place in places]
                beyond[passage] = _without(moved, present, passage.text.raw)
        # A side call may have fixed instructions after the model's answer. Earlier words in those are chance.
        others = [passage for passage in chat.passages if passage not in beyond]
        return beyond | {passage: [] for passage in others if self.no_past.has_sent(passage)}

    def see_what_is_left(
        self, chat: Chat, remembered: Mapping[Passage, list[Range]], uncut: Mapping[str, Found]
    ) -> None:
        """Note the sites through which remembered text reaches the model, now that the cuts are made."""
        for passage, places in remembered.items():
            covered = []
            for site, found in uncut.items():
                inside = _overlaps(places, found.ranges_in(passage))
                covered += inside
                if _has_words_left(chat, passage, inside):
                    self.ways.add(site)
            if _has_words_left(chat, passage, _without(places, covered, passage.text.raw)):
                self.ways.add(NO_SITE)


def _has_words_left(chat: Chat, passage: Passage, places: Iterable[Range]) -> bool:
    return any(Text(chat.left_of(passage, place)).has_words for place in places)


def _overlaps(places: Iterable[Range], others: list[Range]) -> list[Range]:
    shared = [
        Range(max(one.start, other.start), min(one.end, other.end)) for one in places for other in others
    ]
    return [place for place in shared if place.start < place.end]


def _moved_before(place: Range, kept: Iterable[Range], text: str) -> Range:
    """Move an insertion off the start of a kept text that begins with the same words.

    In "I ski. I row.", taking out "ski. I " leaves the same as taking out "I ski. ".
    """
    for other in kept:
        if place.start < other.start < place.end < other.end:
            shared = text[other.start : place.end]
            if text.endswith(shared, 0, place.start):
                return Range(place.start - len(shared), other.start)
    return place


def _without(places: Iterable[Range], kept: Iterable[Range], text: str) -> list[Range]:
    """The parts of `places` that lie outside `kept`. Parts with no word in them are dropped."""
    kept, parts = merge_ranges(text, kept), []
    for start, end in merge_ranges(text, places):
        for other in kept:
            if other.end > start and other.start < end:
                parts.append(Range(start, max(start, other.start)))
                start = min(other.end, end)
        parts.append(Range(start, end))
    return [part for part in parts if Text(text[part.start : part.end]).has_words]
