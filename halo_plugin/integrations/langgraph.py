"""LangGraph's graphs, nodes, checkpointed history and interrupts."""

import sys
from types import ModuleType
from typing import Any

from halo_plugin.language import span_names as names
from halo_plugin.language.emptying import empty
from halo_plugin.language.values import texts_of
from halo_plugin.spans.scope import Node, Scope
from halo_plugin.spans.sessions import Session
from halo_plugin.spans.tracing import Key
from halo_plugin.tracking import texts
from halo_plugin.tracking.instructions import split_history
from halo_plugin.tracking.intercepted import InterceptedCall, watch_function, watch_methods
from halo_plugin.tracking.memory import MemoryCall
from halo_plugin.tracking.observer import Observer
from halo_plugin.tracking.turns import TurnCall

# What an `@entrypoint` function saved, and gets back as `previous`. It has no other state.
_PREVIOUS = "__previous__"
# deepagents keeps a copy of its memory files in the state. They have a site of their own.
_MEMORY_FILES = "memory_contents"


class Graph(TurnCall):
    family = "langgraph"
    # Private API: the PregelLoop, which is LangGraph's object for one invocation.
    loop: Any = None

    @classmethod
    def applies(cls, scope: Scope, subject: Any) -> bool:
        """`invoke` reads the graph's own stream. Watching it whole is cheaper than watching each element."""
        return not (isinstance(scope.call, Graph) and scope.call.call.instance is subject)

    def enter(self) -> None:
        graph = self.call.instance
        span = self.begin(graph.name, self.call.get("input"), self.configurable())
        span.attributes[names.NODES] = tuple(name for name in graph.nodes if not name.startswith("__"))

    def end_turn(self) -> None:
        loop, self.loop = self.loop, None
        if loop and self.turn:
            self.record(self.spans[0], names.RESULT, getattr(loop, "output", None))
        if loop and loop.checkpointer:
            self.observer.lineage.keep(self.spans, [_checkpoint_key(self.session, loop)])
        super().end_turn()


class NodeRun(InterceptedCall):
    family = "langgraph.node"

    @classmethod
    def applies(cls, scope: Scope, subject: Any) -> bool:
        return getattr(subject, "name", None) != "__start__"

    def enter(self) -> None:
        name = self.call.get("task").name
        span = self.start(f"node {name}")
        span.attributes[names.NODE] = name
        self.enclose(span).node = Node(name)


class ThreadHistory(MemoryCall):
    """The moment at which a graph has loaded its thread's state, and has yet to add the input.

    A checkpointer's own reads would not do: some channels are put together from many checkpoints.
    """

    family = "langgraph.history"

    @classmethod
    def applies(cls, scope: Scope, subject: Any) -> bool:
        graph = scope.call
        return isinstance(graph, Graph) and (graph.keeps_text or bool(getattr(subject, "checkpointer", None)))

    def enter(self) -> None:
        graph = self.scope.call
        graph.loop = loop = self.call.instance
        state = _saved_state(loop)
        if state is None:
            return
        if graph.turn and self.keeps_text:
            self.record(graph.spans[0], names.HISTORY, _checkpoint_with(loop, state))
        # The state of resumed work is no memory of earlier turns.
        if not _is_resuming(loop) and not self.scope.memory:
            self._read(loop, state)

    def _read(self, loop: Any, state: dict[str, Any]) -> None:
        self.inner_sources = []
        span = self.start(self.family, "search_memory")
        self.spans.clear()  # `read` ends this span, so `leave` must not.
        state = {key: held for key, held in state.items() if key != _MEMORY_FILES}
        instructions = {}
        if cuts := self.gate.cuts:
            for key, held in state.items():
                instructions[key], state[key] = split_history(held, cuts.item)
        memories = [texts_of(held) for held in state.values()]
        handed = self.read(span, self.family, state, memories, [_checkpoint_key(self.session, loop)])
        for key in state:
            if handed is not state and texts_of(state[key]):
                # Another item's state may lack this key.
                held = handed[key] if key in handed else empty(state[key])
                if instructions[key]:
                    held = instructions[key] + held
                loop.channels[key] = loop.channels[key].from_checkpoint(held)


def _checkpoint_key(session: Session, loop: Any) -> Key:
    return session.key("checkpoint", loop.checkpoint["id"])


def _is_resuming(loop: Any) -> bool:
    resuming = loop.config["configurable"].get("__pregel_resuming")
    return bool(resuming) or loop.input is None or getattr(loop.input, "resume", None) is not None


def _saved_state(loop: Any) -> dict[str, Any] | None:
    """Private API: the state that was loaded from the thread's checkpoint, or None in a new thread."""
    if not loop.checkpointer or loop.checkpoint_metadata["step"] < -1:
        return None
    keys = [loop.stream_keys] if isinstance(loop.stream_keys, str) else loop.stream_keys
    if _PREVIOUS in loop.channels:
        keys = [_PREVIOUS]
    return {key: loop.channels[key].get() for key in keys if loop.channels[key].is_available()}


def _checkpoint_with(loop: Any, state: dict[str, Any]) -> dict[str, Any]:
    """Private API: what a replay needs in order to restore the thread."""
    checkpoint = {**loop.checkpoint, "channel_values": {**loop.checkpoint["channel_values"], **state}}
    saved = {"metadata": loop.checkpoint_metadata, "pending_writes": loop.checkpoint_pending_writes}
    return {"checkpoint": checkpoint, **saved}


class Interrupt(InterceptedCall):
    """The pause is an action, and the answer that resumes it is that action's outcome."""

    family = "langgraph.interrupt"

    @classmethod
    def applies(cls, scope: Scope, subject: Any) -> bool:
        return scope.node is not None

    def enter(self) -> None:
        assert self.scope.node
        settings = sys.modules["langgraph.config"].get_config()["configurable"]
        index = self.scope.node.interrupts
        self.scope.node.interrupts += 1
        self._pause = self.session.key("interrupt", settings["checkpoint_ns"], index)
        self._repeated = index < _answers_given_before(settings)

    def leave(self, result: Any) -> Any:
        if self._repeated and not self.gate.cuts:
            return result
        site = self.site(self.family, "outcome")
        span = self.start(site.name)
        self.observer.lineage.link(span, [self._pause], "identity")
        _, [handed] = self.cross(span, site, [result], linked=True)
        self.observer.uttered(self.scope.turn, texts.HEARD, texts_of(handed))
        span.end()
        return handed

    def fail(self, error: BaseException) -> None:
        self.record(self.start("interrupt"), names.REQUEST, self.call.get("value"))
        self.observer.lineage.keep(self.spans, [self._pause])
        super().fail(error)


def _answers_given_before(settings: dict[str, Any]) -> int:
    """Private API: a resumed node runs from its start, and gets this many earlier answers again."""
    scratchpad = settings["__pregel_scratchpad"]
    holds_new_answer = scratchpad.get_null_resume(False) is None
    return len(scratchpad.resume) - 1 if holds_new_answer else len(scratchpad.resume)


def install(observer: Observer) -> None:
    def watch_graphs(module: ModuleType) -> None:
        watch_methods(observer, Graph, module.Pregel, "invoke", "ainvoke", "stream", "astream")
        watch_function(observer, Interrupt, sys.modules["langgraph.types"].interrupt)
        _watch_nodes_and_history(observer)

    observer.patches.when_imported("langgraph.pregel", watch_graphs)


def _watch_nodes_and_history(observer: Observer) -> None:
    """Private API: the functions that run a node, and the method that applies a turn's input."""
    # LangGraph 0.6 put an underscore before the names of these modules.
    prefix = "langgraph.pregel._" if "langgraph.pregel._loop" in sys.modules else "langgraph.pregel."
    retry = sys.modules[f"{prefix}retry"]
    watch_function(observer, NodeRun, retry.run_with_retry)
    watch_function(observer, NodeRun, retry.arun_with_retry)
    watch_methods(observer, ThreadHistory, sys.modules[f"{prefix}loop"].PregelLoop, "_first")
