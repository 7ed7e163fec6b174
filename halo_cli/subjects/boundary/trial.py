"""One script, played to the product under one arm's switches."""

import secrets
import threading
import time
import uuid
from dataclasses import dataclass, field
from typing import Any

from halo_cli.base.records import Outcome, Trial
from halo_cli.subjects.base.plan import all_arms
from halo_cli.subjects.base.trial_spans import TrialSpans
from halo_cli.subjects.boundary import controls
from halo_cli.subjects.boundary.cleaner import Keeper, memory_ids
from halo_cli.subjects.boundary.model import BoundaryCase, Turn
from halo_cli.subjects.boundary.product import Entry, Message, Product, Reply, TurnFailed
from halo_cli.subjects.boundary.secrets import hide, variables_used
from halo_cli.subjects.boundary.placeholders import find_or_none
from halo_plugin.language import vocabulary as v
from halo_plugin.spans.tracing import Recorder, SpanRecord

# On a control's span: whether its check saw it act, and whether that was seen only after the trial.
ACTED = "halo.control.acted"
LATE = "halo.control.late"


class Abandoned(Exception):
    """The run is stopping, so the trial sends no more and does not count."""


@dataclass(frozen=True)
class Seat:
    """The ids under which a trial appears in the product."""

    trial: Trial
    user: str
    conversations: tuple[str, ...]


def seat_for(case: BoundaryCase, trial: Trial) -> Seat:
    """The ids are random, so that they tell the product nothing of the arm."""
    user = case.settings.identity.user
    if case.settings.identity.per_trial:
        name, at, host = user.partition("@")
        user = f"{name}{'+' if at else '-'}{secrets.token_hex(6)}{at}{host}"
    return Seat(trial, user, tuple(str(uuid.uuid4()) for _ in case.scripts[trial.item]))


@dataclass(frozen=True, kw_only=True)
class Stage:
    """What all trials of a run share."""

    case: BoundaryCase
    run: str
    product: Product
    keeper: Keeper
    checks: dict[str, str]
    stop: threading.Event = field(default_factory=threading.Event)


class Play:
    def __init__(self, stage: Stage, seat: Seat) -> None:
        self._stage, self._seat = stage, seat
        self._controls = stage.case.settings.controls
        self._off = controls.switched_off(all_arms(stage.case)[seat.trial.arm], self._controls)
        self._values = {
            name: control.off if name in self._off else control.on for name, control in self._controls.items()
        }
        self._variables = variables_used(stage.case.settings)
        self._spans = TrialSpans(stage.case.name, stage.run)
        self._recorder = self._spans.recorder
        self._exchanges: list[tuple[Turn, Reply]] = []
        # The test's memories after each conversation that was followed by a look.
        self.memories: list[list[Entry]] = []

    def run(self, earlier: list[Entry]) -> tuple[Outcome, list[dict[str, Any]]]:
        """`earlier` is what other trials left under this identity."""
        started, failure = time.monotonic(), None
        self._spans.begin(self._seat.trial)
        try:
            self._converse()
        except TurnFailed as error:
            failure = error
        self.memories.append(self._stage.keeper.settled(self._seat.user))
        for name in self._controls:
            self._control_span(name, {ACTED: self._acted(name, earlier)})
        said = [f"User: {turn.message}\nProduct: {reply.text}" for turn, reply in self._exchanges]
        outcome = Outcome(
            **self._seat.trial._asdict(),
            status=failure.status if failure else "ok",
            session_id=self._spans.session.id,
            trace_id=self._spans.ids["trace_id"],
            output=None if failure else self._hidden(self._exchanges[-1][1].text),
            fields={} if failure else {"transcript": self._hidden("\n\n".join(said))},
            error=self._hidden(str(failure)) if failure else None,
            seconds=round(time.monotonic() - started, 3),
        )
        return outcome, self._spans.end(outcome.status)

    def late_write(self) -> list[dict[str, Any]]:
        """The spans that say that a memory turned up after this trial was cleaned up."""
        rows: list[dict[str, Any]] = []
        self._recorder = Recorder(rows.append, agent=self._stage.case.name)
        for name, check in self._stage.checks.items():
            acted = check == controls.MEMORIES and name in self._off
            self._control_span(name, {LATE: True, ACTED: acted or None})
        return rows

    def _converse(self) -> None:
        stage, seat = self._stage, self._seat
        stage.product.switch(seat.user, self._values)
        script = stage.case.scripts[seat.trial.item]
        for conversation, turns in zip(seat.conversations, script, strict=True):
            # The next conversation must find what this one gave the product to remember.
            if self._exchanges and not stage.case.settings.by_hand:
                self.memories.append(stage.keeper.settled(seat.user))
            for number, turn in enumerate(turn for turn in turns if turn.control not in self._off):
                if stage.stop.is_set():
                    raise Abandoned
                self._exchanges.append((turn, self._send(turn.message, conversation, first=number == 0)))

    def _send(self, text: str, conversation: str, *, first: bool) -> Reply:
        user = self._seat.user
        attributes = {"gen_ai.conversation.id": conversation, "halo.turn.message": self._hidden(text)}
        span = self._start("turn", attributes, "client")
        message = Message(user=user, conversation=conversation, first=first, text=text, controls=self._values)
        try:
            with self._stage.keeper.sending(user):
                reply = self._stage.product.send(message)
            span.attributes["halo.turn.reply"] = self._hidden(reply.text)
            return reply
        except TurnFailed as error:
            span.set_error(self._hidden(str(error)))
            raise
        finally:
            span.end()

    def _acted(self, name: str, earlier: list[Entry]) -> bool | None:
        check = self._stage.checks[name]
        if check == controls.MEMORIES:
            # When on, only what was there before the last conversation can have helped its reply.
            looks = self.memories if name in self._off else self.memories[:-1] or self.memories
            return any(memory_ids(look) - memory_ids(earlier) for look in looks)
        if check == controls.TURNS:
            return any(turn.control == name for turn, _ in self._exchanges)
        if check.startswith(controls.REPLY):
            path = check.removeprefix(controls.REPLY)
            return any(find_or_none(reply.data, path) for _, reply in self._exchanges)
        return None

    def _control_span(self, name: str, seen: dict[str, Any]) -> None:
        control = self._controls[name]
        labels = {v.SITE: name, v.CHANNEL: control.channel, v.STEP: control.step, v.LABELLED_BY: v.DECLARED}
        self._start(name, {**labels, v.CUT: "off" if name in self._off else None, **seen}).end()

    def _start(self, name: str, attributes: dict[str, Any], kind: str = "internal") -> SpanRecord:
        spans = self._spans
        attributes = {**spans.session.attributes(), v.USER_ID: self._seat.user, **attributes}
        return self._recorder.start(name, attributes, parent=spans.root.context, kind=kind)

    def _hidden(self, text: str) -> str:
        return hide(text, self._variables)
