"""CrewAI: a crew's or an agent's kickoff, and its memory."""

from typing import Any

from halo_plugin.tracking.frameworks import AgentTurn, Read, Write
from halo_plugin.tracking.intercepted import watch
from halo_plugin.tracking.observer import Observer


class Kickoff(AgentTurn):
    family = "crewai"

    def enter(self) -> None:
        given = self.call.get("inputs") or self.call.get("messages")
        self.begin_turn(getattr(self.call.instance, "name", None), given)


class Recalling(Read):
    family = "crewai.recall"

    def texts(self, entry: Any) -> list[str]:
        return [entry.record.content]


class Remember(Write):
    family = "crewai.remember"
    argument = "content"


class RememberMany(Remember):
    argument = "contents"
    nothing = ()

    def with_saved(self, given: Any, saved: Any) -> Any:
        return [text for text in saved if text.strip()]


def install(observer: Observer) -> None:
    watch(observer, Kickoff, "crewai.crew:Crew", "kickoff", "akickoff")
    watch(observer, Kickoff, "crewai.agent.core:Agent", "kickoff", "kickoff_async")
    # The memory's asynchronous methods call these.
    for kind, method in ((Recalling, "recall"), (Remember, "remember"), (RememberMany, "remember_many")):
        watch(observer, kind, "crewai.memory.unified_memory:Memory", method)
