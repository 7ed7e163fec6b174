"""Find the cuts that a case does not spell out: those of `span:ID`, and those that `--pairs` adds."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from duckdb import DuckDBPyConnection

from halo_cli.base.errors import BadInput
from halo_cli.base.records import Arm, Audit
from halo_cli.case.model import BaseCase
from halo_cli.results.folder import RunFolder
from halo_cli.run.subjects import make_subject
from halo_cli.store.ids import UnknownSpan, find_crossing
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


def choose_joint_arms(arms: Sequence[Arm], audit: Audit, say: Callable[[str], None]) -> list[Arm]:
    """For each single cut that leaked through another site, add their joint cut and that site's own."""
    singles = [arm for arm in arms if len(arm.cuts) == 1]
    added: list[Arm] = []

    def add(like: Arm, *parts: Arm) -> None:
        cuts = tuple(cut for part in parts for cut in part.cuts)
        taken = [*arms, *added]
        if not any(set(arm.cuts) == set(cuts) and _judged_alike(arm, like) for arm in taken):
            name = "+".join(cuts)
            while any(arm.name == name for arm in taken):
                name += "'"
            added.append(replace(like, name=name, cuts=cuts, added=True, fallback=None))

    for arm in singles:
        found = audit.arms[arm.name]
        for site in sorted({leak.through for leak in found.leaks if leak.through} - set(found.sites)):
            other = _narrowest_cut_of(site, arm, singles, audit)
            if other is None:
                other = Arm(name=site, cuts=(site,))
                add(arm, other)
            add(arm, arm, other)
    names = ", ".join(arm.name for arm in added)
    say(f"--pairs adds {names}." if added else "--pairs finds no joint cut to add: no leak calls for one.")
    return added


def _narrowest_cut_of(site: str, leaking: Arm, singles: list[Arm], audit: Audit) -> Arm | None:
    """Find the arm that cuts the site with the fewest others, and none of the leaking arm's sites."""
    leaking_sites = set(audit.arms[leaking.name].sites)
    candidates = []
    for arm in singles:
        sites = audit.arms[arm.name].sites
        if site in sites and leaking_sites.isdisjoint(sites) and _judged_alike(arm, leaking):
            candidates.append(arm)
    return min(candidates, key=lambda arm: len(audit.arms[arm.name].sites), default=None)


def _judged_alike(one: Arm, other: Arm) -> bool:
    return (one.field, one.rubric) == (other.field, other.rubric)
