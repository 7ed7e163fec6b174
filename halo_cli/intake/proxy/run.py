"""Run a command with its model clients pointed at the proxy, and end as the command ends."""

import os
import secrets
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NoReturn

import uvicorn

from halo_cli.base.progress import say
from halo_cli.intake.observe import cannot_run, prepare_store
from halo_cli.intake.proxy.forward import Exchange, Forwarder
from halo_cli.intake.proxy.record import ProxyRecorder
from halo_cli.intake.proxy.targets import proxy_variables, targets_in
from halo_plugin.language.vocabulary import DAILY, TEST
from halo_plugin.observing.outbox import Outbox
from halo_plugin.observing.settings import as_test, says_test
from halo_plugin.spans.sessions import Session

_SECONDS_TO_STORE = 10.0
# An idle connection stays open for longer than any client keeps it, so that none meets a closed one.
_KEEP_ALIVE_SECONDS = 3600
_INTERPRETERS = ("python", "node", "deno", "bun", "ruby", "npx", "uv", "sh", "bash", "env")
_NO_CALL = (
    "HALO: no model call came through the proxy. If the program called a model, it does not read "
    "OPENAI_BASE_URL, ANTHROPIC_BASE_URL, GOOGLE_GEMINI_BASE_URL or OLLAMA_HOST. See docs/recorded-calls.md."
)


def observe_by_proxy(
    words: Sequence[str], traces: Path, *, label: str | None, test: bool, content: bool
) -> NoReturn:
    """Raises BadInput."""
    test = test or says_test(os.environ)
    targets = targets_in(os.environ)
    prepare_store(traces)
    session = Session(kind=TEST if test else DAILY, label=label)
    recorder = ProxyRecorder(traces, session, _agent_name(words), content=content)
    outbox = Outbox(recorder.record, str(traces))
    # A call must not wait 5 ms for the recording thread to give up the interpreter's lock.
    sys.setswitchinterval(0.0005)

    def record(exchange: Exchange) -> None:
        outbox.put(exchange, len(exchange.request) + len(exchange.answer))

    secret = secrets.token_hex(16)
    with _serving(Forwarder(secret, targets, record)) as port:
        variables = proxy_variables(f"http://127.0.0.1:{port}/{secret}", targets, os.environ)
        status = _run(words, {**(as_test(os.environ) if test else os.environ), **variables})
    if lost := outbox.close(_SECONDS_TO_STORE):
        say(f"HALO: model calls that may not have been recorded: {lost}.")
    elif not recorder.calls:
        say(_NO_CALL)
    if status < 0:
        with suppress(OSError):  # SIGKILL has no handler to reset.
            signal.signal(-status, signal.SIG_DFL)
        signal.raise_signal(-status)
    sys.exit(status)


@contextmanager
def _serving(forwarder: Forwarder) -> Iterator[int]:
    """Serve on a thread, and yield the port. The provider's own Date and Server headers are passed on."""
    config = uvicorn.Config(
        forwarder,
        interface="asgi3",
        ws="none",
        lifespan="off",
        proxy_headers=False,
        server_header=False,
        date_header=False,
        log_config=None,
        log_level="critical",
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=1,
    )
    server, listener = uvicorn.Server(config), socket.create_server(("127.0.0.1", 0))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    try:
        yield listener.getsockname()[1]
    finally:
        server.should_exit = True
        thread.join(_SECONDS_TO_STORE)


def _run(words: Sequence[str], environment: dict[str, str]) -> int:
    try:
        process = subprocess.Popen(words, env=environment, close_fds=False)
    except (OSError, ValueError) as error:
        raise cannot_run(words, error) from None

    def pass_on(number: int, frame: object) -> None:
        # A terminal sends the signals of its keys to the command too.
        if signal.Signals(number).name not in ("SIGINT", "SIGQUIT") or not _is_in_foreground():
            process.send_signal(number)

    for name in ("SIGINT", "SIGQUIT", "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), pass_on)
    return process.wait()


def _is_in_foreground() -> bool:
    if os.name == "nt":
        return True
    with suppress(OSError), open("/dev/tty", "rb", buffering=0) as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False


def _agent_name(words: Sequence[str]) -> str:
    """Name it after its script or program. Any other word may be the user's message."""
    program = Path(words[0]).stem
    scripts = [Path(word).stem for word in words[1:4] if os.path.isfile(word)]
    is_interpreter = program.rstrip("0123456789.") in _INTERPRETERS
    return os.environ.get("OTEL_SERVICE_NAME") or (scripts[0] if is_interpreter and scripts else program)
