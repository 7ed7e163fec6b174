"""Read the rows of an Excel workbook. Its sheet is read as a table of text, as a CSV file is."""

import csv
import io
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from datetime import datetime, time
from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from halo_cli.base.errors import BadInput
from halo_cli.case.mistakes import Mistakes
from halo_cli.case.table import folded, table_rows
from halo_cli.case.text import MEGABYTE, InputRow

# A sheet is loaded as a full grid, up to its last cell that holds something.
MAX_CELLS = 10_000_000
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]+)(\d+)"[^>]*(?<!/)>')
# A number format that shows a code, such as 00000 for a postcode or +0 000 for a phone number.
_CODE_FORMAT = re.compile(rb'formatCode="(?:\\?\(|&quot;)*(?:00|\\?\+)')
_SHOWS_CODES = (
    "a number format adds leading zeros or a plus, and HALO reads the bare number: "
    "01234 as 1234. If an input is such a code, store it as text."
)
# A cell that shows an error, or whose formula has no stored result.
_NO_VALUE = re.compile(rb'<c [^>]*\bt="e"|<c (?![^>]*\bt="str")[^>]*><f>[^<]*</f>(?:<v ?/>|<v></v>)?</c>')
_LACKS_VALUES = (
    "a cell has an error such as #N/A, or a formula with no stored result, and HALO reads it as empty. "
    "If it is an input, correct it and save the file in a spreadsheet program."
)
# It stands for a line break inside a cell, so that each row keeps its number.
_LINE_BREAK = "\ufdd0"
_ROWS_SEARCHED = 30


def workbook_rows(path: Path, names: Sequence[str], max_bytes: int, mistakes: Mistakes) -> Iterator[InputRow]:
    """Yield each row with its `file:row`, from the sheet that names most of the case's fields."""
    try:
        with zipfile.ZipFile(path) as archive:
            _check_size(archive, path, max_bytes)
            styles = [name for name in archive.namelist() if name.endswith("styles.xml")]
            shows_codes = any(_CODE_FORMAT.search(archive.read(name)) for name in styles)
            cells = [name for name in archive.namelist() if "worksheets/" in name]
            lacks_values = any(_NO_VALUE.search(archive.read(name)) for name in cells)
        sheets = _visible_sheets(path)
    except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise BadInput(
            f"{path}: this is no workbook that HALO can read ({error}). Save it as .xlsx, with no password."
        ) from None
    if not sheets:
        return
    title = _choose_sheet(sheets, set(map(folded, names)), path)
    if len(sheets) > 1:
        mistakes.warn(path, f'of its {len(sheets)} sheets, only "{title}" was read.')
    if shows_codes:
        mistakes.warn(path, _SHOWS_CODES)
    if lacks_values:
        mistakes.warn(path, _LACKS_VALUES)
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(sheets[title])
    for where, row in table_rows(text.getvalue(), path, names, mistakes, delimiter=","):
        row = {name.replace(_LINE_BREAK, "_"): cell.replace(_LINE_BREAK, "\n") for name, cell in row.items()}
        yield where, row


def _choose_sheet(sheets: dict[str, list[list[str]]], known: set[str], path: Path) -> str:
    """Return the sheet that names most of the case's fields. Raises BadInput if another could hold items."""
    named = {}
    for title, rows in sheets.items():
        named[title] = known & {folded(cell) for row in rows[:_ROWS_SEARCHED] for cell in row}
    best = max(named, key=lambda title: len(named[title]))
    needed = named[best] - {"id"} or named[best]
    for title in named:
        if title != best and named[title] >= needed:
            raise BadInput(
                f'{path}: both "{best}" and "{title}" could hold the items. '
                "Put all items on one sheet, and hide or delete the other."
            )
    return best


def _check_size(archive: zipfile.ZipFile, path: Path, max_bytes: int) -> None:
    parts = [entry for entry in archive.infolist() if entry.filename.endswith(".xml")]
    if sum(entry.file_size for entry in parts) > max_bytes:
        raise BadInput(f"{path}: unpacked, it is over the limit of {max_bytes // MEGABYTE} MB.")
    for entry in parts:
        cells = _FILLED_CELL.findall(archive.read(entry)) if "worksheets/" in entry.filename else []
        columns = max(map(_column_number, {letters for letters, _ in cells}), default=0)
        if columns * max((int(row) for _, row in cells), default=0) > MAX_CELLS:
            raise BadInput(
                f"{path}: a sheet spans over {MAX_CELLS:,} cells. Delete any cell far from its table."
            )


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters)))


def _visible_sheets(path: Path) -> dict[str, list[list[str]]]:
    sheets = {}
    with CalamineWorkbook.from_path(path) as workbook:
        for sheet in workbook.sheets_metadata:
            if sheet.visible == SheetVisibleEnum.Visible:
                sheets[sheet.name] = _rows_of(workbook.get_sheet_by_name(sheet.name))
    return {title: rows for title, rows in sheets.items() if any(map(any, rows))}


def _rows_of(sheet: CalamineSheet) -> list[list[str]]:
    """A cell that is merged with those below it counts for each of their rows."""
    rows = [list(map(_as_text, row)) for row in sheet.to_python(skip_empty_area=False)]
    for (top, left), (bottom, right) in sheet.merged_cell_ranges or ():
        for row in rows[top + 1 : bottom + 1]:
            if left == right < len(row):
                row[left] = rows[top][left]
    return rows


def _as_text(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float):
        # Excel keeps 15 digits, and stores a whole number as a fraction too.
        return f"{value:.15g}"
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    return _LINE_BREAK.join(str(value).strip().splitlines())
