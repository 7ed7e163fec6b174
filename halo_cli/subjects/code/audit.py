"""Before any judging, ask the run's own spans whether each cut did what its arm claims."""

import json
from collections import Counter, defaultdict
from collections.abc import Mapping
from pathlib import Path

import duckdb

from halo_cli.base.errors import Stopped
from halo_cli.base.records import ArmAudit, Audit, Leak, Outcome, Trial
from halo_cli.case.model import Case
from halo_cli.store.query import connect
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
_LABELS = """
SELECT site, list_sort(list_distinct(list(channel) || list(step))) FROM passes GROUP BY site ORDER BY site"""
_COUNT_TRIALS_WITHOUT = "SELECT count(*) FROM trials WHERE session_id NOT IN (SELECT session_id FROM {})"


def audit_run(traces: Path, case: Case, run: str, outcomes: Mapping[Trial, Outcome]) -> Audit:
    """Audit the trials that finished. Failed trials are left out, since they give no pair."""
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
            arms=_arms(db, case, Counter(str(trial["arm"]) for trial in finished)),
            trials_without_calls=_count(db, _COUNT_TRIALS_WITHOUT.format("calls")),
            site_labels={site: tuple(labels) for site, labels in db.execute(_LABELS).fetchall()},
        )


def _arms(db: duckdb.DuckDBPyConnection, case: Case, trials: Counter[str]) -> dict[str, ArmAudit]:
    cuts = {arm: rest for arm, *rest in db.execute(_CUTS).fetchall()}
    prompts = {arm: rest for arm, *rest in db.execute("FROM changed_prompts").fetchall()}
    saw_prompts = _count(db, "SELECT count(*) FROM calls")
    leaks = defaultdict(list)
    rows = db.execute("FROM leaks ORDER BY trials DESC, site, through").fetchall()
    for arm, site, through, leaked, telling in rows:
        leaks[arm].append(Leak(site=site, through=through, trials=leaked, telling_trials=telling))
    audits = {}
    for arm in case.arms:
        crossings, sites, trials_cut, fired, withheld = cuts.get(arm.name, (0, [], 0, [], []))
        changed, silenced = prompts.get(arm.name, (0, 0))
        audits[arm.name] = ArmAudit(
            trials=trials[arm.name],
            crossings_cut=crossings,
            sites=tuple(sorted(sites or [])),
            trials_cut=trials_cut,
            never_fired=tuple(cut for cut in arm.cuts if cut not in fired),
            nothing_withheld=tuple(cut for cut in arm.cuts if cut in fired and cut not in (withheld or [])),
            prompts_changed=changed if saw_prompts else None,
            trials_silenced=silenced,
            leaks=tuple(leaks[arm.name]),
        )
    return audits


def _count(db: duckdb.DuckDBPyConnection, query: str) -> int:
    return int(db.execute(query).fetchall()[0][0])
