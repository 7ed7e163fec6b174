"""What daily use shows of each agent's loop, as plain data."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from duckdb import DuckDBPyConnection

from halo_cli.store.engine import limit_memory, moment, script
from halo_cli.store.query import connect, has_label
from halo_plugin.language.span_names import UNOBSERVED_CALL
from halo_plugin.language.vocabulary import CHANNELS, INFERRED, STEPS

Record = dict[str, Any]


@dataclass(frozen=True)
class Example:
    trace_id: str
    span_id: str


@dataclass(frozen=True)
class SiteCount:
    """The crossings of one site that were labelled in one way. The example is the latest."""

    site: str | None
    labelled_by: str | None
    count: int
    example: Example


@dataclass(frozen=True)
class SiteFinding:
    observed: bool
    count: int
    sites: list[SiteCount]


@dataclass(frozen=True)
class MemoryUse:
    writes: int
    memories: int
    never_read: SiteFinding
    # Memories with no link from a read, at sites where reads are not linked anyway.
    writes_not_tracked: int
    reads: int
    never_in_prompt: SiteFinding
    # Reads that found something and carry no channel, where HALO was not watching the prompts.
    reads_not_tracked: int


@dataclass(frozen=True)
class ChainSpan:
    role: str
    trace_id: str
    span_id: str
    site: str | None
    labelled_by: str | None
    # Its link to the span before it rests only on their order in a session.
    guessed: bool


@dataclass(frozen=True)
class RevisionChain:
    """From an action, through its outcome and a revision, to a later action."""

    # True if the chain is complete and none of its links is guessed.
    observed: bool
    # The latest of the chains that get furthest with the fewest guesses.
    spans: list[ChainSpan]


@dataclass(frozen=True)
class AgentReport:
    agent: str
    spans: int
    sessions: int
    first: datetime
    last: datetime
    dropped: int
    channels: dict[str, SiteFinding]
    steps: dict[str, SiteFinding]
    memory: MemoryUse
    chain: RevisionChain
    # Model calls that went through a client which HALO does not cover.
    unobserved_calls: int = 0


@dataclass(frozen=True)
class DailyReport:
    format: int
    label: str | None
    since: datetime | None
    agents: list[AgentReport]


def daily_report(traces: Path, label: str | None = None, since: datetime | None = None) -> DailyReport:
    """`label` and `since` choose the spans that are counted. Links are followed through all daily use."""
    with connect(traces, "daily") as db:
        limit_memory(db, threads=4)
        recent = f"start_time >= {moment(since)}" if since else "true"
        chosen = f"{has_label(label)} AND {recent}"
        memories_chosen = script("memories").format(chosen=chosen)
        db.execute(script("report_views").format(chosen=chosen, memories=memories_chosen))
        groups = _records(db, "report_groups")
        counts = db.execute("SELECT agent, count(DISTINCT session_id) FROM counted GROUP BY ALL")
        sessions = dict(counts.fetchall())
        memories = _records(db, "report_memories")
        chains = _records(db, "report_chains") if any(group["step"] in STEPS for group in groups) else []
    agents = []
    for name in sorted(sessions):
        own = [[row for row in rows if row["agent"] == name] for rows in (groups, memories, chains)]
        agents.append(_agent(name, sessions[name], *own))
    return DailyReport(format=1, label=label, since=since, agents=agents)


def _records(db: DuckDBPyConnection, name: str) -> list[Record]:
    result = db.execute(script(name))
    columns = [column[0] for column in result.description]
    return [dict(zip(columns, row, strict=True)) for row in result.fetchall()]


def _agent(
    name: str, sessions: int, groups: list[Record], memories: list[Record], chains: list[Record]
) -> AgentReport:
    spans = [ChainSpan(**span) for chain in chains for span in chain["spans"] if span["span_id"]]
    whole = any(span.role == "later_action" for span in spans)
    unprompted = [group for group in groups if group["is_unprompted"]]
    unread = [group for group in memories if not group["is_read"]]
    return AgentReport(
        agent=name,
        spans=_count(groups),
        sessions=sessions,
        first=min(group["first"] for group in groups),
        last=max(group["latest"]["start_time"] for group in groups),
        dropped=sum(group["dropped"] or 0 for group in groups),
        channels={channel: _finding(g for g in groups if g["channel"] == channel) for channel in CHANNELS},
        steps={step: _finding(g for g in groups if g["step"] == step) for step in STEPS},
        memory=MemoryUse(
            writes=_count(g for g in groups if g["is_write"]),
            memories=_count(memories),
            never_read=_finding(g for g in unread if g["labelled_by"] == INFERRED),
            writes_not_tracked=_count(g for g in unread if g["labelled_by"] != INFERRED),
            reads=_count(g for g in groups if g["is_read"]),
            never_in_prompt=_finding(g for g in unprompted if g["labelled_by"] == INFERRED),
            reads_not_tracked=_count(g for g in unprompted if g["labelled_by"] != INFERRED),
        ),
        chain=RevisionChain(observed=whole and not any(span.guessed for span in spans), spans=spans),
        unobserved_calls=_count(g for g in groups if g["operation"] == UNOBSERVED_CALL),
    )


def _count(groups: Iterable[Record]) -> int:
    return sum(group["count"] for group in groups)


def _finding(groups: Iterable[Record]) -> SiteFinding:
    by_site: dict[tuple[str | None, str | None], list[Record]] = {}
    for group in groups:
        by_site.setdefault((group["site"], group["labelled_by"]), []).append(group)
    sites = []
    for (site, labelled_by), same in by_site.items():
        _, span_id, trace_id = max(tuple(group["latest"].values()) for group in same)
        sites.append(SiteCount(site, labelled_by, _count(same), Example(trace_id, span_id)))
    sites.sort(key=lambda each: (each.labelled_by or "", -each.count, each.site or ""))
    return SiteFinding(observed=bool(sites), count=sum(each.count for each in sites), sites=sites)
