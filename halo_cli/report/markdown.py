"""summary.md, written to be posted as a comment on a pull request."""

import re

from halo_cli.base.wording import printable
from halo_cli.report import ordering, sentences
from halo_cli.report.tables import Table, cost_table, tables
from halo_cli.results.model import Summary

_MARKUP = re.compile(
    r"""[\\`*\[\]|~$&] | <(?![\s\d])
    | (?<![^\W_])_ | _(?![^\W_])  # An underscore inside a word is no emphasis.
    | \A[>#=] | \A[-+](?!\d) | (?<=\s)\#(?=\#*\s*\Z)
    """,
    re.VERBOSE,
)
_LIST_NUMBER = re.compile(r"\A(\d+)([.)])(?=\s|\Z)")
# GitHub finds mentions, issue numbers, emoji and bare links after it has undone escapes, but not in code.
_GITHUB_LINK = re.compile(r"([^\s`|]*(?:@\w|#\d|://|www\.|:[\w+-]+:)(?:[^\s`|]*[^\s`|.,;:)])?)")


def render(summary: Summary) -> str:
    verdicts, changes, *published = tables(summary)
    findings = [each.finding for each in ordering.grouped_findings(summary)]
    costs = cost_table(summary)
    blocks = [
        f"## HALO: {escape(sentences.title(summary))}",
        escape(sentences.design(summary)),
        *map(escape, summary.notes),
        *table_blocks(verdicts),
        "\n".join(f"- **{escape(claim)}** {escape(grounds)}" for claim, grounds in findings),
        *(f"> **Warning:** {escape(warning)}" for warning in summary.warnings),
        *(["### Beside the published tallies", *table_blocks(published[0])] if published else []),
        *(["### Costs", *table_blocks(costs)] if costs else []),
        "### Outputs",
        *table_blocks(changes),
        " ".join(map(escape, sentences.background(summary))),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def escape(text: str) -> str:
    """Escape text so that GitHub shows it as it is, on one line, and makes no mention or link of it."""
    pieces = _GITHUB_LINK.split(printable(text).strip())
    escaped = (f"`{piece}`" if at % 2 else _MARKUP.sub(r"\\\g<0>", piece) for at, piece in enumerate(pieces))
    return _LIST_NUMBER.sub(r"\1\\\2", "".join(escaped))


def table_blocks(table: Table) -> list[str]:
    rule = [":--" if at < table.text_columns else "--:" for at in range(len(table.header))]
    rows = [map(escape, table.header), rule, *(map(escape, row) for row in table.rows)]
    return ["\n".join(f"| {' | '.join(row)} |" for row in rows), escape(table.legend)]
