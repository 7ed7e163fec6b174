"""Recorded turns and their model calls, for the viewer, replay, recorded calls and `halo trace`."""

import bisect
import contextlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from halo_cli.store import foreign
from halo_cli.store.spans import Span
from halo_cli.store.unreadable import Unreadable
from halo_plugin.language import span_names as names
from halo_plugin.language.text import parsed
from halo_plugin.language.values import texts_of
from halo_plugin.messages import Message, TextPart
from halo_plugin.messages.model import Json, text_in
from halo_plugin.text import Text
from halo_plugin.tracking.recording import untagged

CHATS = ("chat", "text_completion", "generate_content")
# A trace is a turn if it runs an agent or asks a model.
STARTS_A_TURN = ("invoke_workflow", "invoke_agent", *CHATS)
MEMORY_CALLS = ("search_memory", *names.WRITES)


@dataclass(frozen=True, eq=False)
class ModelCall:
    """One request to a model, with its reply."""

    span: Span
    # A framework's span of the same call. It may have messages that the client's span lacks.
    wrapper: Span | None
    # The root of the framework's turn that it is in.
    root: Span | None
    # The tool calls and memory calls that it is in, the innermost first.
    callers: list[Span]

    @property
    def model(self) -> str | None:
        attributes = self.span.attributes
        return attributes.get("gen_ai.request.model") or attributes.get("gen_ai.response.model")

    @property
    def host(self) -> str | None:
        return self.span.attributes.get("server.address")

    @property
    def _attributes(self) -> list[Json]:
        """Those of each of its spans, the innermost first."""
        return [span.attributes for span in (self.span, self.wrapper) if span]

    @cached_property
    def _whole_prompt(self) -> list[Message]:
        """Raises Unreadable, which says why there is none."""
        return foreign.prompt_in(self._attributes)

    @cached_property
    def prompt(self) -> list[Message]:
        """The prompt, or what is left of it. It is empty if its text was not kept."""
        try:
            return self._whole_prompt
        except Unreadable:
            stored = self.span.attributes.get("gen_ai.input.messages")
            return [Message("as stored", [TextPart(str(stored))])] if stored else []

    @cached_property
    def reply(self) -> list[Message]:
        return foreign.reply_in(self._attributes)

    @property
    def reply_text(self) -> str:
        """What the model wrote, without its tool calls."""
        return "\n".join(message.text for message in self.reply if message.text)

    @property
    def last_user_text(self) -> str:
        """The prompt's last user message. The agent may have added to it, or reworded it."""
        said = [message.text for message in self.prompt if message.role == "user" and message.text]
        return said[-1] if said else ""

    @property
    def question(self) -> str:
        return _question(self.root, self)

    def as_chat_request(self) -> Json:
        """Its prompt, tools and settings in OpenAI's form. Raises Unreadable, or one of MALFORMED."""
        return foreign.chat_request(self._whole_prompt, self.reply, self._attributes)

    @property
    def prompt_text(self) -> str:
        return "\n".join(message.all_text for message in self.prompt)

    def may_hold(self, read: Span) -> bool:
        """Whether the read came early enough to be in the prompt. The proxy finds a read within its call."""
        return read.start_time <= self.span.start_time or read.parent_id == self.span.span_id


@dataclass(frozen=True, eq=False)
class Turn:
    """What an agent did about one message. `spans` are in the order of their start."""

    spans: list[Span]
    # Its place in its conversation, from 1.
    number: int = 1

    @cached_property
    def by_id(self) -> dict[str, Span]:
        return {span.span_id: span for span in self.spans}

    @property
    def trace_ids(self) -> list[str]:
        return list(dict.fromkeys(span.trace_id for span in self.spans))

    @cached_property
    def first(self) -> Span:
        """The first span of the trace that makes this a turn."""
        main = next((span for span in self.spans if span.operation in STARTS_A_TURN), self.spans[0])
        return next(span for span in self.spans if span.trace_id == main.trace_id)

    @cached_property
    def root(self) -> Span | None:
        """The span in which a framework ran the turn, if one did."""
        return next((span for span in self.spans if span.framework), None)

    def split(self) -> list["Turn"]:
        """One turn for each root, with the spans below it. An agent's own span may enclose several."""
        below: dict[Span, list[Span]] = {span: [] for span in self.spans if span.framework}
        for span in self.spans:
            root = span if span.framework else self.root_of(span)
            if root:
                below[root].append(span)
        return [Turn(spans) for spans in below.values()]

    def by_script(self) -> list["Turn"]:
        """A trial that played a script is one trace. Split it where each message or job began."""
        starts = [span.start_time for span in self.spans if _is_scripted(span)][1:]
        groups: list[list[Span]] = [[] for _ in range(len(starts) + 1)]
        for span in self.spans:
            groups[bisect.bisect_right(starts, span.start_time)].append(span)
        return [Turn(spans, number) for number, spans in enumerate(filter(None, groups), self.number)]

    @cached_property
    def scripted(self) -> Span | None:
        """The span in which HALO sent a script's message, or ran its job."""
        return next(filter(_is_scripted, self.spans), None)

    def ancestors(self, span: Span) -> Iterator[Span]:
        """Yield the span's parent, then that one's, and so on. A cycle is followed once."""
        passed = set()
        while (parent := self.by_id.get(span.parent_id or "")) and parent not in passed:
            passed.add(parent)
            yield parent
            span = parent

    def root_of(self, span: Span) -> Span | None:
        return next((above for above in self.ancestors(span) if above.framework), None)

    def callers_of(self, span: Span) -> list[Span]:
        """The tool calls and memory calls that the span is in, the innermost first."""
        return [
            above for above in self.ancestors(span) if above.operation in (*names.ANSWERED, *names.WRITES)
        ]

    @cached_property
    def all_calls(self) -> list[ModelCall]:
        """Each model call once. If a framework and its client both record one, the client's span counts."""
        chats = [span for span in self.spans if span.operation in CHATS]
        children = Counter(span.parent_id for span in chats)
        calls = []
        for span in chats:
            if span.span_id in children:
                continue
            parent = self.by_id.get(span.parent_id or "")
            is_wrapped = parent and parent.operation in CHATS and children[span.parent_id] == 1
            calls.append(
                ModelCall(span, parent if is_wrapped else None, self.root_of(span), self.callers_of(span))
            )
        return calls

    @cached_property
    def calls(self) -> list[ModelCall]:
        """The agent's model calls, without those that a memory library makes for itself."""
        return [
            call
            for call in self.all_calls
            if not any(span.operation in MEMORY_CALLS for span in call.callers)
        ]

    @property
    def reads(self) -> list[Span]:
        """The reads of memory that found something."""
        return [span for span in self.spans if span.is_read and not span.failed and span.memory_records != 0]

    @cached_property
    def question(self) -> str:
        if self.scripted:
            return str(self.scripted.attributes.get("halo.turn.message") or f"({self.scripted.name})")
        return _question(self.root, self.calls[0] if self.calls else None)

    @cached_property
    def reply(self) -> str:
        """The last message of the turn's result, else the last text that a model wrote."""
        if self.scripted:
            return str(self.scripted.attributes.get("halo.turn.reply", ""))
        written = (call.reply_text for call in reversed(self.calls) if call.reply_text)
        return last_message_of(self.root) or next(written, "")

    @property
    def lacks_text(self) -> bool:
        """Whether it had text, and none was kept. A turn that only calls a store has no question anyway."""
        had_text = self.calls or self.root or any(span.size for span in self.spans)
        has_prompt = any(call.prompt for call in self.calls)
        has_value = any(span.text or span.has_request for span in self.spans)
        return bool(had_text) and not (has_prompt or has_value)

    def root_that_can_cut(self, span: Span) -> Span | None:
        """The root of the turn whose replay can cut this crossing. A replay drops every write to memory."""
        if span.run or names.is_dropped_write(span.site or "") or span.operation in names.WRITES:
            return None
        callers = self.callers_of(span)
        if any(caller.operation in names.WRITES for caller in callers):
            return None
        if callers and names.keeps_something(span.channel, span.step):
            return None
        root = self.root_of(span)
        return root if root and can_be_replayed(root) else None


def text_read_by(read: Span) -> str:
    """At a trial's site in a prompt, a history is a list of messages. Its text is what they say."""
    match parsed(read.text) if read.run else None:
        case [{"role": _}, *_] as messages:
            return text_in(messages)
    return read.text or ""


def _is_scripted(span: Span) -> bool:
    is_named_so = span.name == "turn" or (span.name or "").startswith("job ")
    return bool(span.run) and is_named_so and "gen_ai.conversation.id" in span.attributes


def last_message_of(root: Span | None) -> str:
    """The last message of a framework's turn, if its result was recorded and a model wrote that."""
    with contextlib.suppress(LookupError, TypeError, AttributeError):
        last = recorded_in(root, names.RESULT)["messages"][-1]
        if last.get("type", last.get("role")) in ("ai", "assistant"):
            return text_in(last["content"])
    return ""


def can_be_replayed(root: Span) -> bool:
    return root.framework in names.REPLAYABLE and root.has_request


def _question(root: Span | None, call: ModelCall | None) -> str:
    """What the user said: the turn's input, else the call's last user message. Empty if neither was kept.

    Of an input such as {"question": ..., "history": ...}, the fields that are in that message count.
    """
    given = _newest_texts(recorded_in(root, names.REQUEST))
    if call is None or len(given) == 1:
        return "\n".join(given)
    message = Text(call.last_user_text)
    in_message = [text for text in given if message.contains(Text(text))]
    return "\n".join(in_message or given) or message.raw


def _newest_texts(request: Any) -> list[str]:
    """The texts of a turn's input. Of a list of messages, only the last is new."""
    given = request.get("input") if isinstance(request, dict) else None
    last = given.get("messages", given) if isinstance(given, dict) else given
    if isinstance(last, list) and last:
        last = last[-1]
    if isinstance(last, list) and len(last) == 2:  # A role and a text.
        last = last[1]
    return texts_of(last.get("content", last) if isinstance(last, dict) else last)


def recorded_in(root: Span | None, name: str) -> Any:
    """The turn's input or result. None if it was not recorded, or was too long to be stored whole."""
    try:
        return untagged(root.attributes[name]) if root else None
    except (KeyError, TypeError, ValueError, RecursionError):
        return None
