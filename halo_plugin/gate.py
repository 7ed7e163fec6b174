"""The one path for observing and cutting: a value passes, a span records it, and a cut may withhold it."""

import contextlib
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from opentelemetry.trace import Span, SpanContext

from halo_plugin import vocabulary as v
from halo_plugin.cuts import Cuts
from halo_plugin.sessions import Session, current_session
from halo_plugin.sites import Site
from halo_plugin.tracing import Recorder, current_parent
from halo_plugin.values import text_of

_MAX_TEXT = 1_000_000
_MAX_WITHHELD_SENTENCES = 500


@dataclass(kw_only=True)
class Gate:
    recorder: Recorder
    # For spans outside any `session(...)` block, and for every span of a trial.
    session: Session
    parent: SpanContext | None = None
    content: bool = False
    digest: Callable[[str], str] | None = None
    # Only a trial has cuts, though they may select nothing.
    cuts: Cuts | None = None
    # A trial ends here when a cut cannot be made, since the agent might catch an exception and go on uncut.
    on_fault: Callable[[Site, Exception], None] | None = None
    # For each site, why its value was not found in a call.
    misses: dict[str, str] = field(default_factory=dict)

    def current_session(self) -> Session:
        return self.session if self.cuts else current_session.get() or self.session

    def open(
        self, site: Site, *, attributes: Mapping[str, Any] | None = None, links: Sequence[SpanContext] = ()
    ) -> "Crossing":
        session = self.current_session()
        occurrence = session.next_occurrence(site.name)
        labels = {
            v.SITE: site.name,
            v.CHANNEL: site.channel,
            v.STEP: site.step,
            v.OCCURRENCE: occurrence,
            v.LABELLED_BY: site.labelled_by,
        }
        span = self.recorder.start(
            site.name,
            {**session.attributes(), **labels, **(attributes or {})},
            parent=current_parent.get() or self.parent,
            links=links,
        )
        keeps_text = self.content or session.kind == v.TEST
        return Crossing(
            self, site, span, self.cuts.matching(site, occurrence) if self.cuts else [], keeps_text
        )

    @contextlib.contextmanager
    def harmless(self, site: Site) -> Iterator[None]:
        """Keep a fault of HALO's own from the agent."""
        try:
            yield
        except Exception as error:
            if self.on_fault:
                self.on_fault(site, error)
            else:
                warn(f'site "{site.name}" could not be observed ({type(error).__name__}).')


@dataclass(frozen=True)
class Crossing:
    gate: Gate
    site: Site
    span: Span
    cut_by: list[str]
    keeps_text: bool

    def close(self, parts: list[Any]) -> list[Any]:
        """Record the values that arrived, and return those to hand on: the same list, unless cut."""
        cuts, handed = self.gate.cuts, parts
        if cuts and self.cut_by:
            parts = [list(part) if isinstance(part, Iterator) else part for part in parts]
            withheld = cuts.withhold(self.site, parts)
            self._record_cut(cuts, parts, withheld)
            handed = [
                iter(new) if isinstance(old, Iterator) and isinstance(new, list) else new
                for old, new in zip(handed, withheld, strict=True)
            ]
        if cuts:
            cuts.remember(self.site, parts)
        self._record_value(text_of(parts[0] if len(parts) == 1 else parts))
        self.span.end()
        return handed

    def _record_value(self, text: str) -> None:
        self.span.set_attribute(v.VALUE_SIZE, len(text))
        if self.keeps_text:
            self.span.set_attribute(v.VALUE, text[:_MAX_TEXT])
        if self.gate.digest:
            self.span.set_attribute(v.VALUE_DIGEST, self.gate.digest(text))

    def _record_cut(self, cuts: Cuts, real: list[Any], handed: list[Any]) -> None:
        withhold = self.site.withhold
        changed = withhold.how == "skip" or text_of(real) != text_of(handed)
        withheld = withhold.withheld(real, handed, cuts.item) if changed else []
        self.span.set_attributes(
            {
                v.CUT: withhold.how,
                v.CUT_SELECTORS: self.cut_by,
                v.CUT_CHANGED: changed,
                v.CUT_WITHHELD: withheld[:_MAX_WITHHELD_SENTENCES],
            }
        )


_active: Gate | None = None
_warned: set[str] = set()


def active_gate() -> Gate | None:
    """One gate for the process, so that it also serves threads that the agent starts."""
    return _active


def activate(gate: Gate | None) -> None:
    global _active
    _active = gate


def warn(message: str) -> None:
    """Once for each message, and never as an exception, whatever the warning filters say."""
    if message not in _warned:
        _warned.add(message)
        with contextlib.suppress(Exception):
            warnings.warn(f"HALO: {message}", RuntimeWarning, stacklevel=2)
