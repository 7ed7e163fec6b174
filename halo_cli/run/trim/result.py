"""Make the `trim` of a summary from the search, and the summary of a trim that compared nothing."""

from collections.abc import Collection, Mapping

from halo_cli.base.records import Audit, Evidence
from halo_cli.case.model import Case
from halo_cli.case.units import units_of
from halo_cli.judge.judged import CHECKS_ALONE, Judged
from halo_cli.judge.stage import make_pairs
from halo_cli.results.model import Summary
from halo_cli.results.summary import make_summary
from halo_cli.results.trim import Ending, Reason, Replacement, Trim, TrimPart
from halo_cli.run.stages import Run
from halo_cli.run.trim.budget import Budget
from halo_cli.run.trim.search import Search


def describe_trim(
    case: Case,
    names: Collection[str],
    search: Search,
    *,
    reasons: Mapping[str, Reason],
    dropped: Collection[str],
    characters: Mapping[str, int],
    ending: Ending,
    budget: Budget,
    comparisons: int,
) -> Trim:
    places = {item.id: place for place, item in enumerate(case.items, 1)}
    units = units_of(case.items, case.settings.group).of_item
    common, parts, sole_units = search.common(), [], set()
    for name in names:
        part = TrimPart(name=name, reason=reasons.get(name, "undecided"), characters=characters.get(name, 0))
        if name in dropped:
            part.reason = "dropped"
        elif name in search.kept:
            items = search.needed_by[name]
            part.reason, part.is_common = "needed", name in common
            part.needed_by = sorted(places[item] for item in items)
            for item, others in search.stand_ins[name]:
                if search.kept.isdisjoint(others):
                    part.stand_ins.append(Replacement(item=places[item], parts=list(others)))
            if len(needing := {units[item] for item in items}) == 1:
                sole_units |= needing
        parts.append(part)
    return Trim(
        kept=[name for name in names if name not in dropped],
        dropped=[name for name in names if name in dropped],
        parts=parts,
        ending=ending,
        stopped_by=budget.stopped_by,
        trials=budget.trials,
        comparisons=comparisons,
        never_passed=sorted(places[item] for item in search.hopeless),
        units=len({unit for item, unit in units.items() if item not in search.hopeless}),
        sole_units=len(sole_units),
    )


def summary_without_comparison(case: Case, search: Run) -> Summary:
    """It has no arm, and a control that was not run."""
    settings = case.settings
    assert settings.judge
    evidence = Evidence(case.items, (), settings.samples, {}, Audit(arms={}), group=settings.group)
    judged = Judged(kind=CHECKS_ALONE, pairs=make_pairs(settings.judge, evidence), verdicts={}, models=())
    name = search.context.name
    summary = make_summary(
        evidence, judged, case_name=case.name, name=name, band=settings.band, usage={}, warnings=[], notes=[]
    )
    outcomes = search.outcomes.values()
    summary.backbone.models = sorted({model for outcome in outcomes for model in outcome.models})
    summary.warnings = sorted({warning for outcome in outcomes for warning in outcome.warnings})
    return summary
