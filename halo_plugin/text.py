r"""Decide whether a text occurs in another, and where. This is HALO's only matcher.

Texts are compared by their words. So escapes (JSON, YAML, Python, HTML, URL), letter case, accents,
punctuation, emphasis, line breaks and Unicode's normal forms make no difference:

    >>> prompt = Text('{"notes": "Zo\\u00eb keeps BEES"}')
    >>> prompt.find(Text("Zoë keeps bees."))
    [Range(start=11, end=30)]
"""

import bisect
import functools
import html
import json
import re
import unicodedata
from array import array
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple
from urllib.parse import quote, unquote

# Words shorter than this in all, such as "thank you", may occur anywhere by chance.
_DISTINCTIVE_LENGTH = 14
# The start of a sentence that the agent has clipped counts from this many words.
_CLIPPED_WORDS = 5
# For example, HTML within JSON within a URL.
_MAX_NESTED_ESCAPES = 3

_ESCAPE = re.compile(
    # Each level of JSON doubles the backslashes.
    r"\\(?<!\\\\)\\*(?:"
    r"u(?P<high>[dD][89abAB][0-9a-fA-F]{2})\\+u(?P<low>[dD][c-fC-F][0-9a-fA-F]{2})"
    r"|(?P<bytes>x[c-fC-F][0-9a-fA-F](?:\\+x[89abAB][0-9a-fA-F]){1,3})"
    r"|(?P<code>u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2}|U000[0-9a-fA-F]{5})"
    # YAML may break a line after any such code, even within a word.
    r"(?:\\\r?\n +|\\{3}n +)?"
    r"|(?P<letter>[nrt\"'/]))"
    r"|\x1b(?P<colour>\[[0-9;]*m)"
    r"|&(?P<entity>#?\w{2,8});"
    r"|%(?:[0-7][0-9a-fA-F]|[c-fC-F][0-9a-fA-F](?:%[89abAB][0-9a-fA-F]){1,3})"
)
# How a program may write a text: as it is, in JSON, as a Python string, in HTML or in a URL.
ESCAPERS: tuple[Callable[[str], str], ...] = (
    str,
    lambda text: json.dumps(text)[1:-1],
    lambda text: json.dumps(text, ensure_ascii=False)[1:-1],
    lambda text: repr(text)[1:-1],
    html.escape,
    lambda text: quote(text, errors="replace"),
)
# Accents and vowel signs, which `\w` does not match.
_MARKS = "".join(mark for mark in map(chr, range(0x300, 0xE00)) if unicodedata.category(mark)[0] == "M")
# A letter with its accents, its Japanese voicing mark, or the rest of its Korean syllable.
_DECOMPOSED = re.compile(f".[{_MARKS}\u3099\u309a\u1160-\u11ff]+")
_HAN = "\u3400-\u9fff\U00020000-\U0003ffff"
# Thai, Lao, Burmese, Khmer, Japanese and Chinese put no space between words, so each character counts as one.
_UNSPACED = f"\u0e00-\u0eff\u1000-\u1049\u1780-\u17d3\u3040-\u30ff\uff66-\uff9f{_HAN}"
_LETTER = rf"[^\W_{_UNSPACED}]"
_WORD = re.compile(rf"{_LETTER}+(?:[{_MARKS}]+{_LETTER}*)*|[{_UNSPACED}]")
_HAN_CHARACTER = re.compile(f"[{_HAN}]")
# These tags stand between the words of a sentence, as in a table's cell or a search result.
_INLINE_TAG = re.compile(r"</?(?:br|em|strong|mark|b|i|u) ?/?>")
# Latin, Greek and Cyrillic letters with accents, and the full-width Latin ones.
_VARIANTS = [*range(0xC0, 0x460), *range(0x1E00, 0x2000), *range(0xFF10, 0xFF5B)]
_PLAIN_LETTERS: dict[int, str] = {
    **{code: unicodedata.normalize("NFKD", chr(code))[0].strip() or chr(code) for code in _VARIANTS},
    # Loose accents, and Arabic vowel marks.
    **dict.fromkeys([*range(0x300, 0x370), *range(0x64B, 0x653)], ""),
    # Turkish has a dotless i, whose capital is the usual I.
    0x131: "i",
}

_APOSTROPHES = "'\u2019"
# Someone who searches for one of these characters means the others too: Turkish i, Greek s and apostrophes.
_TYPED_ALIKE = ("iI\u0130\u0131", "\u03a3\u03c3\u03c2", _APOSTROPHES)

_SENTENCE_END = re.compile(r"[\r\n]|(?<=[.!?؟۔।])\s+|(?<=[。！？])")
_BULLET = re.compile(r"^(?:[-*+•]|\d+[.)])\s+")
_HEADING = re.compile(r"#+ ")
_PHRASE_END = re.compile(r"[ \t]*(?:$|[^\w \t])")
# What follows a clipped sentence: the end of the line or of a string, an ellipsis, "[truncated]" or a tag.
# After a full stop or a colon, the words are a shorter sentence or a label.
_CLIP_END = re.compile(
    # The clip may have left half an escape, or some bytes of a character.
    r"(?:[ ,、]?(?:\\+[ux]?[0-9a-fA-F]{0,4}|%[0-9a-fA-F]{0,2}|&#?\w{0,6}|[\xc2-\xf4\ufffd])){0,3}"
    r"""[^\w\n.!?:。]{0,3}(?:$|[\r\n…\[<|]|\.\.\.|["'] *[,\]})])"""
)


class Range(NamedTuple):
    start: int
    end: int


class Text:
    """A text that can be searched, or searched for. Every range that it returns is a range of `raw`."""

    def __init__(self, raw: str) -> None:
        self.raw = raw
        # The text without escapes, in NFC.
        self.decoded = raw
        self._rewrites: list[_Rewrite] = []
        for _ in range(_MAX_NESTED_ESCAPES):
            if not self._rewrite(_ESCAPE, _unescape):
                break
        # The same before NFC.
        self.unescaped = self.decoded
        if not unicodedata.is_normalized("NFC", self.decoded):
            self._rewrite(_DECOMPOSED, lambda found: unicodedata.normalize("NFC", found[0]))

    def __repr__(self) -> str:
        return f"Text({self.raw!r})"

    @functools.cached_property
    def folded(self) -> str:
        """The words in plain lower case, with a space on each side of each: " zoe keeps bees "."""
        return f" {fold(' '.join(_WORD.findall(self._without_tags())))} "

    @property
    def words(self) -> list[str]:
        return self.folded.split()

    @property
    def has_words(self) -> bool:
        return not self.folded.isspace()

    @functools.cached_property
    def is_distinctive(self) -> bool:
        """Whether it is too long to occur by chance. A Chinese character counts as two letters."""
        words = self.folded.strip()
        return len(words) + len(_HAN_CHARACTER.findall(words)) >= _DISTINCTIVE_LENGTH

    def contains(self, wanted: "Text") -> bool:
        """Whether all of `wanted` occurs here. A text without words, such as "👍", must occur as it is."""
        if wanted.has_words:
            return wanted.folded in self.folded
        return wanted.decoded in self.decoded

    def count(self, wanted: "Text") -> int:
        """How often `wanted` occurs here, whole or clipped."""
        if not wanted.has_words:
            return len(self.find(wanted))
        return len(list(self._word_numbers(wanted.folded))) + len(self.find_clipped(wanted))

    def find(self, wanted: "Text") -> list[Range]:
        """Each place where all of `wanted` occurs, with as much of its outer punctuation as is there."""
        if wanted.has_words:
            return [self._with_punctuation(place, wanted) for place in self._places(wanted)]
        return self.find_characters(wanted)

    def find_sentence(self, wanted: "Text") -> list[Range]:
        """Each place where a sentence occurs, whole or clipped.

        A sentence that is not distinctive counts only as a phrase of its own.
        "Yes." is found in "user: Yes.", and not in "Say yes to all".
        """
        if not wanted.has_words:
            return []
        if wanted.is_distinctive:
            return self.find(wanted) + self.find_clipped(wanted)
        phrases = filter(self._is_whole_phrase, self._places(wanted))
        return [self._with_punctuation(place, wanted) for place in phrases]

    def find_value(self, wanted: "Text") -> list[Range]:
        """Each place where a value is shown, whole or clipped.

        A value that is not distinctive must have its own case and signs: "-5" is not found in "5 May".
        """
        if wanted.is_distinctive:
            return self.find(wanted) + self.find_clipped(wanted)
        places = self.find(wanted)
        return [
            place for place in places if Text(self.raw[place.start : place.end]).decoded == wanted.decoded
        ]

    def find_characters(self, wanted: "Text", *, as_typed: bool = False) -> list[Range]:
        """Each place that has the very characters of `wanted`, even within a word.

        With `as_typed`, case and the kind of white space make no difference, as in a search box.
        """
        pattern = re.escape(wanted.decoded)
        if as_typed:
            any_apostrophe = f"[{_APOSTROPHES}]"
            pattern = re.sub(any_apostrophe, any_apostrophe, pattern)
            pattern = "(?i)" + pattern.replace("\\ ", r"\s+")
        matches = re.finditer(pattern, self.decoded)
        return [self.raw_range(*match.span()) for match in matches if match[0]]

    def find_clipped(self, wanted: "Text") -> list[Range]:
        """Each place where `wanted` begins and is then cut off: "She keeps her bees on the ro..."."""
        words = wanted.words
        opening = f" {' '.join(words[:_CLIPPED_WORDS])} "
        if len(words) <= _CLIPPED_WORDS or self.folded.count(opening) == self.folded.count(wanted.folded):
            return []
        found = []
        for first in self._word_numbers(opening):
            end = self._end_of_clip(first, words)
            if end is not None and _CLIP_END.match(self.decoded, end):
                start = self._word_range(first).start
                if Text(self.decoded[start:end]).is_distinctive:
                    found.append(self.raw_range(start, end))
        return found

    def raw_range(self, start: int, end: int) -> Range:
        """Convert a range of `decoded` to the same range of `raw`."""
        for rewrite in reversed(self._rewrites):
            start, end = rewrite.position_before(start), rewrite.position_before(end)
        return Range(start, end)

    def _rewrite(self, pattern: re.Pattern[str], replace: Callable[[re.Match[str]], str]) -> bool:
        """Replace each match in `decoded`, and return whether that changed it."""
        if not pattern.search(self.decoded):
            return False
        rewrite = _Rewrite(self.decoded, pattern, replace)
        if rewrite.result == self.decoded:
            return False
        self.decoded = rewrite.result
        self._rewrites.append(rewrite)
        return True

    def _without_tags(self) -> str:
        """`decoded`, with as many spaces in place of each inline tag."""
        return _INLINE_TAG.sub(lambda tag: " " * len(tag[0]), self.decoded)

    @functools.cached_property
    def _word_bounds(self) -> "array[int]":
        """The start and end of each word in `decoded`. A list would take ten times the memory."""
        bounds = array("I")
        for word in _WORD.finditer(self._without_tags()):
            bounds.extend(word.span())
        return bounds

    def _word_range(self, number: int) -> Range:
        return Range(self._word_bounds[2 * number], self._word_bounds[2 * number + 1])

    def _word_numbers(self, folded: str) -> Iterator[int]:
        """Yield the number of each word at which these folded words begin."""
        number = counted_to = 0
        position = self.folded.find(folded)
        while position >= 0:
            number += self.folded.count(" ", counted_to, position)
            counted_to = position
            yield number
            position = self.folded.find(folded, position + len(folded) - 1)

    def _places(self, wanted: "Text") -> Iterator[Range]:
        """Yield each range of `decoded` that has the words of `wanted`."""
        length = wanted.folded.count(" ") - 1
        for first in self._word_numbers(wanted.folded):
            yield Range(self._word_range(first).start, self._word_range(first + length - 1).end)

    def _end_of_clip(self, first: int, words: list[str]) -> int | None:
        """Where the text from word `first` on stops following `words`. None if it has them all."""
        end = 0
        for number, expected in enumerate(words, first):
            if 2 * number == len(self._word_bounds):
                return end
            place = self._word_range(number)
            word = fold(self.decoded[place.start : place.end])
            if word != expected:
                is_cut_in_half = expected.startswith(word) and not word.isdigit()
                return place.end if is_cut_in_half else end
            end = place.end
        return None

    def _is_whole_phrase(self, place: Range) -> bool:
        before = place.start - 1
        while before >= 0 and self.decoded[before] in " \t":
            before -= 1
        follows_a_word = before >= 0 and self.decoded[before].isalnum()
        return not follows_a_word and bool(_PHRASE_END.match(self.decoded, place.end))

    def _with_punctuation(self, place: Range, wanted: "Text") -> Range:
        """Widen a range of `decoded` by what `wanted` has before its first word and after its last."""
        start, end = place
        for mark in reversed(wanted.decoded[: wanted._word_bounds[0]]):
            if not self.decoded.endswith(mark, 0, start):
                break
            start -= 1
        for mark in wanted.decoded[wanted._word_bounds[-1] :]:
            if not self.decoded.startswith(mark, end):
                break
            end += 1
        return self.raw_range(start, end)


class _Rewrite:
    """One pass of replacements over a text. It remembers how far each of them moved the rest."""

    def __init__(self, text: str, pattern: re.Pattern[str], replace: Callable[[re.Match[str]], str]) -> None:
        # For each replacement: where it ends in the result, and how much shorter the result is by then.
        self._ends = array("q", [0])
        self._shifts = array("q", [0])

        def replace_and_note(match: re.Match[str]) -> str:
            replacement = replace(match)
            shift = self._shifts[-1] + len(match[0]) - len(replacement)
            self._ends.append(match.end() - shift)
            self._shifts.append(shift)
            return replacement

        self.result = pattern.sub(replace_and_note, text)

    def position_before(self, position: int) -> int:
        return position + self._shifts[bisect.bisect(self._ends, position) - 1]


def _unescape(escape: re.Match[str]) -> str:
    if escape["letter"]:
        return {"n": "\n", "r": "\r", "t": "\t"}.get(escape["letter"], escape["letter"])
    if escape["code"]:
        return chr(int(escape["code"][1:], 16))
    if escape["high"]:
        return bytes.fromhex(escape["high"] + escape["low"]).decode("utf-16-be")
    if escape["bytes"]:
        return bytes.fromhex(re.sub(r"[\\x]", "", escape["bytes"])).decode(errors="replace")
    if escape["colour"]:
        return ""
    if escape["entity"]:
        return html.unescape(escape[0])
    return unquote(escape[0])


# As `Text`, for a text that comes again and again, as an agent's instructions do.
cached_text = functools.lru_cache(maxsize=256)(Text)


def fold(text: str) -> str:
    """The text in lower case and without accents: "Zoë" gives "zoe"."""
    lower = text.casefold()
    return lower if lower.isascii() else lower.translate(_PLAIN_LETTERS)


def composed(text: str) -> str:
    """The text in NFC, where an exact comparison must not depend on how a system stores "ö"."""
    return unicodedata.normalize("NFC", text)


def spellings(character: str) -> set[str]:
    """The ways to write a character, for a search that must run in SQL: "ö" gives "Ö", "%C3%B6" and more."""
    cases = {character, character.lower(), character.upper()}
    cases.update(*(alike for alike in _TYPED_ALIKE if character in alike))
    forms = cases | {unicodedata.normalize("NFD", case) for case in cases}
    return {escape(form) for form in forms for escape in ESCAPERS}


def split_sentences(text: str) -> list[str]:
    """Split a text at its line breaks and after each sentence: "Hi. Bye" gives ["Hi.", "Bye"]."""
    pieces = map(str.strip, _SENTENCE_END.split(text))
    return [piece for piece in pieces if piece]


def sentences_in(texts: Iterable[str]) -> list[Text]:
    """The sentences to search for, each once. Bullets and headings are left out: many texts share them."""
    sentences: dict[str, Text] = {}
    for text in texts:
        for line in text.splitlines():
            line = _BULLET.sub("", line.strip())
            if not _HEADING.match(line):
                sentences |= {sentence: Text(sentence) for sentence in split_sentences(line)}
    return [sentence for sentence in sentences.values() if sentence.has_words]


def merge_ranges(text: str, ranges: Iterable[Range]) -> list[Range]:
    """Sort the ranges of `text`, and join those that overlap or have only white space between them."""
    merged: list[Range] = []
    for place in sorted(ranges):
        if merged and not text[merged[-1].end : place.start].strip():
            merged[-1] = Range(merged[-1].start, max(merged[-1].end, place.end))
        else:
            merged.append(place)
    return merged


def replace_ranges(text: str, changes: Iterable[tuple[Range, str]]) -> str:
    """Put each new text in the place of its range. A range that lies within another is passed over."""
    pieces, done = [], 0
    for place, new in sorted(changes, key=lambda change: (change[0].start, -change[0].end)):
        is_covered = place.start < done and place.end <= done
        if not is_covered:
            pieces += [text[done : place.start], new]
            done = place.end
    return "".join(pieces) + text[done:]
