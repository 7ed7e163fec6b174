"""mem0's `Memory` and `AsyncMemory`."""

import dataclasses
import itertools
from types import ModuleType
from typing import Any

from halo_plugin.language import span_names as names
from halo_plugin.messages.model import part_of, text_in
from halo_plugin.spans.scope import Scope
from halo_plugin.spans.tracing import Key
from halo_plugin.tracking import texts
from halo_plugin.tracking.intercepted import InterceptedCall, watch_methods
from halo_plugin.tracking.memory import SKIPPED, MemoryCall
from halo_plugin.tracking.observer import Observer

# On an `add`: the digests of those of its records that mem0 chose to delete, as it may before version 2.
_DELETED_RECORDS = "halo.memory.deleted"


class Mem0Call(MemoryCall):
    family = "mem0"
    outermost_only = True  # mem0 reads its own memory in order to write it.

    def enter(self) -> None:
        user = self.call.get("user_id") or part_of(self.call.get("filters"), "user_id")
        if isinstance(user, str) and self.session.user is None:
            self.session = dataclasses.replace(self.session, user=user)
        self.name = f"{self.family}.{self.call.method}"
        request = self.call.arguments()
        self.begin()
        if self.call.method in ("update", "delete"):
            self.name_records(self.spans, [str(self.call.get("memory_id"))])
        for span in self.spans[:1]:
            self.record(span, names.REQUEST, request)
        self.enclose_memory(self.spans[0] if self.spans else None)

    def begin(self) -> None:
        self.start(self.name, "delete_memory")

    def key(self, memory_id: Any, text: Any) -> Key:
        return self.session.key("mem0", str(memory_id), str(text))


def _entries(result: Any) -> list[dict[str, Any]]:
    if isinstance(result, dict):
        result = result.get("results", [result])
    return [entry for entry in result or () if isinstance(entry, dict)]


def _text_field(method: str) -> str:
    return "new_memory" if method == "history" else "memory"


def memories_in(result: Any, method: str) -> list[str]:
    return [entry.get(_text_field(method)) or "" for entry in _entries(result)]


class Mem0Read(Mem0Call):
    def begin(self) -> None:
        if not self.scope.memory:
            self.start(self.site(self.name, None).name, "search_memory")

    def leave(self, result: Any) -> Any:
        entries = _entries(result)
        field = _text_field(self.call.method)
        memories = memories_in(result, self.call.method)
        ids = [str(entry.get("memory_id") or entry.get("id")) for entry in entries]
        sources = [self.key(memory_id, text) for memory_id, text in zip(ids, memories, strict=True)]
        self.name_records(self.spans, ids)
        if not self.spans:
            self.pass_up(sources)
            return result
        self.record(self.spans[0], names.RESULT, result)
        handed = self.read(self.spans[0], self.name, memories, [[text] for text in memories if text], sources)
        if handed is memories or not entries:
            return result
        if self.call.method == "get":
            return {**result, field: handed[0] if handed else ""}
        kept = [{**entry, field: text} for entry, text in zip(itertools.cycle(entries), handed)]
        if isinstance(result, list):
            return kept
        return {**result, "results": kept, **({"relations": []} if "relations" in result else {})}


class Add(Mem0Call):
    def begin(self) -> None:
        given = self.call.get("messages")
        messages = given if isinstance(given, list) else [given]
        authors: dict[str, list[str]] = {}
        for message in messages:
            if (text := _text(message)) and (channel := self._channel(message, text)):
                authors.setdefault(channel, []).append(text)
        _, handed = self.write(self.name, "create_memory", messages, authors)
        if handed is not messages:
            left = [] if handed is SKIPPED else [message for message in handed if _text(message)]
            if any(part_of(message, "role") != "system" for message in left):
                self.call.replace("messages", left if isinstance(given, list) else left[0])
            else:
                self.answer = {"results": []}  # Embedders refuse an empty text.

    def _channel(self, message: Any, text: str) -> str | None:
        role = part_of(message, "role")
        if role in ("assistant", "system"):
            return texts.SAID if role == "assistant" else None
        # mem0 takes a bare text for the user's, and agents pass their model's replies that way too.
        only_said = list(self.observer.authors(self.scope.turn, [text])) == [texts.SAID]
        return texts.SAID if role is None and only_said else texts.HEARD

    def leave(self, result: Any) -> Any:
        keys = [self.key(entry.get("id"), entry.get("memory")) for entry in _entries(result)]
        self.observer.lineage.keep(self.spans, keys)
        self.name_records(self.spans, [str(entry.get("id")) for entry in _entries(result)])
        if deleted := [str(entry.get("id")) for entry in _entries(result) if entry.get("event") == "DELETE"]:
            self.name_records(self.spans, deleted, _DELETED_RECORDS)
        for span in self.spans:
            # mem0 often finds nothing new in the messages, and then stores nothing.
            span.attributes[names.RECORD_COUNT] = len(keys)
        self.record(self.spans[0], names.RESULT, result)
        return super().leave(result)


def _text(message: Any) -> str:
    return (message if isinstance(message, str) else text_in(part_of(message, "content"))).strip()


class Update(Mem0Call):
    def begin(self) -> None:
        parameter = "data" if self.call.get("text") is None else "text"
        given = self.call.get(parameter)
        _, self._text = self.write(self.name, "update_memory", given)
        if self._text is SKIPPED or (given and not self._text):
            self.answer = {"message": "Memory updated successfully!"}
        elif self._text is not given:
            self.call.replace(parameter, self._text)

    def leave(self, result: Any) -> Any:
        self.observer.lineage.keep(self.spans, [self.key(self.call.get("memory_id"), self._text)])
        return super().leave(result)


class DeleteAll(Mem0Call):
    def begin(self) -> None:
        super().begin()
        self.deleted: list[str] = []

    def leave(self, result: Any) -> Any:
        self.name_records(self.spans, self.deleted)
        return super().leave(result)


class DeleteOne(InterceptedCall):
    """Private API: `delete_all` does not say what it deleted, but deletes each memory by this call."""

    @classmethod
    def applies(cls, scope: Scope, subject: Any) -> bool:
        return isinstance(scope.call, DeleteAll)

    def enter(self) -> None:
        self.memory_id = str(self.call.get("memory_id"))

    def leave(self, result: Any) -> Any:
        if isinstance(self.scope.call, DeleteAll):
            self.scope.call.deleted.append(self.memory_id)
        return result


def install(observer: Observer) -> None:
    def watch(module: ModuleType) -> None:
        for memory in (module.Memory, module.AsyncMemory):
            watch_methods(observer, Mem0Read, memory, "search", "get_all", "get", "history")
            watch_methods(observer, Add, memory, "add")
            watch_methods(observer, Update, memory, "update")
            watch_methods(observer, Mem0Call, memory, "delete", "reset")
            watch_methods(observer, DeleteAll, memory, "delete_all")
            if hasattr(memory, "_delete_memory"):
                watch_methods(observer, DeleteOne, memory, "_delete_memory")

    observer.patches.when_imported("mem0.memory.main", watch)
