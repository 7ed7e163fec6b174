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
from halo_cli.case.text import InputRow

_DELIMITERS = {",": "comma", ";": "semicolon", "\t": "tab", "|": "bar"}
# A delimiter that never occurs, for a table of one column.
_NO_DELIMITER = "\0"
_ROWS_SEARCHED = 30
_TOTAL = re.compile(r"((grand |sub)?totals?|sum):?", re.IGNORECASE)
_SENTENCE_ENDS = tuple(".?!。？！")
_LONGEST_NAME = 60


class _Row(NamedTuple):
    """A row that may be the header. `known` counts its cells that name a field which the case uses."""

    delimiter: str
    line: int
    cells: list[str]
    known: int

    @property
    def width(self) -> int:
        return sum(map(bool, self.cells))


def table_rows(
    text: str, path: Path, names: Sequence[str], mistakes: Mistakes, delimiter: str | None = None
) -> Iterator[InputRow]:
    """Yield each row with its `file:line`. `names`, the fields that the case uses, identify the header."""
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    delimiters = [delimiter] if delimiter else list(_DELIMITERS)
    if path.suffix.lower() == ".tsv":
        delimiters.sort(key=lambda sign: sign != "\t")
    if stated := re.match(r'"?sep=(.)"?[,;\t]*(?=\n)', text, re.IGNORECASE):
        delimiters, text = [stated[1]], text[stated.end() :]
    header = _find_header(text, delimiters, {folded(name) for name in names}, path)
    if header is None:
        return
    columns = _columns(header, names, path)
    used = [name for name in columns if name in names and name != "id"]
    folded_header = list(map(folded, header.cells))
    no_input = []
    # What is above the header is not parsed, since a title may have a stray quote.
    body = text.split("\n", header.line - 1)[-1]
    for line, cells in islice(_rows(body, header.delimiter, path, header.line), 1, None):
        if list(map(folded, cells)) == folded_header:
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
        problem = f"this row has nothing under {', '.join(used)}, and is run as an item all the same."
        mistakes.warn(f"{path}:{no_input[0]}", f"{problem} Rows like it: {len(no_input)}.")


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


def _find_header(text: str, delimiters: list[str], known: set[str], path: Path) -> _Row | None:
    """Find the row with most of the names that the case uses, or else the first. Raises BadInput.

    Nothing is skipped that could be the header or an item.
    """
    rows = list(_first_rows(text, delimiters, known, path))
    if not rows:
        # Either the file is empty, or parsing it raises an error that names the unclosed quote.
        list(_rows(text, delimiters[0], path))
        return None
    header = max(rows, key=lambda row: (row.known, row.width if row.known else 0, -row.line, len(row.cells)))
    if not header.known and not _starts_with_header(text, header.delimiter, path):
        raise BadInput(
            f"{path}:{header.line}: cannot tell which row is the header, since none names a field that the "
            'case uses. Start the file with a row of column names, one of them "id".'
        )
    above = [row for row in rows if row.delimiter == header.delimiter and row.line < header.line]
    for row in above:
        if not _is_title(row, header, above):
            raise BadInput(
                f"{path}:{row.line}: cannot tell whether this row is a title, an item or the header, since "
                f"line {header.line} names the case's fields. Make the header the first line of the file."
            )
    return header._replace(delimiter=_NO_DELIMITER) if len(header.cells) == 1 else header


def _first_rows(text: str, delimiters: list[str], known: set[str], path: Path) -> Iterator[_Row]:
    """Yield the row that starts on each of the first lines, as each delimiter would split it."""
    lines = list(islice(io.StringIO(text), _ROWS_SEARCHED * 10))
    filled = [index for index, line in enumerate(lines) if line.strip(' ",;\t\xa0\n')]
    for index in filled[:_ROWS_SEARCHED]:
        rest = "".join(lines[index:])
        for delimiter in delimiters:
            with suppress(BadInput, StopIteration):
                line, cells = next(_rows(rest, delimiter, path, index + 1))
                yield _Row(delimiter, line, cells, len(known & set(map(folded, cells))))


def _is_title(row: _Row, header: _Row, above: list[_Row]) -> bool:
    """Whether a row above the header is too unlike the table's rows to be one of them."""
    is_set_apart = header.line > above[-1].line + 1
    if len(header.cells) == 1:
        return is_set_apart and len(above) == 1
    if len(row.cells) < header.width or row.width == 1 < header.width:
        return True
    return is_set_apart and row.width != header.width


def _starts_with_header(text: str, delimiter: str, path: Path) -> bool:
    """Whether the first row spans the table, and none of its cells looks like the values under it."""
    first, *rest = (cells for _, cells in islice(_rows(text, delimiter, path), _ROWS_SEARCHED))
    below = [cells for cells in rest if cells != first]
    wider = [cells for cells in below if any(cells[1:])]
    if not any(first[1:]) and len(wider) > len(below) / 2:
        return False
    for column, title in enumerate(first):
        values = [cells[column] for cells in below if column < len(cells)]
        if title and (title in values or (_form(title) and _form(title) in map(_form, values))):
            return False
    return True


def _form(cell: str) -> str | None:
    """Return "number" for `4.5` and "?" for `Why?`. A name such as `topic` has no form."""
    if cell and not any(map(str.isalpha, cell)):
        return "number"
    if cell.endswith(_SENTENCE_ENDS):
        return cell[-1]
    return "long text" if len(cell) > _LONGEST_NAME else None


def _columns(header: _Row, names: Sequence[str], path: Path) -> list[str]:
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


def _row_problem(cells: list[str], columns: list[str], header: _Row) -> str | None:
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
