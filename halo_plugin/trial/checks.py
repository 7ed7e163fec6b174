"""Run the checks that need the trial's files or the user's code, inside the trial, after its last turn."""

import copy
import glob
import inspect
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

from halo_plugin.gate.gate import activate, active_gate
from halo_plugin.isolation.files import is_within
from halo_plugin.language.checks import OUTPUT, CheckResult, fill_argument
from halo_plugin.language.secrets import without_secrets
from halo_plugin.trial.agent import agents_traceback, load_function
from halo_plugin.trial.changes import Baseline
from halo_plugin.trial.limits import too_much
from halo_plugin.trial.messages import CheckPlan
from halo_plugin.trial.shell_checks import missing_program

# A field of the entry's result, for the text that checks get if that is not its output.
CHECKED_OUTPUT = "halo_checked_output"
# The secret filter reads more than is kept, so that it sees a secret whole.
_READ_BYTES, _KEPT_CHARACTERS = 50_000, 4000
_POLL_SECONDS = 0.05
# The trial must still have time to say which check hung, before HALO ends it.
_SECONDS_TO_REPORT = 1.5

Function = Callable[[dict[str, Any], str], Any]


class CheckError(Exception):
    """A check could not say whether the trial passed. The message goes on from the check's name."""


class Checker:
    def __init__(self, plan: CheckPlan, item: dict[str, Any]) -> None:
        self._plan = plan
        # The agent may change the item that it is given.
        self._item = copy.deepcopy(item)
        self._deadline = time.monotonic() + max(plan.timeout - _SECONDS_TO_REPORT, plan.timeout / 2)

    def begin(self, folder: str) -> None:
        """Note the files as the agent finds them in its working folder."""
        self._folder = folder
        # Anything but the trial's own copies may be changed by daily use meanwhile.
        copies = self._plan.copies
        is_a_copy = is_within(folder, *copies)
        shown = [folder] if is_a_copy else [path for path in copies if is_within(path, folder)]
        self._shown = Baseline([glob.escape(path) for path in shown])
        self._guarded: dict[str, Baseline] = {}
        for check in self._plan.checks:
            if check["kind"] == "unchanged":
                patterns = [os.path.join(glob.escape(folder), path) for path in check["operands"]]
                if all(glob.glob(pattern, recursive=True) for pattern in patterns):
                    self._guarded[check["name"]] = Baseline(patterns)

    def finish(self, result: dict[str, Any]) -> dict[str, Any]:
        """Add the checks' results and the diff to what the entry returned. Raises CheckError."""
        output = result.get("fields", {}).pop(CHECKED_OUTPUT, result.get("output") or "")
        changes = self._shown.diff(self._folder)
        # Files are compared first, since another check may write to them.
        checks = sorted(self._plan.checks, key=lambda check: check["kind"] != "unchanged")
        results = []
        for check in checks:
            try:
                passed, said = self._apply(check["name"], check["kind"], check["operands"], output)
            except CheckError as error:
                raise CheckError(f'The check "{check["name"]}" {error}') from None
            results.append(CheckResult(name=check["name"], passed=passed, output=said))
        return result | {"checks": results, "changes": changes}

    def _apply(self, name: str, kind: str, operands: list[str], output: str) -> tuple[bool, str]:
        if kind == "run":
            return self._run(operands, output)
        if kind == "python":
            return self._call(operands[0], output), ""
        if name not in self._guarded:
            raise CheckError("names a path that the trial did not start with. List it under `state:`.")
        changed = [os.path.relpath(path, self._folder) for path in self._guarded[name].changed_files()]
        return not changed, "\n".join(f"Changed: {path}" for path in changed)[:_KEPT_CHARACTERS]

    def _call(self, reference: str, output: str) -> bool:
        # A check that uses the agent's own functions must find them uncut.
        gate = active_gate()
        activate(None)
        try:
            os.chdir(self._folder)
            answer = _load(reference, self._plan.case)(copy.deepcopy(self._item), output)
            if answer in (True, False):
                return bool(answer)
        except BaseException as error:
            raise CheckError(f"raised an error.\n{agents_traceback(error)}") from None
        finally:
            activate(gate)
        raise CheckError(f"returned a {type(answer).__name__} that is neither True nor False.")

    def _run(self, words: list[str], output: str) -> tuple[bool, str]:
        values = {f"item.{name}": value for name, value in self._item.items()} | {OUTPUT: output}
        arguments = [fill_argument(word, values) for word in words]
        env = os.environ | {"PATH": self._plan.search_path}
        # A file and not a pipe, which a process that the check leaves running would keep open.
        with tempfile.TemporaryFile() as printed:
            try:
                process = subprocess.Popen(
                    arguments,
                    stdin=subprocess.DEVNULL,
                    stdout=printed,
                    stderr=subprocess.STDOUT,
                    cwd=self._folder,
                    env=env,
                )
            except (OSError, ValueError) as error:
                raise CheckError(f"could not be started: {error}") from None
            problem = self._wait_for(process, printed.fileno())
            printed.seek(max(0, os.fstat(printed.fileno()).st_size - _READ_BYTES))
            said = without_secrets(printed.read(_READ_BYTES).decode(errors="replace"))[-_KEPT_CHARACTERS:]
        if problem:
            raise CheckError(f"{problem}\n{said}".rstrip())
        if program := missing_program(arguments, process.returncode, said, env):
            raise CheckError(f'could not be started: there is no program "{program}".\n{said}'.rstrip())
        if process.returncode:
            return False, f"{said}\nExit status {process.returncode}.".lstrip()
        return True, said

    def _wait_for(self, process: "subprocess.Popen[bytes]", printed: int) -> str | None:
        """Wait until the process ends. If it passes a limit, end it and say which."""
        while True:
            try:
                process.wait(_POLL_SECONDS)
            except subprocess.TimeoutExpired:
                if time.monotonic() > self._deadline:
                    process.kill()
                    return (
                        f"was still running at the end of the trial's {self._plan.timeout:g} s (`timeout:`)."
                    )
            if os.fstat(printed).st_size > self._plan.output_limit:
                process.kill()
                return f"was stopped. {too_much('printed', self._plan.output_limit)}"
            if process.returncode is not None:
                return None


def _load(reference: str, case: str) -> Function:
    if case not in sys.path:
        sys.path.insert(0, case)
    return load_function(reference)


def mistakes_in_functions(plan: CheckPlan) -> list[tuple[tuple[str, ...], str]]:
    """Import the function of each `python` check. A mistake's keys are "checks" and the function's name."""
    mistakes: list[tuple[tuple[str, ...], str]] = []
    for reference in plan.functions_to_try:
        try:
            inspect.signature(_load(reference, plan.case)).bind({}, "")
        except LookupError as error:
            mistakes.append((("checks", reference), f"the check {reference}: {error}"))
        except TypeError:
            mistakes.append((("checks", reference), f"the check {reference} must take (item, output)."))
    return mistakes


_checker: Checker | None = None


def prepare_checks(plan: CheckPlan, item: dict[str, Any]) -> None:
    global _checker
    _checker = Checker(plan, item)
    _checker.begin(os.getcwd())


def begin_checks(folder: str) -> None:
    """An entry of HALO's own calls this once it has prepared the folder in which the agent works."""
    if _checker:
        _checker.begin(folder)


def finish_checks(result: dict[str, Any]) -> dict[str, Any]:
    return _checker.finish(result) if _checker else result


def repeat_output(item: dict[str, Any]) -> str:
    """The entry of a trial that only checks an output, for an agent that runs outside HALO's sandbox."""
    return str(item[CHECKED_OUTPUT])
