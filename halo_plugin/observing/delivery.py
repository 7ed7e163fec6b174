"""Take finished spans to the trace store and, if one is set, to a collector."""

import contextlib
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from halo_plugin.gate.gate import warn
from halo_plugin.language import vocabulary as v
from halo_plugin.language.secrets import without_secrets
from halo_plugin.language.span_names import LINK_BASIS
from halo_plugin.observing import otlp
from halo_plugin.observing.origins import Origins
from halo_plugin.observing.outbox import Outbox, Row
from halo_plugin.observing.resource import resource_of
from halo_plugin.spans.digests import digest_key, keyed
from halo_plugin.spans.segments import SegmentWriter
from halo_plugin.spans.tracing import SpanRecord
from halo_plugin.tracking.lineage import Lineage

DROPPED = "halo.dropped"

_DISK_SECONDS = 5.0
_COLLECTOR_SECONDS = 2.0


class Delivery:
    def __init__(self, traces: Path, lineage: Lineage, tick: Callable[[], None], *, content: bool) -> None:
        self._traces = traces
        self._lineage = lineage
        self._content = content
        self._key: bytes | None = None
        self._resource: dict[str, str] = {}
        self._writers = {kind: SegmentWriter(traces / kind) for kind in (v.DAILY, v.TEST)}
        self._disk = Outbox(self._store, str(traces), tick)
        exporter = otlp.from_environment()
        self._collector = Outbox(exporter.send, exporter.place) if exporter else None
        self._counted = 0

    def digest(self, text: str) -> str:
        return self._keyed(text.encode(errors="replace")).hex()

    def put(self, span: Row | SpanRecord) -> None:
        if isinstance(span, SpanRecord):
            attributes, is_root = span.attributes, span.parent is None
        else:
            attributes, is_root = span["attributes"], span["parent_id"] is None
        self._disk.put(span, self._text_in(attributes))
        # A pool kills its workers as soon as it has their results.
        if (
            is_root
            and (process := sys.modules.get("multiprocessing.process"))
            and process.current_process().daemon
        ):
            self._disk.flush(1.0)

    def after_fork(self) -> None:
        self._counted = 0
        for outbox in filter(None, (self._disk, self._collector)):
            outbox.start_afresh()

    def flush(self) -> None:
        self._disk.flush(_DISK_SECONDS)
        if self._collector:
            self._collector.flush(_COLLECTOR_SECONDS)

    def close(self) -> None:
        """Say how many spans were lost, unless the store has that count."""
        lost = [(self._disk.close(_DISK_SECONDS) - self._counted, self._disk.place)]
        if self._collector:
            lost.append((self._collector.close(_COLLECTOR_SECONDS), self._collector.place))
        for count, place in lost:
            if count > 0:
                warn(f"spans that did not reach {place}: {count}.")

    def _text_in(self, attributes: dict[str, Any]) -> int:
        if not self._content and attributes.get(v.SESSION_KIND) != v.TEST:
            return 0
        return sum(len(value) for value in attributes.values() if isinstance(value, str))

    def _keyed(self, data: bytes) -> bytes:
        if self._key is None:
            try:
                self._key = digest_key(self._traces)
            except OSError:
                self._key = os.urandom(32)  # Its digests match only each other, and still give nothing away.
        return keyed(data, self._key)

    def _store(self, spans: list[Row | SpanRecord]) -> None:
        self._resource = self._resource or _resource()
        origins = {kind: Origins(self._traces / kind) for kind in self._writers}
        shelves: dict[str, list[Row]] = {}
        for span in spans:
            row = span.row() if isinstance(span, SpanRecord) else span
            row["resource"], row["agent"] = self._resource, self._resource["service.name"]
            kind = row["attributes"].get(v.SESSION_KIND, v.DAILY)
            shelves.setdefault(kind, []).append(row)
            self._link(row, origins[kind])
            if self._collector:
                self._collector.put(without_secrets(row), self._text_in(row["attributes"]))
        dropped = self._disk.dropped
        for kind, shelf in shelves.items():
            if dropped > self._counted:
                shelf[0] = {
                    **shelf[0],
                    "attributes": {**shelf[0]["attributes"], DROPPED: dropped - self._counted},
                }
            self._writers[kind].append(shelf)
            self._counted = dropped
            with contextlib.suppress(OSError):
                origins[kind].add(self._kept(shelf))

    def _link(self, row: Row, origins: Origins) -> None:
        """Add the links to spans of other processes."""
        for key, basis in self._lineage.wanted.pop(int(row["span_id"], 16)) or ():
            if basis == "order" and row["links"]:
                continue
            for ids in origins.find(self._keyed(ascii(key).encode()), row["end_ns"]):
                if all(link["span_id"] != ids["span_id"] for link in row["links"]):
                    row["links"].append({**ids, "attributes": {LINK_BASIS: basis}})

    def _kept(self, rows: list[Row]) -> list[tuple[bytes, int, str, str]]:
        records = []
        for row in rows:
            time_ns, keys = self._lineage.kept.pop(int(row["span_id"], 16)) or (0, [])
            records += [
                (self._keyed(ascii(key).encode()), time_ns, row["trace_id"], row["span_id"]) for key in keys
            ]
        return records


def _resource() -> dict[str, str]:
    """Read at the first span, since Python names the script only after it has started HALO."""
    resource = resource_of(os.environ)
    script = Path(sys.argv[0] if sys.argv and not sys.argv[0].startswith("-") else "")
    own = script.absolute().parent.name if script.stem == "__main__" else script.stem
    name = os.environ.get("OTEL_SERVICE_NAME") or resource.get("service.name") or own or "python"
    return {**resource, "service.name": name}
