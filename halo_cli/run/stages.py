"""An open run and its stages. `halo run` and `halo trim` each call them in their own order."""

import contextlib
import shlex
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from halo_cli.backbone.cache import ReplyCache
from halo_cli.backbone.meter import Meter
from halo_cli.base.errors import Stopped
from halo_cli.base.progress import Progress
from halo_cli.base.records import Arm, Audit, Evidence, Outcome, Trial, TrialRequest, TrialResult
from halo_cli.base.wording import count, listed
from halo_cli.case.checks import checks_of
from halo_cli.case.model import BaseCase
from halo_cli.judge.judged import Judged
from halo_cli.judge.needed import LostItems, planned_and_fresh
from halo_cli.judge.power import warn_if_too_few
from halo_cli.judge.stage import judge_run, with_units_used
from halo_cli.proofs.stage import prove
from halo_cli.results.expectations import Expected
from halo_cli.results.folder import COPY_LOST, RunFolder, claim_folder
from halo_cli.results.manifest import make_manifest
from halo_cli.results.model import StoppedEarly, Summary
from halo_cli.results.progress import publishing
from halo_cli.results.summary import make_summary
from halo_cli.run.cluster.start import check_cluster_needs, on_cluster
from halo_cli.run.execution import Executor, Schedule, ThreadExecutor
from halo_cli.run.failing import FirstOriginals, nothing_has_worked
from halo_cli.run.judging_early import EarlyPairs
from halo_cli.run.kept_state import keeping_state
from halo_cli.run.pace import Pace
from halo_cli.run.placebo import OriginalsFirst, placebo_warnings
from halo_cli.run.prices import check_prices
from halo_cli.run.subjects import check_needs, make_subject
from halo_cli.store.layout import check_format
from halo_cli.subjects.base.plan import all_arms, plan_requests
from halo_cli.subjects.base.subject import RunContext, Subject
from halo_cli.subjects.base.trouble import describe_failure, describe_trouble
from halo_plugin.language.vocabulary import TEST
from halo_plugin.spans.segments import SegmentWriter

# An outage says nothing about the agent, so a resumed run repeats these trials. A crash is a result.
OUTAGES = ("model_failed", "product_failed", COPY_LOST)
_UPGRADED = "HALO, Python or the agent's installed packages changed while this run was paused."


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """How to run a case. Subjects never see these options: they get a RunContext."""

    traces: Path
    runs: Path
    name: str | None = None
    workers: int | None = None
    pairs: bool = False
    stop_early: bool = False
    # The address of a Dask scheduler, whose workers then run the trials.
    dask: str | None = None
    max_calls: int | None = None
    max_cost: float | None = None
    expected: Expected = field(default_factory=dict)

    def context(self, name: str, say: Callable[[str], None]) -> RunContext:
        return RunContext(
            name=name,
            traces=self.traces,
            runs=self.runs,
            workers=self.workers,
            cache=ReplyCache(self.runs / ".cache"),
            meter=Meter(max_calls=self.max_calls, max_cost=self.max_cost),
            say=say,
        )


def executor_for(
    run: "Run", subject: Subject, dask: str | None
) -> contextlib.AbstractContextManager[Executor]:
    if dask is None:
        return contextlib.nullcontext(ThreadExecutor(subject, run.context))
    return on_cluster(dask, run.case, run.context, subject.describe())


@contextlib.contextmanager
def open_run(case: BaseCase, options: RunOptions, progress: Progress) -> Iterator["Run"]:
    """Check that the run can start, and lock its folder. If it ends early, say how to resume it."""
    checking = options.context("check", progress.say)
    check_needs(case, make_subject(case, checking))
    check_prices(case, checking)
    if options.dask is not None:
        check_cluster_needs(case)
    check_format(options.traces)
    folder = claim_folder(options.runs, case.name, options.name)
    with folder.locked():
        try:
            with keeping_state(folder, OUTAGES) as kept:
                context = replace(options.context(folder.path.name, progress.say), kept=kept)
                pace = Pace(progress)
                run = Run(case, folder, context, replace(progress, bar=pace.bar))
                with publishing(folder, lambda: pace.now(list(run.outcomes.values()), context.meter)):
                    yield run
        except BaseException as error:
            never_began = all(file.name == ".lock" for file in folder.path.iterdir())
            if never_began:
                shutil.rmtree(folder.path, ignore_errors=True)
            elif isinstance(error, Stopped | KeyboardInterrupt | OSError):
                name = shlex.quote(folder.path.name)
                progress.say(f"Finished work is kept. To resume, run this again with --name {name}")
            raise


@dataclass
class Run:
    """One run. Its methods are the stages, and are called in this order."""

    case: BaseCase
    folder: RunFolder
    context: RunContext
    progress: Progress
    outcomes: dict[Trial, Outcome] = field(default_factory=dict)
    failures_seen: set[str] = field(default_factory=set)
    early_pairs: EarlyPairs | None = None

    def plan(self, subject: Subject, *, stop_early: bool) -> None:
        """Write the manifest or check that the run can resume, and find the trials that are left."""
        case, provenance = self.case, subject.describe()
        current = make_manifest(case, self.context.name, provenance, stop_early=stop_early)
        manifest = self.folder.begin(current, case.items, case.folder)
        self._versions_changed = manifest["versions"] != current["versions"]
        self._replayed = provenance.replayed
        warnings = [*case.warnings, *subject.warnings()]
        # The replay of one turn claims nothing about other inputs, so it cannot have too few.
        is_one_turn = provenance.replayed and len(case.items) == 1
        too_few = warn_if_too_few(case.items, case.settings.group, len(case.arms))
        if too_few and not is_one_turn:
            warnings.append(too_few)
        for warning in warnings:
            self.progress.say(f"Warning: {warning}")

        requests, stored = plan_requests(case), self.folder.outcomes()
        earlier = [stored[request.trial] for request in requests if request.trial in stored]
        self.outcomes = {outcome.trial: outcome for outcome in earlier if outcome.failure not in OUTAGES}
        if len(earlier) < len(requests) and nothing_has_worked(earlier):
            # The cause may have been outside the agent, such as a server that was down, and be fixed by now.
            self.outcomes = {outcome.trial: outcome for outcome in earlier if not outcome.failure}
        self._stored = stored
        if stored:
            self.say_what_is_done(len(requests))

    def say_what_is_done(self, planned: int) -> None:
        self.progress.say(f"{self.context.name}: {len(self.outcomes)} of {planned} trials are done already.")

    def run_further_trials(self, executor: Executor, requests: Sequence[TrialRequest]) -> None:
        """Run trials that the plan did not have. A resumed run may have saved some of them."""
        for request in requests:
            stored = self._stored.get(request.trial)
            if stored and stored.failure not in OUTAGES:
                self.outcomes[request.trial] = stored
        if left := [request for request in requests if request.trial not in self.outcomes]:
            self.run_trials(executor, left)

    def run_trials(self, executor: Executor, requests: Sequence[TrialRequest]) -> None:
        """Run those of the trials that have no result yet, and save each result as it arrives."""
        schedule: Schedule = OriginalsFirst(self.case, requests)
        outcomes, failures_seen = self.outcomes, self.failures_seen
        total = len(outcomes.keys() | {request.trial for request in requests})
        first_originals = FirstOriginals(self.case, requests, self._stored)
        span_writer = SegmentWriter(self.context.traces / TEST)

        def save(show_progress: Callable[[int, int], None], result: TrialResult) -> None:
            outcome = result.outcome
            self.folder.record_files(result.files)
            # The spans go first, so that a trial that counts as finished can always be audited.
            span_writer.append(result.spans)
            self.folder.save_outcome(outcome)
            outcomes[outcome.trial] = outcome
            if outcome.failure and outcome.failure not in failures_seen:
                # Tell the user at once, so that nobody waits for a whole run of the same failure.
                failures_seen.add(outcome.failure)
                self.progress.say(describe_failure(self.case, outcome))
            if self.early_pairs:
                self.early_pairs.take(result, outcomes)
            show_progress(len(outcomes), total)
            first_originals.stop_if_all_failed(outcomes)

        with contextlib.closing(span_writer):
            for next_requests in schedule.batches(outcomes):
                with (
                    executor.batch(next_requests) as batch,
                    self.progress.bar("Trials", not batch.interactive) as show,
                ):
                    show(len(outcomes), total)
                    executor.run(batch, partial(save, show))

    def audit(self, subject: Subject, units_used: Mapping[str, int] | None = None) -> Evidence:
        """Check that each cut did what its arm claims, and gather the summary's notes and warnings."""
        case, settings = self.case, self.case.settings
        planned, fresh = planned_and_fresh(self.outcomes, settings.samples)
        evidence = Evidence(
            case.items,
            case.arms,
            settings.samples,
            planned,
            Audit(arms={}),
            settings.seed,
            case.origins,
            settings.group,
            fresh=fresh,
            checks_read_output=any(
                check.reads_output for item in case.items for check in checks_of(settings, item)
            ),
        )
        if units_used:
            evidence = with_units_used(evidence, units_used)
        audit = subject.audit(evidence.outcomes)
        trial_warnings = {warning for outcome in evidence.outcomes.values() for warning in outcome.warnings}
        self._notes = subject.notes()
        self._warnings = [warning for warning in case.warnings if warning not in case.notices]
        self._warnings += [*subject.warnings(), *sorted(trial_warnings)]
        self._warnings += placebo_warnings(case, evidence.outcomes)
        if self._versions_changed:
            self._warnings.append(_UPGRADED)
        return replace(evidence, audit=audit)

    def repeat_losses(self, executor: Executor, evidence: Evidence) -> bool:
        """Run fresh pairs on the items that a cut seems to break. Return whether there were any."""
        arms, items = all_arms(self.case), {item.id: item for item in self.case.items}
        fresh: dict[Trial, Outcome] = {}
        lost_items = LostItems(evidence)
        while wanted := lost_items.next_trials(fresh):
            if not fresh:
                lost = count(len({trial.item for trial in wanted}), "item")
                self.progress.say(f"Running fresh pairs on {lost} that a cut seems to break.")
            requests = [TrialRequest(arm=arms[arm], item=items[item], sample=n) for arm, item, n in wanted]
            self.run_further_trials(executor, requests)
            fresh |= {trial: self.outcomes[trial] for trial in wanted}
        return bool(fresh)

    def add_arms(self, joint: Sequence[Arm]) -> None:
        if joint:
            names = listed(arm.name for arm in joint)
            self.progress.say(f"What one cut withholds still arrives by another site, so HALO adds {names}.")
            self.case = replace(self.case, arms=(*self.case.arms, *joint))

    def prove(self, evidence: Evidence) -> Evidence:
        """Find what would make an arm's pairs measure something other than its part."""
        files = self.folder.manifest()["code"]
        return prove(self.case, evidence, self.context.traces, self.context.name, files)

    def judge(self, evidence: Evidence, *, is_final: bool = True) -> Judged:
        """Say which trials give no pair, and have the judge compare the rest with their originals."""
        case = self.case
        if is_final:
            for line in describe_trouble(case, evidence.outcomes, evidence.audit, self.folder.outputs.path):
                self.progress.say(line)
        assert case.settings.judge
        with self.progress.bar("Judging", case.has_judge) as show_progress:
            return judge_run(
                case.settings.judge,
                evidence,
                self.folder.verdicts,
                cache=self.context.cache,
                meter=self.context.meter,
                workers=self.context.workers,
                progress=show_progress,
                is_final=is_final,
                begun=self.early_pairs.judge if self.early_pairs else None,
            )

    def summarise(
        self,
        evidence: Evidence,
        judged: Judged,
        expected: Expected,
        stopped_early: StoppedEarly | None = None,
    ) -> Summary:
        case = self.case
        return make_summary(
            evidence,
            judged,
            case_name=case.name,
            name=self.context.name,
            band=case.settings.band,
            usage=self.context.meter.usage(),
            warnings=self._warnings,
            notes=self._notes,
            replayed=self._replayed,
            stopped_early=stopped_early,
            published=case.settings.published,
            expected=expected,
        )
