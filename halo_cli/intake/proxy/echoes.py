"""Find text of another session in a prompt, by keyed digests of its first words. No text is kept."""

import contextlib
import functools
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from halo_plugin.messages import Message
from halo_plugin.spans.digests import Digester
from halo_plugin.spans.origins import OriginIndex
from halo_plugin.spans.tracing import SpanContext
from halo_plugin.text import Text, split_sentences
from halo_plugin.tracking.models import said_in

# A sentence is known by this many of its first words. A shorter one must be whole, and not too short.
_WORDS = 5
_FEWEST_WORDS = 3
# The words that go into a digest. Users have stored digests, so this must not change.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[^\W_{_UNSPACED}]+|[{_UNSPACED}]")
# Agents put fixed wording around the user's message. So in the newest message, only what the model wrote
# or what ended an earlier message is looked for.
_ANYWHERE, _ELSEWHERE = "anywhere", "elsewhere"
# The digest of all of a text's words shows where it ends, when other text follows on the same line.
_WHOLE = "whole"
_MOST_WHOLE_WORDS = 100
# The end of a sentence, or of a string in a printed list or object.
_END = re.compile(r"""[.!?](?!\w)|[。！？]|(?=["'] *[,\]}]|\n|$)""")
_FULL_STOP = re.compile(r"[.!?。！？]*")


class Echo(NamedTuple):
    # The text as the prompt has it, and the ids of the model call in which it was first said.
    text: str
    origin: SpanContext


class Echoes:
    """Use it from one thread."""

    def __init__(self, folder: Path, key: bytes) -> None:
        self._origins, self._digester = OriginIndex(folder), Digester(key)
        self._known: dict[bytes, SpanContext] = {}
        with contextlib.suppress(OSError):
            self._known = self._origins.latest()
        # What each session of this process has said itself.
        self._own: dict[str, set[bytes]] = {}
        # An agent sends the same instructions again and again.
        self._runs_in = functools.lru_cache(maxsize=8192)(self._digests_of_runs)

    def find(self, session: str, prompt: list[Message]) -> list[Echo]:
        own = self._own.get(session, set())
        echoes = []
        for line, place in _lines_to_search(prompt):
            runs = self._runs_in(line, place)
            known = [(start, digest) for start, digest in runs if digest in self._known and digest not in own]
            if not known:
                continue
            words = list(_WORD.finditer(line))
            for start, digest in known:
                said = self._text_from(line, words[start : start + _MOST_WHOLE_WORDS])
                echoes.append(Echo(said, self._known[digest]))
        return echoes

    def _text_from(self, text: str, found: list[re.Match[str]]) -> str:
        """Return what was said, from the first of these words on. The rest of the line is the agent's."""
        words = [word[0].casefold() for word in found]
        for length in range(len(words), _FEWEST_WORDS - 1, -1):
            if self._digest(words[:length], _WHOLE) in self._known:
                end = _FULL_STOP.match(text, found[length - 1].end())
                break
        else:
            # The agent has clipped or changed the rest of the sentence.
            end = _END.search(text, found[_FEWEST_WORDS - 1].end())
        assert end
        return text[found[0].start() : end.end()]

    def keep(
        self, session: str, prompt: list[Message], reply: list[Message], ids: SpanContext, time_ns: int
    ) -> None:
        """Note what the user and the model have newly said in this call. Raises OSError."""
        newest = _newest(prompt)
        heard = newest.text.strip() if newest else ""
        others = [message.all_text for message in prompt if message is not newest]
        # What was in the prompt already is not the user's own, nor the model's.
        old = self._all_runs(others)
        asked = old | self._all_runs([heard])
        said = [text for message in reply for text in said_in(message)]
        digests = [
            *self._sayings([heard], old, (_ELSEWHERE,)),
            *self._sayings(heard.splitlines()[-1:], old, (_ANYWHERE,)),
            *self._sayings(said, asked, (_ELSEWHERE, _ANYWHERE)),
        ]
        self._own.setdefault(session, set()).update(digests)
        new = [digest for digest in dict.fromkeys(digests) if digest not in self._known]
        self._known |= dict.fromkeys(new, ids)
        self._origins.add((digest, time_ns, *ids) for digest in new)

    def _all_runs(self, texts: list[str]) -> set[bytes]:
        lines = (Text(line).decoded for text in texts for line in text.splitlines())
        return {digest for line in lines for _, digest in self._runs_in(line, _ELSEWHERE)}

    def _sayings(self, texts: Iterable[str], old: set[bytes], places: tuple[str, ...]) -> Iterator[bytes]:
        """Yield the digests by which each new sentence is found, and those that show where it ends."""
        for words, rest_of_line in _sentences_in(texts):
            opening = words[:_WORDS]
            is_distinctive = len(words) >= _FEWEST_WORDS and Text(" ".join(words)).is_distinctive
            if is_distinctive and self._digest(opening, _ELSEWHERE) not in old:
                yield from (self._digest(opening, place) for place in places)
                yield self._digest(words, _WHOLE)
                # This takes in the later sentences that are too short to be found alone.
                yield self._digest(words + rest_of_line, _WHOLE)

    def _digests_of_runs(self, line: str, place: str) -> tuple[tuple[int, bytes], ...]:
        """For each run of words that could open a sentence: the number of its first word, and its digest."""
        words = _words_in(line)
        return tuple(
            (start, self._digest(words[start : start + length], place))
            for start in range(len(words))
            for length in range(_FEWEST_WORDS, min(_WORDS, len(words) - start) + 1)
        )

    def _digest(self, words: list[str], place: str) -> bytes:
        return self._digester.as_bytes(f"echo {place} {' '.join(words)}")


def _words_in(decoded: str) -> list[str]:
    return [word.casefold() for word in _WORD.findall(decoded)]


def _sentences_in(texts: Iterable[str]) -> Iterator[tuple[list[str], list[str]]]:
    """Yield the words of each sentence, with those that follow it on its line."""
    for line in (line for text in texts for line in text.splitlines()):
        later: list[str] = []
        for sentence in reversed(split_sentences(line)):
            words = _words_in(Text(sentence).decoded)
            yield words, later
            # An agent adds a label such as "Question:", or drops one such as "Remember:".
            yield _words_in(Text(sentence.partition(": ")[2]).decoded), later
            later = (words + later)[:_MOST_WHOLE_WORDS]


def _newest(prompt: list[Message]) -> Message | None:
    return next((message for message in reversed(prompt) if message.role == "user"), None)


def _lines_to_search(prompt: list[Message]) -> Iterator[tuple[str, str]]:
    """The last line of the newest message is left out: there the user may be saying something again."""
    newest = _newest(prompt)
    for message in prompt:
        lines = message.all_text.strip().splitlines()
        place = _ELSEWHERE
        if message is newest:
            lines, place = lines[:-1], _ANYWHERE
        for text in map(Text, lines):
            yield text.decoded, place
            if text.unescaped != text.decoded:
                # A stored digest may be of words that were not in NFC.
                yield text.unescaped, place
