"""A schedule decides which trials run next, and an executor decides where they run."""

import contextlib
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Protocol

from halo_cli.base import machine
from halo_cli.base.errors import Stopped
from halo_cli.base.pool import alongside, run_parallel
from halo_cli.base.records import Outcome, Trial, TrialRequest, TrialResult
from halo_cli.base.workers import Workers
from halo_cli.run.crowding import CrowdGuard
from halo_cli.subjects.base.subject import Batch, RunContext, Subject, TrialAbandoned
from halo_plugin.language.vocabulary import ORIGINAL

_MOST_THREADS_FOR_SPARES = 4


class Schedule(Protocol):
    def batches(self, outcomes: Mapping[Trial, Outcome]) -> Iterator[list[TrialRequest]]:
        """Yield the trials to run next. When the next batch is asked for, `outcomes` includes the last."""


class Executor(Protocol):
    @property
    def workers(self) -> int:
        """How many trials can run at once."""

    def batch(self, requests: Sequence[TrialRequest]) -> contextlib.AbstractContextManager[Batch]:
        """Prepare for these trials, as `Subject.batch` does."""

    def run(self, batch: Batch, save: Callable[[TrialResult], None]) -> None:
        """Run the trials, and pass each result to `save` as it arrives, one at a time."""


class ThreadExecutor:
    """Runs trials on threads of this process."""

    def __init__(self, subject: Subject, context: RunContext) -> None:
        self._subject, self._context = subject, context
        self._guard: CrowdGuard | None = None
        self._original_failed = self._original_worked = False

    @property
    def workers(self) -> int:
        """While HALO chooses, only a model that keeps trials waiting makes it worth running ahead."""
        is_slow = any(throttle.is_slow for throttle in self._context.meter.throttles.of_trials())
        return self._context.workers or (self._guard.workers.peak if self._guard and is_slow else 1)

    def batch(self, requests: Sequence[TrialRequest]) -> contextlib.AbstractContextManager[Batch]:
        return self._subject.batch(requests)

    def run(self, batch: Batch, save: Callable[[TrialResult], None]) -> None:
        guard = self._guard = self._guard or self._new_guard(batch)
        saving = threading.Lock()

        def run_trial(request: TrialRequest) -> None:
            with contextlib.suppress(TrialAbandoned):
                result = (
                    guard.run(request, batch.policy.stop) if batch.may_repeat else self._subject.run(request)
                )
                with saving:
                    save(result)
                    guard.workers.has_worked = self._has_worked(request, result)
                batch.after_trial(result)

        with _adding_spare_workers(batch, guard.workers):
            run_parallel(
                batch.requests,
                run_trial,
                workers=guard.workers,
                policy=batch.policy,
                use_calling_thread=batch.use_calling_thread,
                series_of=batch.series_of,
            )

    def _new_guard(self, batch: Batch) -> CrowdGuard:
        throttles = self._context.meter.throttles.of_trials

        def count_calls() -> int:
            return sum(throttle.calls for throttle in throttles())

        workers = Workers(batch.workers, throttles, batch.count_waiting or count_calls)
        return CrowdGuard(self._subject.run, workers, self._context)

    def _has_worked(self, request: TrialRequest, result: TrialResult) -> bool:
        """A run stops if its first originals all fail. Until that is ruled out, few calls may be wasted."""
        failed = bool(result.outcome.failure)
        if request.arm.name == ORIGINAL:
            self._original_failed |= failed
            self._original_worked |= not failed
        return self._original_worked or not (failed or self._original_failed)


@contextlib.contextmanager
def _adding_spare_workers(batch: Batch, workers: Workers) -> Iterator[None]:
    done = threading.Event()

    def add_spares(add_worker: Callable[[], None]) -> None:
        # The first trial that needs another worker meets the same error, and reports it.
        with contextlib.suppress(Stopped, OSError):
            workers.add_spares(add_worker, len(batch.requests), done)

    with contextlib.ExitStack() as threads:
        if batch.add_spare_worker:
            for _ in range(min(machine.cores(), _MOST_THREADS_FOR_SPARES)):
                threads.enter_context(alongside(partial(add_spares, batch.add_spare_worker), done))
        yield
