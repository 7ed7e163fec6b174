"""Follow a text through the agent by its content: who said it, and whether a prompt holds it."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from enum import Enum
from typing import Any, NamedTuple

from halo_plugin.language.rebuild import like, with_fields
from halo_plugin.language.secrets import is_secret_field
from halo_plugin.language.values import STRUCTURAL, fields_of, plain

HEARD = "S->M"
SAID = "A->M"

# A shorter text, such as a label or a name, often matches by chance.
_TELLING = 8
_SHORTEST = 2
_DEEPEST = 16
_SENTENCE = re.compile(r"[^\n.!?。！？]*(?:[.!?](?=\S)[^\n.!?。！？]*)*[.!?。！？]?")


class Utterance(NamedTuple):
    # The channel that a write of this text crosses.
    channel: str
    text: str
    declared: bool = False


def texts_of(value: Any) -> list[str]:
    """The strings that `value` holds, less its ids and other structure."""
    found: list[str] = []
    _collect(value, found, ())
    return found


def _collect(data: Any, found: list[str], parents: tuple[int, ...]) -> None:
    if isinstance(data, str):
        if data.strip():
            found.append(data)
    elif type(data) is list or type(data) is dict:
        if id(data) not in parents and len(parents) < _DEEPEST:
            parents += (id(data),)
            for name, held in list(data.items() if isinstance(data, dict) else enumerate(data)):
                if name not in STRUCTURAL and not is_secret_field(name, held):
                    _collect(held, found, parents)
    elif data is not None and not isinstance(data, (int, float)):
        _collect(plain(data), found, parents)


def telling(texts: Iterable[str]) -> list[str]:
    """The texts of one memory by which it can be known: the short ones only if it has no others."""
    stripped = [text.strip() for text in texts]
    return [text for text in stripped if len(text) >= _TELLING] or [
        text for text in stripped if len(text) >= _SHORTEST
    ]


def sentences(texts: Iterable[str]) -> list[str]:
    return [piece for text in texts for piece in _SENTENCE.findall(text)]


def count(text: str, within: str) -> int:
    """How often `within` holds `text`: as whole words if it is short, and also if it is escaped."""
    if len(text) < _TELLING and text.isascii():
        return len(re.findall(rf"(?<!\w){re.escape(text)}(?!\w)", within)) if text in within else 0
    if found := within.count(text):
        return found
    if "\\" not in within:
        return 0
    forms = (json.dumps(text), json.dumps(text, ensure_ascii=False), repr(text))
    return max(within.count(form[1:-1]) for form in forms)


def reaches(memories: Sequence[list[str]], prompt: str, current_input: str) -> bool:
    """Whether `prompt` holds a sentence of a memory, other than by the user's saying it again."""
    for texts in memories:
        for sentence in telling(sentences(texts)):
            if (found := count(sentence, prompt)) and found > count(sentence, current_input):
                return True
    return False


def authors(texts: list[str], utterances: Sequence[Utterance]) -> dict[str, list[str]]:
    """The pieces of `texts` that someone uttered, by channel."""
    found: dict[str, list[str]] = {}
    for text in telling(texts):
        for channel, piece in _sources(text, utterances):
            if piece not in found.setdefault(channel, []):
                found[channel].append(piece)
    return dict(sorted(found.items(), reverse=True))


def _sources(text: str, utterances: Sequence[Utterance]) -> list[tuple[str, str]]:
    lower = text.lower()
    whole = [each for each in utterances if len(each.text) >= len(text) and count(lower, each.text.lower())]
    if whole:
        # A declared site knows best. Otherwise the first to say it is its author, and the rest are echoes.
        return [(next((each for each in whole if each.declared), whole[0]).channel, text)]
    return [
        (each.channel, each.text) for each in utterances if len(each.text) >= _TELLING and each.text in text
    ]


def with_texts_replaced(value: Any, replacements: dict[str, str]) -> Any:
    """A copy of JSON-like data, with each piece of text replaced wherever it stands."""
    if isinstance(value, str):
        for old in sorted(replacements, key=len, reverse=True):
            value = value.replace(old, replacements[old])
        return value
    if isinstance(value, list | tuple):
        return like(value, [with_texts_replaced(element, replacements) for element in value])
    fields = dict(value) if isinstance(value, Mapping) else {} if callable(value) else fields_of(value)
    changed = {
        name: with_texts_replaced(held, replacements)
        for name, held in fields.items()
        if name not in STRUCTURAL
    }
    return (
        with_fields(value, changed) if changed and texts_of(value) and not isinstance(value, Enum) else value
    )
