"""The memories behind a reply: what was read, which turn wrote it, and whether it reached a prompt."""

import itertools
from collections.abc import Iterator, Sequence
from enum import Enum
from typing import NamedTuple

from duckdb import DuckDBPyConnection

from halo_cli.store.memories import Version, histories_changed_by
from halo_cli.store.spans import Span, among, select_few_spans
from halo_cli.store.turns import Turn
from halo_cli.viewer.history import lines_of, origins_in_history
from halo_cli.viewer.marks import recorded_texts
from halo_plugin.language.span_names import RECORDS, WRITES
from halo_plugin.language.vocabulary import INFERRED
from halo_plugin.text import Text, split_sentences
from halo_plugin.tracking import texts

# Where a read's text came from: a memory, or a turn that said it.
Source = Version | Span


class Reach(Enum):
    REACHED = "reached the prompt"
    NOT_REACHED = "not found in a prompt"
    SOME = "part of this read reached the prompt"
    CUT = "cut in this trial"
    STATED = "labelled as used"
    UNKNOWN = "not tracked to a prompt"


class Recalled(NamedTuple):
    """One memory of a read. `text` is None if it was not kept. Any of the `sources` may be its origin."""

    text: str | None
    sources: list[Source]
    reach: Reach


class MemoryProvenance:
    """What some reads returned, and what some spans changed in memory. It knows only their own scope."""

    def __init__(self, db: DuckDBPyConnection, reads: Sequence[Span], spans: Sequence[Span] = ()) -> None:
        self._spans = {span.span_id: span for span in spans}
        linked = [link for read in reads for link in read.links if link not in self._spans]
        self._spans |= {span.span_id: span for span in select_few_spans(db, among("span_id", linked))}
        changes = [span for span in self._spans.values() if span.is_write or span.operation in WRITES]
        self._versions: dict[str, list[Version]] = {}
        # For each line of a version, the version since which the memory has held it.
        self._since: dict[Source, dict[str, Version]] = {}
        for history in histories_changed_by(db, changes).values():
            since: dict[str, Version] = {}
            for version in history:
                self._versions.setdefault(version.span_id, []).append(version)
                since = self._since[version] = {line: since.get(line, version) for line in version.lines}
        self._said = origins_in_history(db, reads)

    def changed_in(self, turn: Turn) -> list[Version]:
        return [version for span in turn.spans for version in self._written_by(span)]

    def _written_by(self, span: Span) -> list[Version]:
        """One write may store several records. They are listed in the store's own order."""
        versions = self._versions.get(span.span_id, [])
        if len(versions) < 2:
            return versions
        places = {record: place for place, record in enumerate(span.attributes.get(RECORDS, ()))}
        return sorted(versions, key=lambda version: places.get(version.record, len(places)))

    def recalled_by(self, read: Span, turn: Turn) -> list[Recalled]:
        sources = list(self._sources(read))
        if read.text is None:
            reach = _by_label(read, alone=(read.memory_records or 1) == 1)
            # The read's own text was not kept, but that of a write may have been.
            recalled = [Recalled(_text_of(source) or None, [source], reach) for source in sources]
            return recalled or [Recalled(None, [], reach)]
        lines = lines_of(read)
        origins = self._origins(read, lines, sources)
        memories = []
        for found, group in itertools.groupby(zip(lines, origins, strict=True), key=lambda pair: pair[1]):
            together = [line for line, _ in group]
            memories += [("\n".join(together), found)] if found else [(line, found) for line in together]
        prompt, question = _prompt_after(read, turn), Text(turn.question)
        return [
            Recalled(text, found, _reach(read, text, prompt, question, alone=len(memories) == 1))
            for text, found in memories
        ]

    def written_in(self, read: Span, turn: Turn, memory_id: str) -> list[Version]:
        """The versions of one memory that wrote what the read returned, the latest first."""
        sources = {source for memory in self.recalled_by(read, turn) for source in memory.sources}
        own = [source for source in sources if isinstance(source, Version) and source.memory_id == memory_id]
        return sorted(own, key=lambda version: -version.number)

    def _sources(self, read: Span) -> Iterator[Source]:
        for link in dict.fromkeys(read.links):
            span = self._spans.get(link)
            if span and not span.is_write:
                yield span
            yield from (version for version in self._versions.get(link, []) if version.may_be_in(read))

    def _origins(self, read: Span, lines: list[str], sources: list[Source]) -> list[list[Source]]:
        """For each line of a read, the sources that may have brought it into memory."""
        if read.span_id in self._said:
            return [[root] if root else [] for root in self._said[read.span_id]]
        if read.run and not sources:
            return self._earlier_writes(lines, read)
        held = {source: Text(_text_of(source)) for source in sources}
        holders = []
        for line in lines:
            exact = [source for source in sources if line in self._since.get(source, ())]
            holders.append(exact or [source for source in sources if held[source].contains(Text(line))])
        # A store may reword what it is given. Such a line stems from a source that explains no other.
        unexplained = [source for source in sources if not any(source in found for found in holders)]
        origins = []
        for line, found in zip(lines, holders, strict=True):
            origins.append([self._since.get(source, {}).get(line, source) for source in found or unexplained])
        return origins

    def _earlier_writes(self, lines: list[str], read: Span) -> list[list[Source]]:
        """A declared site links no read to a write. But a trial is small enough to compare their texts."""
        versions = [version for of_span in self._versions.values() for version in of_span]
        earlier = [v for v in versions if v.trace_id == read.trace_id and v.start_time <= read.start_time]
        held = {version: Text(_text_of(version)) for version in earlier}
        return [
            [version for version in earlier if line.has_words and held[version].contains(line)]
            for line in map(Text, lines)
        ]


def reach_of_version(read: Span, turn: Turn, version: Version) -> Reach:
    """Whether this version of a memory, which the read returned, went on into a prompt."""
    alone = (read.memory_records or 1) == 1
    text = _text_of(version) or (read.text if alone else None)
    if text is None or read.text is None:
        return _by_label(read, alone=alone)
    return _reach(read, text, _prompt_after(read, turn), Text(turn.question), alone=alone)


def _text_of(source: Source) -> str:
    return "\n".join(source.lines if isinstance(source, Version) else recorded_texts(source))


def _prompt_after(read: Span, turn: Turn) -> Text:
    return Text("\n".join(call.prompt_text for call in turn.calls if call.may_hold(read)))


def _reach(read: Span, text: str, prompt: Text, question: Text, *, alone: bool) -> Reach:
    if read.cut or not prompt.raw or not texts.without_labels(split_sentences(text)):
        return _by_label(read, alone=alone)
    return Reach.REACHED if texts.reaches([[text]], prompt, question) else Reach.NOT_REACHED


def _by_label(read: Span, *, alone: bool) -> Reach:
    """With no text to compare, only the read's label tells. It speaks for the read as a whole."""
    if read.cut:
        return Reach.CUT
    is_used = read.channel == "M->A" or read.step == "later_use"
    # In a trial, every read is labelled before any prompt is seen.
    if read.labelled_by != INFERRED or read.run:
        return Reach.STATED if is_used else Reach.UNKNOWN
    if not is_used:
        return Reach.NOT_REACHED
    return Reach.REACHED if alone else Reach.SOME
