"""Find the cuts that a case does not spell out: those of `parts:` and `span:ID`, and joint cuts."""

import contextlib
import math
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar, cast

from duckdb import DuckDBPyConnection

from halo_cli.base.errors import BadInput, Stopped
from halo_cli.base.records import Arm, Audit, TrialRequest
from halo_cli.case.arms import are_judged_alike
from halo_cli.case.kinds.calls import REQUEST
from halo_cli.case.model import BaseCase, Case
from halo_cli.case.needs import items_for
from halo_cli.case.units import units_of
from halo_cli.judge.power import fewest_items
from halo_cli.proofs.whole_part import is_frequent
from halo_cli.results.folder import RunFolder
from halo_cli.run.subjects import make_code_subject, make_subject
from halo_cli.store.ids import UnknownSpan, find_crossing
from halo_cli.store.query import connect
from halo_cli.subjects.base.subject import RunContext
from halo_cli.subjects.base.trouble import describe_failure
from halo_cli.subjects.code.environment import needs_built_in_sites
from halo_cli.subjects.code.subject import CodeSubject
from halo_cli.subjects.prompts.expanding import with_an_arm_for_each_part, with_file_parts, with_tool_parts
from halo_cli.subjects.prompts.offers import offered_tools
from halo_plugin.language.suggest import suggest
from halo_plugin.language.vocabulary import ORIGINAL, TEST
from halo_plugin.spans.segments import SegmentWriter

AnyCase = TypeVar("AnyCase", bound=BaseCase)
_ITEMS_FOR_TOOLS = 3


def resolve_cuts(case: AnyCase, context: RunContext) -> AnyCase:
    """Return the case with a site for each of its `parts:`, and a selector for each span id."""
    if isinstance(case, Case):
        case = cast(AnyCase, _resolve_parts(case, context))
    return _resolve_spans(case, context)


def _resolve_parts(case: Case, context: RunContext) -> Case:
    case = with_file_parts(case)
    if any(entry.offers for entry in case.settings.parts):
        case = with_tool_parts(case, _offered_tools(case, context))
    return with_an_arm_for_each_part(case)


def _offered_tools(case: Case, context: RunContext) -> Iterator[str]:
    """List the tools of all recorded calls, or else those that a few trials on placeholders offer."""
    if case.kind == "calls":
        yield from (tool for item in case.items for tool in offered_tools(item.fields[REQUEST]))
        return
    items = case.items[:: math.ceil(len(case.items) / _ITEMS_FOR_TOOLS)]
    subject = make_code_subject(case, replace(context, say=lambda text: None))
    assert isinstance(subject, CodeSubject)
    with subject.trying(placeholders=True) as attempt:
        for item in items:
            result, calls = attempt(TrialRequest(arm=Arm(name=ORIGINAL), item=item, sample=1))
            if result.outcome.failure and not calls:
                raise Stopped(f"HALO could not list the tools. {describe_failure(case, result.outcome)}")
            yield from (tool for call in calls for tool in offered_tools(call.request))


def _resolve_spans(case: AnyCase, context: RunContext) -> AnyCase:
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


def with_rehearsed_joint_arms(case: AnyCase, context: RunContext) -> AnyCase:
    """Add the joint arms that trials on placeholder replies call for. No model is called."""
    if not isinstance(case, Case) or len(case.items) == 1 or not _may_have_two_paths(case):
        return case
    singles = [arm for arm in case.arms if len(arm.cuts) == 1]
    requests = []
    for arm in singles:
        requests += [TrialRequest(arm=arm, item=item, sample=1) for item in items_for(arm, case.items)[:2]]
    rehearsed = [request.item for request in requests]
    sample = replace(case, items=tuple(item for item in case.items if item in rehearsed) or case.items[:1])
    with tempfile.TemporaryDirectory() as traces:
        subject = make_code_subject(sample, replace(context, traces=Path(traces), say=lambda text: None))
        results = subject.rehearse(requests)
        with contextlib.closing(SegmentWriter(Path(traces) / TEST)) as writer:
            writer.append([span for result in results for span in result.spans])
        audit = subject.audit({result.outcome.trial: result.outcome for result in results})
    # These run side by side with the others, like the case's own arms.
    joint = [replace(arm, added=False) for arm in choose_joint_arms(case.arms, audit, every_leak=False)]
    return replace(case, arms=(*case.arms, *joint)) if has_room_for(joint, case) else case


def has_room_for(joint: Sequence[Arm], case: BaseCase) -> bool:
    """Each arm raises the bar for all. Unasked, none is added that would put a finding out of reach."""
    units = min(len(units_of(items_for(arm, case.items), case.settings.group)) for arm in case.arms)
    costs_the_findings = fewest_items(len(case.arms)) <= units < fewest_items(len(case.arms) + len(joint))
    return len(case.items) > 1 and not costs_the_findings


def _may_have_two_paths(case: Case) -> bool:
    return len(case.settings.sites) + len(case.in_code_sites) > 1 or needs_built_in_sites(case)


def choose_joint_arms(arms: Sequence[Arm], audit: Audit, *, every_leak: bool) -> list[Arm]:
    """For each single cut that leaked through other sites, return their joint cut and each site's own.

    Only a leak that could hide an effect counts. With `every_leak`, all do, and each gets a pair of its own.
    """
    singles = [arm for arm in arms if len(arm.cuts) == 1]
    added: list[Arm] = []

    def exists(like: Arm, cuts: Sequence[str]) -> bool:
        return any(set(arm.cuts) == set(cuts) and are_judged_alike(arm, like) for arm in (*arms, *added))

    def add(like: Arm, *parts: Arm) -> None:
        cuts = tuple(dict.fromkeys(cut for part in parts for cut in part.cuts))
        if not exists(like, cuts):
            name = "+".join(cuts)
            while any(arm.name == name for arm in (*arms, *added)):
                name += "'"
            added.append(replace(like, name=name, cuts=cuts, added=True, fallback=None))

    for arm in singles:
        found = audit.arms[arm.name]
        # On built-in scripts that mostly do not need its part, an arm has no ties that a leak could explain.
        is_mostly_unrelated = len(found.unrelated_items) * 2 > (found.items_cut or 0) + len(found.idle_items)
        if arm.added or (is_mostly_unrelated and not every_leak):
            continue
        leaks = [leak for leak in found.leaks if every_leak or is_frequent(leak, found)]
        others = []
        for site in sorted({leak.through for leak in leaks if leak.through} - set(found.sites)):
            other = _narrowest_cut_of(site, arm, singles, audit)
            if other is None:
                other = Arm(name=site, cuts=(site,))
                add(arm, other)
            others.append(other)
        if every_leak:
            for other in others:
                add(arm, arm, other)
        elif not all(exists(arm, (*arm.cuts, *other.cuts)) for other in others):
            # Of three paths, any two would leak through the third.
            add(arm, arm, *others)
    return added


def _narrowest_cut_of(site: str, leaking: Arm, singles: list[Arm], audit: Audit) -> Arm | None:
    """Find the arm that cuts the site with the fewest others, and none of the leaking arm's sites."""
    leaking_sites = set(audit.arms[leaking.name].sites)
    candidates = []
    for arm in singles:
        sites = audit.arms[arm.name].sites
        if site in sites and leaking_sites.isdisjoint(sites) and are_judged_alike(arm, leaking):
            candidates.append(arm)
    return min(candidates, key=lambda arm: len(audit.arms[arm.name].sites), default=None)
