"""Print rows so that a user's text stays text: never a formula, never an escape sequence."""

import csv
import datetime
import decimal
import io
import itertools
import json
import math
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from rich.cells import cell_len

from halo_cli.base.wording import UNSAFE_IN_TERMINAL, printable

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@＝＋－＠]")
_WIDEST_PADDING = 60
_ROWS_AT_ONCE = 2000

Rows = Iterable[Sequence[Any]]


def to_json(value: Any, *, indent: int | None = None) -> str:
    """Return strict JSON that is also safe to show in a terminal."""
    text = json.dumps(_plain(value), ensure_ascii=False, indent=indent)
    return UNSAFE_IN_TERMINAL.sub(lambda found: "\n" if found[0] == "\n" else f"\\u{ord(found[0]):04x}", text)


def print_result(result: "DuckDBPyConnection", form: str) -> None:
    """Print a query's rows as they arrive. `form` is table, csv or json."""
    columns = [column[0] for column in result.description]
    rows = _fetch(result, parse_json=form == "json")
    # Fetch a row before printing the header, so that a query that fails at once prints nothing.
    first = list(itertools.islice(rows, 1))
    print_rows(columns, itertools.chain(first, rows), form)


def print_rows(columns: Sequence[str], rows: Rows, form: str) -> None:
    if form != "table":
        write_utf8()
    {"table": _print_table, "csv": _print_csv, "json": _print_json}[form](columns, rows)


def write_utf8() -> None:
    """What goes to a file is UTF-8, whatever the locale."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")


def _fetch(result: "DuckDBPyConnection", *, parse_json: bool) -> Iterator[Sequence[Any]]:
    is_json = [parse_json and str(column[1]) == "JSON" for column in result.description]
    while batch := result.fetchmany(_ROWS_AT_ONCE):
        for row in batch:
            cells = zip(row, is_json, strict=True)
            yield [json.loads(value) if parse and value else value for value, parse in cells]


def table_lines(columns: Sequence[str], rows: Rows) -> Iterator[str]:
    """Yield a header and aligned rows. A long value is never cut: it pushes its row out of line."""
    texts = ([printable(_text(value)) for value in row] for row in itertools.chain([columns], rows))
    head = list(itertools.islice(texts, _ROWS_AT_ONCE))
    widths = [min(max(map(cell_len, column)), _WIDEST_PADDING) for column in zip(*head, strict=True)]
    head.insert(1, ["-" * width for width in widths])
    for row in itertools.chain(head, texts):
        cells = (text + " " * (width - cell_len(text)) for text, width in zip(row, widths, strict=True))
        yield "  ".join(cells).rstrip()


def _print_table(columns: Sequence[str], rows: Rows) -> None:
    sys.stdout.writelines(line + "\n" for line in table_lines(columns, rows))


def _print_csv(columns: Sequence[str], rows: Rows) -> None:
    on_screen = sys.stdout.isatty()

    def cell(value: Any) -> str:
        text = _text(value)
        if isinstance(value, str | bytes) and _FORMULA.match(text):
            text = "'" + text
        return printable(text) if on_screen else text

    writer = csv.writer(sys.stdout, lineterminator="\r\n" if sys.platform != "win32" else "\n")
    writer.writerows(map(cell, row) for row in itertools.chain([columns], rows))


def _print_json(columns: Sequence[str], rows: Rows) -> None:
    names: list[str] = []
    for column in columns:
        numbered = itertools.chain([column], (f"{column}_{n}" for n in itertools.count(1)))
        names.append(next(name for name in numbered if name not in names))
    sys.stdout.write("[")
    for number, row in enumerate(rows):
        sys.stdout.write((",\n " if number else "") + to_json(dict(zip(names, row, strict=True))))
    sys.stdout.write("]\n")


def _text(value: Any) -> str:
    if isinstance(value, decimal.Decimal):
        return str(value)
    plain = _plain(value)
    if plain is None:
        return ""
    return plain if isinstance(plain, str) else json.dumps(plain, ensure_ascii=False)


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {_text(key): _plain(member) for key, member in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(member) for member in value]
    if isinstance(value, float) and not math.isfinite(value):
        return json.dumps(value)
    if isinstance(value, decimal.Decimal):
        return float(value)
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return value if value is None or isinstance(value, str | int | float) else str(value)
