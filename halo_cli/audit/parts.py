"""Audit the cuts of what an agent is given: files, sections, skills and tools.

Such a cut is exact, so the questions are whether the part reached the model at all, whether the model
used it, and whether the same text also comes from elsewhere.
"""

import functools
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import PurePath
from typing import Any, NamedTuple

from halo_cli.audit.records import RunSpans, TrialRecord
from halo_cli.base.records import Arm, Gap, Leak, Trial
from halo_cli.base.wording import share
from halo_plugin.language.edge import is_a_part
from halo_plugin.messages.stored import readable_text
from halo_plugin.text import Text, cached_text, fold, sentences_in

_FRONT_MATTER = re.compile(r"\A\s*---\s*[\r\n](.*?)[\r\n]---", re.DOTALL)
_YAML_KEY = re.compile(r"(?:^|(?<=[\r\n]))[\w-]+:")
# An agent may read only the start of a long file. So many of its words show that it was loaded.
_WORDS_OF_A_LOADED_PART = 40
# A sentence that this many parts have is their common wording.
_PARTS_WITH_WORDING = 3
_CALLED_ANYWAY = (
    "In {}, the model called the tool although the request did not offer it, so the agent may have run it. "
    "Cut it together with the instructions that name it."
)


class PartText(NamedTuple):
    """A part's sentences. Agents list what a skill's front matter says, and load its body on demand."""

    listed: list[Text]
    body: list[Text]


@functools.lru_cache(maxsize=1024)
def read_part(text: str) -> PartText:
    front = _FRONT_MATTER.match(text)
    if front is None:
        return PartText([], sentences_in([text]))
    listed = sentences_in([_YAML_KEY.sub("", front[1])])
    return PartText([line for line in listed if line.is_distinctive], sentences_in([text[front.end() :]]))


def count_words(sentences: Iterable[Text]) -> int:
    return sum(len(sentence.words) for sentence in sentences)


class PartUse(NamedTuple):
    """What one uncut trial shows of one part."""

    # Whether the model loaded the part, called it, or named it in a tool call.
    is_used: bool
    # The part's sentences that reached a prompt, and the lines of the prompts that have its name.
    shown: list[Text]
    naming_lines: set[str]


@dataclass
class PartFindings:
    """What an arm's trials show of the parts that it cuts."""

    # In how many of the originals a part was offered to the model, and was used. None if none was cut.
    offered: int | None = None
    used: int | None = None
    # The sessions in which a removed file reached no prompt, and its absence changed nothing.
    idle_sessions: list[str] = field(default_factory=list)
    leaks: list[Leak] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)


class PartAudit:
    def __init__(self, run: RunSpans, sites: Mapping[str, Any]) -> None:
        self._run = run
        self.sites = {name: spec for name, spec in sites.items() if is_a_part(spec)}
        self._originals: dict[Trial, tuple[object, dict[str, PartUse]]] = {}

    def findings(self, arm: Arm) -> PartFindings:
        found = PartFindings()
        pairs = offered = used = called = 0
        leaks, telling = Counter[tuple[str, str | None]](), Counter[tuple[str, str | None]]()
        for record in self._run.records(arm.name) if self.sites else ():
            cut = {crossing.site for crossing in record.crossings if crossing.cut} & self.sites.keys()
            original = self._original_of(record.trial)
            if not (cut and original):
                continue
            behaviour, all_uses = original
            uses = {site: all_uses[site] for site in sorted(cut) if site in all_uses}
            prompts = _Prompts(record)
            is_offered = any(self._was_offered(site, use, prompts) for site, use in uses.items())
            pairs += 1
            offered += is_offered
            used += any(use.is_used for use in uses.values())
            if not is_offered and _behaviour(record) == behaviour:
                found.idle_sessions.append(record.outcome.session_id)
            called += any(prompts.calls(self._tools_of(site)) for site in cut)
            for site, use in uses.items():
                if leak := self._leak(use, record, prompts):
                    through, is_telling = leak
                    leaks[site, through] += 1
                    telling[site, through] += is_telling
        for (site, through), trials in leaks.items():
            found.leaks.append(
                Leak(site=site, through=through, trials=trials, telling_trials=telling[site, through])
            )
        if called:
            found.gaps.append(Gap(doubt="path", text=_CALLED_ANYWAY.format(share(called, pairs, "trial"))))
        return replace(found, offered=offered, used=used) if pairs else found

    def uses_in(self, record: TrialRecord) -> dict[str, PartUse]:
        """Say what an uncut trial shows of each part that it crossed."""
        prompts = _Prompts(record)
        texts = self._texts_in(record)
        parts_with = _count_parts_with(texts.values())
        uses = {}
        for site in self.sites.keys() & {crossing.site for crossing in record.crossings}:
            if tools := self._tools_of(site):
                uses[site] = PartUse(prompts.calls(tools), [], set())
                continue
            listed, body = read_part(texts[site])
            body = [line for line in body if parts_with[line.folded] < _PARTS_WITH_WORDING] or body
            shown_body = list(filter(prompts.text.contains, body))
            is_loaded = count_words(shown_body) > min(count_words(body) / 2, _WORDS_OF_A_LOADED_PART)
            # A word or two of any file may be in a prompt by chance.
            shown_body = [line for line in shown_body if is_loaded or line.is_distinctive]
            spec = self.sites[site]
            path = PurePath(spec["reads"])
            name = Text(spec.get("section") or path.stem)
            is_named = "section" not in spec and prompts.mentions(
                "/".join(path.parts[-2:]).removeprefix("../")
            )
            shown = [*filter(prompts.text.contains, listed), *shown_body]
            uses[site] = PartUse(is_loaded or is_named, shown, prompts.lines_with(name))
        return uses

    def _original_of(self, trial: Trial) -> tuple[object, dict[str, PartUse]] | None:
        trial = trial.original
        if trial in self._run.finished and trial not in self._originals:
            record = self._run.record(trial)
            self._originals[trial] = (_behaviour(record), self.uses_in(record))
        return self._originals.get(trial)

    def _tools_of(self, site: str) -> str:
        """The glob of an `offer` site, or "" for a file."""
        return str(self.sites[site].get("prompt", {}).get("offer", ""))

    def _texts_in(self, record: TrialRecord) -> dict[str, str]:
        """The text of each file, folder or section that the trial had."""
        return {
            crossing.site: crossing.value
            for crossing in record.crossings
            if "reads" in self.sites.get(crossing.site, {}) and not crossing.cut
        }

    def _was_offered(self, site: str, use: PartUse, cut_prompts: "_Prompts") -> bool:
        """A name is a common word, so it counts only in a line that the cut took away."""
        is_listed = bool(use.naming_lines - cut_prompts.lines.keys())
        return bool(self._tools_of(site) or use.is_used or use.shown or is_listed)

    def _leak(self, use: PartUse, cut: TrialRecord, prompts: "_Prompts") -> tuple[str | None, bool] | None:
        """Return the part that still brought this one's text, and whether that was most of the text.

        Parts often share a sentence, and each still says something else. That hides no effect of the rest.
        """
        survivors = list(filter(prompts.text.contains, use.shown))
        if not any(sentence.is_distinctive for sentence in survivors):
            return None
        carried = {
            site: count_words(filter(cached_text(text).contains, survivors))
            for site, text in self._texts_in(cut).items()
        }
        carrier = max(carried, key=carried.__getitem__, default=None)
        if carrier and carried[carrier] * 2 <= count_words(survivors):
            carrier = None
        is_most = count_words(survivors) * 3 > count_words(use.shown) * 2
        return (carrier, is_most) if carrier or is_most else None


class _Prompts:
    """All that one trial showed to the model, and the tool calls that the model made."""

    def __init__(self, record: TrialRecord) -> None:
        given = [message for call in record.calls for message in call.prompt if message.role != "assistant"]
        texts = dict.fromkeys(map(readable_text, given))
        self.lines = dict.fromkeys(line for text in texts for line in text.splitlines())
        self._tool_calls = [
            tool for call in record.calls for reply in call.reply for tool in reply.tool_calls
        ]

    @functools.cached_property
    def text(self) -> Text:
        return Text("\n".join(self.lines))

    def calls(self, tools: str) -> bool:
        return bool(tools) and any(fnmatchcase(call.name, tools) for call in self._tool_calls)

    def mentions(self, path: str) -> bool:
        """Whether a tool call names the path, as one that runs a skill's script does."""
        whole_path = re.compile(rf"(?<![\w.-]){re.escape(path)}(?![\w-])")
        return any(whole_path.search(str(call.arguments)) for call in self._tool_calls)

    def lines_with(self, name: Text) -> set[str]:
        if not (name.has_words and self.text.contains(name)):
            return set()
        return {line for line in self.lines if name.words[0] in fold(line) and Text(line).contains(name)}


def _count_parts_with(texts: Iterable[str]) -> Counter[str]:
    return Counter(sentence.folded for text in texts for sentence in read_part(text).body)


def _behaviour(record: TrialRecord) -> object:
    """What would differ if the agent had used a file without showing it to a model."""
    passed = [check["passed"] for check in record.outcome.checks]
    return sorted(call.digest for call in record.calls), record.outcome.output, passed
