"""The audit of a run: counts in SQL, and leaks in Python."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import duckdb

from halo_cli.audit.costs import CostAudit
from halo_cli.audit.leaks import find_leaks
from halo_cli.audit.parts import PartAudit
from halo_cli.audit.records import RunSpans, open_run
from halo_cli.audit.sources import Sources
from halo_cli.base.records import ArmAudit, Audit, Outcome, Trial, idle_places
from halo_cli.case.model import Case

_CUTS = """
SELECT arm, count(*), list(DISTINCT site) FILTER (changed), count(DISTINCT session_id) FILTER (changed),
    list_distinct(flatten(list(selectors))), list_distinct(flatten(list(selectors) FILTER (changed))),
    list(DISTINCT item) FILTER (changed)
FROM passes JOIN trials USING (session_id) WHERE cut IS NOT NULL GROUP BY arm"""
_MARK_IDLE = """
UPDATE passes SET changed = false
WHERE list_contains($sessions, session_id) AND list_contains($sites, site)"""
_LABELS = """
SELECT site, list_sort(list_distinct(list(channel) || list(step))) FROM passes GROUP BY site ORDER BY site"""
_COUNT_DISTINCT_CALLS = """
SELECT count(DISTINCT (item, sample, arm = 'control', digest)) FROM calls JOIN trials USING (session_id)"""
_SAME_PROMPTS = """
SELECT max(items) > 1 AND bool_and(is_same) FROM (
    SELECT count(*) AS items, count(DISTINCT digests) = 1 AND count(digests) = count(*) AS is_same
    FROM asked WHERE arm = 'original' GROUP BY sample)"""
_COUNT_WITHOUT_CALLS = "SELECT count(*) FROM trials WHERE session_id NOT IN (SELECT session_id FROM calls)"


def audit_run(
    traces: Path, case: Case, run: str, outcomes: Mapping[Trial, Outcome], files: Iterable[str] = ()
) -> Audit:
    """Audit the trials that finished. `files` are those that the agent has read, by their names."""
    with open_run(traces, case.name, run, outcomes) as spans:
        db = spans.db
        db.execute(Path(__file__).with_name("counts.sql").read_text(encoding="utf-8"))
        return Audit(
            arms=_arms(spans, case, Sources(case, files)),
            trials_without_calls=_count(db, _COUNT_WITHOUT_CALLS),
            distinct_calls=_count(db, _COUNT_DISTINCT_CALLS),
            site_labels={site: tuple(labels) for site, labels in db.execute(_LABELS).fetchall()},
        )


def _arms(run: RunSpans, case: Case, sources: Sources) -> dict[str, ArmAudit]:
    db = run.db
    part_audit, cost_audit = PartAudit(run, case.settings.sites), CostAudit(run, case)
    of_parts = {arm.name: part_audit.findings(arm) for arm in case.arms}
    if idle := [session for found in of_parts.values() for session in found.idle_sessions]:
        db.execute(_MARK_IDLE, {"sessions": idle, "sites": list(part_audit.sites)})
    cuts = {arm: rest for arm, *rest in db.execute(_CUTS).fetchall()}
    prompts = {arm: rest for arm, *rest in db.execute("FROM changed_prompts").fetchall()}
    saw_prompts = _count(db, "SELECT count(*) FROM calls")
    [(same_prompts,)] = db.execute(_SAME_PROMPTS).fetchall()
    unfilled = dict(db.execute("FROM unfilled").fetchall())

    audits = {}
    for arm in case.arms:
        crossings, sites, trials_cut, fired, withheld, items = cuts.get(arm.name, (0, [], 0, [], [], []))
        changed, silenced = prompts.get(arm.name, (0, 0))
        finished = [trial.item for trial in run.finished if trial.arm == arm.name]
        items_cut = set(items or [])
        cuts_only_parts = bool(sites) and part_audit.sites.keys() >= set(sites)
        leaks = () if cuts_only_parts else find_leaks(run, arm, sources, part_audit.sites)
        parts, costs = of_parts[arm.name], cost_audit.of_arm(arm.name)
        audits[arm.name] = ArmAudit(
            trials=len(finished),
            crossings_cut=crossings,
            sites=tuple(sorted(sites or [])),
            trials_cut=trials_cut,
            never_fired=tuple(cut for cut in arm.cuts if cut not in fired),
            nothing_withheld=tuple(cut for cut in arm.cuts if cut in fired and cut not in (withheld or [])),
            prompts_changed=changed if saw_prompts else None,
            trials_silenced=silenced,
            leaks=(*leaks, *parts.leaks),
            gaps=tuple(parts.gaps),
            items_cut=len(items_cut),
            idle_items=idle_places(case.items, set(finished), items_cut),
            same_prompts=bool(same_prompts),
            # A part is removed whole, which leaves no template half filled.
            placeholder_trials=0 if cuts_only_parts else unfilled.get(arm.name, 0),
            trials_offered=parts.offered,
            trials_used=parts.used,
            costs=costs,
            prompt_tokens_a_trial=round(costs.prompt_tokens.mean) if costs else None,
            prompt_tokens_a_call=round(costs.size.mean) if costs and costs.size else None,
            dollars_a_trial=round(costs.dollars.mean, 12) if costs and costs.dollars else None,
        )
    return audits


def _count(db: duckdb.DuckDBPyConnection, query: str) -> int:
    return int(db.execute(query).fetchall()[0][0])
