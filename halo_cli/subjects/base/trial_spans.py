"""The test session of one trial, and the spans that HALO itself adds to it."""

from collections.abc import Sequence
from typing import Any

from halo_cli.backbone.client import Call
from halo_cli.backbone.spans import call_attributes
from halo_cli.base.records import Trial
from halo_plugin.language import vocabulary as v
from halo_plugin.language.span_names import ORIGIN
from halo_plugin.spans.sessions import Session
from halo_plugin.spans.tracing import Recorder, ids_of


class TrialSpans:
    """Collects the spans of one trial at a time. Use it from one thread."""

    def __init__(self, case: str, run: str) -> None:
        self._case, self._run = case, run
        self._rows: list[dict[str, Any]] = []
        self.recorder = Recorder(self._rows.append, agent=case)

    def begin(self, trial: Trial, origin: str | None = None) -> None:
        place = {
            v.CASE: self._case,
            v.RUN: self._run,
            v.ARM: trial.arm,
            v.ITEM: trial.item,
            v.SAMPLE: trial.sample,
        }
        if origin:
            place[ORIGIN] = origin
        self.session = Session(kind=v.TEST, label=f"{self._case}/{self._run}/{trial.arm}", trial=place)
        self._rows.clear()
        self.root = self.recorder.start("trial", self.session.attributes(), parent=None)
        self.ids = ids_of(self.root.context)

    def end(self, status: str, calls: Sequence[Call] = ()) -> list[dict[str, Any]]:
        """Add a span for each model call, end the trial, and return all its spans as rows."""
        for call in calls:
            span = self.recorder.start(
                f"{call.operation} {call.model or call.asked_model}",
                {**self.session.attributes(), **call_attributes(call), v.REQUEST_DIGEST: call.request_digest},
                parent=self.root.context,
                kind="client",
                start_ns=call.start_ns,
            )
            if call.error:
                span.set_error(call.error)
            span.end(call.end_ns)
        if status != "ok":
            self.root.set_error(status)
        self.root.end()
        return list(self._rows)
