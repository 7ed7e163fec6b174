"""The entry of every command case: write its files, play the script, and return the last reply."""

import contextlib
import http.client
import json
import os
import socket
import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from halo_plugin.gate.gate import Gate, active_gate
from halo_plugin.language.edge import TurnStart
from halo_plugin.language.placeholders import PLACEHOLDER, as_text, fill_text
from halo_plugin.language.sites import parse_site
from halo_plugin.program.agents import AskServer, RunEachTurn
from halo_plugin.program.play import FIELD, OUTLIVED, REPLY_ROUTE, SETTLE, Play
from halo_plugin.program.process import Process, Surroundings
from halo_plugin.program.quiet import Waiter
from halo_plugin.program.writes import crossing_writes
from halo_plugin.trial.checks import CHECKED_OUTPUT, begin_checks
from halo_plugin.trial.messages import PORT_VARIABLE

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
        "port": int(os.environ.get(PORT_VARIABLE) or _free_port()),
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
        self._turns_left = sum(map(len, play.script.values()))
        self._exchanges: list[tuple[str, str]] = []

    def play(self) -> dict[str, Any]:
        sites = [parse_site(name, spec) for name, spec in self._play.sites.items()]
        sites = [replace(site, writes=_absolute(site.writes)) for site in sites]
        *earlier, last = self._play.script
        for conversation in earlier:
            with crossing_writes(self._gate, sites, conversation):
                self._converse(conversation)
                self._waiter.after_conversation()
        # What the last conversation writes cannot change its own reply, so that is no crossing.
        self._converse(last)
        self._waiter.after_script()
        return {
            "output": self._exchanges[-1][1],
            "transcript": transcript_of(self._exchanges),
            SETTLE: self._waiter.settle,
            OUTLIVED: self._waiter.was_outlived,
            CHECKED_OUTPUT: self._reply_alone() if self._play.asks_for_reply else None,
        }

    def _reply_alone(self) -> str:
        gateway = urlsplit(os.environ["HALO_GATEWAY_URL"]).netloc
        turn = {
            "printed": self._exchanges[-1][1],
            "start_ns": self._last.start_ns,
            "end_ns": self._last.end_ns,
        }
        with contextlib.closing(http.client.HTTPConnection(gateway)) as connection:
            connection.request("POST", f"/{self._values['key']}{REPLY_ROUTE}", json.dumps(turn).encode())
            return str(json.load(connection.getresponse()))

    def _converse(self, conversation: str) -> None:
        gate, first = self._gate, True
        values = {**self._values, "conversation": conversation}
        for number, turn in enumerate(self._play.script[conversation]):
            if number:
                self._waiter.after_turn()
            self._turns_left -= 1
            is_message = isinstance(turn, str)
            gate.on_turn(
                TurnStart(conversation, "message", turn) if is_message else TurnStart(conversation, "job")
            )
            attributes = {**gate.session.attributes(), "gen_ai.conversation.id": conversation}
            name = "turn" if is_message else f"job {turn['run']}"
            span = self._last = gate.recorder.start(name, attributes, parent=gate.parent, kind="client")
            with contextlib.ExitStack() as stack:
                stack.callback(span.end)
                if is_message:
                    span.attributes[MESSAGE] = turn
                    span.attributes[REPLY] = self._send(turn, values, first=first)
                    first = False
                else:
                    words = [fill_text(word, values) for word in self._play.jobs[turn["run"]]]
                    printed = stack.enter_context(Process(words, self._surroundings)).finish().strip()
                    # A job that ends the script gives its output, even if that is nothing.
                    if not self._turns_left:
                        span.attributes[MESSAGE], span.attributes[REPLY] = f"({name})", printed
                        self._exchanges.append((f"({name})", printed))

    def _send(self, message: str, values: Mapping[str, Any], *, first: bool) -> str:
        reply = self._agent.send({**values, "message": message}, first=first, last=not self._turns_left)
        self._exchanges.append((message, reply))
        return reply


def _absolute(path: str) -> str:
    return os.path.abspath(os.path.expanduser(path))


def _fill_known(text: str, values: Mapping[str, Any]) -> str:
    """Fill in the placeholders that have a value. Any other braces are the file's own."""
    return PLACEHOLDER.sub(lambda found: as_text(values.get(found["name"], found[0])), text)


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])
