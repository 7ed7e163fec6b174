"""Read the rows of a CSV or TSV file, as spreadsheets save one and people type one."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from halo_cli.base.errors import BadInput
from halo_cli.case.mistakes import Mistakes

_DELIMITERS = {",": "comma", ";": "semicolon", "\t": "tab", "|": "bar"}
# A delimiter that never occurs, for a table of one column.
_NO_DELIMITER = "\0"
_ROWS_SEARCHED = 30
_TOTAL = re.compile(r"((grand |sub)?totals?|sum):?", re.IGNORECASE)
_NAME = re.compile(r"[^\W\d][\w ./()#%-]{0,60}")


class _Header(NamedTuple):
    """A row that may be the header. `known` counts its cells that name a field which the case uses."""

    delimiter: str
    line: int
    cells: list[str]
    known: int

    @property
    def width(self) -> int:
        return sum(map(bool, self.cells))


def table_rows(
    text: str,
    path: Path,
    names: Sequence[str],
    mistakes: Mistakes,
    warnings: list[str],
    delimiter: str | None = None,
) -> Iterator[tuple[str, dict[str, str]]]:
    """Yield each row with its `file:line`. `names`, the fields that the case uses, identify the header."""
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    delimiters = [delimiter] if delimiter else list(_DELIMITERS)
    if path.suffix.lower() == ".tsv":
        delimiters.sort(key=lambda each: each != "\t")
    if stated := re.match(r'"?sep=(.)"?[,;\t]*(?=\n)', text, re.IGNORECASE):
        delimiters, text = [stated[1]], text[stated.end() :]
    header = _find_header(text, delimiters, {folded(name) for name in names}, path, warnings)
    if header is None:
        return
    columns = _columns(header, names, path)
    used = [name for name in columns if name in names and name != "id"]
    no_input = []
    # What is above the header is not parsed, since a title may have a stray quote.
    body = text.split("\n", header.line - 1)[-1]
    for line, cells in islice(_rows(body, header.delimiter, path, header.line), 1, None):
        if cells == header.cells:
            continue
        if problem := _row_problem(cells, columns, header):
            mistakes.add(f"{path}:{line}", problem)
        cells += [""] * (len(columns) - len(cells))
        row = {name: cell for name, cell in zip(columns, cells, strict=False) if name}
        cells_with_words = sum(any(map(str.isalpha, cell)) for cell in row.values())
        if _TOTAL.fullmatch(next(filter(None, cells))) and len(row) > 1 and cells_with_words == 1:
            mistakes.add(f"{path}:{line}", "this looks like a row of totals, not an item. Remove it.")
        elif used and not any(row[name] for name in used):
            no_input.append(line)
        yield f"{path}:{line}", row
    if no_input:
        warnings.append(
            f"{path}:{no_input[0]}: this row has nothing under {', '.join(used)}, and is run as an item all "
            f"the same. Rows like it: {len(no_input)}."
        )


def _rows(text: str, delimiter: str, path: Path, first: int = 1) -> Iterator[tuple[int, list[str]]]:
    """Yield each row that is not blank, with its cells stripped and the line on which it starts."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    line = first
    try:
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                yield line, cells
            line = first + reader.line_num
    except csv.Error:
        raise BadInput(
            f"{path}:{line}: a cell opens with a quote that does not close at the cell's end. "
            'Put the whole cell in quotes, and double each quote inside it: "She said ""hi""".'
        ) from None


def folded(name: str) -> str:
    return re.sub(r"[\s_-]+", "", name).casefold()


def _find_header(
    text: str, delimiters: list[str], known: set[str], path: Path, warnings: list[str]
) -> _Header | None:
    """Find the row with most of the names that the case uses, or else the first that spans the table."""
    lines = text.split("\n", _ROWS_SEARCHED * 10)[: _ROWS_SEARCHED * 10]
    filled = [(number, line) for number, line in enumerate(lines, start=1) if line.strip(' ",;\t\xa0')]
    rows = []
    for number, line in filled[:_ROWS_SEARCHED]:
        for delimiter in delimiters:
            with suppress(BadInput):
                for _, cells in _rows(line, delimiter, path):
                    rows.append(_Header(delimiter, number, cells, len(known & set(map(folded, cells)))))
    if not rows:
        # Either the file is empty, or parsing it raises an error that names the unclosed quote.
        list(_rows(text, delimiters[0], path))
        return None
    header = max(rows, key=lambda row: (row.known, row.width if row.known else 0, -row.line, len(row.cells)))
    if not header.known:
        header = _guess_header(header, rows, path)
    above = [row for row in rows if row.line < header.line and row.delimiter == header.delimiter]
    if above and (not header.known or any(row.width >= header.width for row in above)):
        warnings.append(f"{path}:{header.line}: took this row for the header, and what is above for a title.")
    return header._replace(delimiter=_NO_DELIMITER) if len(header.cells) == 1 else header


def _guess_header(first: _Header, rows: list[_Header], path: Path) -> _Header:
    """Choose the header when no row names a known field: the first row of names that spans the table."""
    named = [row for row in rows if all(_NAME.fullmatch(cell) for cell in row.cells if cell)]
    if first not in named and _differs_from_its_columns(first, rows):
        return first
    header = first
    if first.width == 1 or first not in named:
        header = next((row for row in named if row.width > 1), first)
    below = [row for row in rows if row.line > header.line and row.delimiter == header.delimiter]
    if header is not first and not (below and all(len(row.cells) >= header.width for row in below)):
        header = first
    if header not in named or (header is not first and first.width == 1 and first.cells[0].isidentifier()):
        raise BadInput(
            f"{path}:{first.line}: cannot tell which row is the header, since none names a field that the "
            'case uses. Start the file with a row of column names, one of them "id".'
        )
    return header


def _differs_from_its_columns(first: _Header, rows: list[_Header]) -> bool:
    """Whether each cell is a name, or looks unlike those below it, as a form's question does."""

    def shape(cell: str) -> tuple[bool, str]:
        return any(map(str.isalpha, cell)), "" if cell[-1:].isalnum() else cell[-1:]

    below = [row.cells for row in rows if row.line > first.line and row.delimiter == first.delimiter]
    if not below or any(len(cells) != len(first.cells) for cells in below):
        return False
    columns = zip(first.cells, zip(*below, strict=True), strict=True)
    return all(
        _NAME.fullmatch(title) or (title and shape(title) not in map(shape, cells))
        for title, cells in columns
    )


def _columns(header: _Header, names: Sequence[str], path: Path) -> list[str]:
    spellings = {folded(name): name for name in reversed(names)}
    columns = [
        cell if cell in names else spellings.get(folded(cell)) or _snake_case(cell) for cell in header.cells
    ]
    seen: dict[str, int] = {}
    for number, name in enumerate(columns, start=1):
        if name and seen.setdefault(name, number) != number:
            raise BadInput(
                f'{path}:{header.line}: columns {seen[name]} and {number} are both "{name}". Rename one.'
            )
    return columns


def _snake_case(name: str) -> str:
    """Turn `User Name` and `USER_NAME` into `user_name`. `userName` is deliberate, so it stays."""
    return name if re.search(r"[a-z][A-Z]", name) else "_".join(name.lower().split())


def _row_problem(cells: list[str], columns: list[str], header: _Header) -> str | None:
    # An unnamed first column of numbers is the index that pandas and R write.
    start = 1 if not columns[0] and cells[0].isdigit() else 0
    named = {index for index, name in enumerate(columns) if name}
    stray = [index for index in range(start, len(cells)) if cells[index] and index not in named]
    delimiter = _DELIMITERS.get(header.delimiter, "delimiter")
    if stray:
        return (
            f"cell {stray[0] + 1} has no column name in the header on line {header.line}. "
            f"Name the column, or put quotes around a text that has a {delimiter}."
        )
    if any(columns[len(cells) :]):
        return (
            f"this row has {len(cells)} of the {header.width} cells named on line {header.line}. "
            f"Add a {delimiter} for each empty cell, quote a text of several lines, or remove the row."
        )
    return None
