"""Read a boundary case and its scripts, and report all their mistakes at once."""

import os
import re
from collections.abc import Collection
from pathlib import Path

from halo_cli.base.errors import BadInput
from halo_cli.base.records import Arm, Item
from halo_cli.case.arms import Cuttable, check_tallies, choose_arms
from halo_cli.case.credentials import check_credentials
from halo_cli.case.document import Document
from halo_cli.case.endpoints import check_endpoint, resolve_judge
from halo_cli.case.items import judged_fields
from halo_cli.case.load import first_items, load_case, open_case, read_inputs
from halo_cli.case.mistakes import Mistakes
from halo_cli.case.model import ArmSettings, Case, Overrides
from halo_cli.case.scripts import CONVERSATIONS, conversations_of
from halo_cli.case.validation import described, dotted, validate
from halo_cli.subjects.boundary.controls import controls_with_turns, selected
from halo_cli.subjects.boundary.http_checks import FROM_ENVIRONMENT, http_problems
from halo_cli.subjects.boundary.model import BoundaryCase, BoundarySettings, Script, Turn
from halo_plugin.language.suggest import suggest
from halo_plugin.language.text import valid_text
from halo_plugin.language.vocabulary import CONTROL, ORIGINAL, STEPS, channel_named

_STAND_INS = {"kind": "boundary", "inputs": "?", "identity": "?", "controls": {}}
_WAYS = ("http", "python", "by_hand")
_OUTPUT_FIELDS = ("output", "transcript")


def load_any_case(path: Path, overrides: Overrides) -> Case | BoundaryCase:
    """Read the case at `path`, whatever its kind. Raises `BadInput`."""
    mistakes = Mistakes()
    warnings: list[str] = []
    document = open_case(path, mistakes, warnings)
    kind = document.data.get("kind")
    if kind in ("command", "calls") or not document.data.keys() & {"kind", "identity", "controls"}:
        return load_case(path, overrides)
    if kind not in (None, "boundary"):
        advice = suggest(str(kind), ("boundary", "command", "calls"))
        raise BadInput(f"{document.where('kind')}: no case has the kind {described(kind)}. {advice}")
    where, folder = document.where, document.path.parent
    settings, broken = validate(BoundarySettings, document, mistakes, _STAND_INS)
    check_credentials(document, mistakes, FROM_ENVIRONMENT)
    check_endpoint(settings.judge, "judge", where, mistakes)
    ways_given = [way for way in _WAYS if getattr(settings, way) is not None]
    if len(ways_given) != 1 and broken.isdisjoint(_WAYS):
        mistakes.add(where(), "say how the product is reached with exactly one of http, python and by_hand.")
    with mistakes.caught():
        _check_flags(overrides)

    arms: tuple[Arm, ...] = ()
    items: list[tuple[str, Item]] = []
    scripts: dict[str, Script] = {}
    if "inputs" not in broken:
        with mistakes.caught():
            uses = list(judged_fields(settings, where))
            items = read_inputs(settings.inputs, uses, [CONVERSATIONS], document, mistakes, warnings)
    if "controls" not in broken:
        for place, item in items:
            try:
                scripts[item.id] = _read_script(item, settings.controls)
            except ValueError as error:
                mistakes.add(place, f'item "{item.id}": {error}')
        arms = _choose_arms(settings, overrides, document, mistakes)
        if settings.http:
            for keys, problem in http_problems(settings, settings.http, controls_with_turns(scripts)):
                mistakes.add(where("http", *keys), f"{dotted(('http', *keys))}: {problem}")
    mistakes.raise_any()

    judge = resolve_judge(settings.judge, overrides, warnings)
    if "context" not in judge.model_fields_set:
        judge = judge.model_copy(update={"context": [CONVERSATIONS]})
    changes = {"samples": overrides.samples, "seed": overrides.seed, "judge": judge}
    return BoundaryCase(
        name=Path(os.path.abspath(folder)).name,
        folder=folder.resolve(),
        settings=settings.model_copy(update={key: new for key, new in changes.items() if new is not None}),
        items=first_items(items, overrides.items, warnings),
        scripts=scripts,
        arms=arms,
        warnings=tuple(warnings),
        where=where,
    )


def _check_flags(overrides: Overrides) -> None:
    if overrides.backbone or overrides.backbone_url:
        raise BadInput(
            "--backbone: a closed product has its own. Name the judge with --judge and --judge-url."
        )
    if overrides.source:
        raise BadInput("--source: a boundary case runs no code of the product's. Leave the flag out.")


def _choose_arms(
    settings: BoundarySettings, overrides: Overrides, document: Document, mistakes: Mistakes
) -> tuple[Arm, ...]:
    where, controls = document.where, settings.controls
    if not _check_control_names(settings, document, mistakes):
        return ()
    labels = tuple(label for control in controls.values() for label in control.labels)
    cuttable = Cuttable(tuple(controls), labels, complete=True, noun="control")
    declared = settings.arms or [ArmSettings(cut=name) for name in controls]
    own = choose_arms(declared, (), cuttable, where, mistakes)
    arms = choose_arms(declared, overrides.cuts, cuttable, where, mistakes)
    for arm in arms:
        place = where("arms", own.index(arm)) if arm in own else "--cut"
        for cut in arm.cuts:
            # `span:ID` is resolved to a control later, once the traces are open.
            if not cut.startswith("span:") and not selected(cut, controls):
                mistakes.add(place, f'no control stands for "{cut}". {suggest(cut, [*controls, *labels])}')
        if arm.field not in _OUTPUT_FIELDS:
            mistakes.add(place, f'a trial has no field "{arm.field}". {suggest(arm.field, _OUTPUT_FIELDS)}')
    if settings.published:
        check_tallies(settings.published, own, where, mistakes)
    return arms


def _check_control_names(settings: BoundarySettings, document: Document, mistakes: Mistakes) -> bool:
    earlier = len(mistakes)
    if not settings.controls:
        mistakes.add(document.where("controls"), "there is nothing to switch off. Name a control.")
    for name in settings.controls:
        where = document.where("controls", name)
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_-]*", name):
            mistakes.add(where, f'"{name}" cannot name a control. Use letters, digits, "_" and "-".')
        elif channel_named(name) or name.lower() in (*STEPS, ORIGINAL, CONTROL):
            mistakes.add(where, f'"{name}" is a channel, a step or an arm of every run. Choose another name.')
    return len(mistakes) == earlier


def _read_script(item: Item, controls: Collection[str]) -> Script:
    script = []
    for turns in conversations_of(item):
        script.append(tuple(_read_turn(turn, controls) for turn in turns))
    if script[-1][-1].control:
        raise ValueError("its last turn has a `control`, but the reply to it is what every arm is judged on.")
    return tuple(script)


def _read_turn(given: object, controls: Collection[str]) -> Turn:
    message, control = given, None
    if isinstance(given, dict) and given.keys() == {"message", "control"}:
        message, control = given["message"], str(given["control"])
        if control not in controls:
            raise ValueError(f'the case has no control "{control}". {suggest(control, controls)}')
    if not isinstance(message, str) or not message.strip():
        raise ValueError(
            f'a turn is a text, or a mapping with "message" and "control", but one is {described(message)}.'
        )
    return Turn(valid_text(message), control)
