"""Find the mistakes in a boundary case and its scripts."""

import re
from collections.abc import Collection

from halo_cli.base.records import Arm, Item
from halo_cli.case.arms import Cuttable, arms_of_case, check_tallies, choose_arms
from halo_cli.case.credentials import check_credentials
from halo_cli.case.endpoints import check_endpoint, resolve_judge
from halo_cli.case.kinds.boundary import (
    BoundaryCase,
    BoundarySettings,
    Script,
    ScriptedTurn,
    controls_with_turns,
    selected,
)
from halo_cli.case.kinds.boundary_http import FROM_ENVIRONMENT, http_problems
from halo_cli.case.kinds.reader import CaseReader, Rows
from halo_cli.case.model import ArmSettings
from halo_cli.case.scripts import CONVERSATIONS, conversations_of
from halo_cli.case.validation import described
from halo_plugin.language.suggest import suggest
from halo_plugin.language.text import valid_text
from halo_plugin.language.vocabulary import CONTROL, ORIGINAL, STEPS, channel_named

_WAYS = ("http", "python", "by_hand")
_OUTPUT_FIELDS = ("output", "transcript")


class BoundaryReader(CaseReader[BoundarySettings]):
    settings_type = BoundarySettings

    def check_settings(self) -> None:
        self.optional_fields.append(CONVERSATIONS)
        check_credentials(self.document, FROM_ENVIRONMENT)
        check_endpoint(self.settings.judge, "judge", self.document)
        ways_given = [way for way in _WAYS if getattr(self.settings, way) is not None]
        if len(ways_given) != 1 and self.broken.isdisjoint(_WAYS):
            problem = "say how the product is reached with exactly one of http, python and by_hand."
            self.mistakes.add(self.where(), problem)
        if self.overrides.backbone or self.overrides.backbone_url:
            problem = "a closed product has its own. Name the judge with --judge and --judge-url."
            self.mistakes.add("--backbone", problem)
        if self.overrides.source:
            problem = "a boundary case runs no code of the product's. Leave the flag out."
            self.mistakes.add("--source", problem)

    def choose_arms(self) -> tuple[Arm, ...]:
        where, mistakes, controls = self.where, self.mistakes, self.settings.controls
        if "controls" in self.broken or not self._check_control_names():
            return ()
        labels = tuple(label for control in controls.values() for label in control.labels)
        cuttable = Cuttable(tuple(controls), labels, complete=True, noun="control")
        declared = self.settings.arms or [ArmSettings(cut=name) for name in controls]
        own = arms_of_case(declared, cuttable, self.document)
        arms = choose_arms(own, self.overrides.cuts, cuttable, mistakes)
        for arm in arms:
            place = where("arms", own.index(arm)) if arm in own else "--cut"
            for cut in arm.cuts:
                # `span:ID` is resolved to a control later, once the traces are open.
                if not cut.startswith("span:") and not selected(cut, controls):
                    mistakes.add(
                        place, f'no control stands for "{cut}". {suggest(cut, [*controls, *labels])}'
                    )
            if arm.field not in _OUTPUT_FIELDS:
                mistakes.add(
                    place, f'a trial has no field "{arm.field}". {suggest(arm.field, _OUTPUT_FIELDS)}'
                )
        if self.settings.published:
            check_tallies(self.settings.published, own, self.document)
        return arms

    def check_items(self, rows: Rows) -> None:
        self._scripts: dict[str, Script] = {}
        if "controls" in self.broken:
            return
        for place, item in rows:
            with self.mistakes.at(place, f'item "{item.id}": '):
                self._scripts[item.id] = _read_script(item, self.settings.controls)
        # The requests need not set a control that leaves out turns, so they are checked after the scripts.
        if http := self.settings.http:
            for keys, problem in http_problems(self.settings, http, controls_with_turns(self._scripts)):
                self.document.report(("http", *keys), problem)

    def make_case(self, items: tuple[Item, ...], arms: tuple[Arm, ...]) -> BoundaryCase:
        flags = self.overrides
        judge = resolve_judge(self.settings.judge, flags, self.warnings).with_default_context([CONVERSATIONS])
        return BoundaryCase(
            name=self.name,
            folder=self.folder.resolve(),
            settings=self.settings.changed(samples=flags.samples, seed=flags.seed, judge=judge),
            items=items,
            scripts=self._scripts,
            arms=arms,
            warnings=tuple(self.warnings),
            where=self.where,
        )

    def _check_control_names(self) -> bool:
        earlier = len(self.mistakes)
        if not self.settings.controls:
            self.mistakes.add(self.where("controls"), "there is nothing to switch off. Name a control.")
        for name in self.settings.controls:
            if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_-]*", name):
                problem = f'"{name}" cannot name a control. Use letters, digits, "_" and "-".'
                self.mistakes.add(self.where("controls", name), problem)
            elif channel_named(name) or name.lower() in (*STEPS, ORIGINAL, CONTROL):
                problem = f'"{name}" is a channel, a step or an arm of every run. Choose another name.'
                self.mistakes.add(self.where("controls", name), problem)
        return len(self.mistakes) == earlier


def _read_script(item: Item, controls: Collection[str]) -> Script:
    script = []
    for turns in conversations_of(item):
        script.append(tuple(_read_turn(turn, controls) for turn in turns))
    if script[-1][-1].control:
        raise ValueError("its last turn has a `control`, but the reply to it is what every arm is judged on.")
    return tuple(script)


def _read_turn(given: object, controls: Collection[str]) -> ScriptedTurn:
    message, control = given, None
    if isinstance(given, dict) and given.keys() == {"message", "control"}:
        message, control = given["message"], str(given["control"])
        if control not in controls:
            raise ValueError(f'the case has no control "{control}". {suggest(control, controls)}')
    if not isinstance(message, str) or not message.strip():
        raise ValueError(
            f'a turn is a text, or a mapping with "message" and "control", but one is {described(message)}.'
        )
    return ScriptedTurn(valid_text(message), control)
