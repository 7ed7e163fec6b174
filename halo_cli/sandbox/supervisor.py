"""The supervisor of a Linux sandbox: it starts the worker, and tidies up after each trial.

It runs none of the agent's code, and ends when HALO closes the connection or is killed.
"""

import abc
import contextlib
import os
import selectors
import signal
import socket
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from multiprocessing.connection import Connection
from multiprocessing.reduction import recv_handle
from pathlib import Path
from typing import NoReturn, Protocol

from halo_cli.sandbox import seccomp
from halo_cli.sandbox.messages import Findings, Layout
from halo_cli.sandbox.processes import Processes
from halo_plugin.isolation import kernel


class PrivateFiles(Protocol):
    """Where a sandbox keeps what its trials write."""

    def writes(self) -> tuple[list[str], list[str]]:
        """Return the real files outside the state that have been changed so far, and the new ones."""

    def renew(self, *, keep_as_imported: bool = False, forget_imported: bool = False) -> None:
        """Drop what has been written, or keep it for each forked trial. What was kept can be dropped too."""


class Supervisor(abc.ABC):
    """HALO calls the public methods by name, through the connection."""

    _files: PrivateFiles

    def __init__(self, halo: Connection, layout: Layout, processes: Processes) -> None:
        self._halo, self._layout, self._processes = halo, layout, processes
        self._worker = 0
        # The pipe on which HALO learns the worker's exit status.
        self._exit_pipe = -1
        # The worker, and what its import started.
        self._lasting: set[int] = set()
        # SIGCHLD only writes to this pipe, so that it interrupts nothing.
        self._child_ended, wake_up = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(wake_up, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.siginterrupt(signal.SIGCHLD, False)
        # What to do when a descriptor can be read.
        self._selector = selectors.PollSelector()
        self._selector.register(self._child_ended, selectors.EVENT_READ, self._reap)
        self._selector.register(halo, selectors.EVENT_READ, self._answer_halo)
        self._is_closed = False
        self._listener: seccomp.Listener | None = None

    def serve(self) -> None:
        """Answer HALO's calls until it sends None."""
        while not self._is_closed:
            # One at a time, since a call may close another descriptor.
            for key, _ in self._selector.select()[:1]:
                key.data()

    def launch(self, argv: list[str], variables: dict[str, str]) -> None:
        """Start the worker. Its three standard streams and the exit pipe follow on the connection."""
        *streams, exit_pipe = (recv_handle(self._halo) for _ in range(4))
        os.set_inheritable(exit_pipe, False)
        self._files.renew(forget_imported=True)
        self._drop_listener()
        ours, self._workers_end = socket.socketpair()
        with ours:
            with self._workers_end:
                self._worker, self._exit_pipe = os.fork(), exit_pipe
                if not self._worker:
                    self._become_worker(argv, variables, streams)
            for stream in streams:
                os.close(stream)
            self._take_listener(ours)

    def send_signal(self, process: int | None, number: int) -> None:
        """Signal a process, or with None the worker."""
        if (target := process or self._worker) in self._processes.running():
            with contextlib.suppress(ProcessLookupError):
                os.kill(target, number)

    def end_all(self) -> None:
        self._lasting = set()
        # A sandbox inside this one ends only once its worker has been collected.
        self._processes.end_all_but(self._lasting, meanwhile=self._reap)

    def exceeded_limit(self, disk_used: int) -> str | None:
        """`disk_used` is what the trial has added to its scratch folder."""
        if disk_used + self._processes.size_of_unnamed_files() > self._layout.disk_limit:
            return "disk"
        return "memory" if self._processes.hold_more_memory_than(self._layout.memory_limit) else None

    def review_import(self) -> Findings:
        self._lasting = self._processes.running()
        return self._findings()

    def review_trial(self) -> Findings:
        self._processes.end_all_but(self._lasting)
        return self._findings()

    def writes(self) -> tuple[list[str], list[str]]:
        return self._files.writes()

    def renew(self, keep_as_imported: bool) -> None:
        self._files.renew(keep_as_imported=keep_as_imported)

    def _findings(self) -> Findings:
        changed, new = self.writes()
        return replace(self._other_findings(changed), changed=changed, new=new)

    @abc.abstractmethod
    def _other_findings(self, changed: list[str]) -> Findings:
        """Return all that has been found besides the written files, and start again."""

    @abc.abstractmethod
    def _enter(self) -> None:
        """Put the calling process, which is about to become the worker, into the sandbox."""

    @abc.abstractmethod
    def _decide(self, call: seccomp.SystemCall) -> int | None:
        """Return a filtered call's result, raise its error, or with None let it go on."""

    def _filter_calls(self, steps: list[seccomp.Step]) -> None:
        """Have the supervisor decide on these calls of the calling process, and of all that it starts."""
        # Sending may be one of the filtered calls, so a thread from before the filter sends the listener.
        with ThreadPoolExecutor(1) as unfiltered:
            unfiltered.submit(os.getpid).result()
            listener = kernel.start_filter(*seccomp.compile_filter(steps))
            unfiltered.submit(socket.send_fds, self._workers_end, [b"."], [listener]).result()

    def _take_listener(self, worker: socket.socket) -> None:
        _, descriptors, _, _ = socket.recv_fds(worker, 1, 1)
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
            self._listener = seccomp.Listener(descriptor, self._processes.proc)
            self._selector.register(descriptor, selectors.EVENT_READ, self._answer_worker)

    def _answer_worker(self) -> None:
        assert self._listener
        try:
            self._listener.answer(self._decide)
        except EOFError:
            self._drop_listener()

    def _drop_listener(self) -> None:
        if self._listener:
            self._selector.unregister(self._listener.descriptor)
            os.close(self._listener.descriptor)
        self._listener = None

    def _answer_halo(self) -> None:
        if call := self._halo.recv():
            method, arguments = call
            self._halo.send(getattr(self, method)(*arguments))
        else:
            self._is_closed = True

    def _become_worker(self, argv: list[str], variables: dict[str, str], streams: list[int]) -> NoReturn:
        try:
            for number, stream in enumerate(streams):
                os.dup2(stream, number)
                os.close(stream)
            os.setsid()
            # If the machine runs out of memory, the kernel is to end a trial and nothing of the user's.
            with contextlib.suppress(OSError):
                Path("/proc/self/oom_score_adj").write_text("1000")
            self._enter()
            os.execve(argv[0], argv, variables)
        except OSError as error:
            print(f"{argv[0]} could not be started in the sandbox: {error}", file=sys.stderr, flush=True)
        finally:
            os._exit(127)

    def _reap(self) -> None:
        """Collect each process that has ended. The sandbox's orphans become the supervisor's children."""
        with contextlib.suppress(BlockingIOError):
            os.read(self._child_ended, 4096)
        with contextlib.suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self._worker:
                    self._worker = 0
                    with contextlib.suppress(BrokenPipeError), open(self._exit_pipe, "w") as pipe:
                        pipe.write(str(os.waitstatus_to_exitcode(ended[1])))


def connect_to_halo() -> tuple[Connection, Layout]:
    halo = Connection(int(sys.argv[1]))
    os.set_inheritable(halo.fileno(), False)
    return halo, halo.recv()


def supervise_in_child(halo: Connection, start: Callable[[], Supervisor]) -> bool:
    """Wait until the supervisor ends. Return whether HALO was killed, and so has left its files behind."""
    if child := os.fork():
        halo.close()
        _, status = os.waitpid(child, 0)
        return status == 0
    try:
        start().serve()
    except (EOFError, ConnectionError):
        os._exit(0)
    except Exception as error:
        halo.send(error)
    finally:
        os._exit(1)
