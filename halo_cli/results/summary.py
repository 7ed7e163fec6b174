"""Make a run's summary from its outcomes, its audit and its judged pairs."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from halo_cli.backbone.meter import Usage
from halo_cli.base.records import Arm, ArmAudit, Evidence, Outcome, Trial
from halo_cli.case.arms import names_arm
from halo_cli.case.model import Published, Tally
from halo_cli.case.scripts import ends_in_job
from halo_cli.case.units import Units
from halo_cli.judge.judged import CHECKS_ALONE, Judged, scored_pairs
from halo_cli.judge.needed import find_breakage, never_passed
from halo_cli.judge.pairs import Pair
from halo_cli.judge.stage import choose_test, items_by_arm, units_in
from halo_cli.judge.two_paths import interactions
from halo_cli.judge.verdicts import (
    ABOUT_THE_TEXT,
    Assessment,
    Scored,
    assess,
    blind_spot,
    confound,
    items_needed,
    other_cause,
    was_not_cut,
)
from halo_cli.results import model
from halo_cli.results.cells import cuts_only_reads
from halo_cli.results.checked import breakage_fields, original_result, pass_rates
from halo_cli.results.expectations import Expected, with_expectations
from halo_cli.results.manifest import FORMAT
from halo_cli.results.replay_summary import add_replay
from halo_cli.results.warnings import run_warnings
from halo_plugin.language.span_names import UNRECORDED_READS, UNRECORDED_TOOL_CALLS
from halo_plugin.language.vocabulary import CONTROL, ORIGINAL


def make_summary(
    evidence: Evidence,
    judged: Judged,
    *,
    case_name: str,
    name: str,
    band: float,
    usage: Mapping[str, Usage],
    warnings: Sequence[str],
    notes: Sequence[str],
    replayed: bool = False,
    stopped_early: model.StoppedEarly | None = None,
    published: Published | None = None,
    expected: Expected | None = None,
) -> model.Summary:
    """Make the finished summary. `replayed` says that the items are recorded turns.

    Only `usage` depends on what was cached, and nothing depends on the order in which the work was done.
    """
    arms, outcomes, audit = evidence.arms, evidence.outcomes, evidence.audit
    audits = _audits(evidence)
    assessed, control = assess_run(evidence, judged, band)
    items_run = items_by_arm(evidence)
    original, breakage = original_result(evidence), find_breakage(evidence)
    results = []
    for arm in arms:
        result = _judged_arm(arm.name, assessed[arm.name], judged, evidence)
        # The audit's fields keep their names in the summary.
        found = audits[arm.name]
        fields: dict[str, Any] = dict(result) | vars(found)
        fields["sites"] = {site: audit.site_labels.get(site, ()) for site in sorted(found.sites)}
        fields["leaks"] = sorted(found.leaks, key=lambda leak: (-leak.trials, leak.site, leak.through or ""))
        if arm.needs and result.doubt != "scripts":
            # A doubt about an arm's own scripts is only about their ties.
            fields["gaps"] = tuple(gap for gap in found.gaps if gap.doubt != "scripts")
        fields["items_needed"] = None
        if evidence.units_used is None:
            fields["items_needed"] = items_needed(assessed[arm.name], arms=len(arms), band=band)
        if arm.needs or found.foreign_items or evidence.units_used is not None:
            fields["items_run"] = len(items_run[arm.name])
        if original:
            fields |= breakage_fields(evidence, breakage[arm.name], result.verdict)
        fields["won_by_length"] = arm.name in judged.won_by_length
        fields |= {"cuts": arm.cuts, "field": arm.field, "fallback": arm.fallback, "added": arm.added}
        results.append(model.ArmResult(**fields))
    _test_again_in_jobs(results, evidence, judged, band)
    backbones = {answered for outcome in outcomes.values() for answered in outcome.models}
    summary = model.Summary(
        format=FORMAT,
        case=case_name,
        name=name,
        items=len(evidence.items),
        samples=evidence.samples,
        band=band,
        arms=results,
        control=_judged_arm(CONTROL, control, judged, evidence),
        interactions=interactions(arms, assessed, audits, choose_test(evidence)),
        original=original,
        wiring=_describe_wiring(evidence),
        trials=_count_trials(evidence),
        backbone=model.BackboneSummary(models=sorted(backbones)),
        judge=_describe_judge(evidence, judged),
        notes=list(notes),
        remains=list(audit.remains),
        usage=dict(sorted(usage.items())),
        warnings=[],
        stopped_early=stopped_early,
        units=_count_units(units_in(evidence)),
    )
    summary.warnings = list(dict.fromkeys([*warnings, *run_warnings(summary)]))
    if replayed:
        add_replay(summary, evidence.items, outcomes)
    if published:
        summary.published = compare_with_published(summary.arms, published)
    return with_expectations(summary, expected or {}).with_item_ids([item.id for item in evidence.items])


def _test_again_in_jobs(
    results: list[model.ArmResult], evidence: Evidence, judged: Judged, band: float
) -> None:
    """Find which of the reads of memory that matter also do so on just the items that end in a job."""
    jobs = {item.id for item in evidence.items if ends_in_job(item)}
    pairs = {trial: pair for trial, pair in judged.pairs.items() if trial.item in jobs}
    with_jobs = {trial.arm for trial in pairs}
    tested = {arm.arm: arm for arm in results if arm.verdict == "matters" and cuts_only_reads(arm)}
    if arms := [arm for arm in evidence.arms if arm.name in tested and arm.name in with_jobs]:
        in_jobs = replace(judged, pairs=pairs, won_by_length=frozenset())
        assessed, _ = assess_run(replace(evidence, arms=arms), in_jobs, band)
        for name, assessment in assessed.items():
            tested[name].matters_in_jobs = assessment.verdict == "matters"


def _audits(evidence: Evidence) -> dict[str, ArmAudit]:
    return {arm.name: evidence.audit.arms.get(arm.name, ArmAudit()) for arm in evidence.arms}


def assess_run(evidence: Evidence, judged: Judged, band: float) -> tuple[dict[str, Assessment], Assessment]:
    """Assess the cut arms, and control."""
    arms, audits, test = evidence.arms, _audits(evidence), choose_test(evidence)
    has_judge = judged.kind != CHECKS_ALONE
    if _ignores_output(evidence, judged):
        audits = {name: _without_gaps_about_text(audit) for name, audit in audits.items()}
    scored = scored_pairs(judged.pairs, judged.verdicts, units_in(evidence).of_item)
    breakage, always_failed = find_breakage(evidence), never_passed(evidence)
    blind_spots = {arm: blind_spot(audits[arm], scored[arm], has_judge=has_judge) for arm in audits}
    for name, found in breakage.items():
        if found.unsettled or found.untested:
            blind_spots[name] = blind_spots[name] or ("unsettled" if found.unsettled else "untested")
    # Control is assessed alone, so that it does not raise the bar for the cut arms.
    control = assess({CONTROL: scored[CONTROL]}, band=band, judge_works=judged.works)[CONTROL]
    confounds = {
        arm.name: confound(arm, audits[arm.name], scored[arm.name], control, evidence.samples) for arm in arms
    }
    for name in judged.won_by_length:
        confounds[name] = confounds[name] or "won_by_length"
    assessed = assess(
        {
            arm.name: _with_circumstances(arm, scored[arm.name], judged, evidence, always_failed)
            for arm in arms
        },
        band=band,
        not_cut=frozenset(arm for arm in audits if was_not_cut(audits[arm])),
        no_past=frozenset(arm for arm in audits if audits[arm].no_past),
        other_causes={arm: other_cause(audits[arm]) for arm in audits},
        blind_spots=blind_spots,
        needed=frozenset(name for name, found in breakage.items() if found.broken),
        confounds=confounds,
        judge_works=judged.works,
        test=test,
    )
    return assessed, control


def _ignores_output(evidence: Evidence, judged: Judged) -> bool:
    return judged.kind == CHECKS_ALONE and not evidence.checks_read_output


def _without_gaps_about_text(audit: ArmAudit) -> ArmAudit:
    return replace(audit, gaps=tuple(gap for gap in audit.gaps if gap.doubt not in ABOUT_THE_TEXT))


def compare_with_published(
    arms: Sequence[model.ArmResult], published: Published
) -> model.PublishedComparison | None:
    """Compare each arm that has a published tally. The result is None if no arm has one."""
    rows = [
        model.PublishedArm(arm=arm.arm, pairs=tally, direction=_direction(tally, arm))
        for arm in arms
        for key, tally in published.tallies.items()
        if names_arm(key, arm.arm, arm.cuts)
    ]
    return model.PublishedComparison(credit=published.credit, arms=rows) if rows else None


def _direction(tally: Tally, arm: model.ArmResult) -> model.Direction:
    """Say whether the same side won more pairs in both. An even tally has no direction."""
    if not arm.has_result:
        return "no_result"
    published_lead = tally.original - tally.cut
    run_lead = arm.pairs.original - arm.pairs.cut
    if published_lead == 0:
        return "both_even" if run_lead == 0 else "published_even"
    if run_lead == 0:
        return "run_even"
    return "agrees" if published_lead * run_lead > 0 else "opposite"


def _count_units(units: Units) -> model.UnitCounts | None:
    if len(units) == len(units.of_item):
        return None
    return model.UnitCounts(count=len(units), joined_by=units.joined_by)


def _with_circumstances(
    arm: Arm, scored: Sequence[Scored], judged: Judged, evidence: Evidence, always_failed: set[str]
) -> list[Scored]:
    """Add to each of the arm's pairs what a recording lacked, and what the audit found on its item."""
    audit = evidence.audit.arms.get(arm.name, ArmAudit())
    idle = evidence.ids_at([*audit.idle_items, *audit.unrelated_items])
    fell_back = set() if arm.fallback == "intended" else evidence.ids_at(audit.fallback_items)
    trials = [trial for trial in judged.pairs if trial.arm == arm.name]
    return [
        pair._replace(
            unrecorded=_unrecorded(trial, evidence.outcomes),
            idle=trial.item in idle,
            fell_back=trial.item in fell_back,
            never_passes=trial.item in always_failed,
        )
        for trial, pair in zip(trials, scored, strict=True)
    ]


def _unrecorded(trial: Trial, outcomes: Mapping[Trial, Outcome]) -> tuple[int, int]:
    """Count the reads and tool calls that a recording lacked, in the trial's original and in the trial."""

    def calls(side: Trial) -> int:
        metrics = outcomes[side].metrics if side in outcomes else {}
        return int(metrics.get(UNRECORDED_READS, 0) + metrics.get(UNRECORDED_TOOL_CALLS, 0))

    return calls(trial.original), calls(trial)


def _judged_arm(arm: str, assessed: Assessment, judged: Judged, evidence: Evidence) -> model.JudgedArm:
    outcomes = evidence.outcomes
    trials = [trial for trial in judged.pairs if trial.arm == arm]
    verdict_of = {trial: judged.verdicts[trial] for trial in trials if trial in judged.verdicts}
    verdicts = verdict_of.values()
    pairs = [pair for trial in trials if isinstance(pair := judged.pairs[trial], Pair)]
    won = Counter[str](verdict.result for verdict in verdicts)
    original_wins, cut_wins = assessed.distinct_wins
    scored_items = {trial.item for trial, verdict in verdict_of.items() if verdict.result != "failed"}
    counted = {
        "arm": arm,
        "items_scored": len(scored_items) if assessed.scores else 0,
        "pairs": {result: won[result] for result in model.PairCounts.model_fields},
        "pairs_not_judged": len(trials) - len(verdicts),
        "pairs_unrecorded": sum(any(_unrecorded(trial, outcomes)) for trial in trials),
        "distinct_wins": model.Wins(original=original_wins, cut=cut_wins),
        "failures": _tally(verdict.failure for verdict in verdicts if verdict.failure),
        "metrics": metric_changes(trials, outcomes),
        **dict(pass_rates(evidence, arm)),
    }
    # The verdict, the effect and the other statistics keep the names that they have in the assessment.
    return model.JudgedArm.model_validate(vars(assessed) | counted | output_changes(pairs))


def _count_trials(evidence: Evidence) -> model.TrialCounts:
    outcomes, audit = evidence.outcomes, evidence.audit
    failures = [outcome for outcome in outcomes.values() if outcome.status != "ok"]
    arms = sorted({outcome.arm for outcome in failures})
    failed = {arm: _tally(outcome.status for outcome in failures if outcome.arm == arm) for arm in arms}
    return model.TrialCounts(
        total=len(outcomes),
        failed=failed,
        without_calls=audit.trials_without_calls,
        fresh=len(evidence.fresh),
    )


def _describe_wiring(evidence: Evidence) -> model.Wiring:
    originals = [outcome for outcome in evidence.outcomes.values() if outcome.arm == ORIGINAL]
    compared = [outcome.recalled for outcome in originals if outcome.recalled is not None]
    ways = Counter(way for recalled in compared for way in recalled)
    usual_ways = sorted(way for way, trials in ways.items() if trials * 5 > len(compared))
    return model.Wiring(
        sites={site: list(labels) for site, labels in sorted(evidence.audit.site_labels.items())},
        placebos=sorted({site for outcome in originals for site in outcome.values}),
        recalled_through=usual_ways if compared else None,
        histories=list(evidence.audit.histories),
    )


def _describe_judge(evidence: Evidence, judged: Judged) -> model.JudgeSummary:
    both_orders = flips = 0
    for verdict in judged.verdicts.values():
        if len(verdict.orders) > 1 and verdict.result != "failed":
            both_orders += 1
            flips += len({order.result for order in verdict.orders}) > 1
    return model.JudgeSummary(
        kind=judged.kind,
        models=list(judged.models),
        works=judged.works,
        pairs_in_both_orders=both_orders,
        order_flips=flips,
        fault=judged.fault,
        ignores_output=_ignores_output(evidence, judged),
        questions_clipped=judged.questions_clipped,
    )


def _tally(words: Iterable[str]) -> dict[str, int]:
    return dict(sorted(Counter(words).items()))


def output_changes(pairs: Sequence[Pair]) -> dict[str, Any]:
    """Count the pairs whose outputs differ, and compare the outputs' lengths in characters."""
    lengths = [(pair.item, len(pair.original), len(pair.cut)) for pair in pairs]
    return {
        "outputs": {"compared": len(pairs), "changed": sum(pair.original != pair.cut for pair in pairs)},
        "length": _paired_means(lengths) if lengths else None,
    }


def metric_changes(trials: Sequence[Trial], outcomes: Mapping[Trial, Outcome]) -> dict[str, dict[str, float]]:
    """Compare each metric over the pairs in which both trials reported it."""
    values = defaultdict(list)
    for trial in trials:
        original, cut = outcomes.get(trial.original), outcomes.get(trial)
        if original and cut and not (original.failure or cut.failure):
            for name in original.metrics.keys() & cut.metrics.keys():
                if math.isfinite(cut.metrics[name] - original.metrics[name]):
                    values[name].append((trial.item, original.metrics[name], cut.metrics[name]))
    return {name: _paired_means(values[name]) for name in sorted(values)}


def _paired_means(values: Sequence[tuple[str, float, float]]) -> dict[str, float]:
    """Average each item's pairs, then the items. The difference is the arm's mean minus the original's."""
    originals, cuts = defaultdict(list), defaultdict(list)
    for item, original, cut in values:
        originals[item].append(original)
        cuts[item].append(cut)
    original = _mean([_mean(samples) for samples in originals.values()])
    cut = _mean([_mean(samples) for samples in cuts.values()])
    return {"original": original, "cut": cut, "difference": cut - original, "pairs": len(values)}


def _mean(values: Sequence[float]) -> float:
    try:
        return math.fsum(values) / len(values)
    except OverflowError:
        return sum(value / len(values) for value in values)
