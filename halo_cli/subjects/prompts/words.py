"""Find a text in a prompt by its words, however the agent has escaped, quoted, cased or wrapped it."""

import bisect
import functools
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from halo_plugin.language.escapes import ESCAPE, WORD, decode, words_in
from halo_plugin.language.values import sentences_of

_BULLET = re.compile(r"^(?:[-*+•]|\d+[.)])\s+")
_ENDS_A_PHRASE = re.compile(r"[ \t]*(?:$|[^\w \t])")
_ENDS_SOON = re.compile(r"[^\w\n]{0,3}\w*[ \t]*(?:$|\n|\.\.\.|…)")
# A shorter sentence could be a part of any other, so it counts only where it stands alone.
_DISTINCTIVE_LENGTH = 16
# The start of a sentence that the agent has clipped counts from this many words.
_CLIPPED_WORDS = 5


class Stretch(NamedTuple):
    start: int
    end: int


class Prose:
    """A text with its escapes decoded. The stretches that it returns are places in the raw text."""

    def __init__(self, raw: str) -> None:
        self.raw = raw
        # For the end of each escape: its place in `decoded`, and how far `raw` is ahead from there on.
        self._places, self._leads = [0], [0]
        self.decoded = ESCAPE.sub(self._decode, raw)
        self.words = words_in(self.decoded)
        self.folded = f" {' '.join(self.words)} "

    def holds(self, other: "Prose") -> bool:
        return other.folded in self.folded if other.words else other.raw in self.raw

    def in_raw(self, start: int, end: int) -> Stretch:
        """Convert places in `decoded`."""
        return Stretch(*(at + self._leads[bisect.bisect(self._places, at) - 1] for at in (start, end)))

    def find(self, wanted: "Prose") -> list[Stretch]:
        """Find each place at which all of `wanted` stands."""
        if not wanted.words:
            return [Stretch(*found.span()) for found in re.finditer(re.escape(wanted.raw), self.raw)]
        return [self._with_punctuation(place, wanted) for place in self._places_of(wanted.words)]

    def find_sentence(self, wanted: "Prose") -> list[Stretch]:
        """Find a sentence that may be too short to be told from others, or may have been clipped."""
        places = list(self._places_of(wanted.words)) if wanted.words else []
        if len(wanted.folded) - 2 < _DISTINCTIVE_LENGTH:
            places = list(filter(self._stands_alone, places))
        return [self._with_punctuation(place, wanted) for place in places] + self._clipped(wanted.words)

    def _decode(self, escape: re.Match[str]) -> str:
        text = decode(escape)
        lead = self._leads[-1] + len(escape[0]) - len(text)
        self._places.append(escape.end() - lead)
        self._leads.append(lead)
        return text

    @functools.cached_property
    def _spans(self) -> list[tuple[int, int]]:
        return [word.span() for word in WORD.finditer(self.decoded)]

    def _first_words(self, words: list[str]) -> Iterator[int]:
        """Yield the number of each word at which these words begin."""
        wanted = f" {' '.join(words)} "
        at = self.folded.find(wanted)
        while at >= 0:
            yield self.folded.count(" ", 0, at)
            at = self.folded.find(wanted, at + len(wanted) - 1)

    def _places_of(self, words: list[str]) -> Iterator[Stretch]:
        for first in self._first_words(words):
            yield Stretch(self._spans[first][0], self._spans[first + len(words) - 1][1])

    def _clipped(self, words: list[str]) -> list[Stretch]:
        found = []
        for first in self._first_words(words[:_CLIPPED_WORDS]) if len(words) > _CLIPPED_WORDS else ():
            pairs = zip(self.words[first : first + len(words)], words, strict=False)
            same = [here == there for here, there in pairs]
            count = [*same, False].index(False)
            end = self._spans[first + count - 1][1]
            if count < len(words) and _ENDS_SOON.match(self.decoded, end):
                found.append(self.in_raw(self._spans[first][0], end))
        return found

    def _stands_alone(self, place: Stretch) -> bool:
        before = self.decoded[: place.start].rstrip(" \t")[-1:]
        return not before.isalnum() and bool(_ENDS_A_PHRASE.match(self.decoded, place.end))

    def _with_punctuation(self, place: Stretch, wanted: "Prose") -> Stretch:
        """Widen the place by the marks that `wanted` has before its first word and after its last."""
        start, end = place
        for mark in reversed(wanted.decoded[: wanted._spans[0][0]]):
            if not self.decoded.endswith(mark, 0, start):
                break
            start -= 1
        for mark in wanted.decoded[wanted._spans[-1][1] :]:
            if not self.decoded.startswith(mark, end):
                break
            end += 1
        return self.in_raw(start, end)


# An agent sends the same instructions again and again.
prose = functools.lru_cache(maxsize=512)(Prose)


def sentences_in(texts: Iterable[str]) -> list[Prose]:
    """Split the texts into lines and sentences. Headings are left out, since many texts share them."""
    lines = [_BULLET.sub("", line.strip()) for text in texts for line in text.splitlines()]
    sentences = (sentence for line in lines if not re.match(r"#+ ", line) for sentence in sentences_of(line))
    return [each for each in map(Prose, dict.fromkeys(sentences)) if each.words]


def joined(text: str, stretches: Iterable[Stretch]) -> list[Stretch]:
    """Sort the stretches, and join those that overlap or have only white space between them."""
    result: list[Stretch] = []
    for stretch in sorted(stretches):
        if result and not text[result[-1].end : stretch.start].strip():
            result[-1] = Stretch(result[-1].start, max(result[-1].end, stretch.end))
        else:
            result.append(stretch)
    return result
