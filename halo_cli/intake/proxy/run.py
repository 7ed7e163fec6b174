"""Have the proxy's process run a command, and end as the command ends.

The proxy is a process of its own, in `service.py`, because it must outlive this one if the command leaves a
worker behind. The two exchange lines of JSON: a `ProxyJob`, the command's process id, and its exit status.
"""

import json
import os
import select
import signal
import socket
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NoReturn

from halo_cli.base.errors import BadInput, Stopped
from halo_cli.base.progress import say
from halo_cli.intake.observe import become, prepare_store
from halo_cli.intake.proxy.settings_files import dotenv_files
from halo_cli.intake.proxy.targets import exempt_from_network_proxy, find_targets, obstacle, unrecorded
from halo_plugin.observing.settings import as_test, says_test

_POLL_SECONDS = 0.2
_SIGNAL_NAMES = ("SIGINT", "SIGQUIT", "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2")
SIGNALS = [getattr(signal, name) for name in _SIGNAL_NAMES if hasattr(signal, name)]


@dataclass(frozen=True, kw_only=True)
class ProxyJob:
    """The command to run, and how to record it. `targets` has the URL of each variable to redirect."""

    words: list[str]
    environment: dict[str, str]
    targets: dict[str, str]
    traces: str
    label: str | None
    test: bool
    content: bool


def observe_by_proxy(
    words: Sequence[str],
    traces: Path,
    providers: Sequence[str],
    *,
    label: str | None,
    test: bool,
    content: bool,
) -> NoReturn:
    """Raises BadInput."""
    test = test or says_test(os.environ)
    environment = as_test(os.environ) if test else dict(os.environ)
    in_files = dotenv_files(words)
    targets = find_targets(providers, in_files)
    if problem := obstacle(targets, in_files):
        say(f"HALO: no model call will be recorded, since {problem}")
        become(words, environment)
    for notice in unrecorded(targets, providers, in_files):
        say(f"HALO: {notice}")
    if not targets:
        become(words, environment)

    prepare_store(traces)
    job = ProxyJob(
        words=list(words),
        environment=environment | exempt_from_network_proxy(),
        targets=targets,
        traces=str(traces),
        label=label,
        test=test,
        content=content,
    )
    status = _run(job)
    if status < 0:
        with suppress(OSError):  # SIGKILL has no handler to reset.
            signal.signal(-status, signal.SIG_DFL)
        signal.raise_signal(-status)
    sys.exit(status)


def _run(job: ProxyJob) -> int:
    ours, theirs = socket.socketpair()
    with theirs:
        theirs.set_inheritable(True)
        # With -P, no file in the program's folder can shadow a module.
        service = [sys.executable, "-P", "-m", "halo_cli.intake.proxy.service", str(theirs.fileno())]
        subprocess.Popen(service, close_fds=False)
    signals = _SignalRelay()
    with ours:
        ours.sendall(json.dumps(asdict(job)).encode() + b"\n")
        signals.send_to(_next_report(ours)["pid"])
        return int(_next_report(ours)["status"])


def _next_report(proxy: socket.socket) -> dict[str, Any]:
    # Python handles a signal that comes just before a wait only once that wait has ended.
    while not select.select([proxy], [], [], _POLL_SECONDS)[0]:
        pass
    with proxy.makefile("rb", buffering=0) as lines:
        line = lines.readline()
    if not line:
        raise Stopped("HALO's proxy ended before the command did.")
    report: dict[str, Any] = json.loads(line)
    if "error" in report:
        raise BadInput(report["error"])
    return report


class _SignalRelay:
    """Passes this process's signals to the command. Those that come before it has started wait for it."""

    def __init__(self) -> None:
        self._pid: int | None = None
        self._waiting: list[int] = []
        for number in SIGNALS:
            signal.signal(number, self._pass_on)

    def send_to(self, pid: int) -> None:
        self._pid = pid
        for number in self._waiting:
            self._pass_on(number, None)

    def _pass_on(self, number: int, frame: object) -> None:
        if self._pid is None:
            self._waiting.append(number)
        # A terminal sends the signals of its keys to the command too.
        elif signal.Signals(number).name not in ("SIGINT", "SIGQUIT") or not _is_in_foreground():
            with suppress(OSError):
                os.kill(self._pid, number)


def _is_in_foreground() -> bool:
    if os.name == "nt":
        return True
    with suppress(OSError), open("/dev/tty", "rb", buffering=0) as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False
