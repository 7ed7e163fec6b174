"""Run a case's trials one after another, on one worker and its lane of the gateway."""

import json
import os
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from halo_cli.backbone.client import Call, GatewayClient
from halo_cli.base.errors import BadInput, Stopped
from halo_cli.base.records import Item, Outcome, Trial
from halo_cli.case.model import Case
from halo_cli.subjects.base.plan import all_arms, first_trial
from halo_cli.subjects.base.trial_spans import TrialSpans
from halo_cli.subjects.code import environment
from halo_cli.subjects.code.scratch import Scratch
from halo_cli.subjects.code.worker import ProcessExit, Worker
from halo_cli.subjects.replay.settings import replay_settings
from halo_plugin.language.replay_names import PROBE, RECORDING
from halo_plugin.language.vocabulary import CONTROL

# A short `timeout:` is meant for the trial, and many workers that import at once slow each other down.
_LEAST_IMPORT_SECONDS = 120.0


@dataclass(frozen=True, kw_only=True)
class TrialResult:
    outcome: Outcome
    spans: list[dict[str, Any]]
    calls: Sequence[Call] = ()


class Runner:
    def __init__(
        self,
        case: Case,
        run: str,
        *,
        lane: GatewayClient,
        port: int,
        scratch: Scratch,
        originals: Path,
        on_reads: Callable[[list[str]], None],
    ) -> None:
        self._case, self._lane, self._on_reads = case, lane, on_reads
        self._arms = all_arms(case)
        self._items = {item.id: item for item in case.items}
        self._spans = TrialSpans(case.name, run)
        self._warnings: list[str] = []
        self._work = scratch.work
        self.worker = Worker(
            python=environment.interpreter(case),
            variables=environment.trial_variables(case, lane.env, scratch.temporary),
            settings=_worker_settings(case, port, originals),
            scratch=scratch,
            secrets=environment.real_keys(case),
        )

    def check(self) -> dict[str, Any]:
        """Import the agent and attach its sites. The result is the worker's `ready`."""
        ending = self._start()
        ready = self.worker.ready
        if ending is None and self._case.is_replay:
            ending = self._probe()
        if ending is None:
            assert ready
            return ready
        if ending.result["status"] == "mistaken":
            lines = (f"{self._case.where(*keys)}: {text}" for keys, text in ending.result["mistakes"])
            raise BadInput("\n".join(lines))
        problem = f"{self._case.where('entry')}: the agent could not be imported. {ending.result['error']}"
        raise Stopped(problem) if ending.result["status"] == "blocked" else BadInput(problem)

    def run(self, trial: Trial) -> TrialResult:
        """Raises Stopped, and then the trial does not count."""
        ending = None if self.worker.ready else self._start()
        began, calls = time.monotonic(), []
        recording = self._items[trial.item].fields.get(RECORDING)
        self._spans.begin(trial, recording["session"] if recording else None)
        if ending is None:
            scope = {"item": trial.item, "sample": trial.sample, "control": trial.arm == CONTROL}
            self._lane.open(scope)
            try:
                ending = self.worker.run(self._request(trial, scope), self._case.settings.timeout)
            finally:
                calls = self._close_lane()
        self._on_reads(ending.result.get("reads", []))
        outcome = Outcome(
            **trial._asdict(),
            **_how_it_ended(ending.result, calls),
            session_id=self._spans.session.id,
            trace_id=self._spans.ids["trace_id"],
            printed=ending.printed,
            seconds=round(time.monotonic() - began, 3),
            models=sorted(
                {call.model for call in calls if call.operation == "chat" and call.model and not call.error}
            ),
            warnings=[*self._warnings, *_warnings_of(ending), *self._files_left_out(ending)],
            misses=ending.result.get("misses", {}),
        )
        return TrialResult(
            outcome=outcome, spans=ending.spans + self._spans.end(outcome.status, calls), calls=calls
        )

    def _files_left_out(self, ending: ProcessExit) -> list[str]:
        """An agent that finds no memory where it keeps one carries on without, and then no cut shows."""
        absent = map(Path, ending.result.get("absent", []))
        names = [path.relative_to(self._work) for path in absent if path.is_relative_to(self._work)]
        return [
            f"The agent looked for {name}, and ran without it: the case's folder has it, but trials start "
            "in an empty one. To give each a copy, list it under `state:`."
            for name in names
            # A .env holds keys, which are better left out.
            if not name.name.startswith(".env") and os.path.exists(self._case.folder / name)
        ]

    def _start(self) -> ProcessExit | None:
        self._lane.open({"import": True})
        try:
            ending = self.worker.start(max(self._case.settings.timeout, _LEAST_IMPORT_SECONDS))
        finally:
            self._close_lane()
        if ready := self.worker.ready:
            self._on_reads(ready["reads"])
            if ready["forks"] and ready["shared"]:
                self._warnings = [
                    f"The import {ready['shared']}, so under `isolation: fork` trials may share state."
                ]
        return ending

    def _probe(self) -> ProcessExit | None:
        """A replay's agent starts anew in each trial. This one ends as soon as it has built the graph."""
        trial = first_trial(self._case)
        self._spans.begin(trial)
        request = self._request(trial, {})
        request["item"][PROBE] = True
        self._lane.open({"import": True})
        try:
            ending = self.worker.run(request, _LEAST_IMPORT_SECONDS)
        finally:
            self._close_lane()
        return None if ending.result["status"] == "ok" else ending

    def _close_lane(self) -> list[Call]:
        calls = self._lane.close()
        for call in calls:
            if call.stopped:
                raise call.stopped
        return calls

    def _request(self, trial: Trial, scope: dict[str, Any]) -> dict[str, Any]:
        session = self._spans.session
        return {
            "item": {**self._items[trial.item].fields, "id": trial.item},
            "cuts": self._arms[trial.arm].cuts,
            "seed": json.dumps([self._case.settings.seed, scope]),
            "clock": _moment(self._case, self._items[trial.item]),
            "session_id": session.id,
            "label": session.label,
            "attributes": session.trial,
            "parent": self._spans.ids,
        }


def _moment(case: Case, item: Item) -> float | None:
    """The time that the agent sees: the case's, else that of the item's recording, else the real one."""
    if case.settings.clock:
        return case.settings.clock.timestamp()
    return float(item.fields[RECORDING]["time"]) if case.is_replay else None


def _worker_settings(case: Case, port: int, originals: Path) -> dict[str, Any]:
    settings = case.settings
    paths, hosts = environment.allowed(case)
    return {
        "agent": case.name,
        "entry": settings.entry,
        "sites": settings.sites,
        "builtin": environment.needs_built_in_sites(case),
        "replay": replay_settings(case, originals) if case.is_replay else None,
        "in_code_labels": sorted(case.in_code_labels),
        "import_path": [case.folder, *([settings.source.path] if settings.source else [])],
        "seed": str(settings.seed),
        "clock": _moment(case, case.items[0]),
        "isolation": settings.isolation,
        "paths": paths,
        "hosts": [("127.0.0.1", port), *hosts],
    }


def _how_it_ended(result: dict[str, Any], calls: Sequence[Call]) -> dict[str, Any]:
    """An agent may turn a failed model call into an apology. Judging that would measure the outage."""
    failed = [call.error for call in calls if call.error]
    if failed and result["status"] in ("ok", "crashed"):
        return {"status": "model_failed", "error": f"A model call failed: {failed[0]}"}
    if result["status"] == "mistaken":
        return {"status": "crashed", "error": "\n".join(text for _, text in result["mistakes"])}
    return {key: result[key] for key in ("status", "output", "fields", "metrics", "error") if key in result}


def _warnings_of(ending: ProcessExit) -> Iterator[str]:
    for name in ending.result.get("programs", []):
        yield f"The agent started the program {name}. The guard cannot see what another program touches."
    if key := ending.result.get("guessed"):
        yield (
            f'The graph\'s state has several texts, and HALO took "{key}" for the reply. To judge another, '
            "name it as an arm's `field:` in a case."
        )
