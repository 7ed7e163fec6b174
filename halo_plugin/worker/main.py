"""The worker process. It reads JSON lines from HALO: its settings, and then one trial at a time."""

import contextlib
import faulthandler
import gc
import os
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from typing import Any, NoReturn

from halo_plugin.integrations.install import install_built_in
from halo_plugin.isolation import redirects, repeatable, sandboxed
from halo_plugin.isolation.folders import remove_scratch
from halo_plugin.isolation.guard import Guard, GuardInSandbox, Seen
from halo_plugin.isolation.policies import PrivateCopies
from halo_plugin.language.sites import parse_site
from halo_plugin.replay.trial import Replay
from halo_plugin.spans.tracing import Recorder
from halo_plugin.trial import messages
from halo_plugin.trial.agent import CaseMismatch, ImportWatch, load_agent
from halo_plugin.trial.execute import Report, execute
from halo_plugin.trial.variables import watch_variables
from halo_plugin.worker.template import fork_workers, shared_resources
from halo_plugin.worker.warm import warm_up

_GRACE_SECONDS = 0.3


class _Pipes:
    """Takes standard input and output for HALO's messages, where the agent cannot read or garble them."""

    def __init__(self) -> None:
        self._commands = os.fdopen(os.dup(0), "rb")
        self._replies = os.fdopen(os.dup(1), "wb", buffering=0)
        self.descriptors = [self._commands.fileno(), self._replies.fileno()]
        with open(os.devnull) as nothing:
            os.dup2(nothing.fileno(), 0)
        os.dup2(2, 1)

    def receive(self, kind: type[messages.AnyMessage]) -> messages.AnyMessage:
        return kind.from_json(self.read_line())

    def read_line(self) -> bytes:
        return self._commands.readline() or os._exit(0)

    def send(self, message: messages.WorkerMessage) -> None:
        self._replies.write(b"\n" + messages.ANSWER_PREFIX + message.to_json() + b"\n")

    def close(self) -> None:
        self._commands.close()
        self._replies.close()


def main() -> NoReturn:
    pipes = _Pipes()
    settings = pipes.receive(messages.WorkerSettings)
    if settings.lifeline is not None:
        _start_watchdog(settings.lifeline, pipes.descriptors, settings.folder)
    if hasattr(os, "fork"):
        faulthandler.register(signal.SIGUSR1)
    report = Report(settings.report, settings.output_limit)
    recorder = Recorder(report.span, agent=settings.agent)
    clock = repeatable.Clock(settings.clock) if settings.clock is not None else None
    watch_variables()
    before_import = shared_resources() if settings.may_be_template else set()
    entry, shared = _import_agent(settings, report, clock)
    if not shared and settings.sandbox and sandboxed.has_other_processes():
        shared = "leaves a program running"
    # On macOS, system libraries can crash in a forked process.
    isolation = settings.isolation or ("spawn" if shared or sys.platform == "darwin" else "fork")
    forks = hasattr(os, "fork") and isolation == "fork"
    if forks:
        warm_up()
        gc.freeze()
        # The import may have changed it. Once HALO has the next message, it may mount that folder anew.
        folder = os.getcwd()
    reads = list(report.seen.reads)
    is_clean = forks and not shared and settings.may_be_template and shared_resources() <= before_import
    pipes.send(messages.Ready(forks=forks, shared=shared, reads=reads, can_be_template=is_clean))
    report.seen.reads.clear()

    def run(trial: messages.RunTrial) -> NoReturn:
        repeatable.seed(trial.seed)
        if clock and trial.clock is not None:
            clock.restart(trial.clock)
        execute(entry, trial, recorder, report)

    if forks:
        _fork_for_each_trial(pipes, run, report, folder, settings.work)
    trial = pipes.receive(messages.RunTrial)
    pipes.send(messages.Started(os.getpid()))
    if hasattr(os, "fork"):
        pipes.close()
    else:
        _watch_in_thread(pipes.descriptors[0])
    run(trial)


def _import_agent(
    settings: messages.WorkerSettings, report: Report, clock: repeatable.Clock | None
) -> tuple[Callable[..., Any], str | None]:
    """Install the guard and import the agent. Return its entry, and what forked trials would share."""
    sys.path[:0] = settings.import_path
    sys.argv[:] = [settings.agent]
    replay = None
    if settings.builtin:
        declared = [parse_site(name, spec) for name, spec in settings.sites.items()]
        observer = install_built_in(declared, settings.in_code_labels)
        replay = Replay(settings, observer, report) if settings.replay else None
    repeatable.seed(settings.seed)
    if clock:
        clock.install()
    watch = ImportWatch([settings.work, tempfile.gettempdir(), *settings.copies.values()])
    guard = _prepare_guard(settings, report.seen, (replay or report).blocked)
    redirects.install(guard.permits)
    guard.install()
    if replay:
        replay.import_libraries()
        return replay, watch.shared(report.seen.databases)
    if settings.imports_in_trial:
        return lambda item: _load_entry(settings, report)(item), None
    return _load_entry(settings, report), watch.shared(report.seen.databases)


def _load_entry(settings: messages.WorkerSettings, report: Report) -> Callable[..., Any]:
    try:
        return load_agent(settings.entry, settings.sites)
    except CaseMismatch as wrong:
        report.end("mistaken", mistakes=wrong.mistakes)


def _prepare_guard(settings: messages.WorkerSettings, seen: Seen, stop: Callable[[str], NoReturn]) -> Guard:
    """Make the guard, and see to it that the agent finds its copy of the state under the usual paths."""
    paths = [settings.folder, *settings.paths]
    if settings.replay:
        paths.append(settings.replay.originals)
    if sandbox := settings.sandbox:
        if folders := set(filter(os.path.isdir, settings.copies)):
            sandboxed.let_state_folders_be_removed(folders)
        return GuardInSandbox(
            began_ns=sandbox.began_ns,
            has_own_network=sandbox.has_own_network,
            paths=[*paths, *sandbox.paths],
            hosts=settings.hosts,
            seen=seen,
            stop=stop,
        )
    if settings.copies:
        PrivateCopies(settings.copies).install()
    hosts = list(settings.hosts)
    if own_port := os.environ.get(messages.PORT_VARIABLE):
        hosts.append(("localhost", int(own_port)))
    guard = Guard(paths=paths, hosts=hosts, seen=seen, stop=stop)
    if settings.lacks_sandbox:
        guard.stop_unseen_code()
    return guard


def _fork_for_each_trial(
    pipes: _Pipes, run: Callable[[messages.RunTrial], NoReturn], report: Report, folder: str, work: str
) -> NoReturn:
    """Each trial starts in `folder`, or in `work` if that is gone."""
    child = 0

    def end_trial() -> None:
        # The trial's group holds whatever it started, which must not call the gateway during the next trial.
        with contextlib.suppress(ProcessLookupError, PermissionError):
            if child:
                os.killpg(child, signal.SIGKILL)

    def on_terminate(*_: Any) -> NoReturn:
        end_trial()
        os._exit(1)

    agents_handler = signal.signal(signal.SIGTERM, on_terminate)
    while True:
        line = pipes.read_line()
        if line == messages.BECOME_TEMPLATE:
            pipes.send(messages.Started(os.getpid()))
            fork_workers(*pipes.descriptors)
            report.reopen()
            pipes.send(messages.Ready(forks=True, shared=None, reads=[]))
            continue
        trial = messages.RunTrial.from_json(line)
        child = os.fork()
        if not child:
            os.setpgid(0, 0)
            signal.signal(signal.SIGTERM, agents_handler or signal.SIG_DFL)
            pipes.close()
            os.chdir(folder if os.path.isdir(folder) else work)
            run(trial)
        with contextlib.suppress(OSError):
            os.setpgid(child, child)
        pipes.send(messages.Started(child))
        _, status = os.waitpid(child, 0)
        end_trial()
        child = 0
        pipes.send(messages.Exited(os.waitstatus_to_exitcode(status)))


def _start_watchdog(lifeline: int, kept: list[int], folder: str) -> None:
    """End the worker and its trial once HALO's end of the pipe closes, even by kill -9.

    This is a process, since a thread would forbid forking and cannot run while native code holds the GIL.
    """
    if os.fork():
        os.close(lifeline)
        return
    try:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        for descriptor in kept:
            os.close(descriptor)
        os.read(lifeline, 1)
        os.killpg(0, signal.SIGTERM)
        time.sleep(_GRACE_SECONDS)
        remove_scratch(folder)
        os.killpg(0, signal.SIGKILL)
    finally:
        os._exit(0)


def _watch_in_thread(commands: int) -> None:
    """Where there is no fork: end the trial when the pipe of commands closes."""

    def wait() -> None:
        os.read(commands, 1)
        os._exit(1)

    threading.Thread(target=wait, name="halo-lifeline", daemon=True).start()
