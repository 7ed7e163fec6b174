"""Take finished spans to the trace store and, if one is set, to a collector."""

import contextlib
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from halo_plugin.gate.gate import warn
from halo_plugin.language import vocabulary as v
from halo_plugin.language.secrets import without_secrets
from halo_plugin.observing.export.client import ExportClient, find_collector
from halo_plugin.observing.outbox import Outbox, Row
from halo_plugin.observing.settings import Settings, resource_of
from halo_plugin.spans.digests import digest_key, keyed
from halo_plugin.spans.origins import Origin, Origins
from halo_plugin.spans.segments import SegmentWriter
from halo_plugin.spans.tracing import Key, SpanRecord, link_to

DROPPED = "halo.dropped"
_DISK_SECONDS = 5.0


class Delivery:
    def __init__(self, settings: Settings, tick: Callable[[], None]) -> None:
        self._traces = traces = Path(settings.traces)
        self._content = settings.content
        # It is read now, since an asynchronous server may forbid reading a file in the agent's own tasks.
        self._key = key_of_store(traces)
        self._resource: dict[str, str] = {}
        self._writers = {kind: SegmentWriter(traces / kind) for kind in (v.DAILY, v.TEST)}
        self._disk = Outbox(self._store, str(traces), tick)
        self._export: ExportClient | None = None
        try:
            if collector := find_collector():
                self._export = ExportClient(settings.python, collector.place)
        except (ValueError, OSError) as error:
            warn(f"no spans are exported. Check the OTEL_EXPORTER_OTLP variables: {error}")
        self._outboxes = [self._disk, self._export] if self._export else [self._disk]
        self._drops_recorded = 0

    def digest(self, text: str) -> str:
        return keyed(text.encode(errors="replace"), self._key).hex()

    def put(self, span: SpanRecord) -> None:
        self._disk.put(span, self._text_size(span.attributes))
        # A pool kills its workers as soon as it has their results.
        if span.parent is None and _is_pool_worker():
            for outbox in self._outboxes:
                outbox.flush(seconds=1.0)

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

    def _text_size(self, attributes: dict[str, Any]) -> int:
        if not self._content and attributes.get(v.SESSION_KIND) != v.TEST:
            return 0
        return sum(len(value) for value in attributes.values() if isinstance(value, str))

    def _digest_of(self, key: Key) -> bytes:
        return keyed(ascii(key).encode(), self._key)

    def _store(self, spans: list[SpanRecord]) -> None:
        self._resource = self._resource or _resource()
        origins = {kind: Origins(self._traces / kind) for kind in self._writers}
        rows_by_kind: dict[str, list[Row]] = {}
        records_by_kind: dict[str, list[Origin]] = {kind: [] for kind in self._writers}
        for span in spans:
            row = span.row()
            row["resource"], row["agent"] = self._resource, self._resource["service.name"]
            kind = row["attributes"].get(v.SESSION_KIND, v.DAILY)
            rows_by_kind.setdefault(kind, []).append(row)
            if span.wanted_keys:
                self._add_links(row, span.wanted_keys, origins[kind])
            for key in span.kept_keys:
                records_by_kind[kind].append(
                    (self._digest_of(key), span.kept_ns, row["trace_id"], row["span_id"])
                )
            if self._export:
                self._export.put(without_secrets(row), self._text_size(row["attributes"]))
        dropped = self._disk.dropped
        for kind, rows in rows_by_kind.items():
            if dropped > self._drops_recorded:
                attributes = {**rows[0]["attributes"], DROPPED: dropped - self._drops_recorded}
                rows[0] = {**rows[0], "attributes": attributes}
            self._writers[kind].append(rows)
            self._drops_recorded = dropped
            with contextlib.suppress(OSError):
                origins[kind].add(records_by_kind[kind])

    def _add_links(self, row: Row, wanted: Sequence[tuple[Key, str]], origins: Origins) -> None:
        """Add the links to spans of other processes."""
        for key, basis in wanted:
            if basis == "order" and row["links"]:
                continue
            for ids in origins.find(self._digest_of(key), row["end_ns"]):
                if all(link["span_id"] != ids["span_id"] for link in row["links"]):
                    row["links"].append(link_to(ids, basis))


def _is_pool_worker() -> bool:
    multiprocessing = sys.modules.get("multiprocessing.process")
    return bool(multiprocessing and multiprocessing.current_process().daemon)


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
