"""What a cut hands on in place of the real value."""

import copy
import json
import pkgutil
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from halo_plugin.language.emptying import empty as empty
from halo_plugin.language.suggest import suggest
from halo_plugin.language.values import map_texts, sentences_of

_BARE = ("empty", "previous", "skip", "first", "other")
_WITH_OPERAND = ("replace", "remove", "with")
_DEFAULTS = {"attribution": "previous", "revision": "skip", "later_use": "first"}
# A prefix such as "user: " or "[3 May] ". Another path may carry the same words without it.
_LABEL = re.compile(r"^(?:\[[^\]]{1,40}\]\s*|[^:]{1,40}:\s+)+")
_MIN_UNLABELLED_LENGTH = 14


@dataclass(frozen=True)
class Withhold:
    how: str
    operand: Any = None

    def resolved(self, item: Mapping[str, Any]) -> Any:
        """The operand, with `item.FIELD` looked up."""
        if isinstance(self.operand, str) and self.operand.startswith("item."):
            return item[self.operand.removeprefix("item.")]
        return self.operand

    def apply(self, value: Any, item: Mapping[str, Any]) -> Any:
        """The withheld form of `value`, for every way that needs no other crossing."""
        if self.how == "replace":
            # What the agent adds to one replacement must not come back in the next.
            return copy.deepcopy(self.resolved(item))
        if self.how == "remove":
            return map_texts(value, dict.fromkeys(_removed_texts(self.resolved(item)), ""))
        if self.how == "with":
            return pkgutil.resolve_name(self.operand)(value)
        return None if self.how == "skip" else empty(value)

    def withheld(self, real: Any, handed: Any, item: Mapping[str, Any]) -> list[str]:
        """The sentences that the cut took away, for the audit to look for."""
        if self.how == "remove":
            return sentences_of(self.resolved(item))
        kept = "\n".join(sentences_of(handed))
        taken = [sentence for sentence in sentences_of(real) if sentence not in kept]
        bare = (_LABEL.sub("", sentence) for sentence in taken)
        more = [text for text in bare if len(text) >= _MIN_UNLABELLED_LENGTH and text not in kept]
        return list(dict.fromkeys([*taken, *more]))


def parse_withhold(spec: Any, step: str | None) -> Withhold:
    """Read a site's `withhold:`, whose default depends on the step. Raises ValueError."""
    if spec is None:
        return Withhold(_DEFAULTS.get(step or "", "empty"))
    if spec in _BARE:
        return Withhold(spec)
    if isinstance(spec, Mapping) and len(spec) == 1 and next(iter(spec)) in _WITH_OPERAND:
        [(how, operand)] = spec.items()
        if how == "with" and ":" not in str(operand):
            raise ValueError(f'`with` takes module:function, not "{operand}".')
        if how == "remove" and not _removed_texts(operand):
            raise ValueError("`remove` takes the text to remove, or item.FIELD.")
        return Withhold(how, operand)
    word = ", ".join(map(str, spec)) if isinstance(spec, Mapping) else str(spec)
    known = (*_BARE, *(f"{{{how}: X}}" for how in _WITH_OPERAND))
    raise ValueError(f'`withhold` has no way "{word}". {suggest(word, known)}')


def _removed_texts(operand: Any) -> list[str]:
    """Each text in `operand` as written and as JSON would escape it, longest first."""
    if isinstance(operand, Mapping | list):
        parts = operand.values() if isinstance(operand, Mapping) else operand
        texts = {text for part in parts for text in _removed_texts(part)}
    else:
        text = "" if operand is None else str(operand)
        texts = {text, json.dumps(text)[1:-1], json.dumps(text, ensure_ascii=False)[1:-1]} - {""}
    return sorted(texts, key=lambda text: (-len(text), text))
