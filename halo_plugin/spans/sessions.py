"""Which conversation or trial a span belongs to."""

import hashlib
import itertools
import os
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from halo_plugin.language import vocabulary as v
from halo_plugin.spans.recent import Recent
from halo_plugin.spans.tracing import Key

UNCERTAIN = "halo.session.uncertain"

Counters = dict[str, Iterator[int]]


def new_session_id() -> str:
    return os.urandom(16).hex()


@dataclass(frozen=True, kw_only=True)
class Session:
    id: str = field(default_factory=new_session_id)
    kind: str = v.DAILY
    label: str | None = None
    user: str | None = None
    # Whether the work may be somebody else's. Its spans then keep no text.
    is_uncertain: bool = False
    # If it only may be a test's late work: the daily session, in which a named conversation belongs.
    daily: "Session | None" = None
    # What a trial adds to each span: its case, run, arm, item and sample.
    trial: dict[str, Any] = field(default_factory=dict)
    occurrences: Counters = field(default_factory=dict, compare=False)

    def attributes(self) -> dict[str, Any]:
        """A new dictionary of what every span of this session has."""
        attributes: dict[str, Any] = {v.SESSION_ID: self.id, v.SESSION_KIND: self.kind}
        if self.label is not None:
            attributes[v.SESSION_LABEL] = self.label
        if self.user is not None:
            attributes[v.USER_ID] = self.user
        if self.is_uncertain:
            attributes[UNCERTAIN] = True
        return attributes | self.trial

    @property
    def owner(self) -> tuple[str, str | None]:
        """Whose work it is. Several users' turns may share the session of a command."""
        return self.id, self.user

    @property
    def person(self) -> tuple[str, str]:
        """Equal for one user's sessions of one kind. A session with no user may be anybody's."""
        return self.kind, self.user or self.id

    def key(self, *identity: Hashable) -> Key:
        """Test and daily spans have different keys for one thing, so that no link joins the two."""
        return self.kind, *identity

    def perhaps_a_test(self, *, is_over: bool) -> "Session":
        """Where this daily session's work goes if a test may have handed it over."""
        test = Session(id=self.id, kind=v.TEST, label=self.label).named("uncertain")
        return replace(test, is_uncertain=True, daily=self.made_uncertain() if is_over else None)

    def made_uncertain(self) -> "Session":
        return self if self.is_uncertain else replace(self, user=None, is_uncertain=True)

    def next_occurrence(self, site: str) -> int:
        counter = self.occurrences.get(site) or self.occurrences.setdefault(site, itertools.count(1))
        return next(counter)

    def named(self, name: str, *, label: str | None = None, user: str | None = None) -> "Session":
        """The conversation that the agent calls `name`, of this session's kind."""
        if self.daily:
            return self.daily.named(name, label=label, user=user)
        if self.kind == v.TEST:
            # Agents hard-code their ids. A test under such an id would make its daily spans count as tests.
            name = hashlib.sha256(f"{self.id} {name}".encode(errors="replace")).hexdigest()[:32]
        counters = _counters.get(name) or {}
        _counters.put(name, counters)
        session = Session(
            id=name, kind=self.kind, label=label or self.label, user=user or self.user, occurrences=counters
        )
        # A name says whose conversation it is, but not whether what may be a test is one.
        return session.made_uncertain() if self.is_uncertain and self.kind == v.TEST else session


_counters: Recent[str, Counters] = Recent(10_000)
