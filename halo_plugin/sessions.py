"""Which conversation or trial a span belongs to."""

import contextlib
import itertools
import os
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from halo_plugin import vocabulary as v


def new_session_id() -> str:
    return os.urandom(16).hex()


@dataclass(frozen=True, kw_only=True)
class Session:
    id: str = field(default_factory=new_session_id)
    kind: str = v.DAILY
    label: str | None = None
    user: str | None = None
    # What a trial adds to each span: its case, run, arm, item and sample.
    trial: dict[str, Any] = field(default_factory=dict)
    _occurrences: dict[str, Iterator[int]] = field(default_factory=dict, init=False, compare=False)

    def attributes(self) -> dict[str, Any]:
        own = {v.SESSION_ID: self.id, v.SESSION_KIND: self.kind, v.SESSION_LABEL: self.label}
        return {**own, v.USER_ID: self.user, **self.trial}

    def next_occurrence(self, site: str) -> int:
        return next(self._occurrences.setdefault(site, itertools.count(1)))


current_session: ContextVar[Session | None] = ContextVar("halo_session", default=None)


@contextlib.contextmanager
def session(
    id: str | None = None, *, label: str | None = None, user: str | None = None, test: bool = False
) -> Iterator[None]:
    """Put the spans made inside into one session. A trial ignores this: it is one session already."""
    # Agents hard-code their ids, and a test under one would take that id's daily use with it.
    chosen = new_session_id() if test or id is None else str(id)
    token = current_session.set(Session(id=chosen, kind=v.TEST if test else v.DAILY, label=label, user=user))
    try:
        yield
    finally:
        current_session.reset(token)
