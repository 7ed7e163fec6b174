"""The closing comparison: an ordinary run of the trimmed agent, on trials that the search has not seen."""

from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, replace
from statistics import fmean

from halo_cli.audit.records import open_run
from halo_cli.base.records import ArmAudit, Audit, Evidence, Trial
from halo_cli.case.model import Case
from halo_cli.judge.judged import CHECKS_ALONE, Judged
from halo_cli.judge.needed import find_breakage, planned_and_fresh
from halo_cli.judge.pairs import Pair
from halo_cli.judge.stage import make_pairs
from halo_cli.judge.statistics import ALPHA, sign_test_p
from halo_cli.proofs.whole_part import is_frequent
from halo_cli.results.model import Summary
from halo_cli.results.summary import assess_run, make_summary
from halo_cli.results.trim import TRIMMED
from halo_cli.run.trim.parts import TrimParts
from halo_cli.run.trim.trials import Stage
from halo_cli.subjects.base.plan import plan_requests
from halo_plugin.language.vocabulary import ORIGINAL

# A file's cut is what the patch does. Other cuts can take too little or too much, which these doubts say.
_ABOUT_A_CUT = ("path", "missed", "scripts", "unrecorded", "fallback")


@dataclass(frozen=True, kw_only=True)
class ClosingComparison:
    dropped: frozenset[str]
    stage: Stage
    summary: Summary
    has_lost: bool
    # Whether the five proofs hold. The items may still be too few for the verdict `negligible`.
    is_proved: bool
    # The items on which the trimmed agent looks worse, and no fresh pairs have cleared it.
    doubtful_items: list[str]
    # The dropped parts whose cut may not have removed them.
    doubtful_parts: set[str]
    # For control and for the trimmed agent, whether each trial of each item passed, as the search means that.
    passes: dict[Trial, bool]

    def pass_rate(self, arm: str, without: Collection[str]) -> float:
        """It is never 0 or 1, since a further trial could always end otherwise."""
        passes = [
            self.passes[trial] for trial in self.passes if trial.arm == arm and trial.item not in without
        ]
        return fmean([*passes, True, False])


def compare(
    stage: Stage, parts: TrimParts, dropped: frozenset[str], used: set[str], dask: str | None
) -> ClosingComparison:
    """`used` are the parts that some original had a value from, loaded or called."""
    with stage.started(dask) as (subject, executor):
        stage.run_trials(executor, plan_requests(stage.case))
        evidence = stage.audit(subject)
        uncut = _left_uncut(stage, parts, evidence)
        if not uncut:
            evidence = _with_audit(evidence, never_fired=(), nothing_withheld=())
        if stage.repeat_losses(executor, evidence):
            _, fresh = planned_and_fresh(stage.outcomes, evidence.samples)
            evidence = replace(evidence, fresh=fresh)
    audit = evidence.audit.arms[TRIMMED]
    # Text that still arrives through a site which stays is no fault: that site stands in for the cut one.
    unexplained = tuple(leak for leak in audit.leaks if leak.through is None)
    evidence = _with_audit(stage.prove(_with_audit(evidence, leaks=unexplained)), leaks=audit.leaks)
    judged = stage.judge(evidence)
    summary = stage.summarise(evidence, judged, expected={})

    # Every interval lies in the widest band, so only a doubt about something else remains.
    apart_from_width = assess_run(evidence, judged, band=1.0)[0][TRIMMED]
    # The search tries an item again if its trials here failed.
    is_proved = apart_from_width.verdict in ("negligible", "harms") or apart_from_width.doubt == "untested"
    [arm] = summary.arms
    if arm.doubt == "items" and not is_proved:
        # More items would not settle it, so the report must give the other doubt.
        arm.doubt, arm.items_needed = apart_from_width.doubt, None
    breakage = find_breakage(evidence)[TRIMMED]
    leaking = {leak.site for leak in unexplained if is_frequent(leak, audit)}
    doubtful_parts = {part for part in dropped if parts.sites_of([part]) & (leaking | uncut)}
    if apart_from_width.doubt in _ABOUT_A_CUT and not doubtful_parts:
        # Such as a tool that the model calls even when it is not offered.
        doubtful_parts = parts.inexact(dropped & used) or parts.inexact(dropped)
    return ClosingComparison(
        dropped=dropped,
        stage=stage,
        summary=summary,
        has_lost=_has_lost(summary) or _fails_more_often(evidence) or bool(breakage.unsettled),
        is_proved=is_proved,
        doubtful_items=sorted({*breakage.broken, *breakage.unsettled, *_never_as_good(evidence, judged)}),
        doubtful_parts=doubtful_parts,
        passes=_passes(evidence, judged),
    )


def summary_without_comparison(case: Case, search: Stage) -> Summary:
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


def _with_audit(evidence: Evidence, **changes: tuple[object, ...]) -> Evidence:
    audit: ArmAudit = replace(evidence.audit.arms[TRIMMED], **changes)  # type: ignore[arg-type]
    return replace(evidence, audit=replace(evidence.audit, arms={TRIMMED: audit}))


def _left_uncut(stage: Stage, parts: TrimParts, evidence: Evidence) -> set[str]:
    """Return the sites at which a value passed and the cut withheld nothing.

    A site may instead have had nothing left to withhold, since another cut took what leads to it.
    """
    cuts = set(evidence.audit.arms[TRIMMED].nothing_withheld)
    idle = parts.inexact(part for part in parts.cuts if cuts.intersection(parts.cuts[part]))
    if not idle:
        return set()
    with open_run(stage.context.traces, stage.case.name, stage.context.name, evidence.outcomes) as spans:
        return parts.sites_of(idle & parts.survey(spans, TRIMMED).reached)


def _has_lost(summary: Summary) -> bool:
    [arm] = summary.arms
    lost_on_these_inputs = arm.p_these_inputs <= ALPHA and arm.distinct_wins.original > arm.distinct_wins.cut
    return arm.verdict in ("matters", "needed") or lost_on_these_inputs or (arm.effect or 0) > summary.band


def _fails_more_often(evidence: Evidence) -> bool:
    """A verdict leaves out the pairs in which a trial failed. But an agent that crashes more has lost."""
    alone = Counter[str]()
    for trial, outcome in evidence.outcomes.items():
        other_arm = {ORIGINAL: TRIMMED, TRIMMED: ORIGINAL}.get(trial.arm)
        if other_arm and outcome.failure and not evidence.outcomes[trial._replace(arm=other_arm)].failure:
            alone[trial.arm] += 1
    return alone[TRIMMED] > alone[ORIGINAL] and sign_test_p(alone[TRIMMED], alone[ORIGINAL]) <= ALPHA


def _never_as_good(evidence: Evidence, judged: Judged) -> list[str]:
    """The items on which each trimmed trial failed, or lost before the judge, beside a sound original."""
    losses = defaultdict(list)
    for trial, pair in judged.pairs.items():
        if trial.arm != TRIMMED or evidence.outcomes[trial.original].failure:
            continue
        result = judged.verdicts[trial].result if trial in judged.verdicts else "tie"
        # Where the checks decide, fresh pairs have looked into a loss.
        is_checked = isinstance(pair, Pair) and pair.by_checks is not None
        losses[trial.item].append(result in ("original", "failed") and not is_checked)
    return [item for item in losses if all(losses[item])]


def _passes(evidence: Evidence, judged: Judged) -> dict[Trial, bool]:
    if judged.kind == CHECKS_ALONE:
        return {trial: bool(evidence.outcomes[trial].passed) for trial in judged.pairs}
    return {trial: verdict.result in ("cut", "tie") for trial, verdict in judged.verdicts.items()}
