"""Where in the agent's work a call is made: in which turn, node and enclosing call."""

import itertools
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from halo_plugin.spans.sessions import Session, current_session
from halo_plugin.spans.tracing import SpanContext, current_parent


class Utterance(NamedTuple):
    # The channel that a write of this text crosses.
    channel: str
    text: str
    declared: bool = False


@dataclass(eq=False)
class Turn:
    """The outermost invocation of a graph, a chain or an agent."""

    input: str
    # The session that the agent chose, if any, outside the turn and inside it.
    outer_session: Session | None
    session: Session | None
    utterances: list[Utterance] = field(default_factory=list)
    over: bool = False


@dataclass
class Node:
    name: str
    interrupts: Iterator[int] = field(default_factory=itertools.count)


@dataclass(slots=True)
class Scope:
    turn: Turn | None = None
    node: Node | None = None
    # The innermost InterceptedCall, and the outermost one that reads or writes memory.
    call: Any = None
    memory: Any = None


current_scope: ContextVar[Scope] = ContextVar("halo_scope", default=Scope())  # noqa: B039

Context = tuple[Scope, SpanContext | None, Session | None]


def context() -> Context:
    """HALO's own context variables."""
    return current_scope.get(), current_parent.get(), current_session.get()


def switch(new: Context) -> Context:
    """Set HALO's context variables to `new`, and return their old values."""
    scope, parent, session = current_scope.get(), current_parent.get(), current_session.get()
    # Setting a variable costs several times as much as comparing it.
    if new[0] is not scope:
        current_scope.set(new[0])
    if new[1] is not parent:
        current_parent.set(new[1])
    if new[2] is not session:
        current_session.set(new[2])
    return scope, parent, session


def with_context(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap `function` to run with the present context, in whichever thread calls it."""
    carried = context()

    def run(*args: Any, **kwargs: Any) -> Any:
        old = switch(carried)
        try:
            return function(*args, **kwargs)
        finally:
            switch(old)

    return run
