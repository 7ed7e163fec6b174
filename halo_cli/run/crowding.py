"""Run a trial again, alone, if other trials or a rate limit may have made it fail."""

import re
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from halo_cli.backbone.client import UNANSWERED
from halo_cli.base.records import TrialRequest, TrialResult
from halo_cli.base.workers import Workers
from halo_cli.subjects.base.subject import RunContext, TrialAbandoned

_TOO_SLOW = re.compile(rf"`timeout:`|timed out|Timeout(Error|Expired)|no reply in time|{UNANSWERED}")
# What a program says when others have taken its port, its memory or its graphics card.
_TAKEN = re.compile(
    r"already in use|EADDRINUSE|out of memory|MemoryError|allocate memory|by signal 9|Too many open files"
    r"|temporarily unavailable|can't start new thread",
    re.IGNORECASE,
)
# A delay below this share of a trial's time is not what made it too slow.
_NOTABLE_DELAY = 0.1
# Even a trial that is alone can be held by a rate limit.
_TRIES_ALONE = 3
# Once so many in a row have failed alone too, such failures are taken to be the agent's own.
_ENOUGH_OWN_FAILURES = 3


@dataclass
class CrowdGuard:
    run_trial: Callable[[TrialRequest], TrialResult]
    workers: Workers
    context: RunContext
    _own_failures = 0

    def run(self, request: TrialRequest, stop: threading.Event) -> TrialResult:
        """Call it in one of the workers' slots. Raises TrialAbandoned once `stop` is set."""
        at_start = self.workers.running
        result, was_delayed = self._attempt(request)
        at_once = max(at_start, self.workers.running)
        was_crowded_out = self.workers.peak > 1 and _has_failed_with(_TAKEN, result)
        if not (was_delayed or was_crowded_out) or self._own_failures >= _ENOUGH_OWN_FAILURES:
            return result
        with self.workers.alone():
            for _ in range(_TRIES_ALONE):
                pauses = [throttle.seconds_paused() for throttle in self.context.meter.throttles.of_trials()]
                if stop.wait(max(pauses, default=0)):
                    raise TrialAbandoned
                result, was_delayed = self._attempt(request)
                if not was_delayed:
                    break
            self._learn_from(result, at_once)
        return result

    def _attempt(self, request: TrialRequest) -> tuple[TrialResult, bool]:
        """Return the result, and whether the trial ran out of time after it had been slowed down."""
        began, crowded_before = time.monotonic(), self.workers.crowded_seconds
        result = self.run_trial(request)
        crowded_share = (self.workers.crowded_seconds - crowded_before) / (time.monotonic() - began)
        return result, crowded_share > _NOTABLE_DELAY and _has_failed_with(_TOO_SLOW, result)

    def _learn_from(self, alone: TrialResult, at_once: int) -> None:
        if alone.outcome.failure:
            self._own_failures += 1
            return
        self._own_failures = 0
        if 0 < at_once // 2 < self.workers.most:
            self.workers.most = at_once // 2
            self.context.say(f"A trial failed beside others and worked alone. Workers: {self.workers.most}.")


def _has_failed_with(cause: re.Pattern[str], result: TrialResult) -> bool:
    return bool(result.outcome.failure and cause.search(result.outcome.error or ""))
