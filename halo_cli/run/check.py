"""`halo case check`: one uncut trial, and what crossed each site in it."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from halo_cli.backbone.model import missing
from halo_cli.base.records import Outcome
from halo_cli.base.wording import count, excerpt, listed, printable
from halo_cli.case.model import Case
from halo_cli.run.trouble import describe_failure, describe_misses
from halo_cli.store.output import table_lines
from halo_cli.subjects.base.plan import first_trial
from halo_cli.subjects.base.subject import RunContext
from halo_cli.subjects.code.needs import check_needs
from halo_cli.subjects.code.subject import open_code_subject
from halo_plugin.language import vocabulary as v

_PLACEHOLDERS = "Placeholders answered in place of a model, so a real trial may cross other sites."


def check_case(case: Case, setup: RunContext) -> tuple[list[str], bool]:
    """Lines to print, and whether the trial finished."""
    check_needs(case, calls_models=False)
    for warning in case.warnings:
        setup.say(f"Warning: {warning}")
    backbone = case.settings.backbone
    lacking = missing(backbone) if backbone else "No backbone is named."
    with open_code_subject(case, setup, rehearse=bool(lacking)) as subject:
        finished = subject.runners[0].run(first_trial(case))
    outcome = finished.outcome
    crossed = defaultdict(list)
    for span in sorted(finished.spans, key=lambda span: span["start_ns"]):
        if site := span["attributes"].get(v.SITE):
            crossed[site].append(span["attributes"])
    rows = [(site, _label(found[0]), len(found), _sample(found)) for site, found in crossed.items()]
    lines = [
        f"{case.name}, item {outcome.item}: {count(len(finished.calls), 'model call')}.",
        *([f"{lacking} {_PLACEHOLDERS}"] if lacking else []),
        *(["", *table_lines(("site", "label", "crossings", "sample value"), rows)] if rows else []),
        "",
        *_never_fired(case, crossed, outcome),
        *(f"Warning: {warning}" for warning in outcome.warnings),
    ]
    ending = (
        f"Output: {excerpt(outcome.output or '')}"
        if outcome.status == "ok"
        else describe_failure(case, outcome)
    )
    return [printable(line) for line in [*lines, *ending.splitlines()]], outcome.status == "ok"


def _never_fired(case: Case, crossed: dict[str, list[dict[str, Any]]], outcome: Outcome) -> Iterator[str]:
    seen = {each.get(key) for found in crossed.values() for each in found for key in (v.CHANNEL, v.STEP)}
    seen |= {name for site in crossed for name in (site, site.partition("/")[0])}
    seen |= {f"{site}#{number}" for site in crossed for number in range(1, len(crossed[site]) + 1)}
    sites = dict.fromkeys([*case.settings.sites, *case.in_code_sites])
    if idle := [site for site in sites if site not in seen]:
        yield f"Never fired: {', '.join(idle)}."
    else:
        yield "Every site fired." if crossed else "No site fired."
    yield from describe_misses(case, outcome.misses, ())
    cuts = dict.fromkeys(cut for arm in case.arms for cut in arm.cuts)
    if idle := [cut for cut in cuts if cut not in seen and cut not in sites]:
        yield f"On this item, there is nothing to cut for {listed(idle)}."


def _label(attributes: dict[str, Any]) -> str:
    return " ".join(filter(None, (attributes.get(v.CHANNEL), attributes.get(v.STEP))))


def _sample(crossings: list[dict[str, Any]]) -> str:
    """The longest, since a site's first value is often still empty."""
    return excerpt(max((each.get(v.VALUE, "") for each in crossings), key=len))
