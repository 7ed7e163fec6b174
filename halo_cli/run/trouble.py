"""What went wrong in trials, for the terminal only: unlike a summary, it may quote the user's text."""

import re
import textwrap
from collections.abc import Container, Iterator, Mapping
from pathlib import Path

from halo_cli.base.records import Audit, Outcome, Trial
from halo_cli.case.model import BaseCase

_SHOWN_LINES = 14
_SHOWN_COLUMNS = 400


def describe_failure(case: BaseCase, outcome: Outcome) -> str:
    error = outcome.error or ""
    heading = f"A trial failed ({outcome.status}): item {outcome.item}, arm {outcome.arm}."
    return "\n".join([heading, textwrap.indent(_shortened(error), "  "), *_hint(case, error)])


def describe_trouble(
    case: BaseCase, outcomes: Mapping[Trial, Outcome], audit: Audit, outputs: Path
) -> Iterator[str]:
    """Where the errors are, and why a site that was called found no value."""
    if failed := sum(outcome.status != "ok" for outcome in outcomes.values()):
        yield f"{failed} of {len(outcomes)} trials failed. Their errors are in {outputs}."
    misses = {site: why for trial in sorted(outcomes) for site, why in outcomes[trial].misses.items()}
    yield from describe_misses(case, misses, audit.site_labels)


def describe_misses(case: BaseCase, misses: Mapping[str, str], crossed: Container[str]) -> Iterator[str]:
    for site, why in misses.items():
        if site not in crossed:
            yield f'{case.where("sites", site, "value")}: site "{site}" was called, but had no {why}'


def _shortened(error: str) -> str:
    lines = [line[:_SHOWN_COLUMNS] for line in error.strip().splitlines()]
    return "\n".join(lines if len(lines) <= _SHOWN_LINES else [*lines[:2], "...", *lines[3 - _SHOWN_LINES :]])


def _hint(case: BaseCase, error: str) -> Iterator[str]:
    lost = re.search(r"No such file or directory: '([^']+)'$", error)
    if lost and (case.folder / lost[1]).exists():
        yield f"Trials start in an empty folder. To give each a copy of {lost[1]}, list it under `state:`."
