"""Describe what keeps trials from working. This may quote the user's text, so it enters no summary."""

import re
import shlex
import textwrap
from collections.abc import Container, Iterator, Mapping
from pathlib import Path

from halo_cli.base.errors import BadInput
from halo_cli.base.records import Audit, Outcome, Trial
from halo_cli.base.wording import REMEDIES
from halo_cli.case.model import BaseCase

_SHOWN_LINES = 14
_SHOWN_COLUMNS = 400


def refuse_if_lacking(case: BaseCase, lacking: list[str]) -> None:
    if lacking:
        listed = "\n".join(f"- {need}" for need in dict.fromkeys(lacking))
        raise BadInput(f"{shell_path(case.folder)} cannot run yet:\n{listed}")


def shell_path(path: Path) -> str:
    """Write the path as the user would type it in the current folder."""
    here = Path.cwd()
    return shlex.quote(str(path.relative_to(here) if path.is_relative_to(here) else path))


def describe_failure(case: BaseCase, outcome: Outcome) -> str:
    error = outcome.error or ""
    heading = f"A trial failed ({outcome.failure}): item {outcome.item}, arm {outcome.arm}."
    if outcome.failure in REMEDIES:
        heading += f" {REMEDIES[outcome.failure]}"
    return "\n".join([heading, textwrap.indent(_shortened(error), "  "), *_hint(case, error)]).rstrip()


def describe_trouble(
    case: BaseCase, outcomes: Mapping[Trial, Outcome], audit: Audit, outputs: Path
) -> Iterator[str]:
    """Say where the errors are, and why a site that was called found no value."""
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
    if len(lines) > _SHOWN_LINES:
        lines = [*lines[:2], "...", *lines[3 - _SHOWN_LINES :]]
    return "\n".join(lines)


def _hint(case: BaseCase, error: str) -> Iterator[str]:
    lost = re.search(r"No such file or directory: '([^']+)'$", error)
    if lost and (case.folder / lost[1]).exists():
        yield f"Trials start in an empty folder. To give each a copy of {lost[1]}, list it under `state:`."
