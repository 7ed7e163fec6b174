"""Results for the terminal. Every string is passed as `Text`, so none is read as markup."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import rich.box
import rich.table
from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from halo_cli.base.wording import printable
from halo_cli.report import ordering, sentences, trim
from halo_cli.report.findings import Finding, findings
from halo_cli.report.tables import Table, cost_table, tables
from halo_cli.results.model import Summary

# Longer lines of prose are hard to read.
_WIDEST = 100
_GAP = 2


class Line(NamedTuple):
    words: str
    style: str = ""
    # Text before the words. If there is a label, the style applies to it alone.
    label: str = ""


# Blocks are printed with an empty line between them.
Block = Table | Sequence[Line]


def print_summary(summary: Summary) -> None:
    verdicts, changes, *published = tables(summary)
    costs: Block = cost_table(summary) or []
    found = conclusions(ordering.grouped_findings(summary), summary.warnings)
    blocks: list[Block] = [verdicts, changes, *published, *found, costs]
    if ordering.has_many_arms(summary):
        has_metrics = any(arm.metrics for arm in summary.arms)
        blocks = [verdicts, *found, costs, changes if has_metrics else [], *published]
    print_blocks(
        [Line(sentences.title(summary), "bold"), Line(sentences.design(summary))],
        *([Line(note)] for note in summary.notes),
        *blocks,
        [Line(line, "dim") for line in sentences.background(summary)],
    )


def print_trim(summary: Summary) -> None:
    """The run's page has the rest of the closing comparison."""
    assert summary.trim
    parts = trim.by_size(summary.trim)
    kept = [part for part in parts if part.reason != "dropped"]
    by_hand = [Line(part.by_hand, label=f"{part.name}: ") for part in parts if part.by_hand]
    why_not = [] if summary.trim.dropped else findings(summary)
    print_blocks(
        [Line(sentences.title(summary), "bold")],
        *conclusions([*trim.trim_findings(summary), *why_not], summary.warnings),
        *([Line(note)] for note in summary.notes),
        [Line("To remove by hand", "bold"), *by_hand] if by_hand else [],
        [Line("Kept", "bold"), *(Line(trim.why(part, summary), label=f"{part.name}: ") for part in kept)]
        if kept
        else [],
        [Line(" ".join([trim.effort(summary.trim), *sentences.model_calls(summary)]), "dim")],
    )


def conclusions(findings: Iterable[Finding], warnings: Sequence[str]) -> list[Block]:
    blocks: list[Block] = [[Line(claim, "bold"), Line(grounds)] for claim, grounds in findings]
    return blocks + [[Line(warning, "bold yellow", "Warning: ")] for warning in warnings]


def print_blocks(*blocks: Block) -> None:
    console = Console(highlight=False)
    console.width = min(console.width, _WIDEST)
    for block in filter(None, blocks):
        if isinstance(block, Table):
            for columns in _columns_that_fit(block, console):
                console.print()
                console.print(_grid(block, columns, console))
            console.print(_text(Line(block.legend, "dim"), console))
        else:
            console.print()
            for line in block:
                console.print(_text(line, console))


def _text(line: Line, console: Console) -> Text:
    words = _showable(line.words, console)
    return Text.assemble((line.label, line.style), words) if line.label else Text(words, line.style)


def _showable(words: str, console: Console) -> str:
    if console.options.ascii_only:
        words = words.replace("±", "+/-").replace("×", "x")
    return printable(words).encode(console.encoding, "backslashreplace").decode(console.encoding)


def _grid(table: Table, columns: list[int], console: Console) -> rich.table.Table:
    grid = rich.table.Table(box=rich.box.SIMPLE_HEAD, show_edge=False, padding=(0, 1, 0, 0), pad_edge=False)
    for at in columns:
        header = Text(_showable(table.header[at], console))
        is_text = at < table.text_columns
        grid.add_column(header, justify="left" if is_text else "right", overflow="fold", no_wrap=at > 0)
    for row in table.rows:
        grid.add_row(*(Text(_showable(row[at], console)) for at in columns))
    return grid


def _columns_that_fit(table: Table, console: Console) -> list[list[int]]:
    """Split a wide table's columns into groups that fit the terminal. Each repeats the first column."""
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
