"""An agent whose code HALO runs: a pool of workers behind the gateway."""

import contextlib
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from halo_cli.backbone.endpoint import Endpoint
from halo_cli.backbone.gateway import Gateway
from halo_cli.backbone.model import Model
from halo_cli.base.errors import BadInput
from halo_cli.base.records import Audit, Outcome, Trial
from halo_cli.case.model import Case
from halo_cli.subjects.base.subject import Record, RunContext
from halo_cli.subjects.code.audit import audit_run
from halo_cli.subjects.code.files import CodeFiles
from halo_cli.subjects.code.pool import Pool
from halo_cli.subjects.code.runner import Runner
from halo_cli.subjects.code.scratch import Scratch, remove, snapshot_state, state_places
from halo_cli.subjects.code.source import source_warnings


@contextlib.contextmanager
def open_code_subject(case: Case, setup: RunContext, *, rehearse: bool = False) -> Iterator["CodeSubject"]:
    """With `rehearse`, placeholders answer in place of the models."""
    settings = case.settings
    with contextlib.ExitStack() as stack:

        def model(endpoint: Endpoint | None, role: Literal["backbone", "embedder"]) -> Model | None:
            if endpoint is None or rehearse:
                return None
            return stack.enter_context(
                Model(
                    endpoint,
                    role=role,
                    cache=setup.cache,
                    meter=setup.meter,
                    seed=settings.seed,
                    origins=case.origins,
                )
            )

        backbone, embedder = model(settings.backbone, "backbone"), model(settings.embedder, "embedder")
        gateway = stack.enter_context(Gateway(backbone, embedder))
        subject = CodeSubject(case, setup, gateway, [model for model in (backbone, embedder) if model], stack)
        subject.check()
        yield subject


class CodeSubject:
    def __init__(
        self,
        case: Case,
        setup: RunContext,
        gateway: Gateway,
        models: list[Model],
        stack: contextlib.ExitStack,
    ) -> None:
        self._case, self._setup, self._stack = case, setup, stack
        self._gateway, self._models = gateway, models
        self._files = CodeFiles(case)
        self._places = state_places(case)
        self._first_folder: Path | None = None
        self.runners: list[Runner] = []
        self._add_runner()

    def check(self) -> None:
        try:
            ready = self.runners[0].check()
        except BadInput as error:
            # A checkout of another version is the likeliest reason for a missing module or site.
            raise BadInput("\n".join([str(error), *self.warnings()])) from None
        if ready["shared"] and not self._case.settings.isolation:
            self._setup.say(
                f"Each trial imports the agent afresh (spawn), since the import {ready['shared']}."
            )

    def files_read(self) -> dict[str, str]:
        return self._files.digests()

    def run(self, trials: Sequence[Trial], record: Record) -> None:
        while len(self.runners) < min(self._setup.workers, len(trials)):
            self._add_runner()

        def record_with_warnings(outcome: Outcome, spans: list[dict[str, Any]]) -> None:
            # Kept with the trial, so that a resumed run still knows how its models were adapted.
            adaptations = [warning for model in self._models for warning in model.warnings]
            record(replace(outcome, warnings=[*outcome.warnings, *adaptations]), spans)

        Pool(self.runners, trials, record_with_warnings).run()

    def audit(self, outcomes: Mapping[Trial, Outcome]) -> Audit:
        return audit_run(self._setup.traces, self._case, self._setup.name, outcomes)

    def notes(self) -> list[str]:
        return []

    def warnings(self) -> list[str]:
        return source_warnings(self._case.settings.source)

    def _add_runner(self) -> None:
        # A folder for each worker, so that its watchdog can remove it if HALO is killed.
        scratch = Scratch(Path(tempfile.mkdtemp(prefix="halo-")).resolve(), self._places)
        self._stack.callback(remove, scratch.folder)
        if self._first_folder is None:
            # It also holds what all workers share.
            self._first_folder = scratch.folder
            snapshot_state(self._places, self._first_folder / "snapshot")
        scratch.fill(self._first_folder / "snapshot")
        self._files.ignore(scratch.folder)
        runner = Runner(
            self._case,
            self._setup.name,
            lane=self._gateway.lane(),
            port=self._gateway.port,
            scratch=scratch,
            originals=self._first_folder / "originals",
            on_reads=self._files.add,
        )
        self._stack.callback(runner.worker.stop)
        self.runners.append(runner)
