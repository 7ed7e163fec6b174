"""Run one trial in this process, report its result, and exit."""

import asyncio
import base64
import contextlib
import copy
import inspect
import json
import math
import os
import stat
import sys
import threading
import traceback
from collections.abc import Callable, Mapping
from typing import Any, NoReturn

from halo_plugin.gate.gate import Cuts, Gate, activate, active_gate
from halo_plugin.isolation.folders import remove
from halo_plugin.isolation.guard import Seen
from halo_plugin.language.edge import TurnStart
from halo_plugin.language.secrets import held_secrets
from halo_plugin.language.selectors import parse_selectors
from halo_plugin.language.sites import Site
from halo_plugin.language.values import text_of
from halo_plugin.language.vocabulary import ARM, ORIGINAL, TEST
from halo_plugin.spans.sessions import Session
from halo_plugin.spans.tracing import Recorder
from halo_plugin.tracking.placebo import Placebo, TooEarly
from halo_plugin.trial.agent import agents_frames, agents_traceback
from halo_plugin.trial.checks import CheckError, finish_checks, mistakes_in_functions, prepare_checks
from halo_plugin.trial.limits import too_much
from halo_plugin.trial.messages import RunTrial, TrialEnd
from halo_plugin.trial.questions import answer_questions
from halo_plugin.trial.variables import asked_for


class TrialFailed(Exception):
    """An entry of HALO's own knows why its trial has failed, so no traceback is shown."""

    def __init__(self, message: str, status: str = "crashed") -> None:
        super().__init__(message)
        self.status = status


class Report:
    """The file in which a trial reports to HALO. Each line is "span", "turn" or "end", a space, and JSON."""

    def __init__(self, path: str, output_limit: int) -> None:
        self._output_limit = output_limit
        self._path = path
        self._descriptor = self._open()
        self._lock = threading.RLock()
        self.seen = Seen()

    def reopen(self) -> None:
        """In another sandbox, the path leads to another file."""
        os.close(self._descriptor)
        self._descriptor = self._open()

    def _open(self) -> int:
        return os.open(self._path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)

    def span(self, row: dict[str, Any]) -> None:
        self._write(b"span " + json.dumps(row).encode() + b"\n")

    def turn(self, turn: TurnStart) -> None:
        self._write(b"turn " + json.dumps(vars(turn)).encode() + b"\n")

    def _write(self, data: bytes) -> None:
        with self._lock:
            try:
                while data:
                    data = data[os.write(self._descriptor, data) :]
            except OSError as error:
                # A trial with spans missing cannot be audited. HALO reads the cause from the exit status.
                os._exit(error.errno or 1)

    def end(self, status: str, **result: Any) -> NoReturn:
        """Report how the trial ended and exit at once, so that no handler of the agent's can carry on."""
        if _size_of(result) > self._output_limit:
            status, result = "crashed", {"error": too_much("returned", self._output_limit)}
        if status == "ok":
            try:
                result = finish_checks(result)
            except CheckError as error:
                status, result = "check_failed", {"error": str(error)}
        gate = active_gate()
        end = TrialEnd(
            status=status,
            reads=list(self.seen.reads),
            absent=sorted(self.seen.absent),
            variables=sorted(asked_for),
            misses=gate.misses if gate else {},
            values=gate.cuts.others.kept if gate and gate.cuts and gate.cuts.others else {},
            secrets=sorted(held_secrets()),
            **result,
        )
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(Exception):
                stream.flush()
        with self._lock:
            self._write(b"end " + end.to_json() + b"\n")
            os._exit(0)

    def blocked(self, message: str) -> NoReturn:
        frames = agents_frames(traceback.extract_stack())
        self.end("blocked", error="".join([message, "\n", *traceback.format_list(frames[-8:])]).rstrip())

    def cannot_cut(self, site: Site, error: Exception) -> NoReturn:
        if isinstance(error, TooEarly):
            self.end("too_early")
        self.end("crashed", error=f'Site "{site.name}" could not be applied.\n{agents_traceback(error)}')


def execute(entry: Callable[..., Any], trial: RunTrial, recorder: Recorder, report: Report) -> NoReturn:
    if trial.checks and trial.checks.functions_to_try:
        mistakes = mistakes_in_functions(trial.checks)
        report.end("mistaken" if mistakes else "ok", mistakes=mistakes)
    selectors = [selector for text in trial.cuts for selector in parse_selectors(text)]
    placebo = Placebo(trial.others, is_original=trial.attributes.get(ARM) == ORIGINAL)
    gate = Gate(
        recorder=recorder,
        session=Session(id=trial.session_id, kind=TEST, label=trial.label, trial=trial.attributes),
        parent=(trial.parent["trace_id"], trial.parent["span_id"]),
        cuts=Cuts(selectors, copy.deepcopy(trial.item), placebo),
        on_fault=report.cannot_cut,
    )
    activate(gate)
    if trial.reports_turns:
        gate.on_turn = report.turn
    if trial.is_asked:
        answer_questions(gate, trial.case_folder)
    process = os.getpid()
    try:
        _apply_edits(trial.file_edits)
        if trial.checks:
            prepare_checks(trial.checks, trial.item)
        returned = entry(trial.item)
        if inspect.iscoroutine(returned):
            returned = asyncio.run(returned)
    except TrialFailed as failure:
        ending = {"status": failure.status, "error": str(failure)}
    except BaseException as error:
        ending = {"status": "crashed", "error": agents_traceback(error)}
    else:
        try:
            ending = {"status": "ok", **_read_result(returned)}
        except ValueError as error:
            ending = {"status": "crashed", "error": str(error)}
    if os.getpid() != process:
        os._exit(0)  # A process that the agent forked has come back here.
    report.end(**ending)


def _apply_edits(edits: Mapping[str, str | None]) -> None:
    """Change the trial's copy of the files before its agent starts, as a cut of a `reads:` site does."""
    for path, content in edits.items():
        if content is None:
            remove(path)
            continue
        os.makedirs(os.path.dirname(path), exist_ok=True)
        if os.path.exists(path):
            os.chmod(path, os.stat(path).st_mode | stat.S_IWUSR)
        with open(path, "wb") as file:
            file.write(base64.b64decode(content))


def _size_of(value: Any) -> int:
    """Count the bytes of all texts in a result."""
    if isinstance(value, Mapping):
        return sum(_size_of(key) + _size_of(held) for key, held in value.items())
    if isinstance(value, str):
        return len(value) if value.isascii() else len(value.encode(errors="replace"))
    return 0


def _read_result(returned: Any) -> dict[str, Any]:
    """Check what the entry returned, and split it into output, fields and metrics. Raises ValueError."""
    if isinstance(returned, str):
        return {"output": returned}
    if not isinstance(returned, Mapping):
        kind = "None" if returned is None else f"a {type(returned).__name__}"
        raise ValueError(f"The entry returned {kind}. Return a string, or a dict with `output`.")
    if returned.get("output") is None:
        raise ValueError(f"The entry's result has no `output`. It has: {', '.join(map(str, returned))}.")
    metrics = returned.get("metrics") or {}
    if not isinstance(metrics, Mapping):
        raise ValueError("The entry's `metrics` must be a dict of numbers.")
    given = {str(name): value for name, value in returned.items() if value is not None}
    fields = {name: _text(value) for name, value in given.items() if name != "metrics"}
    return {
        "output": fields.pop("output"),
        "fields": fields,
        "metrics": {str(name): _number(name, value) for name, value in metrics.items() if value is not None},
    }


def _text(value: Any) -> str:
    try:
        return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    except (TypeError, ValueError):
        return text_of(value)


def _number(name: Any, value: Any) -> float:
    if not hasattr(value, "__float__") or not math.isfinite(value):
        raise ValueError(f'The entry\'s metric "{name}" is {value!r}, not a finite number.')
    return float(value)
