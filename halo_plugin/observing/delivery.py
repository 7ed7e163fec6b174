"""Take finished spans to the trace store and, if one is set, to a collector."""

import contextlib
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from halo_plugin.gate.gate import warn
from halo_plugin.language import vocabulary as v
from halo_plugin.observing.export.client import ExportClient, find_collector
from halo_plugin.observing.outbox import Outbox
from halo_plugin.observing.settings import ObserveSettings, resource_of
from halo_plugin.spans.digests import Digester, digest_key
from halo_plugin.spans.lines import line_of
from halo_plugin.spans.origins import Origin, OriginIndex
from halo_plugin.spans.scope import current_scope
from halo_plugin.spans.segments import SegmentWriter
from halo_plugin.spans.tracing import Key, SpanRecord

DROPPED = "halo.dropped"
_DISK_SECONDS = 5.0


class Delivery:
    def __init__(self, settings: ObserveSettings, tick: Callable[[], None]) -> None:
        traces = Path(settings.traces)
        # It is read now, since an asynchronous server may forbid reading a file in the agent's own tasks.
        self.digester = Digester(key_of_store(traces))
        self._resource: dict[str, str] = {}
        self._writers = {kind: SegmentWriter(traces / kind) for kind in (v.DAILY, v.TEST)}
        self._origins = {kind: OriginIndex(traces / kind) for kind in (v.DAILY, v.TEST)}
        self._disk = Outbox(self._store, str(traces), tick)
        self._export: ExportClient | None = None
        try:
            if collector := find_collector():
                self._export = ExportClient(settings.python, collector.place)
        except (ValueError, OSError) as error:
            warn(f"no spans are exported. Check the OTEL_EXPORTER_OTLP variables: {error}")
        self._outboxes = [self._disk, self._export] if self._export else [self._disk]
        self._drops_recorded = 0

    def put(self, span: SpanRecord) -> None:
        self._disk.put(span, _text_size(span.attributes))
        # Once a turn is over its spans are on the disk, so no signal can lose them, and none is intercepted.
        turn = current_scope.get().turn
        if span.parent_id is None or (turn and turn.over):
            for outbox in self._outboxes:
                outbox.catch_up()

    def after_fork(self) -> None:
        self._drops_recorded = 0
        for outbox in self._outboxes:
            outbox.reset()

    def flush(self) -> None:
        self._disk.flush(_DISK_SECONDS)
        if self._export:
            self._export.wait_for_collector()

    def close(self) -> None:
        """Deliver what waits, and warn of lost spans unless the store has their count."""
        lost = [(self._disk.close(_DISK_SECONDS) - self._drops_recorded, self._disk.place)]
        if self._export:
            lost.append((self._export.close(), self._export.place))
        for count, place in lost:
            if count > 0:
                warn(f"spans that did not reach {place}: {count}.")

    def _digest_of(self, key: Key) -> bytes:
        return self.digester.as_bytes(ascii(key))

    def _store(self, batch: list[SpanRecord]) -> None:
        dropped = self._disk.dropped
        if dropped > self._drops_recorded:
            batch[0].attributes[DROPPED] = dropped - self._drops_recorded
        lines: dict[str, list[bytes]] = {}
        records: dict[str, list[Origin]] = {v.DAILY: [], v.TEST: []}
        for span in batch:
            kind = span.attributes.get(v.SESSION_KIND, v.DAILY)
            self._add_links(span, self._origins[kind])
            line = self._line_of(span)
            # This comes before any write, so that the collector gets the spans even if the disk does not.
            if self._export:
                self._export.put(line, len(line))
            lines.setdefault(kind, []).append(line)
            for key in span.kept_keys:
                records[kind].append((self._digest_of(key), span.kept_ns, *span.context))
        for kind, of_kind in lines.items():
            self._origins[kind].refresh()
            self._writers[kind].append_lines(of_kind)
            with contextlib.suppress(OSError):
                self._origins[kind].add(records[kind])
        self._drops_recorded = dropped

    def _line_of(self, span: SpanRecord) -> bytes:
        self._resource = self._resource or _resource()
        return line_of(span.row() | {"agent": self._resource["service.name"], "resource": self._resource})

    def _add_links(self, span: SpanRecord, origins: OriginIndex) -> None:
        """Add the links to spans of other processes."""
        links = list(span.links)
        for key, basis in span.wanted_keys:
            if basis == "order" and links:
                continue
            for source in origins.find(self._digest_of(key), span.end_ns or 0):
                if all(linked != source for linked, _ in links):
                    links.append((source, basis))
        span.links = links


def _text_size(attributes: dict[str, Any]) -> int:
    return sum([len(value) for value in attributes.values() if isinstance(value, str)])


def key_of_store(traces: Path) -> bytes:
    try:
        return digest_key(traces)
    except OSError:
        return os.urandom(32)  # Its digests match only each other, and still give nothing away.


def _resource() -> dict[str, str]:
    """Name the agent. Call this at the first span: Python names the script only after it starts HALO."""
    resource = resource_of(os.environ)
    script = Path(sys.argv[0] if sys.argv and not sys.argv[0].startswith("-") else "")
    script_name = script.absolute().parent.name if script.stem == "__main__" else script.stem
    name = os.environ.get("OTEL_SERVICE_NAME") or resource.get("service.name") or script_name or "python"
    return {**resource, "service.name": name}
