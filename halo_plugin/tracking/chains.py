"""Link the crossings of steps, and of declared channels, to those that they follow from."""

from typing import Any

from halo_plugin.gate.gate import Crossing
from halo_plugin.language.values import texts_of
from halo_plugin.spans.sessions import Session
from halo_plugin.spans.tracing import SpanRecord
from halo_plugin.tracking.lineage import Key, Lineage, key_of
from halo_plugin.tracking.texts import distinctive, sentences

# For each label: the kind of source that its crossings are, and the kind that they link back to.
_SOURCE_KIND = {
    "S->M": "write",
    "A->M": "write",
    "record": "record",
    "outcome": "outcome",
    "revision": "write",
}
_LINKS_TO = {
    "M->A": "write",
    "M->S": "write",
    "outcome": "record",
    "attribution": "record",
    "revision": "outcome",
    "later_use": "write",
}
# Feedback seldom quotes its action, nor a new rule its feedback. These link to the latest source instead.
_BY_ORDER = {"outcome": ("record", "model call"), "revision": ("outcome",)}
_MAX_KEYS = 200


def chain(lineage: Lineage, crossing: Crossing, parts: list[Any], *, linked: bool = False) -> None:
    """Link the crossing to its source, unless it is `linked` already, and keep it for later links."""
    span, session = crossing.span, crossing.session
    texts = distinctive(texts_of(parts))
    for label in filter(None, (crossing.site.channel, crossing.site.step)):
        if label in _LINKS_TO and not linked:
            # The earlier text must occur here whole: a revised prompt shares most sentences with the old one.
            lines = [line for text in texts for line in (*text.split("\n\n"), *text.split("\n"))]
            pieces = distinctive([*texts, *lines, *sentences(texts)])
            if not lineage.link(span, _keys(session, _LINKS_TO[label], pieces), "content"):
                for earlier in _BY_ORDER.get(label, ()):
                    if lineage.link(span, [_latest(session, earlier)], "order"):
                        break
        if label in _SOURCE_KIND:
            keys = _keys(session, _SOURCE_KIND[label], texts)
            lineage.keep([span], [*keys, _latest(session, _SOURCE_KIND[label])])


def note_model_call(lineage: Lineage, span: SpanRecord, session: Session) -> None:
    lineage.keep([span], [_latest(session, "model call")], lasting=False)


def _keys(session: Session, kind: str, texts: list[str]) -> list[Key]:
    return [key_of(session, kind, text) for text in list(dict.fromkeys(texts))[:_MAX_KEYS]]


def _latest(session: Session, kind: str) -> Key:
    return key_of(session, "latest", kind, session.id)
