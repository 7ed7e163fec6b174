"""A turn, a read and a write of any framework. An integration says only where its values lie."""

import itertools
from collections.abc import Iterable, Mapping
from typing import Any

from halo_plugin.language import span_names as names
from halo_plugin.language.emptying import empty
from halo_plugin.language.values import texts_of
from halo_plugin.spans.tracing import Key
from halo_plugin.tracking.instructions import split_history
from halo_plugin.tracking.intercepted import InterceptedCall, watch_methods
from halo_plugin.tracking.memory import SKIPPED, OutermostMemoryCall
from halo_plugin.tracking.observer import Observer
from halo_plugin.tracking.turns import TurnCall

# A long history links to its latest entries only.
_MOST_LINKS = 50


class _Owned(InterceptedCall):
    def owner(self) -> str | None:
        """The one conversation or file that this memory belongs to. Another may hold the very same words."""
        return None

    def _keys(self, owner: str | None, texts: list[str]) -> list[Key]:
        """A read links to the span of the same library and owner that last held its text."""
        library = self.family.partition(".")[0]
        return [self.session.key(library, owner, text) for text in texts[-_MOST_LINKS:]]


class AgentTurn(TurnCall, _Owned):
    """A subclass calls `begin_turn` in `enter`."""

    # Whether the framework keeps each turn's message as history, with no call that HALO sees as a write.
    keeps_message = False

    def begin_turn(self, name: Any, given: Any, session: Any = None, user: Any = None) -> None:
        configurable = {"session_id": session, "user_id": user}
        span = self.begin(name if isinstance(name, str) else self.family, given, configurable)
        if self.keeps_message:
            self.observer.lineage.keep([span], self._keys(self.owner(), texts_of(given)))


class Read(OutermostMemoryCall, _Owned):
    """A call whose result holds a list of memories. `family` is its site."""

    link_basis = "content"

    def entries(self, result: Any) -> list[Any]:
        return list(result or ())

    def texts(self, entry: Any) -> list[str]:
        return texts_of(entry)

    def owners(self, result: Any) -> Iterable[str | None]:
        """The owner of each entry."""
        return itertools.repeat(self.owner())

    def with_entries(self, result: Any, entries: list[Any]) -> Any:
        """Return a copy of the result that holds these entries."""
        return entries

    def enter(self) -> None:
        self.enclose_memory(self.start(self.site(self.family, None).name, "search_memory"))

    def leave(self, result: Any) -> Any:
        entries = self.entries(result)
        instructions: list[Any] = []
        if self.gate.cuts and self.family.endswith(".history"):
            instructions, entries = split_history(entries, self.gate.cuts.item)
        memories = [self.texts(entry) for entry in entries]
        sources = []
        for owner, texts in zip(self.owners(result), memories, strict=False):
            sources += self._keys(owner, texts)
        handed = self.read(self.spans[0], self.family, entries, memories, sources[-_MOST_LINKS:])
        if handed is entries:
            return result
        return self.with_entries(result, instructions + handed if instructions else handed)


class Write(OutermostMemoryCall, _Owned):
    """A call that saves one of its arguments. `family` is its site."""

    argument = ""
    # What the call returns, without running, if a cut has left nothing to save.
    nothing: Any = None

    def saved(self, given: Any) -> Any:
        """Return the part of the argument that holds the text."""
        return given

    def with_saved(self, given: Any, saved: Any) -> Any:
        return saved

    def has_failed(self, result: Any) -> bool:
        """For a library that returns its errors, and does not raise them."""
        return False

    def newly_saved(self) -> list[str]:
        """Return the texts whose later reads should link to this write. It is called once, after the call."""
        return self._texts

    def enter(self) -> None:
        given = self.call.get(self.argument)
        value = self.saved(given)
        self._texts = texts_of(value)
        if self._texts:
            _, handed = self.write(self.family, "create_memory", value)
            if handed is not value:
                self._withhold(given, empty(value) if handed is SKIPPED else handed)
        self.enclose_memory(self.spans[0] if self.spans else None)

    def _withhold(self, given: Any, left: Any) -> None:
        self.call.replace(self.argument, self.with_saved(given, left))
        if not texts_of(left):
            self.answer = self.nothing

    def leave(self, result: Any) -> Any:
        failed = self.has_failed(result)
        texts = [] if failed else self.newly_saved()
        self.observer.lineage.keep(self.spans, self._keys(self.owner(), texts))
        for span in self.spans:
            span.attributes[names.RECORD_COUNT] = len(texts)
            if failed:
                span.set_error()
        return super().leave(result)


def watch_class_of(observer: Observer, store: Any, methods: Mapping[str, type[InterceptedCall]]) -> None:
    """Watch a store that the agent has given to its framework. It may be of a class of the agent's own."""
    for method, kind in methods.items():
        owner = next((base for base in type(store).__mro__ if method in vars(base)), None)
        if owner and (owner, method) not in observer.watched:
            observer.watched.add((owner, method))
            watch_methods(observer, kind, owner, method)
