"""Run the search's trials through the pipeline, within the run's budget, and say whether each passed."""

import contextlib
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from halo_cli.audit.records import open_run
from halo_cli.base.errors import Stopped
from halo_cli.base.files import digest
from halo_cli.base.records import Arm, Outcome, Trial, TrialRequest
from halo_cli.case.model import Case
from halo_cli.judge.judged import judge_pairs
from halo_cli.judge.pairs import NO_ANSWER, Judge, Pair, make_pair
from halo_cli.judge.stage import open_judge
from halo_cli.proofs.original import gaps_in
from halo_cli.run.execution import Executor
from halo_cli.run.stages import OUTAGES, Run, executor_for
from halo_cli.run.subjects import make_subject
from halo_cli.run.trim.budget import Budget
from halo_cli.run.trim.parts import Survey, TrimParts
from halo_cli.run.trim.search import SubsetTrial
from halo_cli.subjects.base.subject import Subject
from halo_cli.subjects.base.trouble import describe_failure
from halo_plugin.language.vocabulary import ORIGINAL

# An outage of the model or the judge is told from a fault of one trial by this many others.
_WITNESSES_OF_AN_OUTAGE = 3
_TOO_MANY_FOR_CHANCE = 12
NOTHING_PASSES = "The original passed no item, so no part can be tested. To see why: halo case check"


@dataclass(kw_only=True)
class Stage(Run):
    """The search, or one closing comparison. Each is a run with its own folder and seed."""

    budget: Budget
    # The trim's own run, whose progress other processes see.
    whole: Run
    before_new_trials: Callable[[], None]

    @contextlib.contextmanager
    def started(self, dask: str | None) -> Iterator[tuple[Subject, Executor]]:
        """Start the subject and the executor. The first time, also check that the stage can resume."""
        with make_subject(self.case, self.context) as subject:
            if not self.outcomes:
                for folder in (self.folder.path.parent, self.folder.path):
                    folder.mkdir(mode=0o700, exist_ok=True)
                self.plan(subject, stop_early=False)
            self.whole.outcomes = self.outcomes
            with executor_for(self, subject, dask) as executor:
                yield subject, executor

    def say_what_is_done(self, planned: int) -> None:
        """The trim says this once, for all its stages."""

    def run_further_trials(self, executor: Executor, requests: Sequence[TrialRequest]) -> None:
        self.budget.check_limit(len(requests))
        super().run_further_trials(executor, requests)

    def run_trials(self, executor: Executor, requests: Sequence[TrialRequest]) -> None:
        if new := sum(request.trial not in self.outcomes for request in requests):
            self.before_new_trials()
            self.budget.new_trials += new
        super().run_trials(executor, requests)


def originals_an_item(case: Case) -> int:
    """A judge needs an original to compare with. Of two, it is rare for both to be poor by chance."""
    return 2 if case.has_judge else 1


class SearchTrials:
    """Each trial of an item is a new sample, so none repeats another's replies from the cache."""

    def __init__(self, stage: Stage, case: Case, parts: TrimParts, dask: str | None) -> None:
        self._stage, self._case, self._parts, self._dask = stage, case, parts, dask
        self._items = {item.id: item for item in case.items}
        self._samples = Counter(dict.fromkeys(self._items, originals_an_item(case)))
        self._resources = contextlib.ExitStack()
        self._executor: Executor | None = None
        self._judge: Judge | None = None
        # For each item, the originals that a judge compares its trials with.
        self._references: dict[str, list[Outcome]] = {}

    def close(self) -> None:
        """End the subject and its models, since a comparison has its own. The next trial starts them."""
        self._executor = None
        self._resources.close()

    def run_originals(self) -> dict[str, bool]:
        """Return for each item that can be searched whether its original passed. Raises Stopped."""
        samples = range(1, originals_an_item(self._case) + 1)
        uncut = Arm(name=ORIGINAL)
        requests = [
            TrialRequest(arm=uncut, item=item, sample=n) for item in self._case.items for n in samples
        ]
        assert self._executor
        self._stage.run_trials(self._executor, requests)
        originals = self._run(requests)
        # From here on, these are the usual signs that a trial lacks a part.
        self._stage.failures_seen |= {"crashed", "timed_out"}
        # A replay's original has shown that it is the real agent by sending the recorded prompts.
        gaps = [] if self._case.kind == "replay" else list(gaps_in(originals, self._case.settings.without))
        if gaps:
            raise Stopped(f"No comparison with this original could be proved. {gaps[0].text}")
        passed = self._choose_references(originals) if self._case.has_judge else _by_checks(originals)
        if len(originals) >= _TOO_MANY_FOR_CHANCE and not any(passed.values()):
            raise Stopped(NOTHING_PASSES)
        return passed

    def survey(self) -> Survey:
        context = self._stage.context
        with open_run(context.traces, self._case.name, context.name, self._stage.outcomes) as spans:
            return self._parts.survey(spans, ORIGINAL)

    def can_try(self, item: str) -> bool:
        return item in self._references or not self._case.has_judge

    def try_all(self, probes: Sequence[SubsetTrial], searched: Sequence[str]) -> list[bool]:
        """A trial that fails, as by a crash, has not passed. So a part stays if its cut crashes."""
        requests = []
        for item, parts in probes:
            self._samples[item] += 1
            dropped = set(searched) - parts
            arm = self._parts.arm_without(dropped, name=f"search-{digest(sorted(dropped))[:8]}")
            requests.append(TrialRequest(arm=arm, item=self._items[item], sample=self._samples[item]))
        outcomes = self._run(requests)
        if not self._case.has_judge:
            return [bool(outcome.passed) for outcome in outcomes]
        pairs = {}
        for outcome in outcomes:
            references = self._references[outcome.item]
            pairs[outcome.trial] = (references[outcome.sample % len(references)], outcome)
        results = self._compare(pairs)
        return [results[outcome.trial] in ("cut", "tie") for outcome in outcomes]

    def start(self) -> None:
        stage = self._stage
        _, self._executor = self._resources.enter_context(stage.started(self._dask))
        settings, context = stage.case.settings, stage.context
        assert settings.judge
        judge = open_judge(
            settings.judge,
            context.cache,
            context.meter,
            seed=settings.seed,
            origins=stage.case.origins,
            workers=context.workers,
        )
        self._judge = self._resources.enter_context(judge)

    def _run(self, requests: Sequence[TrialRequest]) -> list[Outcome]:
        """Raises Stopped if the model is down, since that says nothing about any part."""
        outcomes = self._outcomes(requests)
        unanswered = [request for request in requests if outcomes[request.trial].failure in OUTAGES]
        for request in unanswered:
            del outcomes[request.trial]
        if unanswered:
            self._outcomes(unanswered)
        failed = [request for request in unanswered if outcomes[request.trial].failure in OUTAGES]
        # A model may also refuse a request because of what was cut from it. Then it still answers others.
        if failed and not self._answers_uncut_trials(failed[0].sample):
            outage = describe_failure(self._case, outcomes[failed[0].trial])
            raise Stopped(f"The search has stopped, since the model does not answer. {outage}")
        return [outcomes[request.trial] for request in requests]

    def _answers_uncut_trials(self, sample: int) -> bool:
        outcomes = self._stage.outcomes
        worked = [item for item in self._case.items if not outcomes[Trial(ORIGINAL, item.id, 1)].failure]
        # A sample that the cache has would be answered in an outage too.
        number = len(outcomes) + sample
        requests = [
            TrialRequest(arm=Arm(name="uncut"), item=item, sample=number)
            for item in worked[:_WITNESSES_OF_AN_OUTAGE]
        ]
        self._outcomes(requests)
        return any(outcomes[request.trial].failure not in OUTAGES for request in requests)

    def _outcomes(self, requests: Sequence[TrialRequest]) -> dict[Trial, Outcome]:
        if self._executor is None:
            self.start()
        assert self._executor
        left = [request for request in requests if request.trial not in self._stage.outcomes]
        self._stage.run_further_trials(self._executor, left)
        return self._stage.outcomes

    def _choose_references(self, originals: Sequence[Outcome]) -> dict[str, bool]:
        """Leave out an original that loses to the other, since any trial could tie with a poor one."""
        twins = list(zip(originals[::2], originals[1::2], strict=True))
        results = self._compare({second.trial: (first, second) for first, second in twins})
        field = self._parts.arm_without([]).field
        for first, second in twins:
            best = {"original": [first], "cut": [second]}.get(results[second.trial], [first, second])
            if usable := [outcome for outcome in best if outcome.text(field) is not None]:
                self._references[first.item] = usable
        return dict.fromkeys(self._references, True)

    def _compare(self, sides: Mapping[Trial, tuple[Outcome, Outcome]]) -> dict[Trial, str]:
        """Return the result of each pair of an original and another trial."""
        stage, settings = self._stage, self._case.settings.judge
        assert settings
        arm = self._parts.arm_without([])
        pairs = {}
        for trial, (original, other) in sides.items():
            outcomes = {trial.original: original, trial._replace(arm=arm.name): other}
            pair = make_pair(arm, self._items[trial.item], trial.sample, outcomes, settings)
            if isinstance(pair, Pair):
                pairs[trial] = pair
        verdicts = judge_pairs(
            self._judge,
            pairs,
            not_cut=frozenset(),
            journal=stage.folder.verdicts,
            progress=lambda done, total: None,
        ).verdicts
        asked = [verdict for verdict in verdicts.values() if verdict.orders]
        if len(asked) >= _WITNESSES_OF_AN_OUTAGE and all(verdict.failure == NO_ANSWER for verdict in asked):
            raise Stopped(
                f"The search has stopped, since the judge does not answer: {asked[0].orders[0].reason}"
            )
        return {trial: verdicts[trial].result if trial in verdicts else "failed" for trial in sides}


def _by_checks(outcomes: Sequence[Outcome]) -> dict[str, bool]:
    return {outcome.item: bool(outcome.passed) for outcome in outcomes}
