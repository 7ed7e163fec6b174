"""The stages of a run, in the order in which the pipeline calls them."""

import contextlib
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial

from halo_cli.base.progress import Progress
from halo_cli.base.records import Audit, Outcome, Trial, TrialResult
from halo_cli.case.model import BaseCase
from halo_cli.judge.judged import Judged
from halo_cli.judge.power import warn_if_too_few
from halo_cli.judge.stage import judge_run
from halo_cli.results.expectations import Expected
from halo_cli.results.folder import RunFolder
from halo_cli.results.manifest import make_manifest
from halo_cli.results.model import Summary
from halo_cli.results.summary import make_summary
from halo_cli.run.execution import Executor, OneBatch, Schedule
from halo_cli.subjects.base.plan import plan_requests
from halo_cli.subjects.base.subject import RunContext, Subject
from halo_cli.subjects.base.trouble import describe_failure, describe_trouble
from halo_plugin.language.vocabulary import TEST
from halo_plugin.spans.segments import SegmentWriter

# An outage says nothing about the agent, so a resumed run repeats these trials. A crash is a result.
_OUTAGES = ("model_failed", "product_failed")
_UPGRADED = "HALO, Python or the agent's installed packages changed while this run was paused."


@dataclass(frozen=True)
class Run:
    folder: RunFolder
    context: RunContext
    progress: Progress


@dataclass(frozen=True, kw_only=True)
class Plan:
    case: BaseCase
    schedule: Schedule
    trial_count: int
    # The outcomes that the run's folder holds already.
    finished: dict[Trial, Outcome]
    replayed: bool
    versions_changed: bool


@dataclass(frozen=True, kw_only=True)
class Evidence:
    outcomes: dict[Trial, Outcome]
    audit: Audit
    notes: list[str]
    warnings: list[str]


def plan(run: Run, case: BaseCase, subject: Subject) -> Plan:
    """Write the manifest or check that the run can resume, and find the trials that are left."""
    provenance = subject.describe()
    current = make_manifest(case, run.context.name, provenance)
    manifest = run.folder.begin(current, case.items, case.folder)
    warnings = [*case.warnings, *subject.warnings()]
    # The replay of one turn claims nothing about other inputs, so it cannot have too few.
    is_one_turn = provenance.replayed and len(case.items) == 1
    if not is_one_turn and (too_few := warn_if_too_few(len(case.items), len(case.arms))):
        warnings.append(too_few)
    for warning in warnings:
        run.progress.say(f"Warning: {warning}")

    requests, stored = plan_requests(case), run.folder.outcomes()
    earlier = [stored[request.trial] for request in requests if request.trial in stored]
    finished = {outcome.trial: outcome for outcome in earlier if outcome.status not in _OUTAGES}
    if stored:
        run.progress.say(f"{run.context.name}: {len(finished)} of {len(requests)} trials are done already.")
    return Plan(
        case=case,
        schedule=OneBatch(requests),
        trial_count=len(requests),
        finished=finished,
        replayed=provenance.replayed,
        versions_changed=manifest["versions"] != current["versions"],
    )


def run_trials(run: Run, plan: Plan, subject: Subject, executor: Executor) -> dict[Trial, Outcome]:
    """Run the scheduled trials, and save each result as it arrives."""
    outcomes = dict(plan.finished)
    statuses_seen = {"ok"}
    span_writer = SegmentWriter(run.context.traces / TEST)

    def save(show_progress: Callable[[int, int], None], result: TrialResult) -> None:
        outcome = result.outcome
        run.folder.record_files(result.files)
        # The spans go first, so that a trial that counts as finished can always be audited.
        span_writer.append(result.spans)
        run.folder.outputs.append(asdict(outcome))
        outcomes[outcome.trial] = outcome
        if outcome.status not in statuses_seen:
            # Tell the user at once, so that nobody waits for a whole run of the same failure.
            statuses_seen.add(outcome.status)
            run.progress.say(describe_failure(plan.case, outcome))
        show_progress(len(outcomes), plan.trial_count)

    with contextlib.closing(span_writer):
        for requests in plan.schedule.batches(outcomes):
            with subject.batch(requests) as batch, run.progress.bar("Trials", not batch.interactive) as show:
                show(len(outcomes), plan.trial_count)
                executor.run(batch, partial(save, show))
    return outcomes


def audit(plan: Plan, subject: Subject, outcomes: dict[Trial, Outcome]) -> Evidence:
    """Check that each cut did what its arm claims, and gather the warnings."""
    audited = subject.audit(outcomes)
    trial_warnings = {warning for outcome in outcomes.values() for warning in outcome.warnings}
    warnings = [*subject.warnings(), *sorted(trial_warnings)]
    if plan.versions_changed:
        warnings.append(_UPGRADED)
    return Evidence(outcomes=outcomes, audit=audited, notes=subject.notes(), warnings=warnings)


def judge(run: Run, case: BaseCase, evidence: Evidence) -> Judged:
    """Say which trials give no pair, and have the judge compare the rest with their originals."""
    for line in describe_trouble(case, evidence.outcomes, evidence.audit, run.folder.outputs.path):
        run.progress.say(line)
    assert case.settings.judge
    with run.progress.bar("Judging", True) as show_progress:
        return judge_run(
            settings=case.settings.judge,
            items=case.items,
            arms=case.arms,
            outcomes=evidence.outcomes,
            samples=case.settings.samples,
            audit=evidence.audit,
            journal=run.folder.verdicts,
            cache=run.context.cache,
            meter=run.context.meter,
            seed=case.settings.seed,
            workers=run.context.workers,
            origins=case.origins,
            progress=show_progress,
        )


def summarise(run: Run, plan: Plan, evidence: Evidence, judged: Judged, expected: Expected) -> Summary:
    case = plan.case
    return make_summary(
        case_name=case.name,
        name=run.context.name,
        items=case.items,
        samples=case.settings.samples,
        arms=case.arms,
        band=case.settings.band,
        outcomes=evidence.outcomes,
        audit=evidence.audit,
        judged=judged,
        usage=run.context.meter.usage(),
        warnings=evidence.warnings,
        notes=evidence.notes,
        replayed=plan.replayed,
        published=case.settings.published,
        expected=expected,
    )
