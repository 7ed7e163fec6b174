"""One trial: send a script to the product with one arm's controls, and record what happens."""

import time
from typing import Any

from halo_cli.base.records import Outcome, TrialRequest, TrialResult
from halo_cli.case.kinds.boundary import ScriptedTurn
from halo_cli.case.requests import find_or_none
from halo_cli.subjects.base.trial_spans import TrialSpans
from halo_cli.subjects.boundary import controls
from halo_cli.subjects.boundary.cleaner import memory_ids
from halo_cli.subjects.boundary.probe import Probed
from halo_cli.subjects.boundary.product import Entry, ProductReply, TurnFailed
from halo_cli.subjects.boundary.visitor import BoundaryRun, Visitor
from halo_plugin.language import vocabulary as v
from halo_plugin.spans.tracing import Recorder, SpanRecord
from halo_plugin.volatile import without_readings


class BoundaryTrial(Visitor):
    def __init__(self, run: BoundaryRun, request: TrialRequest) -> None:
        off = controls.switched_off(request.arm, run.case.settings.controls)
        super().__init__(run, off, conversations=len(run.case.scripts[request.item.id]))
        self._trial = request.trial
        self._hidden = run.product.hidden
        self._spans = TrialSpans(run.case.name, run.name)
        self._recorder = self._spans.recorder
        self._exchanges: list[tuple[ScriptedTurn, ProductReply]] = []
        # The test's memories, as they were listed between conversations and at the end.
        self.memories: list[list[Entry]] = []

    def run(self, earlier: list[Entry], probed: Probed) -> TrialResult:
        """Run the trial. `earlier` is what other trials left under this identity."""
        started, failure = time.monotonic(), None
        self._spans.begin(self._trial)
        try:
            self._send_script(probed)
        except TurnFailed as error:
            failure = error
        self.memories.append(self._run.cleaner.settled(self.user))
        proofs = {controls.RECALLS: probed.recalls, controls.RECALLS_WHEN_OFF: probed.recalls_when_off}
        if not failure and probed.usual_replies is not None:
            proofs[controls.UNUSUAL] = (
                without_readings(self._exchanges[-1][1].text) not in probed.usual_replies
            )
        for name in self._controls:
            self._add_control_span(name, {controls.ACTED: self._acted(name, earlier), **proofs})
        transcript = [f"User: {turn.message}\nProduct: {reply.text}" for turn, reply in self._exchanges]
        outcome = Outcome(
            **self._trial._asdict(),
            status=failure.status if failure else "ok",
            session_id=self._spans.session.id,
            trace_id=self._spans.ids["trace_id"],
            output=None if failure else self._hidden(self._exchanges[-1][1].text),
            fields={} if failure else {"transcript": self._hidden("\n\n".join(transcript))},
            error=self._hidden(str(failure)) if failure else None,
            seconds=round(time.monotonic() - started, 3),
        )
        return TrialResult(outcome=outcome, spans=self._spans.end(outcome.status))

    def late_write_spans(self) -> list[dict[str, Any]]:
        """Return spans which record that a memory appeared after this trial was cleaned up."""
        rows: list[dict[str, Any]] = []
        self._recorder = Recorder(rows.append, agent=self._run.case.name)
        for name, check in self._run.checks.items():
            acted = check == controls.MEMORIES and name in self._off
            self._add_control_span(name, {controls.LATE: True, controls.ACTED: acted or None})
        return rows

    def _send_script(self, probed: Probed) -> None:
        run = self._run
        run.product.switch(self.user, self._values)
        script = run.case.scripts[self._trial.item]
        for conversation, turns in zip(self.conversations, script, strict=True):
            # The next conversation must find what this one gave the product to remember.
            if self._exchanges and not run.case.settings.by_hand:
                self.memories.append(self._wait_for_memory(probed.wait))
            turns_to_send = [turn for turn in turns if turn.control not in self._off]
            for number, turn in enumerate(turns_to_send):
                reply = self._send_in_span(turn.message, conversation, first=number == 0)
                self._exchanges.append((turn, reply._replace(text=probed.without_banners(reply.text))))

    def _send_in_span(self, text: str, conversation: str, *, first: bool) -> ProductReply:
        attributes = {"gen_ai.conversation.id": conversation, "halo.turn.message": self._hidden(text)}
        span = self._start_span("turn", attributes, "client")
        try:
            reply = self._send(text, conversation, first=first)
            span.attributes["halo.turn.reply"] = self._hidden(reply.text)
            return reply
        except TurnFailed as error:
            span.set_error(self._hidden(str(error)))
            raise
        finally:
            span.end()

    def _acted(self, name: str, earlier: list[Entry]) -> bool | None:
        check = self._run.checks[name]
        if check == controls.MEMORIES:
            # When on, only what was there before the last conversation can have helped its reply.
            listings = self.memories
            if name not in self._off and len(listings) > 1:
                listings = listings[:-1]
            return any(memory_ids(listing) - memory_ids(earlier) for listing in listings)
        if check == controls.TURNS:
            return any(turn.control == name for turn, _ in self._exchanges)
        if check.startswith(controls.REPLY):
            path = check.removeprefix(controls.REPLY)
            return any(find_or_none(reply.data, path) for _, reply in self._exchanges)
        return None

    def _add_control_span(self, name: str, seen: dict[str, Any]) -> None:
        control = self._controls[name]
        labels = {v.SITE: name, v.CHANNEL: control.channel, v.STEP: control.step, v.LABELLED_BY: v.DECLARED}
        self._start_span(name, {**labels, v.CUT: "off" if name in self._off else None, **seen}).end()

    def _start_span(self, name: str, attributes: dict[str, Any], kind: str = "internal") -> SpanRecord:
        spans = self._spans
        attributes = {**spans.session.attributes(), v.USER_ID: self.user, **attributes}
        return self._recorder.start(name, attributes, parent=spans.root.context, kind=kind)
