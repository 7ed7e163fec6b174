"""The table of agents in words, and in each form of `halo table`."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from halo_cli.base.wording import printable
from halo_cli.report.markdown import escape, table_blocks
from halo_cli.report.tables import Table, caveat, with_effect
from halo_cli.report.terminal import Line, print_blocks
from halo_cli.results.cells import LABELS
from halo_cli.results.table import Row, differences
from halo_cli.store.output import print_rows, to_json, write_utf8

COLUMNS = ("run", *LABELS, "level")
LEGEND = (
    "Verdict (effect). A cell is empty if no arm cut that alone, and has a note below if it has a *. "
    "A level is what the cuts prove: the agent may have a higher one."
)
_LATEX = {
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r'\texttt{"}',
    "`": r"\textasciigrave{}",
    "×": r"$\times$",
}
_CHANNEL_IN_LATEX = re.compile(r"\b([SMA])-\\textgreater\{\}([SMA])\b")
# "--" would be a dash. A first bracket or star would be taken for an option of the line break before it.
_TO_KEEP_APART = re.compile(r"(?<=-)(?=-)|^(?=\s*[\[*])")


def print_table(rows: Sequence[Row], form: str) -> list[str]:
    """Print the table. Return the notes, if its form has no place for them."""
    lines = [[row.run, *(cell_text(row, label, form) for label in LABELS), row.level] for row in rows]
    table = Table(list(COLUMNS), lines, len(COLUMNS), LEGEND)
    if form == "text":
        print_blocks(table, [Line(note) for note in notes(rows)])
        return []
    write_utf8()
    if form == "markdown":
        print(*table_blocks(table), "\n".join(f"- {escape(note)}" for note in notes(rows)), sep="\n\n")
    elif form == "latex":
        print(*_latex_lines(table, notes(rows)), sep="\n")
    elif form == "json":
        print(to_json([as_record(row) for row in rows], indent=2))
    else:
        print_rows(COLUMNS, lines, form)
    return notes(rows) if form in ("csv", "json") else []


def cell_text(row: Row, label: str, form: str = "text") -> str:
    """For example, "matters (+0.75)", with a * if the cell has a note. CSV has the verdict alone."""
    if (cell := row.loop.cells.get(label)) is None:
        return ""
    if form == "csv":
        return cell.verdict
    text = with_effect(cell.source) if cell.source else cell.verdict
    return f"{text}*" if _note_on(row, label) else text


def as_record(row: Row) -> dict[str, Any]:
    record: dict[str, Any] = dict.fromkeys(COLUMNS) | {"run": row.run, "level": row.loop.summary.level}
    for label, cell in row.loop.cells.items():
        arm = cell.source if cell.source and cell.source.has_result else None
        record[label] = {
            "verdict": cell.verdict,
            "effect": arm and arm.effect,
            "interval": arm and list(arm.interval),
            "arms": [arm.arm for arm in cell.arms],
        }
    conditions = {heading: condition.name for heading, condition in row.conditions.items()}
    return record | conditions | {"next_level": row.loop.summary.next_level, "notes": list(_notes_on(row))}


def notes(rows: Sequence[Row]) -> list[str]:
    """Say what each starred cell rests on, and where the runs are not alike."""
    lines = [f"{row.run}: {' '.join(own)}" for row in rows if (own := list(_notes_on(row)))]
    if all(row.conditions["backbone"] == rows[0].conditions["backbone"] for row in rows):
        lines.append(f"Backbone: {rows[0].conditions['backbone'].name}.")
    return [*lines, *differences(rows)]


def _notes_on(row: Row) -> Iterator[str]:
    yield from filter(None, (_note_on(row, label) for label in row.loop.cells))
    arms = row.loop.summary.arms
    in_cells = {arm.arm for cell in row.loop.cells.values() for arm in cell.arms}
    for arm in arms:
        is_labelled = set(arm.cuts).intersection(LABELS) or any(arm.sites.values())
        if is_labelled and arm.arm not in in_cells:
            yield f"Cut together: {arm.arm} {with_effect(arm)}."
    if row.later:
        yield "This is the first of its judgings."
    if not all(arm.proved for arm in arms):
        yield "It was made by a version of HALO without the five proofs."


def _note_on(row: Row, label: str) -> str:
    """Return "" if the cell is simply the verdict of one arm that cut all of the channel or step."""
    cell = row.loop.cells[label]
    said = []
    for arm in cell.arms:
        limits = [limit for limit in (row.loop.why_not_whole(arm, label), caveat(arm)) if limit]
        if limits or len(cell.arms) > 1:
            said.append(", ".join([f"{arm.arm} {with_effect(arm)}", *limits]))
    for number, cells in row.later.items():
        if label in cells and cells[label].verdict != cell.verdict:
            said.append(f"{cells[label].verdict} in judging {number}")
    return f"For {label}: {'; '.join(said)}." if said else ""


def _latex_lines(table: Table, notes: list[str]) -> Iterator[str]:
    """A `tabular` that needs no package, and the notes."""
    header, *rows = (" & ".join(map(_latex, row)) + r" \\" for row in (table.header, *table.rows))
    yield rf"\begin{{tabular}}{{{'l' * len(table.header)}}}"
    yield from (r"\hline", header, r"\hline", *rows, r"\hline", r"\end{tabular}")
    yield from (rf"\par {_latex(note)}" for note in (table.legend, *notes))


def _latex(text: str) -> str:
    escaped = _TO_KEEP_APART.sub("{}", printable(text).translate(str.maketrans(_LATEX)))
    return _CHANNEL_IN_LATEX.sub(r"\1$\\to$\2", escaped)
