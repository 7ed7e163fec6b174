"""How many trials a trim takes, and when its search must end so that the closing comparison can still run."""

import math
from typing import Literal

from halo_cli.backbone.meter import Meter
from halo_cli.base.errors import Stopped
from halo_cli.case.model import Case
from halo_cli.run.stages import Run

MOST_COMPARISONS = 4
# For the likely number of trials. It is fitted to benchmarks/trim.py.
ASSUMED_NEEDED = 8
# A comparison has fresh pairs too, and its uncut trials are the dearest.
_MARGIN = 1.3


class Exhausted(Stopped):
    """The search cannot go on. `Budget.stopped_by` says why."""


class Budget:
    def __init__(self, case: Case, parts: int, meter: Meter) -> None:
        items = len(case.items)
        self._meter = meter
        self.stages: list[Run] = []
        # The trials that this process has run.
        self.new_trials = 0
        self.stopped_by: Literal["budget", "limit"] | None = None
        self.in_comparison = 3 * items * case.settings.samples
        # A judge's answers are noisier than a check's.
        noise = 1.5 if case.has_judge else 1
        for_each_part = 6 * math.log2(parts + 1)
        self.likely_in_search = round(noise * (3.5 * items + min(parts, ASSUMED_NEEDED) * for_each_part))
        self.most = 200 + 20 * items + 60 * parts + MOST_COMPARISONS * self.in_comparison

    @property
    def trials(self) -> int:
        return sum(len(stage.outcomes) for stage in self.stages)

    def check_search(self, trials: int, *, could_close: bool) -> None:
        """Raise Exhausted if these further trials would use up what the comparison needs."""
        self.check_limit(trials + math.ceil(self.in_comparison * _MARGIN))
        # If the comparison is out of reach anyway, the rest goes to a search that can be resumed.
        if could_close and self.in_comparison <= self._affordable() < self.in_comparison * _MARGIN + trials:
            self.stopped_by = "budget"
            raise Exhausted

    def check_limit(self, trials: int) -> None:
        if self.trials + trials > self.most:
            self.stopped_by = "limit"
            raise Exhausted

    def _affordable(self) -> float:
        """Estimate how many more trials --max-calls and --max-cost allow, from those so far."""
        meter, usage = self._meter, self._meter.usage().values()
        spent = max(
            sum(used.calls for used in usage) / (meter.max_calls or math.inf),
            sum(used.cost or 0 for used in usage) / (meter.max_cost or math.inf),
        )
        return self.new_trials * (1 - spent) / spent if spent else math.inf
