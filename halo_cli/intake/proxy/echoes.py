"""Find text of another session in a prompt, by keyed digests of its first words. No text is kept."""

import contextlib
import functools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from halo_plugin.language.escapes import unescaped, words_in
from halo_plugin.language.values import sentences_of
from halo_plugin.spans.digests import keyed
from halo_plugin.spans.origins import Origins
from halo_plugin.tracking.models import Message, all_text, said_in

# A sentence is known by this many of its first words. A shorter one must be whole, and not too short.
_WORDS = 5
_FEWEST_WORDS = 3
_FEWEST_LETTERS = 12
# Agents put fixed wording around the user's message. So in the newest message, only what the model wrote
# or what ended an earlier message is looked for.
_ANYWHERE, _ELSEWHERE = "anywhere", "elsewhere"


class Echo(NamedTuple):
    # The line of the prompt, and the ids of the model call in which its text was first said.
    line: str
    origin: dict[str, str]


class Echoes:
    """Use it from one thread."""

    def __init__(self, folder: Path, key: bytes) -> None:
        self._origins, self._key = Origins(folder), key
        self._known: dict[bytes, dict[str, str]] = {}
        with contextlib.suppress(OSError):
            self._known = self._origins.latest()
        # What each session of this process has said itself.
        self._own: dict[str, set[bytes]] = {}
        # An agent sends the same instructions again and again.
        self._runs_in = functools.lru_cache(maxsize=8192)(self._digests_of_runs)

    def find(self, session: str, prompt: list[Message]) -> list[Echo]:
        own = self._own.get(session, set())
        echoes = {}
        for line, place in _lines_to_search(prompt):
            for digest in self._runs_in(line, place):
                if digest in self._known and digest not in own:
                    echoes[line, self._known[digest]["span_id"]] = Echo(line, self._known[digest])
        return list(echoes.values())

    def keep(
        self, session: str, prompt: list[Message], reply: list[Message], ids: dict[str, str], time_ns: int
    ) -> None:
        """Note what the user and the model have newly said in this call. Raises OSError."""
        newest = _newest(prompt)
        heard = newest.text.strip() if newest else ""
        others = [all_text(message) for message in prompt if message is not newest]
        # What stood in the prompt already is not the user's own, nor the model's.
        old = {
            digest
            for text in others
            for line in text.splitlines()
            for digest in self._runs_in(line, _ELSEWHERE)
        }
        asked = old | {digest for line in heard.splitlines() for digest in self._runs_in(line, _ELSEWHERE)}
        said = [text for message in reply for text in said_in(message)]
        digests = [
            *self._openings([heard], old, (_ELSEWHERE,)),
            *self._openings(heard.splitlines()[-1:], old, (_ANYWHERE,)),
            *self._openings(said, asked, (_ELSEWHERE, _ANYWHERE)),
        ]
        self._own.setdefault(session, set()).update(digests)
        new = [digest for digest in dict.fromkeys(digests) if digest not in self._known]
        self._known |= dict.fromkeys(new, ids)
        self._origins.add((digest, time_ns, ids["trace_id"], ids["span_id"]) for digest in new)

    def _openings(self, texts: Iterable[str], old: set[bytes], places: tuple[str, ...]) -> Iterator[bytes]:
        for sentence in sentences_of(list(texts)):
            words = words_in(unescaped(sentence))[:_WORDS]
            is_distinctive = len(words) >= _FEWEST_WORDS and len("".join(words).encode()) >= _FEWEST_LETTERS
            if is_distinctive and self._digest(words, _ELSEWHERE) not in old:
                yield from (self._digest(words, place) for place in places)

    def _digests_of_runs(self, line: str, place: str) -> tuple[bytes, ...]:
        words = words_in(unescaped(line))
        return tuple(
            self._digest(words[start : start + length], place)
            for length in range(_FEWEST_WORDS, _WORDS + 1)
            for start in range(len(words) - length + 1)
        )

    def _digest(self, words: list[str], place: str) -> bytes:
        return keyed(f"echo {place} {' '.join(words)}".encode(errors="replace"), self._key)


def _newest(prompt: list[Message]) -> Message | None:
    return next((message for message in reversed(prompt) if message.role == "user"), None)


def _lines_to_search(prompt: list[Message]) -> Iterator[tuple[str, str]]:
    """The last line of the newest message is left out: there the user may be saying something again."""
    newest = _newest(prompt)
    for message in prompt:
        lines = all_text(message).strip().splitlines()
        if message is newest:
            yield from ((line, _ANYWHERE) for line in lines[:-1])
        else:
            yield from ((line, _ELSEWHERE) for line in lines)
