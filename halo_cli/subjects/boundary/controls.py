"""Decide which controls an arm switches off, and check in the run's spans that they were really off."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from halo_cli.base.errors import BadInput
from halo_cli.base.records import Arm, ArmAudit, Outcome, Trial, idle_places
from halo_cli.case.kinds.boundary import BoundaryCase, Control, controls_with_turns, selected
from halo_cli.judge.power import fewest_items
from halo_cli.store.query import connect_to_run
from halo_cli.subjects.boundary.product import Product
from halo_plugin.language.vocabulary import CONTROL, ORIGINAL
from halo_plugin.volatile import without_readings

# The kinds of check. With TURNS, HALO itself leaves out the control's turns.
MEMORIES = "memories"
NONE = "none"
REPLY = "reply."
TURNS = "turns"

# Attributes of a control's span: whether its check saw it act, and whether that was only after the trial.
ACTED = "halo.control.acted"
LATE = "halo.control.late"
# What the probes showed, and whether the trial's reply is unlike all that they got with the controls on.
RECALLS = "halo.probe.recalls"
RECALLS_WHEN_OFF = "halo.probe.recalls_when_off"
UNUSUAL = "halo.probe.unusual_reply"

_FLAGS = (ACTED, LATE, RECALLS, RECALLS_WHEN_OFF, UNUSUAL)
_QUERY = f"""
SELECT session_id, site, {", ".join(f"bool_or((attributes->>'{flag}')::BOOLEAN)" for flag in _FLAGS)}
FROM crossings GROUP BY session_id, site
"""


def switched_off(arm: Arm, controls: dict[str, Control]) -> list[str]:
    return list(dict.fromkeys(name for cut in arm.cuts for name in selected(cut, controls)))


def is_probed(case: BoundaryCase) -> bool:
    """Whether the run starts with probes. By hand, the person sees when the product has learned."""
    may_give_a_verdict = len(case.items) >= fewest_items(arms=1)
    return may_give_a_verdict and not case.settings.by_hand


def checks_of(case: BoundaryCase, product: Product) -> dict[str, str]:
    """Choose each control's check. Raises BadInput for a check that this product does not allow."""
    checks = {}
    with_turns = controls_with_turns(case.scripts)
    lists_memories = "memories" in product.lists
    for name, control in case.settings.controls.items():
        writes_memories = name == "memory" or control.channel in ("S->M", "A->M")
        default = MEMORIES if writes_memories and lists_memories else NONE
        check = control.check or (TURNS if name in with_turns else default)
        where = f"{case.where('controls', name, 'check')}: controls.{name}.check"
        if check == MEMORIES and not lists_memories:
            raise BadInput(f"{where}: the case has no way to list memories. Add one, or write `check: none`.")
        if check.startswith(REPLY) and case.settings.by_hand:
            raise BadInput(f"{where}: a pasted reply has no fields. Write `memories` or `none`.")
        checks[name] = check
    return checks


class ControlActivity:
    """Whether each control acted in each finished trial. None stands for a control with no check."""

    def __init__(self, traces: Path, case: BoundaryCase, run: str, outcomes: Mapping[Trial, Outcome]) -> None:
        with connect_to_run(traces, case.name, run) as db:
            rows = db.execute(_QUERY).fetchall()
        trials = {outcome.session_id: trial for trial, outcome in outcomes.items() if outcome.status == "ok"}
        self._case, self._controls, self._items = case, case.settings.controls, case.items
        self._outcomes = outcomes
        self._finished = list(trials.values())
        self._acted: dict[tuple[Trial, str], bool | None] = {}
        self._unusual: set[Trial] = set()
        self.saw_late_write = self._recalls = self._recalls_when_off = False
        for session, name, acted, late, recalls, recalls_when_off, unusual in rows:
            if session not in trials:
                continue
            self._acted[trials[session], name] = acted
            self.saw_late_write |= bool(late)
            self._recalls |= bool(recalls)
            self._recalls_when_off |= bool(recalls_when_off)
            if unusual:
                self._unusual.add(trials[session])

    def audit(self, arm: Arm, *, isolated: bool) -> ArmAudit:
        """Audit one arm. If trials are not `isolated`, one may recall another, so no check counts."""
        off = switched_off(arm, self._controls)
        trials = [trial for trial in self._finished if trial.arm == arm.name]
        uncut = [trial for trial in self._finished if trial.arm in (ORIGINAL, CONTROL)]
        when_off = {name: [self._acted.get((trial, name)) for trial in trials] for name in off}
        when_on = {name: {self._acted.get((trial, name)) for trial in uncut} for name in off}
        checks_count = isolated and not self.saw_late_write
        cut = [trial for trial in trials if any(self._withheld(trial, name) for name in off)]
        items_cut = {trial.item for trial in cut}
        return ArmAudit(
            trials=len(trials),
            crossings_cut=len(trials) * len(off),
            sites=tuple(off),
            trials_cut=len(cut),
            items_cut=len(items_cut),
            idle_items=idle_places(self._items, {trial.item for trial in trials}, items_cut),
            nothing_withheld=tuple(name for name in off if when_on[name] == {False}),
            still_on={name: when_off[name].count(True) for name in off if True in when_off[name]},
            unchecked=tuple(name for name in off if None in when_off[name] or not checks_count),
            no_recall=is_probed(self._case) and not self._recalls and any(map(self._needs_memory, off)),
            recalled_when_off=self._recalls_when_off and any(map(self._is_memory, off)),
            fallback_trials=self._canned_replies(trials),
        )

    def _is_memory(self, name: str) -> bool:
        return name == "memory" or "M" in (self._controls[name].channel or "")

    def _needs_memory(self, name: str) -> bool:
        """Whether the control may work only through what the product keeps between conversations."""
        if self._is_memory(name):
            return True
        is_unlabelled = self._controls[name].channel is None
        return is_unlabelled and any(len(script) > 1 for script in self._case.scripts.values())

    def _canned_replies(self, trials: Sequence[Trial]) -> int:
        """Count the trials that gave one text for different items, such as "Sorry, error 9f3a1c".

        It is 0 unless they are over half of the arm. "No idea." is not canned if the product also says it
        with the controls on: to a probe, or on the run's first item, before a quota could run out.
        """
        by_text: dict[str, list[Trial]] = defaultdict(list)
        for trial in self._unusual.intersection(trials):
            by_text[without_readings(self._outcomes[trial].output or "")].append(trial)
        first_uncut = [Trial(arm, self._items[0].id, 1) for arm in (ORIGINAL, CONTROL)]
        transcripts = [
            self._outcomes[trial].text("transcript") or "" for trial in first_uncut if trial in self._outcomes
        ]
        usual = without_readings("\n".join(transcripts))
        for text, same in by_text.items():
            is_usual = bool(text) and text in usual
            if len(same) * 2 > len(trials) and len({trial.item for trial in same}) > 1 and not is_usual:
                return len(same)
        return 0

    def _withheld(self, trial: Trial, name: str) -> bool:
        acted_in_original = self._acted.get((trial.original, name))
        return acted_in_original is not False and not self._acted.get((trial, name))
