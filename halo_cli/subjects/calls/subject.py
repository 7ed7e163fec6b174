"""A trial sends one recorded request to the backbone, with or without a part."""

import contextlib
import functools
import json
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from halo_cli.audit.stage import audit_run
from halo_cli.backbone.client import Call
from halo_cli.backbone.completions import Json, text_of
from halo_cli.backbone.dialects import OWN_API
from halo_cli.base.records import Audit, Gap, Outcome, Provenance, Trial, TrialRequest, TrialResult
from halo_cli.base.wording import listed, share
from halo_cli.case.kinds.calls import REQUEST
from halo_cli.case.model import Case
from halo_cli.case.units import recording_of
from halo_cli.judge.verdicts import too_many_failed
from halo_cli.subjects.base.models import gateway_for
from halo_cli.subjects.base.plan import first_request
from halo_cli.subjects.base.subject import Batch, RunContext
from halo_cli.subjects.base.trial_spans import TrialSpans
from halo_cli.subjects.calls.memories import RECALLED, site_for
from halo_cli.subjects.calls.parts import KIND, NO_PAST
from halo_cli.subjects.code.forecast import describe_calls
from halo_cli.subjects.code.needs import missing_models
from halo_cli.subjects.code.output_checks import OutputChecks
from halo_cli.subjects.prompts.editor import PromptEditor, prompt_sites
from halo_plugin.language.secrets import hidden_fields
from halo_plugin.language.vocabulary import CONTROL

_ONE_CALL = (
    "Each verdict is about one model call, and not about the whole agent. None of its code ran, so a cut "
    "could not change what the agent read, called or wrote before that call."
)
_NEEDS_ITS_API = (
    "In {items}, the call cannot be translated to another API, as with video or a provider's web search.\n"
    "  Name a backbone that speaks it, with `api: {api}` under `backbone:` in case.yaml."
)
_SEVERAL_KINDS = (
    "It cuts calls of several kinds, and the ties of a side call could hide an effect on the reply. "
    "Keep only the reply's `kind` in inputs.jsonl."
)


class CallsSubject:
    """Implements `Subject`."""

    def __init__(self, case: Case, context: RunContext) -> None:
        self._case, self._context = case, context
        self._sites = prompt_sites(case.settings.sites)
        self._stack = contextlib.ExitStack()

    def needs(self) -> list[str]:
        return missing_models(self._case) or self._missing_api()

    def _missing_api(self) -> list[str]:
        """Say so before a run, if too many calls would fail for it to give a verdict."""
        backbone, items = self._case.settings.backbone, self._case.items
        apis = (item.fields[REQUEST].get(OWN_API) for item in items)
        lacking = Counter(api for api in apis if api and backbone and api != backbone.spoken_api)
        if not too_many_failed(lacking.total(), len(items)):
            return []
        [(api, number)] = lacking.most_common(1)
        return [_NEEDS_ITS_API.format(items=share(number, len(items), "item"), api=api)]

    def site_names(self) -> list[str]:
        return list(self._case.settings.sites)

    def selector_for(self, crossing: str) -> str | None:
        site = site_for(crossing.partition("#")[0])
        return site if site in self._case.settings.sites else None

    def forecast(self) -> list[str]:
        return [describe_calls(self._case, self.try_first_item(placeholders=True)[1], is_whole=True)]

    def try_first_item(self, *, placeholders: bool) -> tuple[TrialResult, list[Call]]:
        with gateway_for(self._case, self._context, placeholders=placeholders) as self._gateway:
            return self._try(first_request(self._case))

    def rehearse(self, requests: Sequence[TrialRequest]) -> list[TrialResult]:
        with gateway_for(self._case, self._context, placeholders=True) as self._gateway:
            return [self._try(request)[0] for request in requests]

    def __enter__(self) -> "CallsSubject":
        with self._stack:
            self._gateway = self._stack.enter_context(gateway_for(self._case, self._context))
            self._checks = OutputChecks(self._case, self._context, self._stack)
            self._stack = self._stack.pop_all()
        return self

    def __exit__(self, *error: Any) -> None:
        self._stack.__exit__(*error)

    def describe(self) -> Provenance:
        return Provenance(files={}, replayed=bool(self._case.origins))

    @contextlib.contextmanager
    def batch(self, requests: Sequence[TrialRequest]) -> Iterator[Batch]:
        backbone = self._case.settings.backbone
        workers = self._checks.workers or (1 if backbone and backbone.is_local else None)
        yield Batch(requests=requests, workers=workers, may_repeat=True)

    def run(self, request: TrialRequest) -> TrialResult:
        result, calls = self._try(request)
        result = self._checks.add_to(result, request, calls)
        return replace(result, outcome=replace(result.outcome, warnings=self._gateway.warnings))

    def _try(self, request: TrialRequest) -> tuple[TrialResult, list[Call]]:
        trial = request.trial
        began = time.monotonic()
        spans = TrialSpans(self._case.name, self._context.name)
        spans.begin(trial, recording_of(request.item).get("session"))
        editor = PromptEditor(self._sites, request, spans)
        scope = {"item": trial.item, "sample": trial.sample, "control": trial.arm == CONTROL}
        call = self._gateway.ask(request.item.fields[REQUEST], scope, editor)
        if call.stopped:
            raise call.stopped
        outcome = Outcome(
            **trial._asdict(),
            status="ok" if call.response else "model_failed",
            session_id=spans.session.id,
            trace_id=spans.ids["trace_id"],
            output=_answer(call.response["choices"][0]["message"]) if call.response else None,
            error=call.error and f"A model call failed: {call.error}",
            seconds=round(time.monotonic() - began, 3),
            models=[call.model] if call.model else [],
            unsound=call.unsound,
            values=editor.placebo.kept,
        )
        return TrialResult(outcome=outcome, spans=editor.spans + spans.end(outcome.status, [call])), [call]

    def audit(self, outcomes: Mapping[Trial, Outcome]) -> Audit:
        audit = audit_run(self._context.traces, self._case, self._context.name, outcomes)
        recordings = dict(enumerate(map(recording_of, self._case.items), 1))
        has_no_past = all(recording.get(NO_PAST) for recording in recordings.values())
        kinds = {place: recording.get(KIND) for place, recording in recordings.items()}
        arms = {}
        for arm in self._case.arms:
            found = audit.arms[arm.name]
            cuts_memory = set(arm.cuts) <= {RECALLED, "M->A"}
            no_past = cuts_memory and not found.trials_cut and has_no_past
            idle = set(found.idle_items)
            kinds_cut = {kind for place, kind in kinds.items() if place not in idle}
            foreign = [place for place in sorted(idle) if kinds_cut and kinds[place] not in kinds_cut]
            gaps = (Gap(doubt="rare", text=_SEVERAL_KINDS),) if len(kinds_cut) > 1 else ()
            arms[arm.name] = replace(found, no_past=no_past, foreign_items=tuple(foreign), gaps=gaps)
        return replace(audit, arms=arms)

    def notes(self) -> list[str]:
        return [_ONE_CALL]

    def warnings(self) -> list[str]:
        return list(self._warnings)

    @functools.cached_property
    def _warnings(self) -> list[str]:
        """They depend on the case alone, and a run asks for them at each audit."""
        requests = (json.dumps(item.fields[REQUEST], ensure_ascii=False) for item in self._case.items)
        warnings = []
        if hidden := sorted({name for request in requests for name in hidden_fields(request)}):
            warnings.append(
                f"The recorded prompts hold no value for {listed(hidden)}, since HALO never stores "
                "a field that is named like a secret. Every arm ran with a placeholder there."
            )
        return warnings


def _answer(message: Json) -> str:
    """Write out a reply for the judge. A tool call is judged by its name and arguments."""
    calls = [call.get("function") or call["custom"] for call in message.get("tool_calls") or ()]
    lines = [
        f"Calls the tool {call['name']} with {call.get('arguments', call.get('input'))}" for call in calls
    ]
    return "\n".join(filter(None, [text_of(message.get("content")) or message.get("refusal"), *lines]))
