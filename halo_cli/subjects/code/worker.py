"""Start, talk to and stop one worker process. The process itself runs halo_plugin.worker.main."""

import contextlib
import errno
import json
import os
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any

from halo_cli.base.spare_packages import PLUGIN_FOLDER, spare_packages
from halo_cli.case.model import Limits
from halo_cli.sandbox.findings import breach, likely_causes, with_sockets_in
from halo_cli.sandbox.launcher import Launcher
from halo_cli.sandbox.limits import LimitWatch
from halo_cli.sandbox.messages import Findings
from halo_cli.sandbox.namespaces.client import NamespaceClient
from halo_cli.sandbox.scratch import Scratch
from halo_plugin.trial import messages
from halo_plugin.trial.messages import AnyMessage, Ready, RunTrial, TrialEnd, WorkerSettings

# The working folder leaves the import path first, or a file of the agent's could shadow the plugin's imports.
_BOOT = """import sys
sys.path[:] = filter(None, sys.path)
import runpy
runpy.run_path(sys.argv.pop(1), run_name="halo_worker")"""
_KEPT_PRINTED_BYTES = 8000
_TRACEBACK_SECONDS = 0.2
_NEARLY_FULL_BYTES = 1 << 20
# A trial that has written this much to a full disk is taken to have filled it.
_MUCH_BYTES = 100 << 20


@dataclass(frozen=True, kw_only=True)
class ProcessExit:
    """How a trial or a failed import ended, and what it left."""

    end: TrialEnd
    printed: str
    spans: list[dict[str, Any]]
    findings: Findings


@dataclass(kw_only=True)
class Worker:
    """One thread at a time may use a worker. Only `kill` is safe from any thread."""

    launcher: Launcher
    python: Path
    variables: dict[str, str]
    settings: WorkerSettings
    scratch: Scratch
    secrets: list[str]
    limits: Limits
    # The real paths that a trial may change in private, without failing.
    tolerated: list[str]
    # The worker from which this one is forked, so that it need not import the agent.
    template: "Worker | None" = None

    def __post_init__(self) -> None:
        # None while the worker must be started, or started again.
        self.ready: Ready | None = None
        self.import_findings = Findings()
        self.killed = False
        self._pipes: tuple[IO[bytes], IO[bytes]] | None = None
        self._trial_pid: int | None = None
        self._watch = LimitWatch(self.limits, self.scratch, self.launcher)

    def start(self, timeout: float) -> ProcessExit | None:
        """Start the process and import the agent. Return how that failed, or None if it went well."""
        self.scratch.start_from_snapshot()
        if self.template and self._fork_from(self.template):
            return None
        boot_file = PLUGIN_FOLDER / "worker" / "boot.py"
        argv = [str(word) for word in (self.python, "-c", _BOOT, boot_file, PLUGIN_FOLDER, spare_packages())]
        self._pipes = self.launcher.launch(argv, self.variables, self.scratch.printed)
        with self._watch.watching(timeout, self._end_trial):
            self._send(replace(self.settings, lifeline=self.launcher.lifeline))
            self.ready = self._receive(Ready)
        self.import_findings = self.launcher.review_import()
        if self.ready is None or breach(self.import_findings, self.tolerated):
            return self._read_report(self.stop(), timeout, self.import_findings)
        if self.ready.forks:
            self.launcher.renew(keep_as_imported=True)
            if self.ready.shared or self.import_findings.wrote_to_scratch:
                self.scratch.start_from_here()
        self.scratch.clear_report()
        return None

    def become_template(self) -> bool:
        """Give up running trials, and only fork other workers. Return whether its import allows that."""
        has_written = self.import_findings.changed or self.import_findings.new
        if not (self.ready and self.ready.can_be_template) or has_written:
            return False
        self._send_line(messages.BECOME_TEMPLATE)
        return self._receive(messages.Started) is not None

    def run(self, trial: RunTrial, timeout: float) -> ProcessExit:
        """Run one trial. A worker that does not fork ends with it."""
        assert self.ready
        exited = None
        with self._watch.watching(timeout, self._end_trial):
            self._send(trial)
            if started := self._receive(messages.Started):
                self._trial_pid = started.process
            if self.killed:
                self.kill()
            if self.ready.forks:
                exited = self._receive(messages.Exited)
            else:
                self.launcher.wait()
        status = exited.status if exited else self.stop()
        self._trial_pid = None
        process_exit = self._read_report(status, timeout, self.launcher.review_trial())
        self.scratch.reset()
        self.launcher.renew()
        return process_exit

    def kill(self) -> None:
        """End the worker and its trial at once, and any process that is started later."""
        self.killed = True
        self.launcher.kill_all(self._trial_pid)

    def stop(self) -> int:
        """End the process and all that it started, and return its exit status."""
        pipes, self._pipes, self.ready = self._pipes, None, None
        if pipes is None:
            return 0
        self.launcher.kill_all(self._trial_pid)
        self._trial_pid = None
        for pipe in pipes:
            with contextlib.suppress(ConnectionError):
                pipe.close()
        return self.launcher.wait()

    def _fork_from(self, template: "Worker") -> bool:
        assert template._pipes
        assert isinstance(self.launcher, NamespaceClient)
        self._pipes = self.launcher.fork_worker(template._pipes[0], self.scratch.printed)
        self.ready = self._receive(Ready)
        if self.ready is None:
            self.stop()
            return False
        self.launcher.review_import()
        self.import_findings = template.import_findings
        return True

    def _send(self, message: messages.WorkerMessage) -> None:
        self._send_line(message.to_json() + b"\n")

    def _send_line(self, line: bytes) -> None:
        assert self._pipes
        commands, _ = self._pipes
        if self.killed:
            self.kill()
        with contextlib.suppress(ConnectionError):
            commands.write(line)
            commands.flush()

    def _receive(self, kind: type[AnyMessage]) -> AnyMessage | None:
        """Wait for the next answer. Return None if the process ends first."""
        assert self._pipes
        _, answers = self._pipes
        for line in answers:
            if line.startswith(messages.ANSWER_PREFIX) and line.endswith(b"\n"):
                return kind.from_json(line.removeprefix(messages.ANSWER_PREFIX))
        return None

    def _end_trial(self) -> None:
        """End a trial or an import that is past a limit."""
        trial = self._trial_pid
        if self._watch.timed_out:
            self.launcher.ask_for_traceback(trial)
            time.sleep(_TRACEBACK_SECONDS)
        if trial and self.ready and self.ready.forks:
            self.launcher.kill_trial(trial)
        else:
            self.launcher.kill_all(trial)

    def _read_report(self, status: int, timeout: float, findings: Findings) -> ProcessExit:
        with self.scratch.printed.open("rb") as file:
            size = file.seek(0, os.SEEK_END)
            file.seek(max(0, size - _KEPT_PRINTED_BYTES))
            printed = self._without_keys(file.read(_KEPT_PRINTED_BYTES))
        spans, end = [], None
        for kind, data in self._report_lines():
            if kind == "span":
                spans.append(json.loads(data))
            elif kind == "end" and end is None:
                end = TrialEnd.from_json(data)
        end = end or self._unreported_end(status, timeout, printed)
        if exceeded := self._watch.exceeded(filled_sandbox=findings.is_full):
            end = end.as_failure("crashed", exceeded)
        elif end.status != "blocked" and (reason := breach(findings, self.tolerated)):
            end = end.as_failure("blocked", reason)
        elif end.status in ("crashed", "timed_out") and self.settings.sandbox:
            findings = with_sockets_in(f"{end.error}\n{printed}", findings)
            causes = likely_causes(findings, f"{end.error}\n{printed}")
            end = replace(end, error="\n".join([end.error or "", *causes]))
        if end.status != "ok" and self._disk_is_full_by_others():
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(self.scratch.folder))
        return ProcessExit(end=end, printed=printed, spans=spans, findings=findings)

    def _report_lines(self) -> Iterator[tuple[str, str]]:
        if self._watch.report_is_too_large():
            return
        with self.scratch.report.open("rb") as lines:
            for line in lines:
                if line.endswith(b"\n"):
                    kind, _, data = self._without_keys(line).partition(" ")
                    yield kind, data

    def _disk_is_full_by_others(self) -> bool:
        return self.scratch.free_space() < _NEARLY_FULL_BYTES and self.scratch.growth() < _MUCH_BYTES

    def _unreported_end(self, status: int, timeout: float, printed: str) -> TrialEnd:
        if self._watch.timed_out:
            error = f"It did not finish in {timeout:g} s (`timeout:`).\n{printed}"
            return TrialEnd(status="timed_out", error=error)
        how = f"was ended by signal {-status}" if status < 0 else f"exited with status {status}"
        return TrialEnd(status="crashed", error=f"The process {how}.\n{printed}")

    def _without_keys(self, data: bytes) -> str:
        """Decode the data and hide HALO's keys, which the agent may have read from a file of its own."""
        text = data.decode(errors="replace")
        for secret in self.secrets:
            text = text.replace(secret, "[key]")
        return text
