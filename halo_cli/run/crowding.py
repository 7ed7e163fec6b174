"""Run a trial again, alone, if other trials or a rate limit may have changed how it went."""

import itertools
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
# Calls that begin further apart than this were not sent together.
_TOGETHER_NS = 250_000_000


@dataclass
class CrowdGuard:
    run_trial: Callable[[TrialRequest], TrialResult]
    workers: Workers
    context: RunContext
    _own_failures = 0
    # Uncut trials whose calls overlapped, and that did the same alone. None once a trial did otherwise.
    _harmless_overlaps: int | None = 0

    def run(self, request: TrialRequest, stop: threading.Event) -> TrialResult:
        """Call it in one of the workers' slots. Raises TrialAbandoned once `stop` is set."""
        at_start = self.workers.running
        first, was_slowed = self._attempt(request)
        at_once = max(at_start, self.workers.running)
        if not self._may_differ_alone(first, was_slowed, at_once):
            return first
        with self.workers.alone():
            for _ in range(_TRIES_ALONE):
                pauses = [throttle.seconds_paused() for throttle in self.context.meter.throttles.of_trials()]
                if stop.wait(max(pauses, default=0)):
                    raise TrialAbandoned
                alone, was_slowed = self._attempt(request)
                if not (was_slowed and _has_failed_with(_TOO_SLOW, alone)):
                    break
            self._learn_from(request, first, alone, at_once)
        return alone

    def _may_differ_alone(self, result: TrialResult, was_slowed: bool, at_once: int) -> bool:
        if not result.outcome.failure:
            overlaps_by_design = (self._harmless_overlaps or 0) >= _ENOUGH_OWN_FAILURES
            return was_slowed and at_once > 1 and not overlaps_by_design and _overtook_a_call(result)
        was_too_slow = was_slowed and _has_failed_with(_TOO_SLOW, result)
        was_crowded_out = self.workers.peak > 1 and _has_failed_with(_TAKEN, result)
        return (was_too_slow or was_crowded_out) and self._own_failures < _ENOUGH_OWN_FAILURES

    def _attempt(self, request: TrialRequest) -> tuple[TrialResult, bool]:
        """Return the result, and whether other trials or a rate limit slowed the trial down."""
        began, crowded_before = time.monotonic(), self.workers.crowded_seconds
        result = self.run_trial(request)
        crowded_share = (self.workers.crowded_seconds - crowded_before) / (time.monotonic() - began)
        return result, crowded_share > _NOTABLE_DELAY

    def _learn_from(
        self, request: TrialRequest, first: TrialResult, alone: TrialResult, at_once: int
    ) -> None:
        if alone.outcome.failure:
            self._own_failures += 1
            return
        if first.outcome.failure:
            self._own_failures = 0
        elif first.request_digests != alone.request_digests:
            self._harmless_overlaps = None
        else:
            # A cut may take away the very reply that came too late, so it shows nothing.
            if self._harmless_overlaps is not None and not request.arm.cuts:
                self._harmless_overlaps += 1
            return
        if 0 < at_once // 2 < self.workers.most:
            self.workers.most = at_once // 2
            self.context.say(
                f"Other trials got in the way of one, so it ran again. Workers: {self.workers.most}."
            )


def _overtook_a_call(result: TrialResult) -> bool:
    """Whether the agent began a call while an earlier one was open. It may have given that one up."""
    for earlier, later in itertools.permutations(result.call_spans, 2):
        if earlier["start_ns"] + _TOGETHER_NS < later["start_ns"] < earlier["end_ns"]:
            return True
    return False


def _has_failed_with(cause: re.Pattern[str], result: TrialResult) -> bool:
    return bool(result.outcome.failure and cause.search(result.outcome.error or ""))
