"""Give a span from another exporter the attributes that the views read."""

import hashlib
import itertools
from typing import Any

from halo_cli.intake.otlp.rows import Row
from halo_plugin.language import vocabulary as v
from halo_plugin.language.text import parsed

_OPERATION = "gen_ai.operation.name"
_INPUT_TOKENS = "gen_ai.usage.input_tokens"
_OUTPUT_TOKENS = "gen_ai.usage.output_tokens"
# Holds the sender's session id where HALO has replaced it.
SENT_SESSION_ID = "halo.session.sent_id"

_CONVERSATION_IDS = (
    v.SESSION_ID,
    "gen_ai.conversation.id",
    "conversation.id",
    "langfuse.session.id",
    "ai.telemetry.metadata.sessionId",
    "traceloop.association.properties.session_id",
)
_ALIASES = {
    v.USER_ID: ("enduser.id",),
    "gen_ai.request.model": ("llm.model_name", "embedding.model_name", "langfuse.observation.model.name"),
    _INPUT_TOKENS: ("llm.token_count.prompt", "gen_ai.usage.prompt_tokens"),
    _OUTPUT_TOKENS: ("llm.token_count.completion", "gen_ai.usage.completion_tokens"),
    "gen_ai.tool.name": ("tool.name", "tool_name"),
}
_USUAL_NAME = {other: usual for usual, others in _ALIASES.items() for other in others}
_OPENINFERENCE = {
    "LLM": "chat",
    "EMBEDDING": "embeddings",
    "TOOL": "execute_tool",
    "RETRIEVER": "retrieval",
    "AGENT": "invoke_agent",
}
_LANGFUSE = {
    "generation": "chat",
    "embedding": "embeddings",
    "tool": "execute_tool",
    "retriever": "retrieval",
}
_OPENLLMETRY = {"chat": "chat", "completion": "text_completion", "embedding": "embeddings"}
# By the end of `ai.operationId`. Vercel's outer spans, such as `ai.generateText`, repeat their calls' tokens.
_VERCEL = {"doGenerate": "chat", "doStream": "chat", "doEmbed": "embeddings", "toolCall": "execute_tool"}
_IN_VERCEL_CALL = {
    "ai.model.id": "gen_ai.request.model",
    "ai.usage.inputTokens": _INPUT_TOKENS,
    "ai.usage.promptTokens": _INPUT_TOKENS,
    "ai.usage.tokens": _INPUT_TOKENS,
    "ai.usage.outputTokens": _OUTPUT_TOKENS,
    "ai.usage.completionTokens": _OUTPUT_TOKENS,
    "ai.toolCall.name": "gen_ai.tool.name",
}
_LOG_EVENTS = {
    "claude_code.api_request": "chat",
    "claude_code.tool_result": "execute_tool",
    "codex.tool_result": "execute_tool",
}
_IN_API_REQUEST = {"model": "gen_ai.request.model", "output_tokens": _OUTPUT_TOKENS}
_INPUT_OF_API_REQUEST = ("input_tokens", "cache_read_tokens", "cache_creation_tokens")


def normalise(row: Row) -> None:
    """Add the attributes to `row` in place. Afterwards its `halo.session.kind` is `daily` or `test`."""
    attributes, resource = row["attributes"], row["resource"]
    agent = resource.get("service.name") or attributes.get("gen_ai.agent.name")
    row["agent"] = str(agent or "unknown_service")
    for other in sorted(_USUAL_NAME.keys() & attributes.keys()):
        attributes.setdefault(_USUAL_NAME[other], attributes[other])
    for key in (v.SESSION_LABEL, v.USER_ID):
        if key in resource:
            attributes.setdefault(key, resource[key])
    _set_operation(row)
    _set_tokens(attributes)
    _set_session(attributes, resource)
    if v.CHANNEL in attributes:
        attributes[v.CHANNEL] = v.channel_named(str(attributes[v.CHANNEL])) or attributes[v.CHANNEL]
    is_crossing = v.SITE in attributes or v.CHANNEL in attributes or v.STEP in attributes
    if is_crossing and attributes.get(v.LABELLED_BY) not in (v.DECLARED, v.INFERRED):
        attributes[v.LABELLED_BY] = v.REPORTED


def _set_operation(row: Row) -> None:
    attributes = row["attributes"]
    if _OPERATION in attributes:
        return
    vercel = _VERCEL.get(str(attributes.get("ai.operationId")).rpartition(".")[2])
    if vercel:
        for old, new in _IN_VERCEL_CALL.items():
            if old in attributes:
                attributes.setdefault(new, attributes[old])
    operation = (
        _OPENINFERENCE.get(str(attributes.get("openinference.span.kind")).upper())
        or _OPENLLMETRY.get(str(attributes.get("llm.request.type")))
        or _LANGFUSE.get(str(attributes.get("langfuse.observation.type")).lower())
        or vercel
        or _LOG_EVENTS.get(row["name"])
    )
    if operation:
        attributes[_OPERATION] = operation
    if row["name"] == "claude_code.api_request":
        attributes.update({new: attributes[old] for old, new in _IN_API_REQUEST.items() if old in attributes})
        if counts := _counts(attributes, *_INPUT_OF_API_REQUEST):
            attributes[_INPUT_TOKENS] = sum(counts.values())


def _set_tokens(attributes: Row) -> None:
    """Make the input count include cached tokens, and the output count reasoning, as OpenTelemetry asks.

    Langfuse counts them apart: {"input": 80, "input_cache_read": 9000, "output": 30} has 9,080 in.
    """
    usage = _counts(parsed(attributes.get("langfuse.observation.usage_details")))
    total = usage.get("total") or sum(_counts(attributes, "llm.token_count.total").values())
    inputs = [number for key, number in usage.items() if "input" in key or key == "prompt_tokens"]
    outputs = [number for key, number in usage.items() if "output" in key or key == "completion_tokens"]
    if total and sum(inputs) + sum(outputs) > total:
        # Here the largest count of each side already includes the others.
        inputs, outputs = sorted(inputs)[-1:], sorted(outputs)[-1:]
    if inputs:
        attributes[_INPUT_TOKENS] = sum(inputs)
    if outputs:
        attributes[_OUTPUT_TOKENS] = sum(outputs)
    counted = _counts(attributes, _INPUT_TOKENS, _OUTPUT_TOKENS)
    if total and len(counted) == 2 and (uncounted := total - sum(counted.values())) > 0:
        # Gemini's reasoning, for one, is often in the total alone.
        cached = sum(number for key, number in usage.items() if "cache" in key and "input" not in key)
        attributes[_INPUT_TOKENS] = counted[_INPUT_TOKENS] + min(cached, uncounted)
        attributes[_OUTPUT_TOKENS] = total - attributes[_INPUT_TOKENS]


def _counts(holder: Any, *keys: str) -> dict[str, int]:
    """The whole numbers under these keys, or under all keys. Some tools write a number as text."""
    if not isinstance(holder, dict):
        return {}
    counts = {}
    for key in keys or holder:
        number = parsed(holder.get(key))
        if isinstance(number, int) or (isinstance(number, float) and number.is_integer()):
            counts[key] = int(number)
    return counts


def _set_session(attributes: Row, resource: Row) -> None:
    """Set the span's session id and kind.

    A test takes its whole session out of daily results. So a test keeps its `session.id` only if the test
    label stands beside it. Any other id may be hard-coded, such as "main", and the test gets a new one.
    """
    is_test = _says_test(attributes) or _says_test(resource)
    for holder, key in itertools.product((attributes, resource), _CONVERSATION_IDS):
        if holder.get(key) not in (None, ""):
            session = str(holder[key])
            is_beside_label = key == v.SESSION_ID and _says_test(holder)
            if is_test and not is_beside_label:
                attributes[SENT_SESSION_ID] = session
                session = hashlib.sha256(f"test {session}".encode()).hexdigest()[:32]
            attributes[v.SESSION_ID] = session
            break
    else:
        attributes.pop(v.SESSION_ID, None)
    attributes[v.SESSION_KIND] = v.TEST if is_test else v.DAILY


def _says_test(holder: Row) -> bool:
    """Treat any kind but daily as a test, so that "Test" or "eval" does not count as daily use."""
    kind = holder.get(v.SESSION_KIND)
    return kind is not None and str(kind).strip().lower() not in ("", v.DAILY)
