"""Turn each `span:ID` of a case's arms into a selector that holds for other inputs too."""

from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from duckdb import DuckDBPyConnection

from halo_cli.base.errors import BadInput
from halo_cli.case.model import Case
from halo_cli.results.folder import RunFolder
from halo_cli.store.crossings import UnknownSpan, find_crossing
from halo_cli.store.query import connect
from halo_cli.subjects.boundary.model import BoundaryCase
from halo_plugin.language.sites import BUILT_IN_PREFIXES
from halo_plugin.language.suggest import suggest

AnyCase = TypeVar("AnyCase", bound=Case | BoundaryCase)


def resolve_spans(case: AnyCase, traces: Path, runs: Path) -> AnyCase:
    """The arms keep their names."""
    spans = dict.fromkeys(cut for arm in case.arms for cut in arm.cuts if cut.startswith("span:"))
    if not spans:
        return case
    with connect(traces, "all") as db:
        resolved = {span: _resolve(db, span, runs / case.name) for span in spans}
    built_in: tuple[str, ...] = ()
    if isinstance(case, BoundaryCase):
        known = list(case.settings.controls)
        # A control is off for a whole trial, so it has no occurrences.
        resolved = {span: selector.partition("#")[0] for span, selector in resolved.items()}
    else:
        known, built_in = [*case.settings.sites, *case.in_code_sites], BUILT_IN_PREFIXES
    for span, selector in resolved.items():
        site = selector.partition("#")[0]
        if site not in known and not site.startswith(built_in):
            raise BadInput(f'{span} crossed the site "{site}", which this case lacks. {suggest(site, known)}')
    arms = [
        replace(arm, cuts=tuple(dict.fromkeys(resolved.get(cut, cut) for cut in arm.cuts)))
        for arm in case.arms
    ]
    return replace(case, arms=tuple(arms), spans=resolved)


def _resolve(db: DuckDBPyConnection, span: str, earlier_runs: Path) -> str:
    """A trial's crossings line up with another trial's. Those of a daily session do not."""
    try:
        found = find_crossing(db, span.removeprefix("span:"))
    except UnknownSpan:
        for manifest in sorted(earlier_runs.glob("*/manifest.json"), reverse=True):
            recorded = (RunFolder(manifest.parent).read(manifest.name) or {}).get("spans", {})
            if span in recorded:
                return str(recorded[span])
        raise
    return f"{found.site}#{found.occurrence}" if found.in_trial and found.occurrence else found.site
