"""The proxy's process. It starts the command, and serves until every process of the command has ended."""

import contextlib
import json
import os
import signal
import socket
import sys
from collections.abc import Sequence
from pathlib import Path

from halo_cli.base.errors import BadInput
from halo_cli.base.progress import say
from halo_cli.base.serving import BackgroundServer
from halo_cli.intake.observe import cannot_run
from halo_cli.intake.proxy.exchange import Exchange
from halo_cli.intake.proxy.forward import Forwarder
from halo_cli.intake.proxy.record import ProxyRecorder
from halo_cli.intake.proxy.run import SIGNALS, ProxyJob
from halo_cli.intake.proxy.targets import HOW_TO_RECORD
from halo_plugin.language.vocabulary import DAILY, TEST
from halo_plugin.observing.outbox import Outbox
from halo_plugin.spans.sessions import Session

_SECONDS_TO_STORE = 10.0
# How long a call that the command has just left may take to be handed to the recorder.
_SECONDS_TO_END_CALLS = 1.0
# An idle connection stays open for longer than any client keeps it, so that none meets a closed one.
_KEEP_ALIVE_SECONDS = 3600
_STANDARD_ERROR = 2
_INTERPRETERS = ("python", "node", "deno", "bun", "ruby", "npx", "uv", "sh", "bash", "env")


class _Service:
    def __init__(self, job: ProxyJob) -> None:
        self._job = job
        session = Session(kind=TEST if job.test else DAILY, label=job.label)
        self._recorder = ProxyRecorder(Path(job.traces), session, _agent_name(job.words), content=job.content)
        self._outbox = Outbox(self._recorder.record, job.traces)
        self._forwarder = Forwarder(self._record, job.traces)
        self._processes = self._forwarder.processes
        # Unlike httptools, h11 keeps the body of a request that offers to upgrade to HTTP/2, as Java's do.
        self._server = BackgroundServer(
            self._forwarder, http="h11", log_level="critical", timeout_keep_alive=_KEEP_ALIVE_SECONDS
        )

    def start_command(self) -> int:
        """Return its process id. Raises BadInput."""
        environment = dict(self._job.environment)
        for variable, url in self._job.targets.items():
            listener = socket.create_server(("127.0.0.1", 0))
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            environment[variable] = self._forwarder.add_target(listener.getsockname()[1], url)
            self._server.listen(listener)
        try:
            return self._processes.start(self._job.words, environment)
        except (OSError, ValueError) as error:
            raise cannot_run(self._job.words, error) from None

    def wait_for_command(self) -> int:
        """Return its status, once its calls are stored."""
        status = self._processes.wait_for_command()
        self._forwarder.idle.wait(_SECONDS_TO_END_CALLS)
        self._outbox.flush(_SECONDS_TO_STORE)
        with contextlib.suppress(OSError):  # The terminal may be gone.
            if self._outbox.dropped:
                say(f"HALO: model calls that may not have been recorded: {self._outbox.dropped}.")
            elif not self._recorder.calls and not self._processes.living():
                variables = " or ".join(self._job.targets)
                say(f"HALO: no model call came through the proxy, by {variables}. {HOW_TO_RECORD}")
        return status

    def serve_until_all_have_ended(self) -> None:
        self._processes.wait_for_all()
        self._server.close()
        self._outbox.close(_SECONDS_TO_STORE)

    def _record(self, exchange: Exchange) -> None:
        self._outbox.put(exchange, len(exchange.request.raw) + len(exchange.answer.raw))


def main(starter: socket.socket) -> None:
    """`starter` leads to `halo observe`. If that is killed, the command goes on, and so does the proxy."""

    def report(**fields: object) -> None:
        with contextlib.suppress(OSError):
            starter.sendall(json.dumps(fields).encode() + b"\n")

    starter.set_inheritable(False)
    inherited = _inherited_files()
    job = ProxyJob(**json.loads(starter.makefile("rb").readline()))
    # A call must not wait 5 ms for the recording thread to give up the interpreter's lock.
    sys.setswitchinterval(0.0005)
    service = _Service(job)
    # A program may still call its model while it shuts down, so no signal ends the proxy first.
    for number in SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda *_: None)  # The command would inherit SIG_IGN, but not a handler.
    try:
        pid = service.start_command()
    except BadInput as error:
        report(error=str(error))
        return
    if hasattr(os, "setsid"):
        os.setsid()
    report(pid=pid)
    # Whoever reads the command's output must see it end when the command closes it.
    _let_go_of(inherited - {_STANDARD_ERROR})
    status = service.wait_for_command()
    _let_go_of(inherited & {_STANDARD_ERROR})
    report(status=status)
    service.serve_until_all_have_ended()


def _inherited_files() -> set[int]:
    """Return the descriptors of the open files that `halo observe` was given for the command."""
    listed = [int(entry.name) for entry in Path("/dev/fd").glob("*")]
    inherited = set()
    for descriptor in (0, 1, 2, *listed):
        with contextlib.suppress(OSError):
            if os.get_inheritable(descriptor):
                inherited.add(descriptor)
    return inherited


def _let_go_of(descriptors: set[int]) -> None:
    with open(os.devnull, "r+b", buffering=0) as nothing:
        for descriptor in descriptors:
            os.dup2(nothing.fileno(), descriptor)


def _agent_name(words: Sequence[str]) -> str:
    """Name it after its script or program. Any other word may be the user's message."""
    program = Path(words[0]).stem
    scripts = [Path(word).stem for word in words[1:4] if os.path.isfile(word)]
    is_interpreter = program.rstrip("0123456789.") in _INTERPRETERS
    return os.environ.get("OTEL_SERVICE_NAME") or (scripts[0] if is_interpreter and scripts else program)


if __name__ == "__main__":
    main(socket.socket(fileno=int(sys.argv[1])))
