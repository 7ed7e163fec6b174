"""Follow a text through the agent by its content: who said it, and whether a prompt holds it."""

import functools
import re
import unicodedata
from collections.abc import Iterable, Sequence

from halo_plugin.language.escapes import unescaped
from halo_plugin.language.values import texts_of as texts_of
from halo_plugin.spans.scope import Utterance

# The channel of a write of what the agent heard, and of what its model said.
HEARD = "S->M"
SAID = "A->M"

# A shorter text, such as a label or a name, often matches by chance.
_MIN_DISTINCTIVE = 8
_MIN_LENGTH = 2
_SENTENCE = re.compile(r"[^\n.!?。！？]*(?:[.!?](?=\S)[^\n.!?。！？]*)*[.!?。！？]?")


def distinctive(texts: Iterable[str]) -> list[str]:
    """The texts that can identify a memory: its long ones, or its short ones if it has no others."""
    long_texts, short_texts = [], []
    for text in texts:
        text = text.strip()
        if len(text) >= _MIN_DISTINCTIVE:
            long_texts.append(text)
        elif len(text) >= _MIN_LENGTH:
            short_texts.append(text)
    return long_texts or short_texts


def sentences(texts: Iterable[str]) -> list[str]:
    return _SENTENCE.findall("\n".join(texts))


def count(text: str, within: str) -> int:
    """How often `within` holds `text`: as whole words if it is short, and also if it is escaped."""
    if len(text) < _MIN_DISTINCTIVE and text.isascii():
        return len(re.findall(rf"(?<!\w){re.escape(text)}(?!\w)", within)) if text in within else 0
    if found := within.count(text):
        return found
    return _loosened(within).count(_loosened(text))


@functools.lru_cache(maxsize=8)
def _loosened(text: str) -> str:
    """Undo what serialising does: escapes, wrapped lines, doubled quotes and another normal form."""
    text = unescaped(text) if "\\" in text or "&" in text or "%" in text else text
    text = text if text.isascii() else unicodedata.normalize("NFC", text)
    return " ".join(text.replace("\\", " ").split()).replace("''", "'").replace('""', '"')


def reaches(memories: Sequence[list[str]], prompt: str, current_input: str) -> bool:
    """Whether `prompt` holds a sentence of a memory, other than by the user's saying it again."""
    for texts in memories:
        for sentence in distinctive(sentences(texts)):
            if (found := count(sentence, prompt)) and found > count(sentence, current_input):
                return True
    return False


def authors(texts: list[str], utterances: Sequence[Utterance]) -> dict[str, list[str]]:
    """The pieces of `texts` that someone uttered, by channel."""
    found: dict[str, list[str]] = {}
    for text in distinctive(texts):
        for channel, piece in _sources(text, utterances):
            pieces = found.setdefault(channel, [])
            if piece not in pieces:
                pieces.append(piece)
    return dict(sorted(found.items(), reverse=True)) if len(found) > 1 else found


def _sources(text: str, utterances: Sequence[Utterance]) -> list[tuple[str, str]]:
    """The channel and the text of the utterance that holds `text`, or else of those that `text` holds."""
    author = None
    for each in utterances:
        # A declared site takes precedence. Otherwise the author is the first to say it.
        may_be_author = author is None or (each.declared and not author.declared)
        if may_be_author and (each.text == text or _holds(each.text, text)):
            author = each
    if author:
        return [(author.channel, text)]
    quoted = [each for each in utterances if len(each.text) >= _MIN_DISTINCTIVE and each.text in text]
    return [(each.channel, each.text) for each in quoted]


def _holds(uttered: str, text: str) -> bool:
    return len(uttered) >= len(text) and count(text.lower(), uttered.lower()) > 0
