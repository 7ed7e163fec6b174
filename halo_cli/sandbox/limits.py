"""Watch a running trial, and end it once it is past its time or one of the case's `limits:`."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator
from typing import ClassVar

from halo_cli.base.pool import alongside
from halo_cli.case.model import Limits
from halo_cli.sandbox.launcher import Launcher
from halo_cli.sandbox.scratch import Scratch
from halo_plugin.trial.limits import too_much

# Each check costs a millisecond, so the more trials run at once, the less often each is checked.
_POLL_SECONDS, _POLL_SECONDS_A_TRIAL = 0.1, 0.01
# A report holds the result and the spans, where JSON may take six bytes for a character.
_REPORT_TO_OUTPUT = 10


class LimitWatch:
    _active: ClassVar[set["LimitWatch"]] = set()

    def __init__(self, limits: Limits, scratch: Scratch, launcher: Launcher) -> None:
        self._limits, self._scratch, self._launcher = limits, scratch, launcher
        self.timed_out = False
        # The message for the limit that the latest trial has passed.
        self._exceeded: str | None = None

    @contextlib.contextmanager
    def watching(self, seconds: float, end_trial: Callable[[], None]) -> Iterator[None]:
        self.timed_out, self._exceeded = False, None
        deadline, done = time.monotonic() + seconds, threading.Event()
        free_at_start = self._scratch.free_space()

        def pause() -> float:
            shared = min(_POLL_SECONDS_A_TRIAL * len(self._active), deadline - time.monotonic())
            return max(_POLL_SECONDS, shared)

        def watch() -> None:
            while not done.wait(pause()):
                self._exceeded = self._while_running(free_at_start)
                self.timed_out = time.monotonic() > deadline
                if self._exceeded or self.timed_out:
                    end_trial()
                    return

        self._active.add(self)
        try:
            with alongside(watch, done):
                yield
        finally:
            self._active.remove(self)

    def exceeded(self, *, filled_sandbox: bool) -> str | None:
        """Say which limit the trial that has ended went past, even if it did so between two checks."""
        if self._exceeded:
            return self._exceeded
        if filled_sandbox or self._scratch.growth() > self._limits.disk:
            return self._message("disk")
        return self._too_much_output()

    def report_is_too_large(self) -> bool:
        least = Limits().output  # A low limit for replies is not meant for spans.
        return self._scratch.report.stat().st_size > _REPORT_TO_OUTPUT * max(self._limits.output, least)

    def _while_running(self, free_at_start: int) -> str | None:
        # Measuring a large state takes long, so it waits until the disk has lost that much room.
        may_be_over = free_at_start - self._scratch.free_space() > self._limits.disk / 2
        limit = self._launcher.exceeded_limit(self._scratch.growth() if may_be_over else 0)
        return self._message(limit) if limit else self._too_much_output()

    def _too_much_output(self) -> str | None:
        if self._scratch.printed.stat().st_size > self._limits.output:
            return too_much("printed", self._limits.output)
        if self.report_is_too_large():
            return too_much("passed through its sites far", self._limits.output)
        return None

    def _message(self, limit: str) -> str:
        if limit == "disk":
            return too_much("wrote", self._limits.disk, "disk")
        return too_much("used", self._limits.memory, "memory")
