"""Give the judge each pair whose trials have ended, unless its arm may turn out not to need judging."""

import contextlib
from collections.abc import Iterator, Mapping

from halo_cli.backbone.model import Model
from halo_cli.base.records import Outcome, Trial, TrialResult
from halo_cli.case.model import BaseCase
from halo_cli.judge.early import EarlyJudge
from halo_cli.judge.pairs import Pair, make_pair
from halo_cli.subjects.base.plan import all_arms
from halo_cli.subjects.base.subject import RunContext
from halo_plugin.language.vocabulary import CONTROL, CUT_CHANGED, ORIGINAL


class EarlyPairs:
    def __init__(self, case: BaseCase, context: RunContext, judge: EarlyJudge) -> None:
        self.judge, self._case, self._throttles = judge, case, context.meter.throttles
        self._arms, self._items = all_arms(case), {item.id: item for item in case.items}
        # An arm that cut nothing, or whose trials keep failing, is never judged.
        self._working_arms, self._failing_arms = {CONTROL}, set[str]()
        self._offered: dict[Trial, Pair] = {}

    def take(self, result: TrialResult, outcomes: Mapping[Trial, Outcome]) -> None:
        """Call it for each result, once `outcomes` has it."""
        trial = result.outcome.trial
        if result.outcome.failure:
            self._failing_arms.add(trial.arm)
        # Of several cuts in one arm, any may be one that never acts.
        has_one_cut = trial.arm in self._arms and len(self._arms[trial.arm].cuts) == 1
        if has_one_cut and any(span["attributes"].get(CUT_CHANGED) for span in result.spans):
            self._working_arms.add(trial.arm)
        # Trials that do not wait for a model leave no time to fill.
        has_time = any(throttle.is_slow for throttle in self._throttles.of_trials())
        if not has_time or ORIGINAL in self._failing_arms or trial.sample > self._case.settings.samples:
            return
        for arm in self._working_arms - self._failing_arms:
            if trial.arm in (arm, ORIGINAL):
                self._offer(trial._replace(arm=arm), outcomes)

    def offer_tests(self) -> None:
        """Call it once the trials have ended. The judge is then tested while it answers the last pairs."""
        samples = range(1, self._case.settings.samples + 1)
        for arm in self._working_arms - self._failing_arms - {CONTROL}:
            trials = [Trial(arm, item, sample) for item in self._items for sample in samples]
            self.judge.offer_first_test(self._offered[trial] for trial in trials if trial in self._offered)

    def _offer(self, trial: Trial, outcomes: Mapping[Trial, Outcome]) -> None:
        settings = self._case.settings.judge
        assert settings
        arm, item = self._arms[trial.arm], self._items[trial.item]
        pair = make_pair(arm, item, trial.sample, outcomes, settings)
        if isinstance(pair, Pair) and not pair.by_checks and pair.original != pair.cut:
            self._offered[trial] = pair
            self.judge.offer(pair)


@contextlib.contextmanager
def judging_early(case: BaseCase, context: RunContext) -> Iterator[EarlyPairs | None]:
    """Yield None if the user has limited the workers or the budget, or if the judge runs on this machine."""
    meter, settings = context.meter, case.settings
    endpoint = settings.judge and settings.judge.endpoint
    is_limited = (context.workers, meter.max_calls, meter.max_cost) != (None, None, None)
    if endpoint is None or endpoint.is_local or is_limited:
        yield None
        return
    seed, cache, origins = settings.seed, context.cache, case.origins
    with Model(endpoint, role="judge", cache=cache, meter=meter, seed=seed, origins=origins) as model:
        judge = EarlyJudge(model, cache, seed=seed, workers=None, origins=origins)
        with judge.taking_offers():
            yield EarlyPairs(case, context, judge)
