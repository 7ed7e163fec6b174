"""What went wrong in trials, for the terminal only: unlike a summary, it may quote the user's text."""

import re
import textwrap
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path

from halo_cli.case.model import BaseCase
from halo_cli.report.wording import failures
from halo_cli.run.records import Audit, Outcome, Trial

_SHOWN_LINES = 14
_SHOWN_COLUMNS = 400


def describe_trouble(
    case: BaseCase, outcomes: Mapping[Trial, Outcome], audit: Audit, outputs: Path
) -> Iterator[str]:
    """One example of each kind of failure, and why a site that was called found no value."""
    failed = defaultdict(list)
    misses: dict[str, str] = {}
    for _, outcome in sorted(outcomes.items()):
        misses |= outcome.misses
        if outcome.status != "ok":
            failed[outcome.status].append(outcome)
    for status, group in failed.items():
        first = group[0]
        yield f"Of {len(outcomes)} trials, {failures({status: len(group)})}. Item {first.item}, {first.arm}:"
        yield textwrap.indent(_shortened(first.error or ""), "  ")
        yield from _hint(case, first.error or "")
    if failed:
        yield f"Every error is kept in {outputs}."
    for site, why in misses.items():
        if site not in audit.site_labels:
            yield f'{case.where("sites", site, "value")}: site "{site}" was called, but had no {why}'


def _shortened(error: str) -> str:
    lines = [line[:_SHOWN_COLUMNS] for line in error.strip().splitlines()]
    return "\n".join(lines if len(lines) <= _SHOWN_LINES else [*lines[:2], "...", *lines[3 - _SHOWN_LINES :]])


def _hint(case: BaseCase, error: str) -> Iterator[str]:
    lost = re.search(r"No such file or directory: '([^']+)'$", error)
    if lost and (case.folder / lost[1]).exists():
        yield f"Trials start in an empty folder. To give each a copy of {lost[1]}, list it under `state:`."
