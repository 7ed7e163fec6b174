"""Google's Agent Development Kit: its runs, its sessions' events, and its memory services."""

from collections.abc import Callable
from typing import Any

from halo_plugin.language.values import texts_of, with_fields
from halo_plugin.messages.model import part_of
from halo_plugin.spans.scope import Scope
from halo_plugin.tracking.frameworks import AgentTurn, Read, Write, watch_class_of
from halo_plugin.tracking.intercepted import watch
from halo_plugin.tracking.observer import Observer


def _texts_in(content: Any) -> list[str]:
    return [part.text for part in part_of(content, "parts") or () if part.text]


class AdkRun(AgentTurn):
    family = "adk"
    keeps_message = True

    def owner(self) -> str | None:
        return self.session.id

    def enter(self) -> None:
        call = self.call
        name, message = part_of(call.instance.agent, "name"), _texts_in(call.get("new_message"))
        self.begin_turn(name, message, call.get("session_id"), call.get("user_id"))


class _Contents(Read):
    """The result has a list of events or memories, each with a `content`."""

    field = ""

    def entries(self, result: Any) -> list[Any]:
        return list(part_of(result, self.field) or ())

    def texts(self, entry: Any) -> list[str]:
        return _texts_in(entry.content)

    def with_entries(self, result: Any, entries: list[Any]) -> Any:
        return with_fields(result, {self.field: entries}) if result else result


class EventHistory(_Contents):
    family = "adk.history"
    field = "events"

    def owner(self) -> str | None:
        return self.session.id

    @classmethod
    def applies(cls, scope: Scope, subject: Any) -> bool:
        """Only what a run loads. An application also loads a session to show it or to save it."""
        return isinstance(scope.call, AdkRun) and super().applies(scope, subject)


class SearchMemory(_Contents):
    family = "adk.search_memory"
    field = "memories"


class AddEvents(Write):
    family = "adk.add_to_memory"
    argument = "events"

    def saved(self, given: Any) -> Any:
        return [_texts_in(event.content) for event in given]

    def with_saved(self, given: Any, saved: Any) -> Any:
        """Leave out each event whose text is withheld."""
        return [event for event, texts in zip(given, saved, strict=False) if any(map(str.strip, texts))]


class AddSession(AddEvents):
    argument = "session"

    def saved(self, given: Any) -> Any:
        return super().saved(given.events)

    def with_saved(self, given: Any, saved: Any) -> Any:
        return with_fields(given, {"events": super().with_saved(given.events, saved)})

    def newly_saved(self) -> list[str]:
        """An agent saves the whole session after each turn. An event belongs to the first such write."""
        lineage, service = self.observer.lineage, id(self.call.instance)
        events = self.call.get(self.argument).events
        by_key = {self.session.key("adk event", service, event.id): event for event in events}
        new = [key for key in by_key if not lineage.sources(key)]
        lineage.keep(self.spans, new, lasting=False)
        return texts_of([_texts_in(by_key[key].content) for key in new])


def install(observer: Observer) -> None:
    in_memory = {
        "search_memory": SearchMemory,
        "add_session_to_memory": AddSession,
        "add_events_to_memory": AddEvents,
    }

    def make_runner(init: Callable[..., Any], runner: Any, args: Any, kwargs: Any) -> None:
        init(*args, **kwargs)
        with observer.patches.warning_if_unfit("google.adk"):
            watch_class_of(observer, runner.session_service, {"get_session": EventHistory})
            watch_class_of(observer, runner.memory_service, in_memory)

    watch(observer, AdkRun, "google.adk.runners:Runner", "run_async")
    observer.patches.wrap_when_imported("google.adk.runners:Runner", make_runner, "__init__")
