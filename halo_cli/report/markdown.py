"""summary.md, written to be posted as a comment on a pull request."""

import re
from collections.abc import Iterable

from halo_cli.base.wording import printable
from halo_cli.report import ordering, sentences
from halo_cli.report.findings import Finding
from halo_cli.report.tables import Table, cost_table, tables
from halo_cli.report.trim import trim_findings, trim_table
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
    blocks = [f"## HALO: {escape(sentences.title(summary))}"]
    if summary.trim:
        blocks += [_list(trim_findings(summary)), *table_blocks(trim_table(summary, summary.trim))]
        blocks += ["### The closing comparison"] if summary.arms else _warnings(summary)
    if summary.arms:
        blocks += _comparison(summary)
    return "\n\n".join(filter(None, blocks)) + "\n"


def _comparison(summary: Summary) -> list[str]:
    verdicts, changes, *published = tables(summary)
    costs = cost_table(summary)
    return [
        escape(sentences.design(summary)),
        *map(escape, summary.notes),
        *table_blocks(verdicts),
        _list(ordering.grouped_findings(summary)),
        *_warnings(summary),
        *(["### Beside the published tallies", *table_blocks(published[0])] if published else []),
        *(["### Costs", *table_blocks(costs)] if costs else []),
        "### Outputs",
        *table_blocks(changes),
        " ".join(map(escape, sentences.background(summary))),
    ]


def _list(findings: Iterable[Finding]) -> str:
    return "\n".join(f"- **{escape(claim)}** {escape(grounds)}" for claim, grounds in findings)


def _warnings(summary: Summary) -> list[str]:
    return [f"> **Warning:** {escape(warning)}" for warning in summary.warnings]


def escape(text: str) -> str:
    """Escape text so that GitHub shows it as it is, on one line, and makes no mention or link of it."""
    pieces = _GITHUB_LINK.split(printable(text).strip())
    escaped = (f"`{piece}`" if at % 2 else _MARKUP.sub(r"\\\g<0>", piece) for at, piece in enumerate(pieces))
    return _LIST_NUMBER.sub(r"\1\\\2", "".join(escaped))


def table_blocks(table: Table) -> list[str]:
    rule = [":--" if at < table.text_columns else "--:" for at in range(len(table.header))]
    rows = [map(escape, table.header), rule, *(map(escape, row) for row in table.rows)]
    return ["\n".join(f"| {' | '.join(row)} |" for row in rows), escape(table.legend)]
