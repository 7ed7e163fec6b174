"""The one path for observing and cutting: a value passes, a span records it, and a cut may withhold it."""

import contextlib
import copy
import re
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from halo_plugin.language import vocabulary as v
from halo_plugin.language.edge import TurnStart
from halo_plugin.language.emptying import empty
from halo_plugin.language.secrets import without_secrets
from halo_plugin.language.selectors import Selector
from halo_plugin.language.sites import Site
from halo_plugin.language.values import text_of
from halo_plugin.spans.claims import current_claim
from halo_plugin.spans.scope import context
from halo_plugin.spans.sessions import Session
from halo_plugin.spans.tracing import Recorder, SpanContext, SpanRecord

MAX_TEXT = 1_000_000
_ENCODED_FILE = re.compile(r"(?<=;base64,)[A-Za-z0-9+/=]{256,}")
_MAX_WITHHELD_SENTENCES = 500


class OtherValues(Protocol):
    """Carries the values of sites with `withhold: other` between the trials of different items."""

    # What this trial has to offer to others.
    kept: dict[str, dict[str, str]]

    def keep(self, site: str, occurrence: int, parts: list[Any]) -> None: ...
    def substitute(self, site: str, occurrence: int, parts: list[Any]) -> list[Any]: ...


@dataclass(eq=False)
class Cuts:
    selectors: Sequence[Selector]
    item: Mapping[str, Any]
    others: OtherValues | None = None
    _remembered: dict[str, list[Any]] = field(default_factory=dict, init=False)

    def matching(self, site: Site, occurrence: int) -> list[str]:
        return [
            str(selector)
            for selector in self.selectors
            if selector.matches(site=site.name, channel=site.channel, step=site.step, occurrence=occurrence)
        ]

    def withhold(self, site: Site, parts: list[Any]) -> list[Any]:
        """What to hand on in place of `parts`."""
        how = site.withhold.how
        if how not in ("previous", "first"):
            return [site.withhold.apply(part, self.item) for part in parts]
        if how == "first" and site.name not in self._remembered:
            return parts
        earlier = _snapshot(self._remembered.get(site.name, []))[: len(parts)]
        return earlier + [empty(part) for part in parts[len(earlier) :]]

    def remember(self, site: Site, parts: list[Any]) -> None:
        """Keep the value for a later `previous` or `first` cut. Uncut crossings count too."""
        how = site.withhold.how
        if how == "previous" or (how == "first" and site.name not in self._remembered):
            self._remembered[site.name] = _snapshot(parts)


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
    # Called when a trial starts a conversation, or a turn of its script.
    on_turn: Callable[[TurnStart], None] = lambda turn: None
    # The folder from which a site's relative path starts.
    folder: str = ""
    # Called with the values that arrive at each declared site, before its span ends.
    on_declared: "Callable[[Crossing, list[Any]], None] | None" = None

    def current_session(self) -> Session:
        return self.session_for(current_claim().chosen())

    def session_for(self, chosen: Session | None) -> Session:
        """The session that the agent chose, unless that would take a span out of a trial or a test."""
        if chosen is None or self.cuts or (self.session.kind == v.TEST and chosen.kind != v.TEST):
            return self.session
        if chosen.is_uncertain and chosen.kind != v.TEST:
            return self.session.made_uncertain()
        return chosen

    def keeps_text(self, session: Session) -> bool:
        return (self.content or session.kind == v.TEST) and not session.is_uncertain

    def open(self, site: Site) -> "Crossing":
        """Start a span for the next crossing of `site`."""
        scope, claim = context()
        session = self.session_for(claim.chosen())
        span = self.recorder.start(site.name, session.attributes(), parent=scope.parent or self.parent)
        return self.label(span, site, session)

    def label(self, span: SpanRecord, site: Site, session: Session) -> "Crossing":
        """Make `span` the next crossing of `site`."""
        occurrence = session.next_occurrence(site.name)
        span.attributes |= {
            v.SITE: site.name,
            v.CHANNEL: site.channel,
            v.STEP: site.step,
            v.OCCURRENCE: occurrence,
            v.LABELLED_BY: site.labelled_by,
        }
        cut_by = self.cuts.matching(site, occurrence) if self.cuts else []
        return Crossing(self, site, span, session, cut_by)

    @contextlib.contextmanager
    def harmless(self, site: Site) -> Iterator[None]:
        """Report an error in the block as HALO's own fault, so that the agent never sees it."""
        try:
            yield
        except Exception as error:
            self.fault(site, error)

    def fault(self, site: Site, error: Exception) -> None:
        if self.on_fault:
            self.on_fault(site, error)
        else:
            warn(f'site "{site.name}" could not be observed ({type(error).__name__}).')


@dataclass(slots=True)
class Crossing:
    """One pass of a value through a site. `cut_by` has the selectors that cut it."""

    gate: Gate
    site: Site
    span: SpanRecord
    session: Session
    cut_by: list[str]

    def close(self, parts: list[Any]) -> list[Any]:
        """Record the values that arrived, and return those to hand on: the same list, unless cut."""
        handed = self.declare(parts)
        self.span.end()
        return handed

    def declare(self, parts: list[Any]) -> list[Any]:
        """As `close`, but the span stays open."""
        handed = self.hand_on(parts)
        if self.gate.on_declared:
            self.gate.on_declared(self, parts)
        return handed

    def hand_on(self, parts: list[Any], text: str | None = None) -> list[Any]:
        """As `declare`, for a built-in site. `text` is that of `parts`, if the caller has it."""
        gate, attributes = self.gate, self.span.attributes
        handed = parts
        if gate.cuts:
            parts, handed = self._apply_cuts(gate.cuts, parts)
        if not text:
            value = parts[0] if len(parts) == 1 else parts
            text = value if type(value) is str else text_of(value)
        attributes[v.VALUE_SIZE] = len(text)
        if gate.keeps_text(self.session):
            attributes[v.VALUE] = shortened(text)
        if gate.digest:
            attributes[v.VALUE_DIGEST] = gate.digest(text)
        return handed

    def _apply_cuts(self, cuts: Cuts, parts: list[Any]) -> tuple[list[Any], list[Any]]:
        """Return the values that arrived, with each cut iterator read into a list, and those to hand on."""
        handed = parts
        if self.cut_by:
            parts = [list(part) if isinstance(part, Iterator) else part for part in parts]
            withheld = self._withhold(cuts, parts)
            self._record_cut(cuts, parts, withheld)
            handed = [
                iter(new) if isinstance(old, Iterator) and isinstance(new, list) else new
                for old, new in zip(handed, withheld, strict=True)
            ]
        elif cuts.others and self.site.withhold.how == "other":
            cuts.others.keep(self.site.name, self.span.attributes[v.OCCURRENCE], parts)
        cuts.remember(self.site, parts)
        return parts, handed

    def _withhold(self, cuts: Cuts, parts: list[Any]) -> list[Any]:
        if cuts.others and self.site.withhold.how == "other":
            return cuts.others.substitute(self.site.name, self.span.attributes[v.OCCURRENCE], parts)
        return cuts.withhold(self.site, parts)

    def _record_cut(self, cuts: Cuts, real: list[Any], handed: list[Any]) -> None:
        withhold = self.site.withhold
        changed = withhold.how == "skip" or text_of(real) != text_of(handed)
        withheld = withhold.withheld(real, handed, cuts.item) if changed else []
        self.span.attributes[v.CUT] = withhold.how
        self.span.attributes[v.CUT_SELECTORS] = self.cut_by
        self.span.attributes[v.CUT_CHANGED] = changed
        self.span.attributes[v.CUT_WITHHELD] = withheld[:_MAX_WITHHELD_SENTENCES]


_active: Gate | None = None
_warned: set[str] = set()


def active_gate() -> Gate | None:
    """The gate of this process, if any. It is global, so that it also serves the agent's threads."""
    return _active


def activate(gate: Gate | None) -> None:
    global _active
    _active = gate


def shortened(text: str) -> str:
    """`text` as a span keeps it: of bounded size, and without the data of inline images and files."""
    return _ENCODED_FILE.sub("...", text)[:MAX_TEXT]


def warn(message: str) -> None:
    """Show a warning once. The agent's warning filters can neither hide it nor make it an exception."""
    if message not in _warned:
        _warned.add(message)
        with contextlib.suppress(Exception):
            shown = RuntimeWarning(f"HALO: {without_secrets(message)}")
            warnings.showwarning(shown, RuntimeWarning, "halo_plugin", 0)


def _snapshot(parts: list[Any]) -> list[Any]:
    """Copy the values, since the agent may go on to change them in place."""
    try:
        return copy.deepcopy(parts)
    except (TypeError, copy.Error):
        return list(parts)
