"""Change a tool's recorded result as if a value that the tool read had been another."""

import contextlib
import itertools
import json
from typing import Any

from halo_plugin.language.values import STRUCTURAL, change_texts, plain
from halo_plugin.text import ESCAPERS, Text, replace_ranges, sentences_in

# The fields of a tool's message that hold no part of its result.
_ENVELOPE = STRUCTURAL | {"name"}


class Rewriting:
    """Puts `new` in the place of `old`, wherever a result shows it."""

    def __init__(self, old: Any, new: Any, recorded: Any) -> None:
        self._old, self._new = plain(old), plain(new)
        texts = _texts_in(recorded)
        shown = Text("\n".join(texts))
        old, new = _leaves(self._old), _leaves(self._new)
        gone = [leaf for leaf in old if leaf.strip() and leaf not in new]
        found = [leaf for leaf in gone if shown.contains(Text(leaf)) and shown.find_value(Text(leaf))]
        holds_it_whole = any(self._in_json(text) is not None for text in texts)
        # Whether the recorded result shows all that is to go. If not, the tool may have reworded the rest.
        self.is_complete = holds_it_whole or found == gone
        if len(old) == len(new):
            replacements = {leaf: other for leaf, other in zip(old, new, strict=True) if leaf in found}
        else:
            replacements = dict.fromkeys(found, "")
            replacements.update(dict.fromkeys(found[:1], " ".join(leaf for leaf in new if leaf not in old)))
        self._replacements = {Text(leaf): other for leaf, other in replacements.items()}
        # Of a text that the tool shortened, some sentences may still be there.
        for sentence in sentences_in(leaf for leaf in gone if leaf not in found):
            if sentence.is_distinctive:
                self._replacements[sentence] = ""

    def apply(self, result: Any) -> Any:
        return change_texts(result, self._rewrite, _ENVELOPE)

    def _rewrite(self, text: str) -> str:
        if (rewritten := self._in_json(text)) is not None:
            return rewritten
        searched = Text(text)
        changes = []
        for old, new in self._replacements.items():
            for place in searched.find_value(old):
                written = text[place.start : place.end]
                escape = next((escape for escape in ESCAPERS if escape(old.raw) == written), str)
                changes.append((place, escape(new)))
        return replace_ranges(text, changes)

    def _in_json(self, text: str) -> str | None:
        """Rewrite JSON that holds the value whole, as langmem's does. For any other text, return None."""
        with contextlib.suppress(ValueError, RecursionError):
            data = json.loads(text)
            if isinstance(data, list | dict) and (changed := _swapped(data, self._old, self._new)) != data:
                separators = None if '": ' in text else (",", ":")
                return json.dumps(changed, ensure_ascii="\\u" in text, separators=separators)
        return None


def _texts_in(result: Any) -> list[str]:
    """The strings that `apply` can reach."""
    texts = []

    def note(text: str) -> str:
        texts.append(text)
        return text

    change_texts(result, note, _ENVELOPE)
    return texts


def _swapped(data: Any, old: Any, new: Any) -> Any:
    if data == old:
        return new
    if isinstance(data, dict):
        return {key: _swapped(held, old, new) for key, held in data.items()}
    if not isinstance(data, list):
        return data
    is_one_entry_each = isinstance(old, list) and len(old) == len(data) and all(map(_holds, data, old))
    if is_one_entry_each and isinstance(new, list):
        # An entry goes with its memory, since its key and its date would show that there was one.
        return list(map(_swapped, itertools.cycle(data), itertools.cycle(old), new))
    return [_swapped(element, old, new) for element in data]


def _holds(data: Any, part: Any) -> bool:
    inner = data.values() if isinstance(data, dict) else data if isinstance(data, list) else ()
    return data == part or any(_holds(value, part) for value in inner)


def _leaves(data: Any) -> list[str]:
    """Each text, number and truth value in JSON data, as it would be printed."""
    if isinstance(data, dict):
        data = [held for name, held in data.items() if name not in STRUCTURAL]
    if isinstance(data, list):
        return [leaf for part in data for leaf in _leaves(part)]
    return [] if data is None else [str(data)]
