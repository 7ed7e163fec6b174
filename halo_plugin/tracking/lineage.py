"""Links from a span to the earlier spans that its value came from."""

from collections.abc import Iterable, Sequence
from time import time_ns
from typing import Any

from halo_plugin.gate.gate import Crossing
from halo_plugin.language.values import texts_of
from halo_plugin.spans.recent import Recent
from halo_plugin.spans.sessions import Session
from halo_plugin.spans.tracing import Key, SpanContext, SpanRecord
from halo_plugin.text import split_sentences
from halo_plugin.tracking.texts import without_labels

_SIZE = 40_000


class Lineage:
    """Links spans within this process. The writer links across processes, by the keys left on each span."""

    def __init__(self) -> None:
        # By hash, so that no text is held.
        self._spans: Recent[int, list[SpanContext]] = Recent(_SIZE)

    def keep(self, spans: Sequence[SpanRecord], keys: list[Key], *, lasting: bool = True) -> None:
        """From now on, `keys` lead to `spans`. Call it before they end."""
        # The spans of one write share a time, since another process links only to the latest ones.
        now = time_ns()
        contexts = []
        for span in spans:
            contexts.append(span.context)
            if lasting and keys:
                span.kept_keys, span.kept_ns = [*span.kept_keys, *keys], now
        for key in keys:
            self._spans.put(hash(key), contexts)

    def sources(self, key: Key) -> list[SpanContext] | None:
        """The spans of this process that `key` leads to."""
        return self._spans.get(hash(key))

    def link(self, span: SpanRecord, keys: Iterable[Key], basis: str) -> bool:
        """Link `span` to the spans that `keys` lead to. Returns whether there were any."""
        found: dict[SpanContext, str] = {}
        unknown = []
        for key in keys:
            sources = self.sources(key)
            if not sources:
                unknown.append((key, basis))
            for source in sources or ():
                if source != span.context:
                    found[source] = basis
        if found:
            span.links = [*span.links, *found.items()]
        if unknown:
            span.wanted_keys = [*span.wanted_keys, *unknown]
        return bool(found)


# For each label: the kind of source that its crossings are, and the kind that they link back to.
_SOURCE_KIND = {
    "S->M": "write",
    "A->M": "write",
    "record": "record",
    "outcome": "outcome",
    "revision": "write",
}
_LINKS_TO = {"M->A": "write", "M->S": "write", "later_use": "write"}
_LINKS_TO |= {"outcome": "record", "attribution": "record", "revision": "outcome"}
# Feedback seldom quotes its action, nor a new rule its feedback. These link to the latest source instead.
_BY_ORDER = {"outcome": ("record", "model call"), "revision": ("outcome",)}
_MAX_KEYS = 200


def chain(lineage: Lineage, crossing: Crossing, parts: list[Any], *, linked: bool = False) -> None:
    """Link the crossing to its source, unless it is `linked` already, and keep it for later links."""
    span, session = crossing.span, crossing.session
    texts = without_labels(texts_of(parts))
    for label in filter(None, (crossing.site.channel, crossing.site.step)):
        if label in _LINKS_TO and not linked:
            # The earlier text must occur here whole: a revised prompt shares most sentences with the old one.
            lines = [line for text in texts for line in (*text.split("\n\n"), *text.split("\n"))]
            pieces = without_labels([*texts, *lines, *split_sentences("\n".join(texts))])
            if not lineage.link(span, _keys(session, _LINKS_TO[label], pieces), "content"):
                for earlier in _BY_ORDER.get(label, ()):
                    if lineage.link(span, [latest_key(session, earlier)], "order"):
                        break
        if label in _SOURCE_KIND:
            keys = _keys(session, _SOURCE_KIND[label], texts)
            lineage.keep([span], [*keys, latest_key(session, _SOURCE_KIND[label])])


def _keys(session: Session, kind: str, texts: list[str]) -> list[Key]:
    return [session.key(kind, text) for text in list(dict.fromkeys(texts))[:_MAX_KEYS]]


def latest_key(session: Session, kind: str) -> Key:
    return session.key("latest", kind, session.id)
