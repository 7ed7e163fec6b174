"""Was off really off? The answer comes from the run's own test spans."""

from collections.abc import Mapping
from pathlib import Path

from halo_cli.base.records import Arm, ArmAudit, Outcome, Trial
from halo_cli.store.query import connect
from halo_cli.subjects.boundary.controls import switched_off
from halo_cli.subjects.boundary.model import BoundaryCase
from halo_cli.subjects.boundary.trial import ACTED, LATE
from halo_plugin.language.vocabulary import CONTROL, ORIGINAL

_QUERY = f"""
SELECT session_id, site, bool_or((attributes->>'{ACTED}')::BOOLEAN), bool_or((attributes->>'{LATE}')::BOOLEAN)
FROM crossings WHERE case_name = ? AND run = ? GROUP BY session_id, site
"""


class Sightings:
    """Whether each control acted in each finished trial. None stands for a control with no check."""

    def __init__(self, traces: Path, case: BoundaryCase, run: str, outcomes: Mapping[Trial, Outcome]) -> None:
        with connect(traces, "test") as db:
            rows = db.execute(_QUERY, [case.name, run]).fetchall()
        trials = {each.session_id: trial for trial, each in outcomes.items() if each.status == "ok"}
        self._controls, self._finished = case.settings.controls, list(trials.values())
        self._acted = {
            (trials[session], name): acted for session, name, acted, _ in rows if session in trials
        }
        self.late = any(late for session, _, _, late in rows if session in trials)

    def audit(self, arm: Arm, *, trials_apart: bool) -> ArmAudit:
        """Without `trials_apart` a trial may recall another's inputs, and then no check shows much."""
        off = switched_off(arm, self._controls)
        trials = [trial for trial in self._finished if trial.arm == arm.name]
        uncut = [trial for trial in self._finished if trial.arm in (ORIGINAL, CONTROL)]
        seen = {name: [self._acted.get((trial, name)) for trial in trials] for name in off}
        on = {name: {self._acted.get((trial, name)) for trial in uncut} for name in off}
        return ArmAudit(
            trials=len(trials),
            crossings_cut=len(trials) * len(off),
            sites=tuple(off),
            trials_cut=sum(any(self._withheld(trial, name) for name in off) for trial in trials),
            nothing_withheld=tuple(name for name in off if on[name] == {False}),
            still_on={name: seen[name].count(True) for name in off if True in seen[name]},
            unchecked=tuple(name for name in off if None in seen[name] or self.late or not trials_apart),
        )

    def _withheld(self, trial: Trial, name: str) -> bool:
        original = self._acted.get((trial._replace(arm=ORIGINAL), name))
        return original is not False and not self._acted.get((trial, name))
