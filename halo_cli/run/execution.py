"""A schedule decides which trials run next, and an executor decides where they run."""

import contextlib
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from halo_cli.base.pool import run_parallel
from halo_cli.base.records import Outcome, Trial, TrialRequest, TrialResult
from halo_cli.subjects.base.subject import Batch, Subject, TrialAbandoned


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


@dataclass(frozen=True)
class ThreadExecutor:
    """Runs trials on threads of this process."""

    subject: Subject
    workers: int

    def batch(self, requests: Sequence[TrialRequest]) -> contextlib.AbstractContextManager[Batch]:
        return self.subject.batch(requests)

    def run(self, batch: Batch, save: Callable[[TrialResult], None]) -> None:
        saving = threading.Lock()

        def run_trial(request: TrialRequest) -> None:
            with contextlib.suppress(TrialAbandoned):
                result = self.subject.run(request)
                with saving:
                    save(result)
                batch.after_trial(result)

        run_parallel(
            batch.requests,
            run_trial,
            workers=batch.workers,
            policy=batch.policy,
            use_calling_thread=batch.use_calling_thread,
            series_of=batch.series_of,
        )
