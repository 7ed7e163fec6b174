"""What each finished trial of a run did, as plain values: its model calls, and its crossings of sites.

with open_run(traces, case.name, run_name, outcomes) as run:
    for record in run.records(arm="original"):
        print(record.trial.item, [message.text for message in record.calls[-1].prompt])
"""

import contextlib
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from duckdb import DuckDBPyConnection

from halo_cli.base.errors import Stopped
from halo_cli.base.records import Outcome, Trial
from halo_cli.base.wording import Json
from halo_cli.store.query import connect_to_run
from halo_cli.store.spool import spooled
from halo_plugin.language import vocabulary as v
from halo_plugin.language.text import parsed
from halo_plugin.messages import MALFORMED, Message, TextPart
from halo_plugin.messages.stored import read_stored

_TRIALS = """
CREATE TEMP TABLE trials AS
SELECT unnest(from_json($trials, '[{"arm": "TEXT", "item": "TEXT", "sample": "INT", "session_id": "TEXT"}]'),
    recursive := true)"""
# IS TRUE keeps DuckDB from planning a join that holds every span, with its prompt, in a hash table.
_SPANS = """
CREATE TEMP TABLE run_spans AS
SELECT session_id, span_id, start_time, site, channel, step, cut,
    CASE WHEN operation = 'chat' THEN a[1] END AS digest, try_cast(a[2] AS BIGINT) AS prompt_tokens,
    coalesce(a[3]::BOOLEAN, false) AS changed, a[4]::JSON::VARCHAR[] AS selectors, a[5:7] AS labels,
    [try_cast(tokens AS BIGINT) FOR tokens IN a[8:10]] AS other_tokens
FROM (
    SELECT *, json_extract_string(attributes, [
        '/halo.request.digest', '/gen_ai.usage.input_tokens', '/halo.cut.changed', '/halo.cut.selectors',
        '/halo.site', '/halo.channel', '/halo.step', '/gen_ai.usage.output_tokens',
        '/gen_ai.usage.cache_read.input_tokens', '/gen_ai.usage.cache_creation.input_tokens'
    ]) AS a
    FROM spans WHERE (session_id IN (SELECT session_id FROM trials)) IS TRUE
)"""
_ATTRIBUTES = """
SELECT session_id || span_id, attributes FROM spans
WHERE site IS NOT NULL OR cut IS NOT NULL OR operation = 'chat'"""
# A write that raised is no crossing. But where the uncut write works, it was the cut that made it raise.
_CUTS_THAT_RAISED = """
UPDATE run_spans
SET site = labels[1], channel = labels[2], step = labels[3]
WHERE site IS NULL AND cut IS NOT NULL
    AND labels[1] IN (SELECT site FROM run_spans WHERE cut IS NULL)"""
_COUNT_LOST = "SELECT count(*) FROM trials WHERE session_id NOT IN (SELECT session_id FROM run_spans)"
# One query for all trials, since a query for each would scan the whole run again.
_OF_EACH_TRIAL = """
SELECT session_id, json_object('spans', list(
    json_array(epoch_ns(start_time), site, channel, step, cut, digest, session_id || span_id) ORDER BY rowid
) FILTER (site IS NOT NULL OR digest IS NOT NULL))
FROM run_spans GROUP BY session_id"""


@dataclass(frozen=True, eq=False, kw_only=True)
class TrialCall:
    """A chat call that the gateway answered. The prompt is the one that the model got, after any cut."""

    start_ns: int
    # Equal for calls with the same request, apart from a program's clock readings and ids.
    digest: str
    prompt: Sequence[Message]
    # Empty if the call failed.
    reply: list[Message]
    prompt_tokens: int = 0


@dataclass(frozen=True, eq=False, kw_only=True)
class TrialCrossing:
    start_ns: int
    site: str
    # Such as "M->A", or "" if the site has none.
    channel: str
    step: str | None
    conversation: str | None
    # The value that arrived at the site, before any cut.
    value: str
    # How the value was withheld, such as "empty". None if it was not cut.
    cut: str | None
    # The sentences that the cut took away.
    withheld: list[str]

    @property
    def is_read(self) -> bool:
        return self.channel.startswith("M->") or self.step == "later_use"

    @property
    def content(self) -> Any:
        """The value as plain data, if it was kept as JSON."""
        return parsed(self.value.strip())


@dataclass(frozen=True)
class TrialRecord:
    """Both lists are in the order of time."""

    trial: Trial
    outcome: Outcome
    calls: list[TrialCall] = field(default_factory=list)
    crossings: list[TrialCrossing] = field(default_factory=list)


@dataclass(frozen=True)
class RunSpans:
    """`db` has the tables `trials` and `run_spans`, for the trials in `finished`."""

    db: DuckDBPyConnection
    finished: Mapping[Trial, Outcome]
    _spans_of: Callable[[str], Json]
    _attributes_of: Callable[[str], Json]

    def records(self, arm: str) -> Iterator[TrialRecord]:
        """Read an arm's trials one at a time, since all their prompts may not fit in memory."""
        return (self.record(trial) for trial in self.finished if trial.arm == arm)

    def record(self, trial: Trial) -> TrialRecord:
        record = TrialRecord(trial, self.finished[trial])
        rows = self._spans_of(record.outcome.session_id)["spans"] or []
        for start_ns, site, channel, step, cut, digest, key in sorted(rows, key=lambda row: row[0]):
            attributes = self._attributes_of(key)
            if digest:
                prompt = _StoredPrompt(attributes.get("gen_ai.input.messages"))
                reply = _messages(attributes.get("gen_ai.output.messages"))
                tokens = attributes.get("gen_ai.usage.input_tokens") or 0
                record.calls.append(
                    TrialCall(
                        start_ns=start_ns, digest=digest, prompt=prompt, reply=reply, prompt_tokens=tokens
                    )
                )
            if site:
                crossing = TrialCrossing(
                    start_ns=start_ns,
                    site=site,
                    channel=channel or "",
                    step=step,
                    conversation=attributes.get(v.CONVERSATION),
                    value=attributes.get(v.VALUE) or "",
                    cut=cut,
                    withheld=attributes.get(v.CUT_WITHHELD) or [],
                )
                record.crossings.append(crossing)
        return record


@contextlib.contextmanager
def open_run(traces: Path, case: str, run: str, outcomes: Mapping[Trial, Outcome]) -> Iterator[RunSpans]:
    """Open the spans of the trials that finished. Raises Stopped if the store lacks some."""
    finished = {trial: outcome for trial, outcome in outcomes.items() if outcome.status == "ok"}
    rows = [{**trial._asdict(), "session_id": outcome.session_id} for trial, outcome in finished.items()]
    with connect_to_run(traces, case, run) as db:
        db.execute(_TRIALS, {"trials": json.dumps(rows)})
        db.execute(_SPANS)
        db.execute(_CUTS_THAT_RAISED)
        [(lost,)] = db.execute(_COUNT_LOST).fetchall()
        if lost:
            raise Stopped(
                f"{traces} lacks the spans of {lost} finished trials, so they cannot be audited. "
                "Pass the --traces that this run began with, or choose another --name."
            )
        with (
            spooled(db, _OF_EACH_TRIAL, traces) as spans_of,
            spooled(db, _ATTRIBUTES, traces) as attributes_of,
        ):
            yield RunSpans(db, finished, spans_of, attributes_of)


class _StoredPrompt(Sequence[Message]):
    """It is parsed at its first use. Most proofs look at one prompt of a trial, which may have hundreds."""

    def __init__(self, stored: Any) -> None:
        self._stored = stored

    @cached_property
    def _messages(self) -> list[Message]:
        return _messages(self._stored)

    def __len__(self) -> int:
        return len(self._messages)

    def __getitem__(self, index: Any) -> Any:
        return self._messages[index]


def _messages(stored: Any) -> list[Message]:
    try:
        return read_stored(stored or [])
    except MALFORMED:
        # The store has cut it short. Its text can still be searched.
        return [Message("unknown", [TextPart(str(stored))])]
