# mypy: ignore-errors
"""Adapts the boundary subject until it implements `Subject` itself."""

import contextlib

from halo_cli.base.records import Provenance, TrialResult
from halo_cli.subjects.base.subject import Batch
from halo_cli.subjects.boundary import subject as old


class OldBoundary:
    def __init__(self, case, context):
        self._case, self._context = case, context

    def needs(self):
        return []

    def site_names(self):
        return list(self._case.settings.controls)

    def selector_for(self, crossing):
        control = crossing.partition("#")[0]
        return control if control in self.site_names() else None

    def forecast(self):
        return old.plan_boundary(self._case, self._context)

    def __enter__(self):
        self._manager = old.open_boundary_subject(self._case, self._context)
        self._old = self._manager.__enter__()
        self.audit, self.notes, self.warnings = self._old.audit, self._old.notes, self._old.warnings

    def __exit__(self, *error):
        return self._manager.__exit__(*error)

    def describe(self):
        return Provenance(files=self._old.files_read())

    def batch(self, requests):
        return contextlib.nullcontext(
            Batch(requests=requests, workers=1, interactive=self._case.settings.by_hand)
        )

    def run(self, batch, save):
        import threading

        lock = threading.Lock()

        def record(outcome, spans):
            with lock:
                save(TrialResult(outcome=outcome, spans=spans))

        self._old.run([request.trial for request in batch.requests], record)
