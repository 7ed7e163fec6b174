"""Check the outputs of a subject that has no sandbox of its own: recorded calls, or a closed product."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace

from halo_cli.backbone.client import Call
from halo_cli.base.records import Arm, Item, TrialRequest, TrialResult
from halo_cli.case.checks import IN_TRIAL, checks_of
from halo_cli.case.model import BaseCase, Case, Settings
from halo_cli.subjects.base.checks import with_check_error, with_checks
from halo_cli.subjects.base.subject import RunContext
from halo_cli.subjects.code.subject import CodeSubject
from halo_plugin.trial.checks import CHECKED_OUTPUT

_SHARED_SETTINGS = ("inputs", "checks", "limits", "timeout", "sandbox")


class _Repeater(CodeSubject):
    """An agent that only returns the output which it is given, so that checks can run in its sandbox."""

    def _with_checks(self, result: TrialResult, request: TrialRequest, calls: Sequence[Call]) -> TrialResult:
        return result


class OutputChecks:
    """Closing `stack` ends the sandbox. One is started only if a check needs it."""

    def __init__(self, case: BaseCase, context: RunContext, stack: contextlib.ExitStack) -> None:
        self._settings = case.settings
        self._repeater = None
        if case.check_kinds & IN_TRIAL:
            self._repeater = stack.enter_context(
                _Repeater(_repeating_case(case), replace(context, kept=None))
            )
        self.workers = self._repeater.workers() if self._repeater else context.workers

    def add_to(self, result: TrialResult, request: TrialRequest, calls: Sequence[Call] = ()) -> TrialResult:
        outcome, item = result.outcome, request.item
        checks = checks_of(self._settings, item)
        if self._repeater and not outcome.failure and any(check.runs_in_trial for check in checks):
            with_output = Item(item.id, {**item.fields, CHECKED_OUTPUT: outcome.output})
            uncut = TrialRequest(arm=Arm(name=request.arm.name), item=with_output, sample=request.sample)
            checked = self._repeater.run(uncut)
            result = replace(result, files=result.files | checked.files)
            outcome = replace(outcome, checks=checked.outcome.checks)
            if checked.outcome.failure:
                outcome = with_check_error(outcome, checked.outcome.error)
        return replace(result, outcome=with_checks(outcome, checks, calls))


def _repeating_case(case: BaseCase) -> Case:
    shared = {name: value for name, value in case.settings if name in _SHARED_SETTINGS}
    return Case(
        name=case.name,
        folder=case.folder,
        settings=Settings(entry="halo_plugin.trial.checks:repeat_output", builtin=False, **shared),
        items=case.items,
        arms=(),
        check_kinds=case.check_kinds,
        check_functions=case.check_functions,
        where=case.where,
    )
