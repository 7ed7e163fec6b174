"""Turn each `span:ID` of a case's arms into a selector that holds for other inputs too."""

from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from duckdb import DuckDBPyConnection

from halo_cli.base.errors import BadInput
from halo_cli.case.model import BaseCase
from halo_cli.results.folder import RunFolder
from halo_cli.run.subjects import make_subject
from halo_cli.store.crossings import UnknownSpan, find_crossing
from halo_cli.store.query import connect
from halo_cli.subjects.base.subject import RunContext
from halo_plugin.language.suggest import suggest

AnyCase = TypeVar("AnyCase", bound=BaseCase)


def resolve_spans(case: AnyCase, context: RunContext) -> AnyCase:
    """Return the case with selectors in place of span ids. The arms keep their names."""
    spans = dict.fromkeys(cut for arm in case.arms for cut in arm.cuts if cut.startswith("span:"))
    if not spans:
        return case
    subject, resolved = make_subject(case, context), {}
    with connect(context.traces, "all") as db:
        for span in spans:
            crossing = _find_crossing(db, span, context.runs / case.name)
            selector = subject.selector_for(crossing)
            if selector is None:
                site = crossing.partition("#")[0]
                advice = suggest(site, subject.site_names())
                raise BadInput(f'{span} crossed the site "{site}", which this case lacks. {advice}')
            resolved[span] = selector
    arms = [
        replace(arm, cuts=tuple(dict.fromkeys(resolved.get(cut, cut) for cut in arm.cuts)))
        for arm in case.arms
    ]
    return replace(case, arms=tuple(arms), spans=resolved)


def _find_crossing(db: DuckDBPyConnection, span: str, earlier_runs: Path) -> str:
    """Look the span up in the store, or else in the manifests of earlier runs."""
    try:
        found = find_crossing(db, span.removeprefix("span:"))
    except UnknownSpan:
        for manifest in sorted(earlier_runs.glob("*/manifest.json"), reverse=True):
            recorded = (RunFolder(manifest.parent).read(manifest.name) or {}).get("spans", {})
            if span in recorded:
                return str(recorded[span])
        raise
    # The occurrences of one trial line up with another's. Those of a daily session do not.
    return f"{found.site}#{found.occurrence}" if found.in_trial and found.occurrence else found.site
