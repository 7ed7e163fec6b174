"""Before any judging, ask the run's own spans whether each cut did what its arm claims."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

import duckdb

from halo_cli.backbone.meter import cost_of, price_of
from halo_cli.base.errors import Stopped
from halo_cli.base.records import ArmAudit, Audit, Leak, Outcome, Trial, idle_places
from halo_cli.case.model import Case
from halo_cli.store.query import connect
from halo_cli.subjects.code.fallback import count_fallbacks
from halo_cli.subjects.code.leaks import find_leaks
from halo_plugin.language.vocabulary import TEST

_TRIALS = """
CREATE TEMP TABLE trials AS
SELECT unnest(from_json($trials, '[{"arm": "TEXT", "item": "TEXT", "sample": "INT", "session_id": "TEXT"}]'),
    recursive := true)"""
# IS TRUE keeps DuckDB from planning a join that holds every span, with its prompt, in a hash table.
_SPANS = """
CREATE TEMP TABLE run_spans AS
SELECT session_id, span_id, start_time, site, channel, step, cut, operation, attributes FROM spans
WHERE case_name = $case AND run = $run AND (session_id IN (SELECT session_id FROM trials)) IS TRUE"""
_CUTS = """
SELECT arm, count(*), list(DISTINCT site) FILTER (changed), count(DISTINCT session_id) FILTER (changed),
    list_distinct(flatten(list(selectors))), list_distinct(flatten(list(selectors) FILTER (changed)))
FROM passes JOIN trials USING (session_id) WHERE cut IS NOT NULL GROUP BY arm"""
_ITEMS_CUT = """
SELECT arm, list(DISTINCT item) FROM passes JOIN trials USING (session_id)
WHERE cut IS NOT NULL AND changed GROUP BY arm"""
_REPLIES = """
SELECT session_id, list(attributes->>'gen_ai.output.messages') FROM run_spans
WHERE session_id IN (SELECT unnest(from_json($sessions, '["TEXT"]')))
    AND span_id IN (SELECT span_id FROM calls) AND (attributes->>'gen_ai.output.messages') IS NOT NULL
GROUP BY session_id"""
_LABELS = """
SELECT site, list_sort(list_distinct(list(channel) || list(step))) FROM passes GROUP BY site ORDER BY site"""
_COUNT_DISTINCT_CALLS = """
SELECT count(DISTINCT (item, sample, arm = 'control', digest)) FROM calls JOIN trials USING (session_id)"""
_SAME_PROMPTS = """
SELECT max(items) > 1 AND bool_and(is_same) FROM (
    SELECT count(*) AS items, count(DISTINCT digests) = 1 AND count(digests) = count(*) AS is_same
    FROM asked WHERE arm = 'original' GROUP BY sample)"""
_COUNT_TRIALS_WITHOUT = "SELECT count(*) FROM trials WHERE session_id NOT IN (SELECT session_id FROM {})"


def audit_run(
    traces: Path, case: Case, run: str, outcomes: Mapping[Trial, Outcome], files: Iterable[str] = ()
) -> Audit:
    """Audit the trials that finished. `files` are those that the agent has read, by their names."""
    finished = [
        {**trial._asdict(), "session_id": outcome.session_id}
        for trial, outcome in outcomes.items()
        if outcome.status == "ok"
    ]
    with connect(traces, TEST) as db:
        db.execute(_TRIALS, {"trials": json.dumps(finished)})
        db.execute(_SPANS, {"case": case.name, "run": run})
        if lost := _count(db, _COUNT_TRIALS_WITHOUT.format("run_spans")):
            raise Stopped(
                f"{traces} lacks the spans of {lost} finished trials, so they cannot be audited. "
                "Pass the --traces that this run began with, or choose another --name."
            )
        db.execute(Path(__file__).with_name("audit.sql").read_text(encoding="utf-8"))
        return Audit(
            arms=_arms(db, case, outcomes, find_leaks(db, case, files)),
            trials_without_calls=_count(db, _COUNT_TRIALS_WITHOUT.format("calls")),
            distinct_calls=_count(db, _COUNT_DISTINCT_CALLS),
            site_labels={site: tuple(labels) for site, labels in db.execute(_LABELS).fetchall()},
        )


def _arms(
    db: duckdb.DuckDBPyConnection,
    case: Case,
    outcomes: Mapping[Trial, Outcome],
    leaks: Mapping[str, list[Leak]],
) -> dict[str, ArmAudit]:
    cuts = {arm: rest for arm, *rest in db.execute(_CUTS).fetchall()}
    prompts = {arm: rest for arm, *rest in db.execute("FROM changed_prompts").fetchall()}
    saw_prompts = _count(db, "SELECT count(*) FROM calls")
    items_cut = {arm: set(items) for arm, items in db.execute(_ITEMS_CUT).fetchall()}
    added = {arm: rest for arm, *rest in db.execute("FROM added_tokens").fetchall()}
    [(same_prompts,)] = db.execute(_SAME_PROMPTS).fetchall()
    unfilled = dict(db.execute("FROM unfilled").fetchall())

    def replies(sessions: list[str]) -> dict[str, list[str]]:
        return dict(db.execute(_REPLIES, {"sessions": json.dumps(sessions)}).fetchall())

    audits = {}
    for arm in case.arms:
        crossings, sites, trials_cut, fired, withheld = cuts.get(arm.name, (0, [], 0, [], []))
        changed, silenced = prompts.get(arm.name, (0, 0))
        finished = [each.item for each in outcomes.values() if each.arm == arm.name and each.status == "ok"]
        cut = items_cut.get(arm.name, set())
        audits[arm.name] = ArmAudit(
            trials=len(finished),
            crossings_cut=crossings,
            sites=tuple(sorted(sites or [])),
            trials_cut=trials_cut,
            never_fired=tuple(cut for cut in arm.cuts if cut not in fired),
            nothing_withheld=tuple(cut for cut in arm.cuts if cut in fired and cut not in (withheld or [])),
            prompts_changed=changed if saw_prompts else None,
            trials_silenced=silenced,
            leaks=tuple(leaks.get(arm.name, ())),
            items_cut=len(cut),
            idle_items=idle_places(case.items, set(finished), cut),
            fallback_trials=count_fallbacks(arm, outcomes, replies),
            same_prompts=bool(same_prompts),
            placeholder_trials=unfilled.get(arm.name, 0),
        )
        if arm.name in added:
            audits[arm.name] = _with_cost(audits[arm.name], case, *added[arm.name])
    return audits


def _with_cost(audit: ArmAudit, case: Case, a_trial: float, a_call: float) -> ArmAudit:
    price = price_of(case.settings.backbone) if case.settings.backbone else None
    return replace(
        audit,
        prompt_tokens_a_trial=round(a_trial),
        prompt_tokens_a_call=round(a_call),
        dollars_a_trial=cost_of(price, round(a_trial), 0) if price else None,
    )


def _count(db: duckdb.DuckDBPyConnection, query: str) -> int:
    return int(db.execute(query).fetchall()[0][0])
