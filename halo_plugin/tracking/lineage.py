"""Links from a span to the earlier spans that its value came from."""

from collections.abc import Hashable, Iterable, Sequence
from time import time_ns

from halo_plugin.language.span_names import LINK_BASIS
from halo_plugin.spans.recent import Recent
from halo_plugin.spans.sessions import Session
from halo_plugin.spans.tracing import SpanContext, SpanRecord

# Strings, numbers and tuples of them, whose `ascii` is the same in every process.
Key = tuple[Hashable, ...]

_SIZE = 20_000


def key_of(session: Session, *identity: Hashable) -> Key:
    """Test and daily spans have different keys for one thing, so that no link joins the two."""
    return session.kind, *identity


class Lineage:
    """Links spans within this process. The writer uses `kept` and `wanted` to link across processes."""

    def __init__(self) -> None:
        # By hash, so that no text is held.
        self._sources: Recent[int, list[SpanContext]] = Recent(_SIZE)
        # When a span's keys were kept, and those keys.
        self.kept: Recent[int, tuple[int, list[Key]]] = Recent(_SIZE)
        # The keys that a span did not find, each with the basis of its link.
        self.wanted: Recent[int, list[tuple[Key, str]]] = Recent(_SIZE)

    def keep(self, spans: Sequence[SpanRecord], keys: list[Key], *, lasting: bool = True) -> None:
        """From now on, `keys` lead to `spans`. Call it before they end."""
        contexts, now = [span.context for span in spans], time_ns()
        for key in keys:
            self._sources.put(hash(key), contexts)
        if not lasting or not keys:
            return
        for context in contexts:
            _, earlier = self.kept.get(context.span_id) or (now, [])
            self.kept.put(context.span_id, (now, earlier + keys))

    def link(self, span: SpanRecord, keys: Iterable[Key], basis: str) -> bool:
        """Link `span` to the spans that `keys` lead to. Returns whether there were any."""
        own = span.context.span_id
        found: dict[int, SpanContext] = {}
        unknown = []
        for key in keys:
            if sources := self._sources.get(hash(key)):
                found.update((source.span_id, source) for source in sources if source.span_id != own)
            else:
                unknown.append((key, basis))
        span.links += [(source, {LINK_BASIS: basis}) for source in found.values()]
        if unknown:
            self.wanted.put(own, (self.wanted.get(own) or []) + unknown)
        return bool(found)
