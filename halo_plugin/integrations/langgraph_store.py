"""LangGraph's stores, of any class. Each operation of a batch is a read or a write of its own."""

import asyncio
import contextlib
import itertools
import sys
from collections.abc import Sequence
from types import FunctionType
from typing import Any

from halo_plugin.language import span_names as names
from halo_plugin.language.values import texts_of, with_fields
from halo_plugin.spans.tracing import Key, SpanRecord
from halo_plugin.tracking.intercepted import watch_methods
from halo_plugin.tracking.memory import SKIPPED, MemoryCall
from halo_plugin.tracking.observer import Observer

_SINGLE = ("get", "search", "put", "delete")
_METHODS = [prefix + name for name in ("batch", *_SINGLE) for prefix in ("", "a")]
_READS = {"GetOp": "get", "SearchOp": "search"}


class StoreCall(MemoryCall):
    family = "langgraph.store"
    # One call passes through several methods, and often through a store that wraps another.
    outermost_only = True
    # The places in a batch of the writes that a cut left out.
    skipped: Sequence[int] = ()

    def enter(self) -> None:
        self.batch = self.call.method.endswith("batch")
        self.operations: list[tuple[Any, list[SpanRecord]]] = []
        task = getattr(self.call.instance, "_task", None)
        if task is not None and _is_own_queue(task):
            self.enclose_memory(None)
            return
        asked = self._asked()
        handed = []
        for operation in asked:
            handed.append(self._start(operation))
        self.enclose_memory(self.spans[0] if len(asked) == 1 and self.spans else None)
        if self.gate.cuts and any(new is not old for new, old in zip(handed, asked, strict=True)):
            self.skipped = [index for index, operation in enumerate(handed) if operation is SKIPPED]
            self._hand_on([operation for operation in handed if operation is not SKIPPED])

    def leave(self, result: Any) -> Any:
        if not self.operations:
            return result
        if not self.batch:
            [(operation, spans)] = self.operations
            return self._finish(operation, spans, result)
        results = list(result)
        for index in self.skipped:
            results.insert(index, None)
        handed = []
        for (operation, spans), found in zip(self.operations, results, strict=True):
            handed.append(self._finish(operation, spans, found))
        return handed if self.gate.cuts else result

    def _asked(self) -> list[Any]:
        """The call as a list of LangGraph's operations."""
        call, base = self.call, sys.modules["langgraph.store.base"]
        first = call.get(call.positional[0])
        if self.batch:
            operations = list(first)
            if not isinstance(first, list | tuple):
                call.replace(call.positional[0], operations)  # An iterator can be read only once.
            return list(operations)
        method, namespace = call.method.removeprefix("a"), tuple(first)
        if method == "search":
            # Only a recording needs the options.
            return [base.SearchOp(namespace, **(self._search_options() if self.keeps_text else {}))]
        if method == "get":
            return [base.GetOp(namespace, str(call.get("key")))]
        return [base.PutOp(namespace, str(call.get("key")), call.get("value"))]

    def _search_options(self) -> dict[str, Any]:
        options = {name: self.call.get(name) for name in ("filter", "limit", "offset", "query")}
        return {name: held for name, held in options.items() if held is not None}

    def _start(self, operation: Any) -> Any:
        """Start the operation's spans. Returns the operation to carry out, or SKIPPED."""
        kind, handed = type(operation).__name__, operation
        spans: list[SpanRecord] = []
        if kind in _READS and not self.scope.memory:
            spans = [self.start(self.site(f"{self.family}.{_READS[kind]}", None).name, "search_memory")]
        elif kind == "PutOp" and operation.value is None:
            spans = [self.start(f"{self.family}.delete", "delete_memory")]
        elif kind == "PutOp":
            spans, value = self.write(f"{self.family}.put", "upsert_memory", operation.value)
            if value is not operation.value:
                handed = SKIPPED if value is SKIPPED else operation._replace(value=value)
        if handed is not SKIPPED:
            operation = handed
        if spans:
            self.record(spans[0], names.REQUEST, operation)
        self.operations.append((operation, spans))
        return handed

    def _hand_on(self, operations: list[Any]) -> None:
        if self.batch:
            self.call.replace(self.call.positional[0], operations)
        elif operations:
            self.call.replace("value", operations[0].value)
        else:
            self.answer = None

    def _finish(self, operation: Any, spans: list[SpanRecord], found: Any) -> Any:
        kind = type(operation).__name__
        if kind in _READS:
            return self._read(_READS[kind], spans, found)
        if kind == "PutOp":
            self.name_records(spans, [(*operation.namespace, str(operation.key))])
        if kind == "PutOp" and operation.value is not None:
            key = self._key(operation, texts_of(operation.value))
            self.observer.lineage.keep(spans, [key])
        for span in spans:
            span.end()
        return found

    def _read(self, method: str, spans: list[SpanRecord], found: Any) -> Any:
        items = found
        if method == "get":
            items = [] if found is None else [found]
        values, memories, sources = [], [], []
        for item in items:
            held = texts_of(item.value)
            values.append(item.value)
            memories.append(held)
            sources.append(self._key(item, held))
        if not spans:
            self.pass_up(sources)
            return found
        self.record(spans[0], names.RESULT, found)
        value = values if method == "search" else next(iter(values), None)
        handed = self.read(spans[0], f"{self.family}.{method}", value, memories, sources)
        if handed is value or found is None:
            return found
        if method == "get":
            # On None, an agent falls back to its defaults, and may write them over its memory.
            return with_fields(found, {"value": handed})
        return [with_fields(item, {"value": new}) for item, new in zip(itertools.cycle(items), handed)]

    def _key(self, entry: Any, held: list[str]) -> Key:
        """The key includes the text, so a value that an unobserved process wrote links to nothing."""
        return self.session.key("store", tuple(entry.namespace), str(entry.key), *sorted(held))


def _is_own_queue(task: Any) -> bool:
    """Private API: whether this is the task in which an `AsyncBatchedBaseStore` runs calls already seen."""
    try:
        return task is asyncio.current_task()
    except RuntimeError:
        return False


def install(observer: Observer) -> None:
    def watch(store: type) -> None:
        own = [name for name in _METHODS if isinstance(vars(store).get(name), FunctionType)]
        watch_methods(observer, StoreCall, store, *own)

    def watch_stores(base: Any) -> None:
        def on_subclass(store: type, /, **keywords: Any) -> None:
            super(base, store).__init_subclass__(**keywords)
            with contextlib.suppress(Exception):
                watch(store)

        for store in _subclasses(base):
            watch(store)
        observer.patches.replace(base, "__init_subclass__", classmethod(on_subclass))

    observer.patches.when_imported("langgraph.store.base:BaseStore", watch_stores)


def _subclasses(base: Any) -> set[type]:
    return {kind for child in base.__subclasses__() for kind in (child, *_subclasses(child))}
