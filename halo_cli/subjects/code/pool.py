"""Share trials out among runners, one thread each."""

import collections
import threading
from collections.abc import Sequence

from halo_cli.base.records import Trial
from halo_cli.subjects.base.subject import Record
from halo_cli.subjects.code.runner import Runner


class Pool:
    def __init__(self, runners: Sequence[Runner], trials: Sequence[Trial], record: Record) -> None:
        self._runners, self._record = runners, record
        self._pending = collections.deque(trials)
        self._errors: list[BaseException] = []
        self._interrupted = False

    def run(self) -> None:
        """After an error the trials under way finish and count. Ctrl-C ends them at once."""
        threads = [threading.Thread(target=self._work, args=[each], daemon=True) for each in self._runners]
        try:
            for thread in threads:
                thread.start()
            for thread in threads:
                thread.join()
        except BaseException:
            self._interrupted = True
            self._pending.clear()
            for runner in self._runners:
                runner.worker.kill()
            for thread in threads:
                if thread.ident:
                    thread.join()
            raise
        if self._errors:
            raise self._errors[0]

    def _work(self, runner: Runner) -> None:
        try:
            while trial := self._next():
                finished = runner.run(trial)
                # A trial that HALO killed is no crash of the agent's.
                if not self._interrupted:
                    self._record(finished.outcome, finished.spans)
        except BaseException as error:
            self._errors.append(error)
            self._pending.clear()
        finally:
            runner.worker.stop()

    def _next(self) -> Trial | None:
        try:
            return self._pending.popleft()
        except IndexError:
            return None
