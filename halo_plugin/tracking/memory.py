"""Reads and writes of memory, whichever library keeps it."""

from time import time_ns
from typing import Any

from halo_plugin.language import span_names as names
from halo_plugin.language import vocabulary as v
from halo_plugin.language.values import STRUCTURAL, map_texts, texts_of
from halo_plugin.spans.scope import Scope
from halo_plugin.spans.tracing import Key, SpanRecord
from halo_plugin.tracking.intercepted import InterceptedCall
from halo_plugin.tracking.observer import WaitingRead

SKIPPED: Any = object()


class MemoryCall(InterceptedCall):
    # The keys of the writes that enclosed reads came from.
    inner_sources: list[Key]
    # What a read's site is named after, if not the running node.
    place: str | None = None
    # What a read's links rest on: the ids of its records, or only their text.
    link_basis = "identity"

    def enclose_memory(self, span: SpanRecord | None) -> None:
        self.inner_sources = []
        self.enclose(span).memory = self.scope.memory or self

    def pass_up(self, sources: list[Key]) -> None:
        """Give `sources` to the enclosing read: a retriever over a store counts as one read."""
        if memory := self.scope.memory:
            memory.inner_sources += sources

    def name_records(self, spans: list[SpanRecord], ids: list[Any], attribute: str = names.RECORDS) -> None:
        """Note which records a call touched. An id may be private, so only its keyed digest is stored."""
        if digest := self.gate.digest:
            digests = tuple(digest(f"{self.family} {record_id!r}") for record_id in ids)
            for span in spans:
                span.attributes[attribute] = digests

    def read(
        self, span: SpanRecord, family: str, value: Any, memories: list[list[str]], sources: list[Key]
    ) -> Any:
        """Pass `value`, which holds the texts `memories`, through the gate. Returns what to hand on."""
        span.end_ns = time_ns()
        held = []
        for texts in memories:
            held += texts
        span.attributes[names.RECORD_COUNT] = len(memories) - memories.count([])
        sources = sources + self.inner_sources
        self.observer.lineage.link(span, sources, self.link_basis)
        # A cut cannot wait for a prompt, so in a trial every read counts as one that will reach it.
        site = self.site(family, "M->A" if self.gate.cuts else None, self.place)
        linked = site.step in (None, "later_use")
        crossing, [handed] = self.cross(span, site, [value], linked=linked, text="\n".join(held))
        if self.gate.cuts or site.labelled_by == v.DECLARED or not held:
            span.end()
        else:
            turn = self.scope.turn if self.scope.turn and not self.scope.turn.over else None
            self.observer.wait_for_prompt(WaitingRead(crossing, memories, sources, turn, span.end_ns))
        return handed

    def write(
        self, family: str, operation: str, value: Any, authors: dict[str, list[str]] | None = None
    ) -> tuple[list[SpanRecord], Any]:
        """Start a span for each author of `value`. Returns them, and the value to write or SKIPPED."""
        whole = self.site(family, None)
        if authors is None:
            authors = self.observer.authors(self.scope.turn, texts_of(value))
        if whole.labelled_by == v.DECLARED or not authors:
            span = self.start(whole.name, operation)
            crossing, [handed] = self.cross(span, whole, [value])
            return [span], SKIPPED if crossing.cut_by and whole.withhold.how == "skip" else handed
        spans = []
        withheld: dict[str, str] = {}
        for channel, pieces in authors.items():
            spans.append(self.start(whole.name, operation))
            crossing, handed = self.cross(spans[-1], self.site(family, channel), pieces)
            if crossing.cut_by:
                withheld.update(zip(pieces, handed, strict=True))
        return spans, map_texts(value, withheld, skip=STRUCTURAL) if withheld else value


class OutermostMemoryCall(MemoryCall):
    """It is not recorded inside another read or write, of whichever library."""

    @classmethod
    def applies(cls, scope: Scope, subject: Any) -> bool:
        return scope.memory is None
