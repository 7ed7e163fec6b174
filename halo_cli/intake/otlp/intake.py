"""Store other exporters' spans, whether they come by HTTP, by gRPC or in a file."""

import functools
from dataclasses import dataclass, field
from pathlib import Path

from halo_cli.intake.otlp.conventions import normalise
from halo_cli.intake.otlp.redact import without_text
from halo_cli.intake.otlp.rows import Rejected, Row, rows_of
from halo_cli.intake.otlp.wire import Request
from halo_cli.store.layout import check_format
from halo_plugin.language.vocabulary import DAILY, SESSION_KIND, TEST
from halo_plugin.spans.digests import keyed_digest
from halo_plugin.spans.segments import SegmentWriter


@dataclass
class Batch:
    daily: list[Row] = field(default_factory=list)
    test: list[Row] = field(default_factory=list)
    rejected: int = 0
    reason: str = ""


class Intake:
    """Turns requests into stored spans, from any thread. With `content`, daily spans keep their text."""

    def __init__(self, traces: Path, *, content: bool) -> None:
        check_format(traces)
        self._digest = None if content else functools.partial(keyed_digest, traces=traces)
        self._daily = SegmentWriter(traces / DAILY, durable=True)
        self._test = SegmentWriter(traces / TEST, durable=True)

    def take(self, request: Request) -> Batch:
        """Store the request's spans and sync them to the disk. Raise OSError if that may have failed."""
        batch = Batch()
        self.read(request, batch)
        self.write(batch)
        return batch

    def read(self, request: Request, batch: Batch) -> None:
        """Add the request's spans to `batch`, as they will be stored."""
        for row in rows_of(request):
            if isinstance(row, Rejected):
                batch.rejected += 1
                batch.reason = row.reason
                continue
            normalise(row)
            if row["attributes"][SESSION_KIND] == TEST:
                batch.test.append(row)
            else:
                batch.daily.append(without_text(row, self._digest) if self._digest else row)

    def write(self, batch: Batch) -> None:
        # Test spans are written first, so that no reader sees the rest of their traces as daily use.
        self._test.append(batch.test)
        self._daily.append(batch.daily)
