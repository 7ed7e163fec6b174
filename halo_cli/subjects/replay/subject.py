"""Recorded turns as a subject: each trial starts the agent anew, and repeats one turn."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from halo_cli.base.errors import BadInput
from halo_cli.base.records import Audit, Item, Outcome, Provenance, Trial, TrialRequest, TrialResult
from halo_cli.case.model import Case, in_case
from halo_cli.sandbox.scratch import Scratch
from halo_cli.subjects.base.plan import first_request
from halo_cli.subjects.code import stand_ins
from halo_cli.subjects.code.environment import find_python, harmless_variables
from halo_cli.subjects.code.needs import missing_checkout
from halo_cli.subjects.code.runner import Runner
from halo_cli.subjects.code.subject import CodeSubject
from halo_cli.subjects.replay.missed import missed_by
from halo_cli.subjects.replay.starting import RecordedProgram, find_program
from halo_cli.subjects.replay.uncovered import Origins
from halo_plugin.language.selectors import parse_selectors
from halo_plugin.language.span_names import CUT_MISSED, PROBE, RECORDING, is_dropped_write
from halo_plugin.language.vocabulary import SITE
from halo_plugin.trial.messages import ReplaySettings, WorkerSettings


class ReplaySubject(CodeSubject):
    def describe(self) -> Provenance:
        return replace(super().describe(), replayed=True)

    def run(self, request: TrialRequest) -> TrialResult:
        result = super().run(request)
        uncut = {span["attributes"][SITE] for span in result.spans if span["attributes"].get(CUT_MISSED)}
        return replace(result, outcome=replace(result.outcome, uncut=sorted(uncut)))

    def audit(self, outcomes: Mapping[Trial, Outcome]) -> Audit:
        audit = super().audit(outcomes)
        origins = Origins(self._case.items, self._files_read())
        from_files = origins.gap_from_files()
        arms = {}
        for arm in self._case.arms:
            found = replace(audit.arms[arm.name], missed=missed_by(arm, self._case, outcomes, audit))
            if "M->A" in arm.cuts:
                has_no_reads = not (found.trials_cut or found.missed) and len(arm.cuts) == 1
                gap = from_files or (origins.gap_in_absence() if has_no_reads else None)
                found = replace(found, gaps=(gap,) if gap else (), no_past=has_no_reads and not gap)
            arms[arm.name] = found
        return replace(audit, arms=arms)

    def _files_read(self) -> dict[Path, str]:
        """Those that the agent has opened, and the databases and other files of which trials got a copy."""
        files = [Path(os.path.normpath(self._case.folder / name)) for name in self._files.digests()]
        names = {
            file: file.name for file in files if file.parent != self._case.folder or file.suffix == ".py"
        }
        for name in self._originals.glob("*/name"):
            names |= dict.fromkeys(name.parent.glob("file*"), name.read_bytes().decode(errors="replace"))
        return {file: name for file, name in names.items() if name not in self._case.settings.without}

    def _code_needs(self) -> list[str]:
        _refuse_cuts_of_writes(self._case)
        # A command names its own interpreter, so the case needs no environment.
        return missing_checkout(self._case) if self._program() else super()._code_needs()

    def _python(self) -> Path:
        program = self._program()
        return program.python if program else find_python(self._case.folder, self._workdir())

    def _inherited(self) -> dict[str, str]:
        """Add stand-ins for keys: an agent may insist on a tool's key, though a replay runs no tool."""
        variables = harmless_variables(self._case)
        for name in os.environ.keys() - variables.keys():
            if stand_ins.holds_a_key(name) and not name.startswith("HALO_"):
                variables[name] = stand_ins.KEY
        return variables

    def _has_private_home(self) -> bool:
        """The recorded prompts may name the real one."""
        return False

    def _check_start_up(self, runner: Runner) -> None:
        """Start the agent once, and end it as soon as it has built the recorded graph."""
        request = first_request(self._case)
        probe = Item(request.item.id, {**request.item.fields, PROBE: True})
        runner.check_start_up(replace(request, item=probe), self._clock(probe))

    def _clock(self, item: Item) -> float | None:
        if self._case.settings.clock:
            return super()._clock(item)
        return float(item.fields[RECORDING]["time"])

    def _origin(self, item: Item) -> str:
        return str(item.fields[RECORDING]["session"])

    def _worker_settings(self, scratch: Scratch) -> WorkerSettings:
        program = self._program()
        replay = ReplaySettings(
            folder=str(self._workdir()),
            arguments=program.arguments if program else [],
            libraries=self._case.items[0].fields[RECORDING]["libraries"],
            originals=str(self._originals),
        )
        return replace(super()._worker_settings(scratch), builtin=True, replay=replay)

    def _workdir(self) -> Path:
        return Path(os.path.realpath(in_case(self._case.folder, self._case.settings.workdir or ".")))

    def _program(self) -> RecordedProgram | None:
        """Return what the case's command runs, or None if only its entry can be used. Raises BadInput."""
        case, workdir = self._case, self._workdir()
        if not workdir.is_dir():
            raise BadInput(f"{case.where('workdir')}: there is no folder {workdir}.")
        if not case.settings.command:
            return None
        try:
            return find_program(case.settings.command, workdir)
        except ValueError as error:
            if case.settings.entry:
                return None
            raise BadInput(f"{case.where('command')}: {error}") from None


def _refuse_cuts_of_writes(case: Case) -> None:
    """Refuse an arm that cuts only memory writes, since the original arm drops them too."""
    channels = [spec.get("channel") for spec in case.settings.sites.values() if spec.get("at")]
    declared = {parse_selectors(str(channel))[0].name for channel in channels if channel}

    def is_dropped(cut: str) -> bool:
        [selector] = parse_selectors(cut)
        if selector.kind == "channel":
            return selector.name.endswith("->M") and selector.name not in declared
        return is_dropped_write(selector.name)

    for arm in case.arms:
        if arm.cuts and all(map(is_dropped, arm.cuts)):
            raise BadInput(
                f"{arm.name} cuts only memory writes. A recorded turn drops those in every arm, so the cut "
                "could show nothing. Cut the read in a later turn, or write a case whose entry runs several "
                "turns: halo case init DIR"
            )
