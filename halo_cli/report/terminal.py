"""A run's summary for the terminal. Every string is passed as `Text`, so none is read as markup."""

from collections.abc import Iterator, Sequence

import rich.box
import rich.table
from rich.cells import cell_len
from rich.console import Console, RenderableType
from rich.text import Text

from halo_cli.report import sentences
from halo_cli.report.tables import Table, tables
from halo_cli.report.wording import Json
from halo_cli.store.output import printable

# Longer lines of prose are hard to read.
_WIDEST = 100
_GAP = 2


def print_summary(summary: Json) -> None:
    console = Console(highlight=False)
    console.width = min(console.width, _WIDEST)
    for paragraph in _paragraphs(summary, console):
        console.print()
        for line in paragraph:
            console.print(line)


def _paragraphs(summary: Json, console: Console) -> Iterator[Sequence[RenderableType]]:
    def text(words: str, style: str = "") -> Text:
        return Text(_showable(words, console), style)

    yield [text(sentences.title(summary), "bold"), text(sentences.design(summary))]
    for note in summary["notes"]:
        yield [text(note)]
    for table in tables(summary):
        *grids, last = (_grid(table, columns, console) for columns in _columns_that_fit(table, console))
        yield from ([grid] for grid in grids)
        yield [last, text(table.legend, "dim")]
    for claim, grounds in sentences.findings(summary):
        yield [text(claim, "bold"), text(grounds)]
    for warning in summary["warnings"]:
        yield [Text.assemble(("Warning: ", "bold yellow"), text(warning))]
    if background := sentences.background(summary):
        yield [text(line, "dim") for line in background]


def _showable(words: str, console: Console) -> str:
    if console.options.ascii_only:
        words = words.replace("±", "+/-").replace("×", "x")
    return printable(words).encode(console.encoding, "backslashreplace").decode(console.encoding)


def _grid(table: Table, columns: list[int], console: Console) -> rich.table.Table:
    grid = rich.table.Table(box=rich.box.SIMPLE_HEAD, show_edge=False, padding=(0, 1, 0, 0), pad_edge=False)
    for at in columns:
        grid.add_column(
            Text(_showable(table.header[at], console)),
            justify="left" if at < table.words else "right",
            overflow="fold",
            no_wrap=at > 0,
        )
    for row in table.rows:
        grid.add_row(*(Text(_showable(row[at], console)) for at in columns))
    return grid


def _columns_that_fit(table: Table, console: Console) -> list[list[int]]:
    """A table that is too wide goes on below, with the arms' names again, so that no figure is cut up."""
    columns = zip(table.header, *table.rows, strict=True)
    widths = [max(cell_len(_showable(cell, console)) for cell in column) for column in columns]
    names = min(widths[0], console.width // 2)
    parts, used = [[0]], names
    for at in range(1, len(widths)):
        if used + _GAP + widths[at] > console.width and len(parts[-1]) > 1:
            parts.append([0])
            used = names
        parts[-1].append(at)
        used += _GAP + widths[at]
    return parts
