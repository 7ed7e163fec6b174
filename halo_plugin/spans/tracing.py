"""HALO's spans. They have OpenTelemetry's data model, and do not touch the application's tracer."""

import os
import random
from collections.abc import Callable, Hashable, Sequence
from time import time_ns
from typing import Any, NamedTuple

from halo_plugin.language.span_names import LINK_BASIS

# Ids need a generator of their own, since the agent draws on the shared one and trials seed it.
_random = random.Random()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_random.seed)


class SpanContext(NamedTuple):
    trace_id: int
    span_id: int


# What a span wrote or read: strings, numbers and tuples of them, whose `ascii` is the same in every process.
Key = tuple[Hashable, ...]


class Recorder:
    """Starts spans, and hands each finished one to `sink` as a row of the trace store."""

    def __init__(self, sink: Callable[[dict[str, Any]], None], *, agent: str) -> None:
        self.agent = agent
        # A writer with a thread of its own replaces this, to build the row off the agent's thread.
        self.finish: Callable[[SpanRecord], None] = lambda span: sink(span.row())

    def start(
        self,
        name: str,
        attributes: dict[str, Any],
        *,
        parent: SpanContext | None,
        kind: str = "internal",
        start_ns: int | None = None,
    ) -> "SpanRecord":
        """Start a span, which takes over `attributes`. Without a parent, it is the root of a new trace."""
        # OpenTelemetry allows no id of zero.
        trace_id = parent.trace_id if parent else _random.getrandbits(128) or 1
        context = SpanContext(trace_id, _random.getrandbits(64) or 1)
        return SpanRecord(self, name, attributes, context, parent, kind, start_ns or time_ns())


class SpanRecord:
    """One span. It can be changed until `end` hands it to its recorder."""

    end_ns: int | None = None
    status = "unset"
    status_message: str | None = None
    # The earlier spans that its value came from, each with the basis of the link.
    links: Sequence[tuple[SpanContext, str]] = ()
    # For links between processes: the keys that lead to this span, and since when.
    kept_keys: Sequence[Key] = ()
    kept_ns = 0
    # The keys whose spans this process does not know, each with the basis of its link.
    wanted_keys: Sequence[tuple[Key, str]] = ()

    def __init__(
        self,
        recorder: Recorder,
        name: str,
        attributes: dict[str, Any],
        context: SpanContext,
        parent: SpanContext | None,
        kind: str,
        start_ns: int,
    ) -> None:
        self.recorder = recorder
        self.name = name
        self.attributes = attributes
        self.context = context
        self.parent = parent
        self.kind = kind
        self.start_ns = start_ns

    def set_error(self, message: str | None = None) -> None:
        self.status = "error"
        self.status_message = message

    def end(self, end_ns: int | None = None) -> None:
        self.end_ns = end_ns or self.end_ns or time_ns()
        self.recorder.finish(self)

    def row(self) -> dict[str, Any]:
        """The span as a row of the trace store. Attributes that are None are left out."""
        agent = self.recorder.agent
        return {
            "trace_id": self.context.trace_id.to_bytes(16, "big").hex(),
            "span_id": self.context.span_id.to_bytes(8, "big").hex(),
            "parent_id": self.parent.span_id.to_bytes(8, "big").hex() if self.parent else None,
            "name": self.name,
            "kind": self.kind,
            "start_ns": self.start_ns,
            "end_ns": self.end_ns,
            "agent": agent,
            "status": self.status,
            "status_message": self.status_message,
            "attributes": {key: value for key, value in self.attributes.items() if value is not None},
            "resource": {"service.name": agent},
            "events": [],
            "links": [link_to(ids_of(target), basis) for target, basis in self.links] if self.links else [],
        }


def span_context(trace_id: str, span_id: str) -> SpanContext:
    """Read hexadecimal ids. This is the reverse of `ids_of`."""
    return SpanContext(int(trace_id, 16), int(span_id, 16))


def ids_of(context: SpanContext) -> dict[str, str]:
    return {"trace_id": f"{context.trace_id:032x}", "span_id": f"{context.span_id:016x}"}


def link_to(ids: dict[str, str], basis: str) -> dict[str, Any]:
    """A link as a row holds it."""
    return {**ids, "attributes": {LINK_BASIS: basis}}
