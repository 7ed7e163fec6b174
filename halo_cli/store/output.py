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
    """Strict JSON that is safe to show in a terminal too."""
    text = json.dumps(_plain(value), ensure_ascii=False, indent=indent)
    return UNSAFE_IN_TERMINAL.sub(lambda found: "\n" if found[0] == "\n" else f"\\u{ord(found[0]):04x}", text)


def print_result(result: "DuckDBPyConnection", form: str) -> None:
    """`form` is table, csv or json. Rows are printed as they come."""
    is_json = [str(column[1]) == "JSON" and form == "json" for column in result.description]
    columns = [column[0] for column in result.description]

    def rows() -> Iterator[Sequence[Any]]:
        while batch := result.fetchmany(_ROWS_AT_ONCE):
            for row in batch:
                yield [json.loads(v) if parse and v else v for v, parse in zip(row, is_json, strict=True)]

    if isinstance(sys.stdout, io.TextIOWrapper):
        # Files are UTF-8 whatever the locale, and a terminal that lacks a character still shows the rest.
        sys.stdout.reconfigure(encoding=None if form == "table" else "utf-8", errors="backslashreplace")
    # A query that fails at once prints nothing.
    remaining = rows()
    first = list(itertools.islice(remaining, 1))
    printer = {"table": _print_table, "csv": _print_csv, "json": _print_json}[form]
    printer(columns, itertools.chain(first, remaining))


def table_lines(columns: Sequence[str], rows: Rows) -> Iterator[str]:
    """Aligned columns under a header. Nothing is cut short: a long value just pushes its row out of line."""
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
    return "" if plain is None else plain if isinstance(plain, str) else json.dumps(plain, ensure_ascii=False)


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
