"""The arms of a run: from `--cut`, else from the case, else one for each channel and step."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from halo_cli.base.records import Arm
from halo_cli.case.document import Document
from halo_cli.case.mistakes import Mistakes
from halo_cli.case.model import ArmSettings, Published
from halo_cli.case.needs import words_of
from halo_plugin.language.selectors import Selector, arm_name, parse_selectors
from halo_plugin.language.sites import BUILT_IN_PREFIXES
from halo_plugin.language.suggest import suggest
from halo_plugin.language.vocabulary import CHANNELS, CONTROL, ORIGINAL, STEPS


@dataclass(frozen=True)
class Cuttable:
    """The case's sites, and the channels and steps that they mark."""

    names: tuple[str, ...]
    labels: tuple[str, ...]
    # False if the case may have sites besides `names`.
    complete: bool
    noun: str = "site"
    # Built-in sites are in the agent's Python libraries, so only a case that imports the agent has them.
    has_built_in: bool = True


def arms_of_case(declared: list[ArmSettings], cuttable: Cuttable, document: Document) -> tuple[Arm, ...]:
    """Return the case's own arms, whatever `--cut` says."""
    if declared:
        in_case = [(arm, document.where("arms", index, "cut")) for index, arm in enumerate(declared)]
        return _parse_arms(in_case, cuttable, document.mistakes)
    if not cuttable.labels:
        # Parts of a prompt need no channel or step.
        return tuple(Arm(name=name, cuts=(name,)) for name in cuttable.names)
    return tuple(Arm(name=label, cuts=(label,)) for label in CHANNELS + STEPS if label in cuttable.labels)


def choose_arms(
    own: tuple[Arm, ...], cuts: tuple[str, ...], cuttable: Cuttable, mistakes: Mistakes
) -> tuple[Arm, ...]:
    """Return the arms that `--cut` names, or else the case's `own`."""
    if not cuts:
        return own
    in_flags = [(ArmSettings.model_construct(cut=cut), "--cut") for cut in cuts]
    chosen = _parse_arms(in_flags, cuttable, mistakes, own)
    return tuple(_as_declared(arm, own) for arm in chosen)


def _as_declared(arm: Arm, declared: tuple[Arm, ...]) -> Arm:
    """Give an arm from `--cut` the settings of the case's arm with the same cuts."""
    same = next((other for other in declared if set(other.cuts) == set(arm.cuts)), None)
    return arm if same is None or arm in declared else replace(same, name=arm.name, cuts=arm.cuts)


def _parse_arms(
    given: list[tuple[ArmSettings, str]], cuttable: Cuttable, mistakes: Mistakes, named: tuple[Arm, ...] = ()
) -> tuple[Arm, ...]:
    """Make an arm of each setting and its location. A cut may also name one of the `named` arms."""
    by_name = {arm.name: arm for arm in named if arm.name not in (*cuttable.names, "+".join(arm.cuts))}
    arms: list[Arm] = []
    for settings, where in given:
        with mistakes.at(where):
            arm = by_name.get(settings.cut) or _arm(settings, cuttable)
            _check_distinct(arm, arms)
            arms.append(arm)
    return tuple(arms)


def _arm(settings: ArmSettings, cuttable: Cuttable) -> Arm:
    if settings.cut in (ORIGINAL, CONTROL):
        raise ValueError(f'"{settings.cut}" is part of every run. List only the arms that cut something.')
    selectors = _selectors(settings.cut, cuttable)
    name = settings.name or arm_name(selectors)
    if name.lower() in (ORIGINAL, CONTROL):
        raise ValueError(f'"{name}" is the name of an arm that every run has. Choose another.')
    if not name.isprintable():
        raise ValueError(f"the name {name!r} has a line break or a control character. Remove it.")
    cuts = tuple(map(str, selectors))
    return Arm(
        name=name,
        cuts=cuts,
        field=settings.field,
        rubric=settings.rubric,
        needs=tuple(words_of(settings.needs)),
        fallback=settings.fallback,
    )


def are_judged_alike(one: Arm, other: Arm) -> bool:
    """Whether the two arms' results can be compared: they have the same items, field and rubric."""
    return (one.needs, one.field, one.rubric) == (other.needs, other.field, other.rubric)


def _selectors(text: str, cuttable: Cuttable) -> tuple[Selector, ...]:
    known = (*cuttable.names, *CHANNELS, *STEPS)
    try:
        selectors = parse_selectors(text)
    except ValueError as error:
        if "," in text:
            raise ValueError(f"{error} List arms one by one, and join the cuts of one arm with +.") from None
        if unknown := re.match(r'"(.*)" is not a channel', str(error)):
            raise ValueError(f"{error} {suggest(unknown[1], known)}") from None
        raise
    for selector in selectors:
        is_built_in = cuttable.has_built_in and selector.name.startswith(BUILT_IN_PREFIXES)
        declared = selector.name in cuttable.names or is_built_in
        if selector.kind == "site" and cuttable.complete and not declared:
            hint = suggest(selector.name, known)
            raise ValueError(f'the case has no {cuttable.noun}, channel or step "{selector.name}". {hint}')
    return selectors


def _check_distinct(arm: Arm, earlier: list[Arm]) -> None:
    for other in earlier:
        if set(other.cuts) == set(arm.cuts) and are_judged_alike(arm, other):
            raise ValueError(f'the arm "{arm.name}" repeats the arm "{other.name}". Remove one.')
        if other.name == arm.name:
            raise ValueError(f'two arms are named "{arm.name}". Give one of them another `name`.')


def check_tallies(published: Published, arms: Sequence[Arm], document: Document) -> None:
    """Report each published tally that names none of `arms`: the case's own arms, whatever `--cut` says."""
    for key in published.tallies:
        if not any(names_arm(key, arm.name, arm.cuts) for arm in arms):
            problem = f'published: the case has no arm "{key}". {suggest(key, [arm.name for arm in arms])}'
            document.add_mistake(("published", "tallies", key), problem)


def names_arm(key: str, name: str, cuts: Sequence[str]) -> bool:
    """Whether `key` means this arm. An arm named after its cuts matches them in any order and spelling."""
    if key == name:
        return True
    try:
        return name == "+".join(cuts) and set(map(str, parse_selectors(key))) == set(cuts)
    except ValueError:
        return False
