"""Run trials one after another on one worker, and collect their spans and model calls."""

import contextlib
import json
import os
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from halo_cli.backbone.client import Call, GatewayClient
from halo_cli.base.errors import BadInput, Stopped
from halo_cli.base.records import Outcome, Status, TrialRequest, TrialResult
from halo_cli.base.wording import listed
from halo_cli.case.model import Case
from halo_cli.sandbox.findings import cautions, refusals
from halo_cli.subjects.base.subject import TrialAbandoned
from halo_cli.subjects.base.trial_spans import TrialSpans
from halo_cli.subjects.code.check_plans import plan_checks
from halo_cli.subjects.code.files import CodeFiles
from halo_cli.subjects.code.stand_ins import is_a_stand_in, variables_behind
from halo_cli.subjects.code.trial_files import TrialFiles
from halo_cli.subjects.code.worker import ProcessExit, Worker
from halo_cli.subjects.prompts.editor import PromptEditor, prompt_sites
from halo_cli.subjects.prompts.recall import Recall
from halo_plugin.language.secrets import remember_secrets
from halo_plugin.language.vocabulary import CONTROL
from halo_plugin.trial.messages import CheckPlan, RunTrial, TrialEnd

# A short `timeout:` is meant for the trial, and many workers that import at once slow each other down.
_LEAST_IMPORT_SECONDS = 120.0
# The cache scope of model calls that the agent makes while it starts.
_IMPORT_SCOPE = {"import": True}


class Runner:
    def __init__(self, case: Case, run: str, worker: Worker, client: GatewayClient, files: CodeFiles) -> None:
        self.worker = worker
        # The model calls of the latest trial.
        self.calls: list[Call] = []
        # Takes out of a chat request what must not count for its cache key.
        self.for_key: Callable[[dict[str, Any]], dict[str, Any]] | None = None
        # False in a rehearsal, whose replies are placeholders.
        self.runs_checks = True
        self._case, self.client, self._files = case, client, files
        self._spans = TrialSpans(case.name, run)
        self._import_warnings: list[str] = []
        self._prompt_sites = prompt_sites(case.settings.sites)
        self._trial_files = TrialFiles(case, worker)

    def check_import(self) -> None:
        """Import the agent and attach its sites. Raises BadInput or Stopped."""
        if failure := self.start():
            raise self._start_up_error(failure.end)

    def check_start_up(self, request: TrialRequest, clock: float | None) -> None:
        """Run a trial that only starts the agent, and keep nothing of it. Raises BadInput or Stopped."""
        end = self._run_aside(request, clock)
        if end.status != "ok":
            raise self._start_up_error(end)

    def check_functions(self, request: TrialRequest) -> None:
        """Import the functions of `python` checks in a trial of their own. Raises BadInput."""
        places = self._case.check_functions
        if not self.worker.ready:
            self.check_import()
        plan = CheckPlan(functions_to_try=list(places), case=str(self._case.folder))
        end = self._run_aside(request, None, plan)
        self._note_reads(end.reads)
        if end.status != "ok":
            problems = [f"{places[function]}: {text}" for (_, function), text in end.mistakes]
            unknown = f"{self._case.where('checks')}: the checks could not be imported. {end.error}"
            raise BadInput("\n".join(problems) or unknown)

    def run(
        self,
        request: TrialRequest,
        clock: float | None,
        origin: str | None,
        recall: Recall | None = None,
        *,
        is_checked: bool = True,
    ) -> TrialResult:
        """Run one trial. If it raises Stopped, the trial does not count."""
        trial = request.trial
        process = None if self.worker.ready else self.start()
        began = time.monotonic()
        self.calls = []
        self._spans.begin(trial, origin)
        editor = PromptEditor(self._prompt_sites, request, self._spans, self.worker.scratch.report, recall)
        if process is None:
            scope = {"item": trial.item, "sample": trial.sample, "control": trial.arm == CONTROL}
            message = self._message(request, scope, clock)
            message = replace(message, reports_turns=editor.follows_turns, is_asked=editor.asks)
            message = replace(message, case_folder=str(self._case.folder))
            message = replace(message, file_edits=self._trial_files.edits(request.item, editor.gate))
            if is_checked and self.runs_checks:
                message = replace(message, checks=plan_checks(self._case, request.item, self.worker.scratch))
            with (
                self._answering_calls(scope, editor if self._prompt_sites or recall else None),
                contextlib.closing(editor),
            ):
                process = self.worker.run(message, self._case.settings.timeout)
        self._note_reads(process.end.reads)
        remember_secrets(process.end.secrets)
        if process.end.status == "too_early":
            raise TrialAbandoned
        end = _final_end(process.end, self.calls)
        answered = [call for call in self.calls if call.operation == "chat" and not call.error]
        found = (self.worker.import_findings, process.findings)
        refused = sorted({target for findings in found for target in refusals(findings)})
        missing_files = self._missing_files(end)
        outcome = Outcome(
            **trial._asdict(),
            status=cast(Status, end.status),
            session_id=self._spans.session.id,
            trace_id=self._spans.ids["trace_id"],
            output=end.output,
            fields=end.fields,
            metrics=end.metrics,
            checks=end.checks,
            changes=end.changes,
            several_replies=end.several_replies,
            error=_with_advice_on_stand_ins(end.error),
            printed=process.printed,
            seconds=round(time.monotonic() - began, 3),
            models=sorted({call.model for call in answered if call.model}),
            warnings=[*self._import_warnings, *cautions(process.findings), *_warnings_of(missing_files)],
            refused=[target for target in refused if not is_a_stand_in(target)],
            missing_files=missing_files,
            withheld_variables=sorted({*end.variables, *variables_behind(refused)}),
            recalled=sorted(recall.ways) if recall else None,
            misses={**end.misses, **editor.misses()},
            unsound=next((call.unsound for call in answered if call.unsound), None),
            values={**end.values, **editor.placebo.kept},
        )
        spans = process.spans + editor.spans + self._spans.end(outcome.status, self.calls)
        written = sorted({path for findings in found for path in (*findings.changed, *findings.new)})
        return TrialResult(outcome=outcome, spans=spans, files=self._files.digests(), written=written)

    def start(self) -> ProcessExit | None:
        """Start the worker. Return how that failed, or None if it went well."""
        with self._answering_calls(_IMPORT_SCOPE):
            failure = self.worker.start(max(self._case.settings.timeout, _LEAST_IMPORT_SECONDS))
        if ready := self.worker.ready:
            self._note_reads(ready.reads)
            self._import_warnings = list(cautions(self.worker.import_findings))
            if ready.forks and ready.shared:
                warning = f"The import {ready.shared}, so under `isolation: fork` trials may share state."
                self._import_warnings.append(warning)
        return failure

    def _run_aside(
        self, request: TrialRequest, clock: float | None, plan: CheckPlan | None = None
    ) -> TrialEnd:
        """Run a trial that is no part of the run."""
        self._spans.begin(request.trial)
        message = replace(self._message(request, {}, clock), checks=plan)
        with self._answering_calls(_IMPORT_SCOPE):
            return self.worker.run(message, _LEAST_IMPORT_SECONDS).end

    def _note_reads(self, paths: list[str]) -> None:
        self._files.add(map(self.worker.scratch.tree.real_path, paths))

    def _start_up_error(self, end: TrialEnd) -> Exception:
        remember_secrets(end.secrets)
        where = self._case.where
        if end.status == "mistaken":
            return BadInput("\n".join(f"{where(*keys)}: {text}" for keys, text in end.mistakes))
        problem = f"{where('entry')}: the agent could not be imported. {_with_advice_on_stand_ins(end.error)}"
        return Stopped(problem) if end.status == "blocked" else BadInput(problem)

    @contextlib.contextmanager
    def _answering_calls(self, scope: dict[str, Any], editor: PromptEditor | None = None) -> Iterator[None]:
        """Let the gateway answer the worker. Afterwards, raise what a call met that must stop the run."""
        self.client.open(scope, editor, self.for_key)
        try:
            yield
        finally:
            self.calls = self.client.close()
            for call in self.calls:
                if call.stopped:
                    raise call.stopped

    def _message(self, request: TrialRequest, scope: dict[str, Any], clock: float | None) -> RunTrial:
        session = self._spans.session
        return RunTrial(
            item={**request.item.fields, "id": request.item.id},
            cuts=list(request.arm.cuts),
            seed=json.dumps([self._case.settings.seed, scope]),
            clock=clock,
            session_id=session.id,
            label=session.label,
            attributes=dict(session.trial),
            parent=self._spans.ids,
            others=request.others,
        )

    def _missing_files(self, end: TrialEnd) -> list[str]:
        """What the agent looked for in its empty folder, and would have found where it is usually started.

        The paths are relative to the case's folder.
        """
        work, case = self.worker.scratch.work, self._case
        source = [case.settings.source.path] if case.settings.source else []
        missing = []
        for path in map(Path, end.absent):
            if path.is_relative_to(work):
                real = [folder / path.relative_to(work) for folder in (case.folder, *source, Path.cwd())]
                missing += [os.path.relpath(file, case.folder) for file in real if os.path.exists(file)][:1]
        return missing


def _warnings_of(missing_files: list[str]) -> Iterator[str]:
    for file in missing_files:
        if not file.startswith(".env"):
            yield (
                f"The agent looked for {file}, and ran without it: trials start in an empty folder. "
                "To give each a copy, list it under `state:`."
            )


def _with_advice_on_stand_ins(error: str | None) -> str | None:
    names = variables_behind([error or ""])
    if not names:
        return error
    return (
        f"The agent used {listed(names)}, whose real value no trial gets. Give it a test server's address "
        f"under `env:`, and list that server under `allow:`. An empty value switches it off.\n{error}"
    )


def _final_end(end: TrialEnd, calls: list[Call]) -> TrialEnd:
    """Correct the trial's own account: an agent may turn a failed model call into an apology."""
    failures = [call.error for call in calls if call.error]
    if failures and end.status in ("ok", "crashed", "check_failed"):
        error = f"A model call failed: {failures[0]}"
        return end.as_failure("model_failed", error)
    if end.status == "mistaken":
        return replace(end, status="crashed", error="\n".join(text for _, text in end.mistakes))
    return end
