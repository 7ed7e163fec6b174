"""HALO's spans. They have OpenTelemetry's data model, and do not touch the application's tracer."""

import os
import random
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from time import time_ns
from typing import Any, NamedTuple

# Ids need a generator of their own, since the agent draws on the shared one and trials seed it.
_random = random.Random()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_random.seed)


class SpanContext(NamedTuple):
    trace_id: int
    span_id: int


# The span that new spans become children of.
current_parent: ContextVar[SpanContext | None] = ContextVar("halo_parent", default=None)


class Recorder:
    """Starts spans, and hands each finished one to `sink` as a row of the trace store."""

    def __init__(self, sink: Callable[[dict[str, Any]], None], *, agent: str) -> None:
        self.agent = agent
        # A writer with a thread of its own replaces this, to build the row off the agent's thread.
        self.finish: Callable[[SpanRecord], None] = lambda span: sink(span.row())

    def start(
        self,
        name: str,
        attributes: Mapping[str, Any],
        *,
        parent: SpanContext | None,
        kind: str = "internal",
        start_ns: int | None = None,
    ) -> "SpanRecord":
        """Start a span. Without a parent, it is the root of a new trace."""
        # OpenTelemetry allows no id of zero.
        trace_id = parent.trace_id if parent else _random.getrandbits(128) or 1
        context = SpanContext(trace_id, _random.getrandbits(64) or 1)
        return SpanRecord(self, name, dict(attributes), context, parent, kind, start_ns or time_ns())


@dataclass(eq=False, slots=True)
class SpanRecord:
    """One span. It can be changed until `end` hands it to its recorder."""

    recorder: Recorder
    name: str
    attributes: dict[str, Any]
    context: SpanContext
    parent: SpanContext | None
    kind: str
    start_ns: int
    end_ns: int | None = None
    status: str = "unset"
    status_message: str | None = None
    links: list[tuple[SpanContext, Mapping[str, Any]]] = field(default_factory=list)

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
            **ids_of(self.context),
            "parent_id": f"{self.parent.span_id:016x}" if self.parent else None,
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
            "links": [{**ids_of(target), "attributes": attributes} for target, attributes in self.links],
        }


def span_context(trace_id: str, span_id: str) -> SpanContext:
    """Read hexadecimal ids. This is the reverse of `ids_of`."""
    return SpanContext(int(trace_id, 16), int(span_id, 16))


def ids_of(context: SpanContext) -> dict[str, str]:
    return {"trace_id": f"{context.trace_id:032x}", "span_id": f"{context.span_id:016x}"}
