"""The daily report for a terminal."""

from collections.abc import Iterator

from halo_cli.report.daily import AgentReport, Chain, DailyReport, Finding, Memory
from halo_cli.store.output import counted, printable, table_lines

_NOT_OBSERVED = "not observed"
_COLUMNS = ("count", "labelled by", "site", "example span")
_MISSING_LINK = {
    0: "No outcome links to an action.",
    2: "An outcome links to its action, but no revision links to such an outcome.",
    3: "A revision links to an action's outcome, but no later action links to such a revision.",
}
_CAVEAT = (
    '"Not observed" means that no span showed it; the agent may do it where HALO does not look.\n'
    "That a channel occurs does not show that it matters: cut it with `halo run` to find out."
)


def render(report: DailyReport) -> str:
    chosen = f' labelled "{printable(report.label)}"' if report.label is not None else ""
    chosen += f" since {report.since:%Y-%m-%d %H:%M} UTC" if report.since else ""
    if not report.agents:
        return f"No daily use{chosen} was observed."
    sections = ("\n".join(_agent(agent)) for agent in report.agents)
    return "\n\n".join([f"Daily use{chosen}", *sections, _CAVEAT])


def _agent(agent: AgentReport) -> Iterator[str]:
    yield (
        f"{printable(agent.agent)}: {counted(agent.spans, 'span')} in {counted(agent.sessions, 'session')},"
        f" {agent.first:%Y-%m-%d %H:%M} to {agent.last:%Y-%m-%d %H:%M} UTC"
    )
    if agent.dropped:
        yield f"  The plugin had to drop {counted(agent.dropped, 'span')}, so what follows is incomplete."
    for lines in (
        _table("channel", agent.channels),
        _table("step", agent.steps),
        _memory(agent.memory),
        _chain(agent.chain),
    ):
        yield ""
        yield from (f"  {line}" for line in lines)


def _table(heading: str, findings: dict[str, Finding]) -> Iterator[str]:
    rows: list[tuple[str, ...]] = []
    for name, finding in findings.items():
        rows += [
            (name, f"{site.count:,}", site.labelled_by or "", site.site or "", site.example.span_id)
            for site in finding.sites
        ] or [(name, _NOT_OBSERVED, "", "", "")]
    return table_lines((heading, *_COLUMNS), rows)


def _memory(memory: Memory) -> Iterator[str]:
    if not (memory.writes or memory.reads):
        yield f"Memory: {_NOT_OBSERVED}."
        return
    findings = {"written, never read": memory.never_read, "read, never in a prompt": memory.never_in_prompt}
    yield from _table("memory", findings)
    yield f"Out of {counted(memory.writes, 'write')} and {counted(memory.reads, 'read')}."
    if memory.never_read.observed:
        yield '"Never read" means that no observed read links to the write.'
    if memory.writes_not_tracked:
        writes = counted(memory.writes_not_tracked, "write")
        yield f"For {writes} that HALO did not infer, no link shows whether a read followed."
    if memory.reads_not_tracked:
        reads = counted(memory.reads_not_tracked, "read")
        yield f"For {reads} that HALO did not infer, nothing shows whether a prompt followed."


def _chain(chain: Chain) -> Iterator[str]:
    title = "Linked chain from an action, through its outcome and a revision, to a later action"
    yield f"{title}: {'observed' if chain.observed else _NOT_OBSERVED}."
    if not chain.observed:
        yield _MISSING_LINK[len(chain.spans)]
    if chain.spans:
        rows = [(span.role, span.labelled_by, span.site, span.span_id) for span in chain.spans]
        yield from table_lines(("link", "labelled by", "site", "span"), rows)
