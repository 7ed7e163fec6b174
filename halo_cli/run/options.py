"""How to run a case. Only the run package reads these options: a subject gets a RunContext."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from halo_cli.backbone.cache import ReplyCache
from halo_cli.backbone.meter import Meter
from halo_cli.results.expectations import Expected
from halo_cli.subjects.base.subject import RunContext


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    traces: Path
    runs: Path
    name: str | None = None
    workers: int = 1
    pairs: bool = False
    max_calls: int | None = None
    max_cost: float | None = None
    expected: Expected = field(default_factory=dict)

    def context(self, name: str, say: Callable[[str], None]) -> RunContext:
        return RunContext(
            name=name,
            traces=self.traces,
            runs=self.runs,
            workers=self.workers,
            cache=ReplyCache(self.runs / ".cache"),
            meter=Meter(max_calls=self.max_calls, max_cost=self.max_cost),
            say=say,
        )
