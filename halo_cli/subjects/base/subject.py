"""The subject is the thing under test. This is what a run needs from every kind of subject."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from halo_cli.backbone.cache import ReplyCache
from halo_cli.backbone.client import CallAttempt
from halo_cli.backbone.meter import Meter
from halo_cli.backbone.model import ModelAnswer
from halo_cli.base.pool import StopPolicy
from halo_cli.base.records import Audit, Outcome, Provenance, Trial, TrialRequest, TrialResult


class TrialAbandoned(Exception):
    """The trial has no result, and is run again: the run was stopped, or the trial was started too early."""


@dataclass(frozen=True, kw_only=True)
class Remote:
    """What differs for a subject on a cluster's worker."""

    # Has the process that started the run answer a model call.
    answer: Callable[[CallAttempt], ModelAnswer]
    # For each entry of `state:`, where its files have been put on this machine.
    state: Mapping[str, Path]


@dataclass(frozen=True, kw_only=True)
class RunContext:
    """The run's name, folders, reply cache and budget."""

    name: str
    traces: Path
    runs: Path
    # None lets HALO choose how many trials, and judge calls, run at once.
    workers: int | None
    cache: ReplyCache
    meter: Meter
    # Shows a message to the person who is waiting.
    say: Callable[[str], None]
    remote: Remote | None = None
    # A private folder that lasts for as long as the run can be resumed. None outside a run.
    kept: Path | None = None


@dataclass(frozen=True, kw_only=True)
class Batch:
    """Trials in the order in which to start them, and how the subject needs them to be run."""

    requests: Sequence[TrialRequest]
    workers: int | None
    # Says how many running trials wait for a model. By default, that is one for each call in flight.
    count_waiting: Callable[[], int] | None = None
    # Starts a worker that a later trial can use. None if that would save no time.
    add_spare_worker: Callable[[], None] | None = None
    # Whether a trial that fails may be run a second time.
    may_repeat: bool = False
    policy: StopPolicy = field(default_factory=StopPolicy)
    use_calling_thread: bool = False
    # Trials for which this gives the same value should run one after another, on one thread.
    series_of: Callable[[TrialRequest], Hashable] | None = None
    # Called on the trial's thread once its result is saved, for clean-up that may fail or stop the run.
    after_trial: Callable[[TrialResult], None] = lambda result: None
    # Whether trials ask the user questions, which a live progress bar would draw over.
    interactive: bool = False


class Subject(Protocol):
    """Creating a subject does nothing. Entering it checks and starts it, and leaving it cleans up."""

    def needs(self) -> list[str]:
        """List what this machine lacks to run trials, with what to do. Works before entering."""

    def site_names(self) -> list[str]:
        """List the sites that the case declares. Works before entering."""

    def selector_for(self, crossing: str) -> str | None:
        """Return the cut for a crossing such as `notes#2`, or None if its site is unknown."""

    def forecast(self) -> list[str]:
        """Say what the trials would take, for `--plan`. Works before entering, and calls no model."""

    def __enter__(self) -> "Subject": ...
    def __exit__(self, *error: Any) -> object: ...

    def describe(self) -> Provenance:
        """Say which code is under test, for the manifest."""

    def batch(self, requests: Sequence[TrialRequest]) -> AbstractContextManager[Batch]:
        """Prepare for these trials. They are run inside the context, which sees any error that stops them."""

    def run(self, request: TrialRequest) -> TrialResult:
        """Run one trial of the batch, on any thread. Raises Stopped or TrialAbandoned."""

    def audit(self, outcomes: Mapping[Trial, Outcome]) -> Audit:
        """Check in the trials' spans whether each cut did what its arm claims."""

    def notes(self) -> list[str]:
        """Return sentences that say how to read the result."""

    def warnings(self) -> list[str]:
        """Return the warnings so far. This is asked before the trials, and again after the audit."""
