"""The entry of every command case: write its files, play the script, and return the last reply."""

import contextlib
import os
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from halo_plugin.gate.gate import Gate, active_gate
from halo_plugin.isolation.ports import free_port
from halo_plugin.language.edge import TurnStart
from halo_plugin.language.placeholders import PLACEHOLDER, as_text, fill_text
from halo_plugin.language.sites import parse_site
from halo_plugin.program.agents import AskServer, RunEachTurn
from halo_plugin.program.play import FIELD, OUTLIVED, REPLY_ROUTE, SETTLE, Play
from halo_plugin.program.process import Process, Surroundings
from halo_plugin.program.quiet import Waiter
from halo_plugin.program.shared_turns import TurnRecorder, copy_late_calls, copy_turn
from halo_plugin.program.writes import crossing_writes
from halo_plugin.spans.tracing import SpanRecord
from halo_plugin.trial.checks import CHECKED_OUTPUT, begin_checks
from halo_plugin.trial.messages import PORT_VARIABLE
from halo_plugin.trial.questions import ask_halo

# The attributes of a turn's span.
MESSAGE = "halo.turn.message"
REPLY = "halo.turn.reply"


def run(item: dict[str, Any]) -> dict[str, Any]:
    play, gate = Play(**item.pop(FIELD)), active_gate()
    assert gate
    os.chdir(play.case)
    gate.folder = play.case
    values = {
        **{f"item.{name}": value for name, value in item.items()},
        "gateway": os.environ["OPENAI_BASE_URL"].removesuffix("/v1"),
        "key": os.environ["HALO_GATEWAY_TOKEN"],
        "case": play.case,
        "port": int(os.environ.get(PORT_VARIABLE) or free_port()),
    }
    os.environ.update({name: _fill_known(text, values) for name, text in play.env.items()})
    for path, text in play.files.items():
        file = Path(_absolute(path))
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(_fill_known(text, values), encoding="utf-8")
    os.makedirs(play.workdir, exist_ok=True)
    workdir = os.path.abspath(play.workdir)
    os.environ["PWD"] = workdir
    begin_checks(workdir)
    surroundings = Surroundings(workdir, play.timeout, time.monotonic())
    waiter = Waiter(list(map(_absolute, play.state)), play.settle, surroundings)
    if not play.http:
        return _Player(play, gate, values, surroundings, RunEachTurn(play, surroundings), waiter).play()
    with Process([fill_text(word, values) for word in play.command], surroundings) as server:
        agent = AskServer(play.http, server, surroundings)
        agent.wait_for_port(values["port"])
        waiter.server = server.id
        return _Player(play, gate, values, surroundings, agent, waiter).play()


def transcript_of(exchanges: list[tuple[str, str]]) -> str:
    return "\n\n".join(f"User: {message}\nAgent: {reply}" for message, reply in exchanges)


class _Player:
    def __init__(
        self,
        play: Play,
        gate: Gate,
        values: Mapping[str, Any],
        surroundings: Surroundings,
        agent: RunEachTurn | AskServer,
        waiter: Waiter,
    ) -> None:
        self._play, self._gate, self._values = play, gate, values
        self._surroundings, self._agent, self._waiter = surroundings, agent, waiter
        self._recorder = TurnRecorder(play.paths_to_record)
        self._turns_begun = 0
        self._exchanges: list[tuple[str, str]] = []

    def play(self) -> dict[str, Any]:
        sites = [parse_site(name, spec) for name, spec in self._play.sites.items()]
        sites = [replace(site, writes=_absolute(site.writes)) for site in sites]
        *earlier, last = self._play.script
        for conversation in earlier:
            with crossing_writes(self._gate, sites, conversation):
                self._converse(conversation, self._waiter.after_conversation)
        # What the last conversation writes cannot change its own reply, so that is no crossing.
        self._converse(last, self._waiter.after_script)
        return {
            "output": self._exchanges[-1][1],
            "transcript": transcript_of(self._exchanges),
            SETTLE: self._waiter.settle,
            OUTLIVED: self._waiter.was_outlived,
            CHECKED_OUTPUT: self._reply_alone() if self._play.asks_for_reply else None,
        }

    def _reply_alone(self) -> str:
        span = self._last
        turn = {"printed": self._exchanges[-1][1], "start_ns": span.start_ns, "end_ns": span.end_ns}
        return str(ask_halo(REPLY_ROUTE, turn))

    def _converse(self, conversation: str, wait_at_the_end: Callable[[], None]) -> None:
        turns = self._play.script[conversation]
        for number, turn in enumerate(turns, 1):
            self._turns_begun += 1
            self._surroundings.errors.clear()
            is_copied = self._turns_begun <= self._play.turns_to_copy
            with self._turn_span(conversation, turn) as span:
                reply = copy_turn() if is_copied else self._run(conversation, turn, turns[: number - 1])
                # A job that ends the script gives its output, even if that is nothing.
                if isinstance(turn, str) or self._is_last_turn:
                    message = span.attributes.setdefault(MESSAGE, f"({span.name})")
                    span.attributes[REPLY] = reply
                    self._exchanges.append((message, reply))
            if is_copied:
                copy_late_calls()
            elif number < len(turns):
                self._waiter.after_turn()
            else:
                wait_at_the_end()
            # The last turn is never copied, so that the judged reply is always one that the program gave.
            if self._recorder.is_on and self._waiter.is_at_rest and not self._is_last_turn:
                self._recorder.keep(reply, "".join(self._surroundings.errors), span.end_ns)
            else:
                self._recorder.stop()

    @property
    def _is_last_turn(self) -> bool:
        return self._turns_begun == sum(map(len, self._play.script.values()))

    @contextlib.contextmanager
    def _turn_span(self, conversation: str, turn: Any) -> Iterator[SpanRecord]:
        gate = self._gate
        attributes = {**gate.session.attributes(), "gen_ai.conversation.id": conversation}
        if isinstance(turn, str):
            gate.on_turn(TurnStart(conversation, "message", turn))
            name, attributes[MESSAGE] = "turn", turn
        else:
            gate.on_turn(TurnStart(conversation, "job"))
            name = f"job {turn['run']}"
        self._last = gate.recorder.start(name, attributes, parent=gate.parent, kind="client")
        try:
            yield self._last
        finally:
            self._last.end()

    def _run(self, conversation: str, turn: Any, earlier_turns: list[Any]) -> str:
        """Send a message and return the reply, or run a job and return what it printed."""
        values = {**self._values, "conversation": conversation}
        if isinstance(turn, str):
            is_first = not any(isinstance(earlier, str) for earlier in earlier_turns)
            return self._agent.send({**values, "message": turn}, first=is_first, last=self._is_last_turn)
        words = [fill_text(word, values) for word in self._play.jobs[turn["run"]]]
        with Process(words, self._surroundings) as job:
            return job.finish().strip()


def _absolute(path: str) -> str:
    return os.path.abspath(os.path.expanduser(path))


def _fill_known(text: str, values: Mapping[str, Any]) -> str:
    """Fill in the placeholders that have a value. Any other braces are the file's own."""
    return PLACEHOLDER.sub(lambda found: as_text(values.get(found["name"], found[0])), text)
