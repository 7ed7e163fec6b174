"""The recorded model calls that can be sent again, each with the memories that were read for it."""

import functools
import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from duckdb import DuckDBPyConnection

from halo_cli.backbone.dialects import read_recorded
from halo_cli.backbone.dialects.base import Json, UnknownConversation, Untranslatable, check_shape
from halo_cli.backbone.dialects.gemini import json_schema
from halo_cli.store.conversations import read_traces
from halo_cli.store.engine import moment
from halo_cli.store.spans import Span, select_spans
from halo_cli.store.turns import ModelCall, Turn, last_message_of
from halo_cli.store.unreadable import KEPT_BY_PROVIDER, MALFORMED_CALL, TOO_LONG, Unreadable
from halo_plugin.language.span_names import CALL
from halo_plugin.messages import MALFORMED, ToolResult
from halo_plugin.spans.lines import TRUNCATED
from halo_plugin.text import Text, sentences_in

# The site of what another tool's spans hold in `gen_ai.memory.records`. A store's id may name a user.
RECORDS_SITE = "memory.records"
_MOST_CALLS = 2000
# As long as a read waits for a prompt in daily use.
_READ_WAITS = timedelta(minutes=1)
_CALLS = f"""
SELECT trace_id, span_id, start_time FROM model_calls
WHERE operation IN ('chat', 'generate_content') AND run IS NULL AND ({{}})
ORDER BY start_time DESC LIMIT {_MOST_CALLS}"""


@dataclass(frozen=True)
class Memory:
    """The text that one read returned."""

    span: Span
    is_in_tool: bool = False

    @property
    def site(self) -> str:
        return self.span.site or RECORDS_SITE

    @functools.cached_property
    def sentences(self) -> list[Text]:
        return sentences_in([self.span.text or ""])

    def occurs_in(self, text: Text) -> bool:
        """Whether `text` holds a sentence of it."""
        return any(map(text.contains, self.sentences))


@dataclass(kw_only=True, eq=False)
class RecordedCall:
    """What a case keeps of a `ModelCall`. It has none of the span's attributes, which repeat the request."""

    span_id: str
    trace_id: str
    # Its trace, if it has no session.
    session: str
    agent: str | None
    start_time: datetime
    model: str | None
    host: str | None
    request: Json
    reply: str
    question: str
    # The user's words in the prompt, if a framework's turn shows them.
    known_words: str
    is_turns_output: bool
    # The span of the framework's turn that it is in.
    root_id: str | None
    memories: list[Memory]
    # Whether it asked for a tool, and the call that should have ended that loop failed.
    is_in_failed_loop: bool = False


def read_calls(
    db: DuckDBPyConnection, condition: str, values: list[Any], left_out: Counter[str]
) -> Iterator[RecordedCall]:
    """Yield the latest calls that meet an SQL condition, trace by trace. Count the others in `left_out`."""
    rows = db.execute(_CALLS.format(condition), values).fetchall()
    if not rows:
        return
    chosen = {(trace_id, span_id) for trace_id, span_id, _ in rows}
    outside = _memories_outside_turns(db, since=rows[-1][2] - _READ_WAITS)
    for turn in read_traces(db, (trace_id for trace_id, _ in chosen)):
        for call in turn.all_calls:
            if (call.span.trace_id, call.span.span_id) in chosen:
                try:
                    yield _recorded(call, turn, _memories_for(call, turn, outside))
                except Unreadable as why:
                    left_out[str(why)] += 1


def request_of(call: ModelCall) -> Json:
    """The call as a chat request in OpenAI's form. Raises Unreadable."""
    attributes = call.span.attributes
    if attributes.get(TRUNCATED):
        raise Unreadable(TOO_LONG)
    try:
        if CALL in attributes:
            # HALO's own spans hold the request in its provider's format.
            request = read_recorded(**json.loads(attributes[CALL]))
        else:
            request = call.as_chat_request()
            _convert_gemini_schemas(request)
        check_shape(request)
    except UnknownConversation:
        raise Unreadable(KEPT_BY_PROVIDER) from None
    except Untranslatable as error:
        reason = f"with {error.what}, which HALO cannot send in a test" if error.what else MALFORMED_CALL
        raise Unreadable(reason) from None
    except MALFORMED:
        raise Unreadable(MALFORMED_CALL) from None
    return request


def _convert_gemini_schemas(request: Json) -> None:
    """Gemini has a form of its own for a tool's parameters, which other providers refuse."""
    for tool in request.get("tools", ()):
        function = tool["function"]
        if function["parameters"].get("type") == "OBJECT":
            function["parameters"] = json_schema(function["parameters"])


def _recorded(call: ModelCall, turn: Turn, memories: list[Memory]) -> RecordedCall:
    """Raises Unreadable."""
    span, question = call.span, call.question
    if span.failed:
        raise Unreadable("that failed")
    if call.callers:
        raise Unreadable("made by a tool or a memory library")
    is_known = call.root and Text(call.last_user_text).contains(Text(question))
    return RecordedCall(
        span_id=span.span_id,
        trace_id=span.trace_id,
        session=span.session_id or span.trace_id,
        agent=span.agent,
        start_time=span.start_time,
        model=call.model,
        host=call.host,
        request=request_of(call),
        reply=call.reply_text,
        question=question,
        known_words=question if is_known else "",
        is_turns_output=bool(call.reply_text) and call.reply_text == last_message_of(call.root),
        root_id=call.root.span_id if call.root else None,
        memories=memories,
        is_in_failed_loop=any(message.tool_calls for message in call.reply) and _loop_failed(turn),
    )


def _loop_failed(turn: Turn) -> bool:
    """Whether the last call that brought a tool's result failed."""
    for call in reversed(turn.all_calls):
        last_parts = call.prompt[-1].parts if call.prompt and not call.callers else ()
        if any(isinstance(part, ToolResult) for part in last_parts):
            return call.span.failed
    return False


def _memories_outside_turns(db: DuckDBPyConnection, since: datetime) -> list[Memory]:
    """An agent may read before it starts a turn. That read is not yet in the turn's trace or session."""
    lone_reads = "is_read(channel, step, operation) AND parent_id IS NULL AND run IS NULL"
    spans = select_spans(db, f"{lone_reads} AND start_time >= {moment(since)}", with_attributes=False)
    return [Memory(span) for span in spans if _is_for_a_prompt(span)]


def _memories_for(call: ModelCall, turn: Turn, outside: list[Memory]) -> list[Memory]:
    """List those that could be in this call's prompt."""
    memories = {memory.span.span_id: memory for memory in outside if _waited_for(memory.span, call.span)}
    for read in turn.reads:
        if _is_for_a_prompt(read) and call.may_hold(read):
            is_in_tool = any(caller.operation == "execute_tool" for caller in turn.callers_of(read))
            memories[read.span_id] = Memory(read, is_in_tool)
    return list(memories.values())


def _is_for_a_prompt(read: Span) -> bool:
    """HALO labels its own reads. Another tool's read has no site, and only its text can tell."""
    return bool(read.text) and (read.channel == "M->A" or not read.is_crossing)


def _waited_for(read: Span, call: Span) -> bool:
    if not read.start_time <= call.start_time <= read.start_time + _READ_WAITS:
        return False
    same_session = call.session_id is not None and read.session_id == call.session_id
    return same_session or (read.agent, read.session_kind) == (call.agent, call.session_kind)
