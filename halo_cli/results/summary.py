"""summary.json: all that a run found. It holds names and numbers, and no text of the user's or a model's."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from typing import Any

from halo_cli.backbone.meter import Usage
from halo_cli.base.records import Arm, ArmAudit, Audit, Item, Outcome, Trial
from halo_cli.case.model import Published
from halo_cli.judge.judged import Judged, scored_pairs
from halo_cli.judge.measures import metric_changes, output_changes
from halo_cli.judge.pairs import Judgement, Pair
from halo_cli.judge.two_paths import interactions
from halo_cli.judge.verdicts import (
    UNUSABLE,
    Assessment,
    Scored,
    assess,
    blind_spot,
    items_needed,
    was_not_cut,
)
from halo_cli.results.cautions import cautions
from halo_cli.results.manifest import FORMAT
from halo_cli.results.model import Summary
from halo_cli.results.published import with_published
from halo_cli.results.replay_summary import add_replay
from halo_plugin.language.replay_names import UNRECORDED_READS, UNRECORDED_TOOL_CALLS
from halo_plugin.language.vocabulary import CONTROL, ORIGINAL


def summarise(
    *,
    case_name: str,
    name: str,
    items: Sequence[Item],
    samples: int,
    arms: Sequence[Arm],
    band: float,
    outcomes: Mapping[Trial, Outcome],
    audit: Audit,
    judged: Judged,
    usage: Mapping[str, Usage],
    warnings: Sequence[str],
    notes: Sequence[str],
) -> dict[str, Any]:
    """Only `usage` depends on what was cached, and nothing on the order in which the work was done."""
    audits = {arm.name: audit.arms.get(arm.name, ArmAudit()) for arm in arms}
    not_cut = frozenset(name for name in audits if was_not_cut(audits[name]))
    scored = scored_pairs(judged.pairs, judged.verdicts)
    assessed = assess(
        {name: _with_unrecorded(name, scored[name], judged, outcomes) for name in audits},
        band=band,
        not_cut=not_cut,
        blind_spots={name: blind_spot(audits[name], scored[name]) for name in audits},
        judge_works=judged.works,
    )
    control = assess({CONTROL: scored[CONTROL]}, band=band, judge_works=judged.works)[CONTROL]
    summary: dict[str, Any] = {
        "format": FORMAT,
        "case": case_name,
        "name": name,
        "items": len(items),
        "samples": samples,
        "band": band,
        "arms": [
            {
                **_result(arm.name, assessed[arm.name], judged, outcomes),
                "items_needed": items_needed(assessed[arm.name], arms=len(arms), band=band),
                **_cuts(arm, audits[arm.name], audit),
            }
            for arm in arms
        ],
        "control": _result(CONTROL, control, judged, outcomes),
        "interactions": [
            {**asdict(found), "arms": list(found.arms)} for found in interactions(arms, assessed, audits)
        ],
        "trials": _trials(outcomes.values(), audit),
        "backbone": {"models": sorted({model for outcome in outcomes.values() for model in outcome.models})},
        "judge": _judge(judged),
        "notes": list(notes),
        "remains": list(audit.remains),
        "usage": {role: asdict(usage[role]) for role in sorted(usage)},
    }
    return summary | {"warnings": list(dict.fromkeys([*warnings, *cautions(summary)]))}


def make_summary(
    *,
    case_name: str,
    name: str,
    items: Sequence[Item],
    samples: int,
    arms: Sequence[Arm],
    band: float,
    outcomes: Mapping[Trial, Outcome],
    audit: Audit,
    judged: Judged,
    usage: Mapping[str, Usage],
    warnings: Sequence[str],
    notes: Sequence[str],
    replayed: bool = False,
    published: Published | None = None,
    expected: Mapping[str, Sequence[str]] | None = None,
) -> Summary:
    """The finished summary. `replayed` says that the items are recorded turns."""
    from halo_cli.results.expectations import with_expectations

    summary = summarise(
        case_name=case_name,
        name=name,
        items=items,
        samples=samples,
        arms=arms,
        band=band,
        outcomes=outcomes,
        audit=audit,
        judged=judged,
        usage=usage,
        warnings=warnings,
        notes=notes,
    )
    if replayed:
        summary = add_replay(summary, items, outcomes)
    return Summary.model_validate(with_expectations(with_published(summary, published), expected or {}))


def usable(summary: Mapping[str, Any]) -> bool:
    """Whether every cut arm has a result, and the test left nothing behind. Control can only warn."""
    return not summary.get("remains") and all(arm["verdict"] not in UNUSABLE for arm in summary["arms"])


def _unrecorded(trial: Trial, outcomes: Mapping[Trial, Outcome]) -> tuple[int, int]:
    """How many reads and tool calls a recording could not answer, in the trial's original and in itself."""

    def calls(side: Trial) -> int:
        metrics = outcomes[side].metrics if side in outcomes else {}
        return int(metrics.get(UNRECORDED_READS, 0) + metrics.get(UNRECORDED_TOOL_CALLS, 0))

    return calls(trial._replace(arm=ORIGINAL)), calls(trial)


def _with_unrecorded(
    arm: str, scored: Sequence[Scored], judged: Judged, outcomes: Mapping[Trial, Outcome]
) -> list[Scored]:
    trials = [trial for trial in judged.pairs if trial.arm == arm]
    return [
        pair._replace(unrecorded=_unrecorded(trial, outcomes))
        for trial, pair in zip(trials, scored, strict=True)
    ]


def _result(
    arm: str, assessed: Assessment, judged: Judged, outcomes: Mapping[Trial, Outcome]
) -> dict[str, Any]:
    trials = [trial for trial in judged.pairs if trial.arm == arm]
    verdicts = [judged.verdicts[trial] for trial in trials if trial in judged.verdicts]
    results = Counter(verdict.result for verdict in verdicts)
    return {
        "arm": arm,
        "verdict": assessed.verdict,
        "effect": assessed.effect,
        "interval": list(assessed.interval),
        "p": assessed.p,
        "p_these_inputs": assessed.p_these_inputs,
        "items_scored": len(assessed.scores),
        "doubt": assessed.doubt,
        "pairs": {result: results[result] for result in ("original", "cut", "tie", "failed")},
        "pairs_not_judged": len(trials) - len(verdicts),
        "pairs_unrecorded": sum(any(_unrecorded(trial, outcomes)) for trial in trials),
        "distinct_wins": dict(zip(("original", "cut"), assessed.distinct_wins, strict=True)),
        "failures": _tally(verdict.failure for verdict in verdicts if verdict.failure),
        **output_changes([pair for trial in trials if isinstance(pair := judged.pairs[trial], Pair)]),
        "metrics": metric_changes(trials, outcomes),
    }


def _cuts(arm: Arm, found: ArmAudit, audit: Audit) -> dict[str, Any]:
    leaks = sorted(found.leaks, key=lambda leak: (-leak.trials, leak.site, leak.through or ""))
    return {
        "cuts": list(arm.cuts),
        "field": arm.field,
        "sites": {site: list(audit.site_labels.get(site, ())) for site in sorted(found.sites)},
        "crossings_cut": found.crossings_cut,
        "trials": found.trials,
        "trials_cut": found.trials_cut,
        "never_fired": list(found.never_fired),
        "nothing_withheld": list(found.nothing_withheld),
        "still_on": dict(found.still_on),
        "unchecked": list(found.unchecked),
        "prompts_changed": found.prompts_changed,
        "trials_silenced": found.trials_silenced,
        "leaks": [asdict(leak) for leak in leaks],
    }


def _trials(outcomes: Iterable[Outcome], audit: Audit) -> dict[str, Any]:
    statuses = defaultdict(list)
    for outcome in outcomes:
        statuses[outcome.arm].append(outcome.status)
    failed = {arm: _tally(status for status in statuses[arm] if status != "ok") for arm in sorted(statuses)}
    return {
        "total": sum(map(len, statuses.values())),
        "failed": {arm: tally for arm, tally in failed.items() if tally},
        "without_calls": audit.trials_without_calls,
    }


def _judge(judged: Judged) -> dict[str, Any]:
    both = [
        verdict for verdict in judged.verdicts.values() if verdict.orders[1:] and verdict.result != "failed"
    ]
    return {
        "kind": judged.kind,
        "models": list(judged.models),
        "works": judged.works,
        "pairs_in_both_orders": len(both),
        "order_flips": sum(map(_order_changed_it, both)),
    }


def _order_changed_it(verdict: Judgement) -> bool:
    return len({order.result for order in verdict.orders}) > 1


def _tally(words: Iterable[str]) -> dict[str, int]:
    return dict(sorted(Counter(words).items()))
