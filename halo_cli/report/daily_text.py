"""The daily report for a terminal."""

from collections.abc import Iterator

from halo_cli.base.wording import printable
from halo_cli.report import daily_sentences as say
from halo_cli.report.daily import AgentReport, Chain, DailyReport, Finding, Memory
from halo_cli.store.output import table_lines

_COLUMNS = ("count", "labelled by", "site", "example span")
_NEXT = "To see a span in its trace: halo trace ID"


def render(report: DailyReport) -> str:
    if not report.agents:
        return say.nothing(report)
    sections = ("\n".join(_agent(agent)) for agent in report.agents)
    return "\n\n".join([say.title(report), *sections, "\n".join([*say.CAVEATS, _NEXT])])


def _agent(agent: AgentReport) -> Iterator[str]:
    yield f"{printable(agent.agent)}: {say.extent(agent)}"
    if agent.dropped:
        yield f"  {say.dropped(agent)}"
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
        ] or [(name, say.NOT_OBSERVED, "", "", "")]
    return table_lines((heading, *_COLUMNS), rows)


def _memory(memory: Memory) -> Iterator[str]:
    if findings := say.unused(memory):
        yield from _table("memory", findings)
    yield from say.of_memory(memory)


def _chain(chain: Chain) -> Iterator[str]:
    yield from say.of_chain(chain)
    if chain.spans:
        rows = [(say.role(span), span.labelled_by, span.site, span.span_id) for span in chain.spans]
        yield from table_lines(("link", "labelled by", "site", "span"), rows)
