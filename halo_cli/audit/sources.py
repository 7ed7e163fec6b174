"""Where a text in a prompt may have come from, other than by a leak: the item, or the agent's code."""

import contextlib
import functools
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from halo_cli.case.document import texts_in
from halo_cli.case.kinds.calls import REQUEST
from halo_cli.case.model import Case
from halo_cli.case.units import content_of
from halo_plugin.language.span_names import RECORDING
from halo_plugin.text import Text, cached_text

# Other files may hold what the agent remembers.
CODE_SUFFIXES = (".py", ".js", ".mjs", ".ts", ".j2", ".jinja", ".jinja2", ".prompt")
_ONE_PLACE, _A_FILE_OF_RULES, ALL_THAT_IS_REMEMBERED = range(3)


class ItemText(NamedTuple):
    text: Text
    # Whether it is the field that the judge takes for the user's message.
    is_question: bool
    # Whether the user says it twice, as a script may.
    is_repeated: bool


class Sources:
    def __init__(self, case: Case, files: Iterable[str]) -> None:
        """`files` are those that the agent has read, by their names."""
        self._case = case
        self._items = {item.id: item for item in case.items}
        self._code_files = [name for name in files if name.endswith(CODE_SUFFIXES)]
        self.is_script = case.kind == "command"
        # In a recorded call, a section that may hold a memory has no channel.
        self.is_recorded_call = case.kind == "calls"
        # Whether the case says which field of an item is the user's message.
        self.knows_question = bool(case.settings.judge and case.settings.judge.context) and not self.is_script

    def item_texts(self, item: str) -> list[ItemText]:
        judge = self._case.settings.judge
        question = judge.context[:1] if judge else []
        not_said = (RECORDING, REQUEST) if self._case.kind == "calls" else (RECORDING,)
        fields = {
            name: value for name, value in content_of(self._items[item]).items() if name not in not_said
        }
        times_in_field = Counter((keys[0], text) for keys, text in texts_in(fields))
        fields_with = Counter(text for _, text in times_in_field)
        texts = []
        for (name, text), times in times_in_field.items():
            is_question = name in question and fields[str(name)] == text
            is_repeated = times > 1 or (is_question and fields_with[text] > 1)
            texts.append(ItemText(cached_text(text), is_question, is_repeated))
        return texts

    def cuts_all_the_past(self, site: str) -> bool:
        """Whether a cut of the site should leave a program with no past, or with none from that file."""
        spec = self._case.settings.sites.get(site, {})
        return spec.get("prompt") == "remembered" or ("writes" in spec and "channel" in spec)

    def breadth_of(self, site: str) -> int:
        """Rank a site by how much of other sites it may overlap."""
        spec = self._case.settings.sites.get(site, {})
        part = spec.get("prompt")
        if part == "remembered":
            return ALL_THAT_IS_REMEMBERED
        is_a_file_of_rules = isinstance(part, dict) and "file" in part and "channel" not in spec
        return _A_FILE_OF_RULES if is_a_file_of_rules else _ONE_PLACE

    def is_in_code(self, sentence: Text) -> bool:
        return any(source.contains(sentence) for source in self._code)

    @functools.cached_property
    def _code(self) -> list[Text]:
        sources = []
        for name in self._code_files:
            with contextlib.suppress(OSError):
                sources.append(Text((self._case.folder / name).read_text(encoding="utf-8", errors="replace")))
        return sources
