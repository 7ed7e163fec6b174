"""Import files of OTLP JSON, or another tool's export: one request, a list of them, or one on each line."""

import gzip
import io
import itertools
import json
import re
import sys
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from halo_cli.intake.otlp.exports import as_otlp
from halo_cli.intake.otlp.intake import Intake, SpanBatch
from halo_cli.intake.otlp.wire import JSON, SIGNALS, NotOtlp, Signal, from_document
from halo_cli.store.compact import compact
from halo_cli.store.forget import erase_copies_without_text

_SPANS_AT_ONCE = 5000
_BYTES_AT_ONCE = 32 << 20
_MOST_PROBLEMS = 10
_SPACE = re.compile(r"[\s\ufeff\x1a]*")
_METRICS_KEYS = {"resourceMetrics", "resource_metrics"}
_NOT_OTLP = (
    'This is not OTLP JSON: it has neither "resourceSpans" nor "resourceLogs". '
    "Nor is it an export of Jaeger's or Tempo's traces, Phoenix's spans or Langfuse's observations."
)


@dataclass
class Imported:
    daily: int = 0
    test: int = 0
    # Requests that hold only metrics, which HALO does not store.
    metrics: int = 0
    problems: list[str] = field(default_factory=list)


def import_file(traces: Path, name: str, *, content: bool) -> Imported:
    """Store what can be read, and list the problems with the rest. The name `-` means standard input."""
    intake = Intake(traces, content=content)
    imported = Imported()
    batch = SpanBatch()

    def flush() -> None:
        if content:
            erase_copies_without_text(traces, batch.daily)
        intake.write(batch)
        imported.daily += len(batch.daily)
        imported.test += len(batch.test)
        batch.daily, batch.test, batch.size = [], [], 0

    for line, document in _documents(name):
        if _holds_only_metrics(document):
            imported.metrics += 1
        elif problem := _read(intake, document, batch):
            place = f"{name}:{line}" if line else name
            imported.problems.append(f"{place}: {problem}")
        if len(batch.daily) + len(batch.test) >= _SPANS_AT_ONCE or batch.size >= _BYTES_AT_ONCE:
            flush()
    flush()
    if not (imported.daily or imported.test or imported.problems):
        imported.problems.append(
            f"{name}: It holds no spans and no log records{', only metrics' * bool(imported.metrics)}."
        )
    if (more := len(imported.problems) - _MOST_PROBLEMS) > 0:
        imported.problems[_MOST_PROBLEMS:] = [f"{name}: And {more} more."]
    compact(traces)
    return imported


def _read(intake: Intake, document: Any, batch: SpanBatch) -> str | None:
    """Add a request to the batch. Return what is wrong with it, if anything."""
    if isinstance(document, NotOtlp):
        return str(document)
    batch.rejected = 0
    try:
        document = as_otlp(document)
        signals = _signals_in(document)
        if not signals and document != {}:
            return _NOT_OTLP
        for signal in signals:
            intake.read(from_document(signal, document), batch)
    except NotOtlp as error:
        return str(error)
    return f"{batch.rejected} of its records cannot be stored. {batch.reason}" if batch.rejected else None


def _holds_only_metrics(document: Any) -> bool:
    return isinstance(document, dict) and bool(document) and document.keys() <= _METRICS_KEYS


def _signals_in(document: Any) -> list[Signal]:
    return [signal for signal in SIGNALS if isinstance(document, dict) and document.keys() & signal.json_keys]


def _documents(name: str) -> Iterator[tuple[int, Any]]:
    """Yield each JSON value with its line number. A `NotOtlp` takes the place of an unreadable one."""
    try:
        with open(sys.stdin.fileno() if name == "-" else name, "rb", closefd=name != "-") as raw:
            plain = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(b"\x1f\x8b") else raw
            file = io.TextIOWrapper(plain, encoding=json.detect_encoding(plain.peek(4)))
            head = list(itertools.islice(file, 20))
            if _is_json_lines(head):
                for number, line in enumerate(itertools.chain(head, file), 1):
                    yield from _values(line.rstrip(), number)
            else:
                yield from _values("".join(head) + file.read(), 1)
    except UnicodeError:
        yield 0, NotOtlp("This is not UTF-8 text. Export the spans as OTLP JSON, or save it as UTF-8.")
    except (OSError, EOFError, zlib.error) as error:
        yield 0, NotOtlp(f"It cannot be read: {getattr(error, 'strerror', None) or error}.")


def _is_json_lines(head: list[str]) -> bool:
    """Whether the first line is a whole record, or a later one a whole request. Each is then read alone."""
    if not head or "".join(head).lstrip().startswith("["):
        return False
    if head[0].strip() and not any(isinstance(value, NotOtlp) for _, value in _values(head[0], 1)):
        return True
    return any(_signals_in(value) for line in head for _, value in _values(line, 1))


def _values(text: str, line: int) -> Iterator[tuple[int, Any]]:
    """Yield the JSON values that follow one another in `text`, which starts at line `line`."""
    end = counted = 0
    while (space := _SPACE.match(text, end)) and (start := space.end()) < len(text):
        line += text.count("\n", counted, start)
        counted = start
        try:
            value, end = JSON.raw_decode(text, start)
        except json.JSONDecodeError as error:
            where = line + text.count("\n", start, error.pos)
            yield where, NotOtlp(f"This is not JSON: {error.msg} (column {error.colno}).")
            return
        except (ValueError, RecursionError):
            yield line, NotOtlp("This JSON is nested too deeply, or has a number that is too long.")
            return
        for document in value if isinstance(value, list) else [value]:
            yield line, document
