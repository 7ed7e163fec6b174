"""What the pipeline needs from the thing under test."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from halo_cli.backbone.cache import ReplyCache
from halo_cli.backbone.meter import Meter
from halo_cli.base.records import Audit, Outcome, Trial

# Takes a finished trial and its spans. Any thread may call it.
Record = Callable[[Outcome, list[dict[str, Any]]], None]


@dataclass(frozen=True, kw_only=True)
class RunContext:
    """One run's name and means."""

    name: str
    traces: Path
    runs: Path
    workers: int
    cache: ReplyCache
    meter: Meter
    # Progress for the person who is waiting.
    say: Callable[[str], None]


class Subject(Protocol):
    """It is opened as a context manager, which checks it before anything is spent."""

    def files_read(self) -> dict[str, str]:
        """The digest of each file of the subject's that has been used so far."""

    def run(self, trials: Sequence[Trial], record: Record) -> None:
        """Raises Stopped if the run cannot go on."""

    def audit(self, outcomes: Mapping[Trial, Outcome]) -> Audit: ...

    def notes(self) -> list[str]:
        """Sentences that frame the result."""

    def warnings(self) -> list[str]: ...
