"""A turn is the outermost invocation of a graph, a chain or an agent. Its span is the root of one trace."""

import dataclasses
from typing import Any

from halo_plugin.language import span_names as names
from halo_plugin.language.values import texts_of
from halo_plugin.messages.model import part_of
from halo_plugin.spans.claims import Claim, Work, note_session
from halo_plugin.spans.scope import OpenTurn
from halo_plugin.spans.sessions import Session
from halo_plugin.spans.tracing import SpanRecord
from halo_plugin.tracking import texts
from halo_plugin.tracking.intercepted import InterceptedCall

_MODEL_ROLES = ("ai", "assistant")


class TurnCall(InterceptedCall):
    """An invocation of a graph or a chain. `family` names the library."""

    turn: OpenTurn | None = None

    def begin(self, name: str, given: Any, configurable: dict[str, Any]) -> SpanRecord:
        """Start the span of an invocation, which is a turn unless it is inside one."""
        is_nested = bool(self.scope.turn and not self.scope.turn.over)
        if self.scope.turn and not is_nested:
            # This is a thread or task that an earlier turn started, and that now runs turns of its own.
            self.scope = dataclasses.replace(self.scope, parent=None)
        chosen = None if self.gate.cuts else self._choose_session(configurable, is_nested)
        work = Work(self.outer_claim, is_turn=True, has_own_session=bool(chosen))
        if chosen:
            note_session(chosen, work)
            self.session, self.keeps_text = chosen, self.gate.keeps_text(chosen)
        self.claim = Claim(
            chosen or self.claim.session, self.claim.work if is_nested else work, is_lasting=True
        )
        span = self.start(f"invoke_workflow {name}", "invoke_workflow")
        span.attributes[names.GRAPH] = name
        span.attributes["code.function.name"] = self.call.method
        if is_nested:
            self.enclose(span)
            return span
        heard, said = _by_speaker(given)
        self.turn = OpenTurn("\n".join(heard), work)
        self.observer.uttered(self.turn, texts.HEARD, heard)
        self.observer.uttered(self.turn, texts.SAID, said)
        span.attributes[names.TURN] = self.family
        if self.keeps_text:
            own = {key: held for key, held in configurable.items() if not str(key).startswith("__")}
            request = {"input": given, "configurable": own, "context": self.call.get("context")}
            self.record(span, names.REQUEST, request)
            span.attributes[names.COMMAND] = None if self.gate.cuts else self.observer.command
        inner = self.enclose(span)
        inner.turn, inner.node = self.turn, None
        return span

    def leave(self, result: Any) -> Any:
        self.end_turn()
        return super().leave(result)

    def fail(self, error: BaseException) -> None:
        self.end_turn()
        super().fail(error)

    def end_turn(self) -> None:
        if self.turn:
            self.turn.work.end()
            self.observer.end_turn(self.turn)

    def configurable(self) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for config in (getattr(self.call.instance, "config", None), self.call.get("config")):
            if config and isinstance(config, dict):
                # LangChain moves any key that it does not know into `configurable`.
                found |= {name: config[name] for name in ("thread_id", "user_id") if name in config}
                found.update(config.get("configurable") or ())
        return found

    def _choose_session(self, configurable: dict[str, Any], is_nested: bool) -> Session | None:
        """The session that the framework's arguments give, or None if they change nothing."""
        name = configurable.get("thread_id", configurable.get("session_id"))
        user = configurable.get("user_id") or part_of(self.call.get("context"), "user_id")
        around, work = self.claim.session, self.claim.work
        if name is None and user is None:
            return None
        # The session of another turn, which handed this work over, gives way. That of a block does not.
        is_of_another_turn = work and work.is_turn and work.has_own_session and not is_nested
        if work and is_of_another_turn and around and not around.is_uncertain:
            around = work.outer_session
        session = self.gate.session_for(around)
        if name is not None and (around is None or around.is_uncertain):
            session = session.named(str(name))
        if user is not None and session.user is None and not session.is_uncertain:
            session = dataclasses.replace(session, user=str(user))
        return None if session is self.session or session.is_uncertain else session


def _by_speaker(given: Any) -> tuple[list[str], list[str]]:
    """Split the texts of an input into what the agent heard, and its model's earlier replies."""
    messages = given.get("messages") if isinstance(given, dict) else given
    if not isinstance(messages, list):
        return texts_of(given), []
    heard = texts_of({**given, "messages": None}) if isinstance(given, dict) else []
    said: list[str] = []
    for message in messages:
        if isinstance(message, tuple) and len(message) == 2:
            role, content = message
        else:
            role = part_of(message, "role") or part_of(message, "type")
            content = part_of(message, "content") if role else message
        if role != "system":
            (said if role in _MODEL_ROLES else heard).extend(texts_of(content))
    return heard, said
