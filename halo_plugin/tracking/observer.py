"""What the built-in sites of one process know between calls."""

import contextlib
import json
import os
import sys
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from time import time_ns
from typing import Any

from halo_plugin.gate.gate import Crossing
from halo_plugin.gate.patches import Patches
from halo_plugin.language import vocabulary as v
from halo_plugin.language.secrets import is_secret_name
from halo_plugin.language.values import texts_of
from halo_plugin.messages import Message
from halo_plugin.spans.scope import OpenTurn, Utterance, current_scope
from halo_plugin.spans.sessions import Session
from halo_plugin.spans.tracing import Key
from halo_plugin.text import Text
from halo_plugin.tracking import texts
from halo_plugin.tracking.labels import Labels
from halo_plugin.tracking.lineage import Lineage, chain

# Outside a turn, nothing says that a read can no longer reach a prompt.
_WAIT_NS = 60 * 10**9
_MAX_WAITING = 1000
_MAX_UTTERANCES = 1000


@dataclass(eq=False, slots=True)
class WaitingRead:
    """A read whose span stays open until it is known whether it reaches a prompt."""

    crossing: Crossing
    memories: list[list[str]]
    sources: list[Key]
    turn: OpenTurn | None
    since_ns: int

    def may_reach(self, turn: OpenTurn | None, session: Session) -> bool:
        """Whether a prompt there could hold this read. A read at start-up may reach any session."""
        if self.turn:
            return self.turn is turn
        own = self.crossing.session
        return own.kind == session.kind and own.id in (session.id, self.crossing.gate.session.id)


class Observer:
    def __init__(self, labels: Labels) -> None:
        self.patches = Patches()
        self.labels = labels
        self.lineage = Lineage()
        self.command = _command()
        # The methods of the agent's own stores that are watched already, each with its class.
        self.watched: set[tuple[type, str]] = set()
        # Called with each InterceptedCall once it has been entered. A replay answers it there.
        self.on_enter: Callable[[Any], None] | None = None
        # Called with each prompt. It returns the function that takes the reply. A replay checks them.
        self.on_prompt: Callable[[list[Message]], Callable[[list[Message]], None]] | None = None
        # In daily use, the trace store in which boundary tests announce their messages.
        self.traces: str | None = None
        # The latest utterances, to find the author of a write that is outside any turn.
        self._utterances: deque[Utterance] = deque(maxlen=32)
        self._waiting: list[WaitingRead] = []

    def uttered(
        self, turn: OpenTurn | None, channel: str, said: Iterable[str], declared: bool = False
    ) -> None:
        """Note what was heard or said, to tell later whose words a write holds."""
        for text in said:
            utterance = Utterance(channel, text.strip(), declared)
            self._utterances.append(utterance)
            if turn:
                turn.utterances.append(utterance)
        if turn:
            del turn.utterances[:-_MAX_UTTERANCES]

    def lately_said(self) -> list[str]:
        return [utterance.text for utterance in list(self._utterances) if utterance.channel == texts.SAID]

    def authors(self, turn: OpenTurn | None, written: list[str]) -> dict[str, list[str]]:
        found = texts.authors(written, list(turn.utterances)) if turn else {}
        return found or texts.authors(written, list(self._utterances))

    def wait_for_prompt(self, read: WaitingRead) -> None:
        self._waiting.append(read)
        if len(self._waiting) > _MAX_WAITING:
            self._end_read(self._waiting[0], None)

    def prompted(self, turn: OpenTurn | None, session: Session, prompt: str) -> None:
        """Label each waiting read whose text is in `prompt` as M->A."""
        self._label_reads("M->A", turn, session, prompt, turn.input if turn else "")

    def on_declared(self, crossing: Crossing, parts: list[Any]) -> None:
        """A declared site overrides what would be inferred of the text that passes it."""
        channel, turn = crossing.site.channel or "", current_scope.get().turn
        if channel.startswith("M->"):
            for read in self._label_reads(channel, turn, crossing.session, "\n".join(texts_of(parts)), ""):
                self.lineage.link(crossing.span, read.sources, "content")
        elif channel.endswith("->M"):
            self.uttered(turn, channel, texts_of(parts), declared=True)
        chain(self.lineage, crossing, parts)

    def end_turn(self, turn: OpenTurn) -> None:
        turn.over = True
        self._end_reads(lambda read: read.turn is turn)

    def expire(self) -> None:
        oldest = time_ns() - _WAIT_NS
        self._end_reads(lambda read: read.turn is None and read.since_ns < oldest)

    def finish(self) -> None:
        self._end_reads(lambda read: True)

    def after_fork(self) -> None:
        """Forget the waiting reads, which the parent process will record."""
        self._waiting = []

    def _label_reads(
        self, channel: str, turn: OpenTurn | None, session: Session, text: str, heard: str
    ) -> list[WaitingRead]:
        """End and return the waiting reads that `text` holds, other than by repeating the input `heard`."""
        waiting = [read for read in self._waiting.copy() if read.may_reach(turn, session)]
        if not waiting:
            return []
        prompt, current_input = Text(text), Text(heard)
        found = [read for read in waiting if texts.reaches(read.memories, prompt, current_input)]
        for read in found:
            self._end_read(read, channel)
        return found

    def _end_reads(self, chosen: Callable[[WaitingRead], bool]) -> None:
        for read in list(self._waiting):
            if chosen(read):
                self._end_read(read, None)

    def _end_read(self, read: WaitingRead, channel: str | None) -> None:
        try:
            self._waiting.remove(read)
        except ValueError:
            return  # Another thread was first.
        if channel:
            read.crossing.span.attributes[v.CHANNEL] = channel
        read.crossing.span.end()


def _command() -> str | None:
    """How this process was started, unless one of its options is named like a secret."""
    words = [sys.executable, *sys.orig_argv[1:]]
    if any(is_secret_name(word.partition("=")[0]) for word in words if word.startswith("--")):
        return None
    with contextlib.suppress(OSError):
        return json.dumps({"words": words, "folder": os.getcwd()})
    return None
