"""Share a model's rate limit among all threads, and measure how many calls it serves at once."""

import bisect
import contextlib
import math
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from halo_cli.backbone.endpoint import Endpoint, Role

_POLL_SECONDS = 0.2
# A quicker answer frees too little time for other work to be worth another worker.
_SLOW_SECONDS = 0.1
# The most calls in flight for each one that the model is known to serve at once.
_MOST_GROWTH = 8
# If the model serves no more at once than is known, calls may queue for about this long.
_QUEUE_SECONDS = 20.0
# After a refusal, calls go at no less than this share of the rate that was accepted.
_SHARE_OF_RATE = 0.85
# A refusal after n accepted calls tightens the limits by the factor 1 + this / n. So a provider that
# refuses a few calls at any rate does not bring the run to a crawl.
_TIGHTENING = 2.5
# The nth answer after a refusal loosens the limits by n times this: by a fifth in all after 20 answers.
_RECOVERY = 0.001
# A rate is proved once the model has accepted this many calls between refusals.
_CALLS_THAT_PROVE = 10
# If fewer calls than this are accepted for each refusal, the limit has fallen below what was proved.
_FEWEST_FOR_A_REFUSAL = 3


@dataclass(frozen=True, eq=False)
class Attempt:
    began: float
    # How many calls were in flight when it began.
    ahead: int


class _Proved:
    """The rate that a model has kept up between refusals. A refusal at a lower rate comes by chance.

    Providers that share a quota among customers refuse some calls at any rate. Slowing down would not help.
    """

    def __init__(self) -> None:
        self.gap = math.inf
        self._calls, self._seconds = 0, 0.0
        self._usual_calls = float(_CALLS_THAT_PROVE)

    def add(self, calls: int, seconds: float) -> None:
        """Note the calls that were accepted from one refusal to the next."""
        self._calls += calls
        self._seconds += seconds
        if self._calls >= _CALLS_THAT_PROVE:
            self.gap = min(self.gap, self._seconds / (self._calls - 1))
            self._calls, self._seconds = 0, 0.0
        self._usual_calls += (min(calls, _CALLS_THAT_PROVE) - self._usual_calls) * 0.2
        if self._usual_calls < _FEWEST_FOR_A_REFUSAL:
            self.gap = math.inf


class Throttle:
    """The calls to one model. It holds none back until the model has refused one. Thread-safe."""

    def __init__(self, timeout: float, affordable: Callable[[], float] = lambda: math.inf) -> None:
        """`affordable` says how many calls at once the run's budget can risk."""
        self._timeout, self._affordable = timeout, affordable
        self._changed = threading.Condition()
        self._in_flight: list[Attempt] = []
        # When each waiting call was first made. The oldest goes first.
        self._waiting: list[float] = []
        # What answers have shown: their seconds, and how many calls the model serves at once.
        self._shortest, self._usual, self._slots = math.inf, 0.0, 1.0
        # What refusals have shown: the most calls in flight, and the seconds between two.
        self._most, self._gap = math.inf, 0.0
        self._next_start = self._longest_pause = 0.0
        self._refused_at: float | None = None
        self._proved = _Proved()
        self._sent_since_refusal = self._answers_since_refusal = 0

    @property
    def calls(self) -> int:
        return len(self._in_flight) + len(self._waiting)

    @property
    def is_slow(self) -> bool:
        began = [attempt.began for attempt in self._in_flight[:1]] + self._waiting[:1]
        longest_wait = time.monotonic() - min(began, default=math.inf)
        return longest_wait > _SLOW_SECONDS or _SLOW_SECONDS < self._shortest < math.inf

    @property
    def holds_calls(self) -> bool:
        return bool(self._waiting)

    @property
    def may_queue_calls(self) -> bool:
        """Whether more are in flight than the server is known to serve at once."""
        return len(self._in_flight) > math.ceil(self._slots)

    @property
    def capacity(self) -> float:
        """How many calls at once are worth trying."""
        if not self._usual:
            return min(_MOST_GROWTH, self._most, self._affordable())
        growth = min(max(2.0, _QUEUE_SECONDS / self._usual), _MOST_GROWTH)
        if self._usual > self._timeout / 3:
            growth = 1.0
        by_rate = self._usual / self._gap + 1 if self._gap else math.inf
        return min(self._slots * growth, self._most, by_rate, self._affordable())

    def turns_to_wait(self, attempt: Attempt) -> int:
        """Say how many answers, its own included, this call may have to wait for one after another."""
        return min(math.ceil((attempt.ahead + 1) / self._slots), _MOST_GROWTH)

    @contextlib.contextmanager
    def sending(self, first_made: float, check: Callable[[], None]) -> Iterator[Attempt]:
        """Wait for this call's turn. `check` raises if the call is no longer wanted."""
        with self._changed:
            bisect.insort(self._waiting, first_made)
            try:
                while (pause := self._pause_for(first_made)) > 0:
                    self._changed.wait(min(pause, _POLL_SECONDS))
                    check()
            finally:
                self._waiting.remove(first_made)
                self._changed.notify_all()
            attempt = Attempt(time.monotonic(), len(self._in_flight))
            self._in_flight.append(attempt)
            self._next_start = attempt.began + self._gap
            self._sent_since_refusal += 1
        try:
            yield attempt
        finally:
            with self._changed:
                self._in_flight.remove(attempt)
                self._changed.notify_all()

    def seconds_paused(self) -> float:
        return max(0.0, self._next_start - time.monotonic())

    def note_answer(self, attempt: Attempt) -> None:
        with self._changed:
            seconds = max(time.monotonic() - attempt.began, 1e-6)
            self._shortest = min(self._shortest, seconds)
            self._usual += (seconds - self._usual) * (0.2 if self._usual else 1)
            # A server with one slot answers in order, and each call that is ahead adds its own time.
            overtaken = self._in_flight.index(attempt)
            served_together = (attempt.ahead + 0.5) * self._shortest / seconds
            self._slots = max(self._slots, overtaken + 1, served_together)
            if self._refused_at is not None and attempt.began > self._refused_at:
                self._answers_since_refusal += 1
                loosening = 1 + _RECOVERY * self._answers_since_refusal
                self._most, self._gap = self._most * loosening, self._gap / loosening

    def note_timeout(self) -> None:
        self._slots = max(1.0, self._slots / 2)

    def note_refusal(self, attempt: Attempt, pause: float) -> None:
        """Hold all calls for `pause` seconds, and let them go on at the rate that the model has accepted."""
        with self._changed:
            now = time.monotonic()
            self._next_start = max(self._next_start, now + pause)
            self._longest_pause = max(self._longest_pause, pause)
            if self._refused_at is not None and attempt.began < self._refused_at:
                return  # It was sent under limits that have been tightened since.
            self._sent_since_refusal -= 1
            if self._refused_at is None:
                # No rate is known yet. This gap only keeps the calls from returning all together.
                self._gap = min(pause / len(self._in_flight), _SLOW_SECONDS)
                self._most = max(attempt.ahead, _MOST_GROWTH / 2)
            elif self._sent_since_refusal:
                self._tighten(attempt, now - self._refused_at)
            else:
                return  # The pause was too short, which says nothing about the rate.
            self._refused_at, self._sent_since_refusal, self._answers_since_refusal = now, 0, 0

    def _tighten(self, refused: Attempt, seconds_since_refusal: float) -> None:
        factor = 1 + _TIGHTENING / self._sent_since_refusal
        accepted_gap = seconds_since_refusal / self._sent_since_refusal / _SHARE_OF_RATE
        # A limit that has been loosened far beyond what was used would take many refusals to matter again.
        gap = max(self._gap, accepted_gap / 3)
        most = min(self._most, 2 * (refused.ahead + self._slots))
        self._proved.add(self._sent_since_refusal, seconds_since_refusal)
        self._gap = min(
            gap * factor, accepted_gap, self._proved.gap / _SHARE_OF_RATE, 2 * self._longest_pause
        )
        self._most = max(1.0, refused.ahead, most / factor, self._usual / self._proved.gap)

    def _pause_for(self, first_made: float) -> float:
        has_room = len(self._in_flight) + 1 <= self._most
        return self.seconds_paused() if has_room and self._waiting[0] == first_made else math.inf


class Throttles:
    """A run's throttles. A backbone and a judge that are the same model share one."""

    def __init__(self, affordable: Callable[[], float]) -> None:
        self._affordable = affordable
        self._of_model: dict[tuple[str, str], Throttle] = {}
        self._of_trials: frozenset[Throttle] = frozenset()

    def get(self, endpoint: Endpoint, role: Role) -> Throttle:
        new = Throttle(endpoint.timeout, self._affordable)
        throttle = self._of_model.setdefault((endpoint.base_url, endpoint.model), new)
        if role != "judge":
            self._of_trials |= {throttle}
        return throttle

    def of_trials(self) -> frozenset[Throttle]:
        return self._of_trials
