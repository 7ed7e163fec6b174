"""Take finished spans to the trace store and, if one is set, to a collector."""

import contextlib
import os
import sys
from collections.abc import Callable, Iterator, Sequence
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
from halo_plugin.spans.tracing import Key, SpanRecord, ids_of, link_to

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
        attributes = span.attributes
        has_text = self._content or attributes.get(v.SESSION_KIND) == v.TEST
        self._disk.put(span, _text_size(attributes) if has_text else 0)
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

    def _digest_of(self, key: Key) -> bytes:
        return keyed(ascii(key).encode(), self._key)

    def _store(self, spans: list[SpanRecord]) -> None:
        self._resource = self._resource or _resource()
        by_kind: dict[str, list[SpanRecord]] = {v.DAILY: [], v.TEST: []}
        for span in spans:
            by_kind[span.attributes.get(v.SESSION_KIND, v.DAILY)].append(span)
        by_kind = {kind: group for kind, group in by_kind.items() if group}
        if self._export:
            # This comes first, so that the collector gets the spans even if the disk does not.
            for kind, group in by_kind.items():
                for row in self._rows(group, kind):
                    self._export.put(without_secrets(row), _text_size(row["attributes"]))
        for kind, group in by_kind.items():
            self._write(group, kind)

    def _write(self, spans: list[SpanRecord], kind: str) -> None:
        dropped = self._disk.dropped
        if dropped > self._drops_recorded:
            spans[0].attributes[DROPPED] = dropped - self._drops_recorded
        self._writers[kind].append(self._rows(spans, kind))
        self._drops_recorded = dropped
        with contextlib.suppress(OSError):
            Origins(self._traces / kind).add(self._origin_records(spans))

    def _origin_records(self, spans: list[SpanRecord]) -> Iterator[Origin]:
        for span in spans:
            for key in span.kept_keys:
                ids = ids_of(span.context)
                yield self._digest_of(key), span.kept_ns, ids["trace_id"], ids["span_id"]

    def _rows(self, spans: list[SpanRecord], kind: str) -> Iterator[Row]:
        """One row at a time: a whole batch of them would set off the agent's garbage collector."""
        origins = Origins(self._traces / kind)
        resource, agent = self._resource, self._resource["service.name"]
        for span in spans:
            row = span.row()
            row["resource"], row["agent"] = resource, agent
            if span.wanted_keys:
                self._add_links(row, span.wanted_keys, origins)
            yield row

    def _add_links(self, row: Row, wanted: Sequence[tuple[Key, str]], origins: Origins) -> None:
        """Add the links to spans of other processes."""
        for key, basis in wanted:
            if basis == "order" and row["links"]:
                continue
            for ids in origins.find(self._digest_of(key), row["end_ns"]):
                if all(link["span_id"] != ids["span_id"] for link in row["links"]):
                    row["links"].append(link_to(ids, basis))


def _text_size(attributes: dict[str, Any]) -> int:
    return sum([len(value) for value in attributes.values() if isinstance(value, str)])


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
