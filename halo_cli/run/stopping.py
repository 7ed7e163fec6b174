"""`--stop-early`: which units each arm runs next, and when it has had enough.

The run looks at its results after fixed numbers of units, which depend on the case alone. So the number of
workers changes how far trials run ahead, and never which of them count.
"""

import math
from collections import defaultdict
from collections.abc import Container, Mapping

from halo_cli.base.records import Evidence, Trial, TrialRequest
from halo_cli.case.model import BaseCase
from halo_cli.case.units import in_seeded_order, units_of
from halo_cli.judge.betting import Betting
from halo_cli.judge.futility import may_get_a_verdict, may_show_a_gain
from halo_cli.judge.judged import Judged
from halo_cli.judge.power import fewest_items
from halo_cli.judge.stage import CALLS_PER_PAIR, items_in_first_units, units_for
from halo_cli.judge.two_paths import open_trios, trios_of
from halo_cli.judge.verdicts import FINDINGS, Assessment
from halo_cli.results.model import StoppedEarly
from halo_cli.subjects.base.plan import plan_requests
from halo_plugin.language.vocabulary import CONTROL, ORIGINAL

# Below this many units, the fixed design is about as cheap, and finds more.
WORTHWHILE_UNITS = 48
_FEWEST_TRIALS_A_LOOK = 24
# A long run looks again once it has grown by this share, since each look audits every trial.
_GROWTH = 0.1
# With fewer trials than this for each worker, too many wait for the last ones to end.
_TRIALS_A_WORKER = 4
# More units would not remove these doubts.
_LASTING_DOUBTS = ("missed", "unchecked")


class Stopping:
    def __init__(self, case: BaseCase) -> None:
        self._case = case
        units = units_of(case.items, case.settings.group)
        self._units = in_seeded_order(case.items, units, case.settings.seed)
        self._requests = defaultdict(list)
        for request in plan_requests(case):
            self._requests[request.item.id].append(request)
        self._open = {arm.name for arm in case.arms}
        self._units_of_arm = {arm.name: len(units_for(arm, self._units)) for arm in case.arms}
        first_look = fewest_items(len(case.arms)) + 1
        # How many units count for each arm so far.
        self.units_used = {name: min(first_look, total) for name, total in self._units_of_arm.items()}

    @property
    def is_over(self) -> bool:
        return not self._open

    def requests(self, done: Container[Trial], workers: int) -> list[TrialRequest]:
        """List the trials that the next look needs. If they are few, add those of the look after it."""
        now = self._requests_up_to(self.units_used)
        ahead = self._requests_up_to(self._one_look_further(self._open))
        left = sum(request.trial not in done for request in now)
        return ahead if 0 < left < _TRIALS_A_WORKER * workers and workers > 1 else now

    def look(self, assessed: Mapping[str, Assessment]) -> None:
        """End the arms that are settled or unlikely ever to be, and give the others more units."""
        trios = list(trios_of(self._case.arms))
        still_open = {name for name in self._open if self._is_worth_more(name, assessed[name])}
        for trio, contrast in open_trios(self._case.arms, assessed, Betting()):
            joint = trio[0]
            if joint in self._open and may_show_a_gain(contrast, self._units_left(joint), tests=len(trios)):
                still_open.add(joint)
        # A two-path test needs both parts on every unit of its joint arm. A part may be a joint arm too.
        for _ in trios:
            still_open |= {part for joint, *parts in trios if joint in still_open for part in parts}
        self._open = {name for name in still_open if self._units_left(name)}
        self.units_used = self._one_look_further(self._open)

    def saving(self, evidence: Evidence, judged: Judged) -> StoppedEarly:
        """Count as saved only what no number of workers would have run."""
        planned = sum(map(len, self._requests.values()))
        saved = planned - len(self._requests_up_to(self._one_look_further(set(self.units_used))))
        judge_calls = CALLS_PER_PAIR * sum(
            bool(each.orders or each.scores) for each in judged.verdicts.values()
        )
        calls_a_trial = (evidence.audit.distinct_calls + judge_calls) / max(len(evidence.outcomes), 1)
        return StoppedEarly(
            units_used=self.units_used,
            trials_planned=planned,
            trials_saved=saved,
            calls_saved=round(saved * calls_a_trial),
        )

    def _is_worth_more(self, name: str, arm: Assessment) -> bool:
        # Any item that has not run may be one that the cut breaks.
        if self._case.has_checks:
            return arm.verdict not in FINDINGS
        if arm.verdict in (*FINDINGS, "negligible") or arm.doubt in _LASTING_DOUBTS:
            return False
        if arm.doubt != "items":
            return True
        scores, case = list(arm.scores.values()), self._case
        return may_get_a_verdict(scores, self._units_left(name), arms=len(case.arms), band=case.settings.band)

    def _units_left(self, arm: str) -> int:
        return self._units_of_arm[arm] - self.units_used[arm]

    def _next_look(self, arm: str, units: int) -> int:
        trials_a_unit = self._case.settings.samples * (len(self._case.arms) + 2)
        step = max(math.ceil(_FEWEST_TRIALS_A_LOOK / trials_a_unit), math.ceil(units * _GROWTH))
        return min(units + step, self._units_of_arm[arm])

    def _one_look_further(self, arms: set[str]) -> dict[str, int]:
        return {
            name: self._next_look(name, used) if name in arms else used
            for name, used in self.units_used.items()
        }

    def _requests_up_to(self, units_used: Mapping[str, int]) -> list[TrialRequest]:
        items = items_in_first_units(self._case.arms, self._units, units_used)
        # A placebo takes its values from any item's original.
        items[ORIGINAL] = self._case.items if self._case.has_placebo else items[CONTROL]
        used = {(arm, item.id) for arm in items for item in items[arm]}
        return [
            request
            for unit in self._units
            for item in unit
            for request in self._requests[item.id]
            if (request.arm.name, item.id) in used
        ]
