"""The two ways to send a turn: run the command for it, or send a request to the command's server."""

import contextlib
import http.client
import json
import re
import socket
import time
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

from halo_plugin.language.paths import find_field
from halo_plugin.language.placeholders import PLACEHOLDER, as_text, fill, fill_fields, fill_text
from halo_plugin.language.text import parsed
from halo_plugin.program.play import Play
from halo_plugin.program.process import Process, Surroundings

_POLL_SECONDS = 0.02


class RunEachTurn:
    def __init__(self, play: Play, surroundings: Surroundings) -> None:
        self._play, self._surroundings = play, surroundings

    def send(self, values: Mapping[str, Any], *, first: bool, last: bool) -> str:
        """`first` is the first turn of a conversation, and `last` that of the script. Raises TrialFailed."""
        words = self._play.command if first else self._play.resume or self._play.command
        in_words = any(name == "message" for word in words for _, name in PLACEHOLDER.findall(word))
        given = "" if in_words or not values["message"] else f"{values['message']}\n"
        with Process([fill_text(word, values) for word in words], self._surroundings, given) as process:
            printed = process.finish().strip()
            reply = _pick_reply(printed, self._play.reply).strip()
            if last and not printed:
                raise process.failure("printed nothing. Its standard output is the reply that is judged.")
            if last and not reply:
                raise process.failure(f"printed nothing that `reply:` picks, but: {printed[-200:]!r}")
            return reply


def _pick_reply(printed: str, choice: Mapping[str, Any] | None) -> str:
    if not choice:
        return printed
    if choice["matches"]:
        found = re.search(choice["matches"], printed, re.DOTALL)
        return (found[1 if found.re.groups else 0] or "") if found else ""
    # Some programs print one line of JSON for each event, and the reply is in a late one.
    for document in (printed, *reversed(printed.split("\n"))):
        with contextlib.suppress(ValueError, LookupError):
            return as_text(find_field(json.loads(document), choice["field"]))
    return ""


class AskServer:
    def __init__(self, settings: Mapping[str, Any], server: Process, surroundings: Surroundings) -> None:
        self._settings, self._server, self._surroundings = settings, server, surroundings
        # The server's own id for the conversation, where it gives them out itself.
        self._conversation = None

    def wait_for_port(self, port: int) -> None:
        """Raises TrialFailed."""
        while True:
            with contextlib.suppress(OSError), socket.create_connection(("localhost", port)):
                return
            if self._server.has_ended:
                raise self._server.failure("ended before it listened on {port}.")
            if self._surroundings.seconds_left() < _POLL_SECONDS:
                raise self._server.too_slow("did not listen on {port}")
            time.sleep(_POLL_SECONDS)

    def send(self, values: Mapping[str, Any], *, first: bool, last: bool) -> str:
        send = self._settings["send"]
        if send["conversation"]:
            values = {**values, "conversation": None if first else self._conversation}
        data = self._request(values)
        try:
            for path, wanted in fill(send["success"], values).items():
                if as_text(find_field(data, path)) != as_text(wanted):
                    raise LookupError(f'another "{path}" than `success:` asks for.')
            if send["conversation"] and first:
                self._conversation = find_field(data, send["conversation"])
            reply = as_text(find_field(data, send["reply"])).strip()
            if last and not reply:
                raise LookupError(f'nothing in "{send["reply"]}".')
        except LookupError as error:
            raise self._server.failure(f"gave an answer that has {error}") from None
        return reply

    def _request(self, values: Mapping[str, Any]) -> Any:
        send, url = self._settings["send"], urlsplit(fill_text(self._settings["url"], values))
        path = url.path.rstrip("/") + fill_text(send["path"], values, lambda text: quote(text, safe=""))
        if send["query"]:
            path += f"?{urlencode(fill_fields(send['query'], values), doseq=True)}"
        headers, body = {}, None
        if send["form"] is not None:
            headers["content-type"] = "application/x-www-form-urlencoded"
            body = urlencode(fill_fields(send["form"], values), doseq=True)
        elif send["body"] is not None:
            headers["content-type"], body = "application/json", json.dumps(fill(send["body"], values))
        given = fill(self._settings["headers"] | send["headers"], values)
        headers |= {name.lower(): as_text(value) for name, value in given.items()}
        seconds = min(self._settings["timeout"], self._surroundings.seconds_left())
        try:
            with contextlib.closing(http.client.HTTPConnection(url.netloc, timeout=seconds)) as connection:
                connection.request(send["method"], path, body, headers)
                response = connection.getresponse()
                text = response.read().decode(errors="replace")
        except TimeoutError:
            raise self._server.failure(f"gave no answer in {seconds:.0f} s.", "timed_out") from None
        except (OSError, ValueError, http.client.HTTPException) as error:
            raise self._server.failure(f"gave no answer: {error}") from None
        if not 200 <= response.status < 300:
            raise self._server.failure(f"answered {response.status}: {text[:300]}")
        return parsed(text)
