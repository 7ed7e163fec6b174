"""The addresses of the viewer's pages. `scope` is "daily" or "test"."""

from urllib.parse import quote, urlencode

from halo_cli.store.conversations import UNNAMED_AGENT
from halo_cli.store.memories import Version
from halo_cli.store.spans import Span
from halo_plugin.language.vocabulary import ARM, CASE, TEST


def to_conversation(scope: str, session: str, agent: str | None, trace_id: str | None = None) -> str:
    """With `trace_id`, the conversation opens at the turn that holds this trace."""
    parameters = {"session": session, "agent": agent or UNNAMED_AGENT}
    if trace_id is None:
        return f"/{scope}/conversation?{urlencode(parameters)}"
    return f"/{scope}/conversation?{urlencode(parameters | {'turn': trace_id})}#{quote(trace_id)}"


def to_turn(span: Span | Version) -> str:
    """The span's turn, in its conversation if it has one."""
    if span.session_id is None:
        return to_prompts(span)
    address = to_conversation(span.session_kind, span.session_id, span.agent, span.trace_id)
    # A trial's one trace may hold several turns.
    return f"{address.partition('#')[0]}#{quote(span.span_id)}" if span.session_kind == TEST else address


def to_prompts(span: Span | Version) -> str:
    address = f"/{span.session_kind}/turns/{quote(span.trace_id)}"
    return f"{address}?span={quote(span.span_id)}" if span.session_kind == TEST else address


def to_span(span: Span | Version) -> str:
    return (
        f"/{span.session_kind}/traces/{quote(span.trace_id)}?span={quote(span.span_id)}#{quote(span.span_id)}"
    )


def to_memory(version: Version) -> str:
    address = f"/{version.session_kind}/memories/{quote(version.memory_id)}"
    return f"{address}?version={version.number}#version-{version.number}"


def to_pair(trial: Span) -> str:
    case, arm = (str(trial.attributes.get(name)) for name in (CASE, ARM))
    pair = urlencode({"pair": f"{arm},{trial.item},{trial.sample}"})
    return f"/test/runs/{quote(case)}/{quote(trial.run or '')}?{pair}"
