"""The verdicts that a user expects of a run, from `expect:` and `--expect`."""

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any

from halo_cli.base.records import Arm
from halo_cli.base.wording import Json
from halo_cli.case.mistakes import Mistakes
from halo_cli.case.model import BaseCase
from halo_cli.results.summary import usable
from halo_plugin.language.selectors import parse_selectors
from halo_plugin.language.suggest import suggest
from halo_plugin.language.vocabulary import CONTROL, ORIGINAL

_EXPECTABLE = ("matters", "harms", "negligible", "inconclusive", "not_cut")

# For an arm's name, the verdicts of which any will do.
Expected = Mapping[str, Sequence[str]]


def read_expectations(case: BaseCase, flags: Sequence[str], *, own_arms: bool) -> tuple[Expected, list[str]]:
    """The expectations, and warnings. Without `own_arms`, `--cut` may have left out an arm of the case's."""
    mistakes, warnings = Mistakes(), []
    in_case: dict[str, list[str]] = {}
    for key, verdicts in case.settings.expect.items():
        where = f"{case.where('expect', key)}: expect"
        if own_arms or _arms_named(key, case.arms):
            _add(in_case, key, verdicts, case.arms, where, mistakes)
        else:
            warnings.append(f'{where}: "{key}" is not among the arms of --cut, so it is not checked.')
    in_flags: dict[str, list[str]] = {}
    for flag in flags:
        key, equals, words = flag.rpartition("=")
        if equals:
            _add(in_flags, key.strip(), words.split(","), case.arms, f"--expect {flag}", mistakes)
        else:
            hint = ' The shell reads ">" as a redirect: quote the channel, or type M2A.' * flag.endswith("-")
            mistakes.add(f"--expect {flag}", f"write ARM=VERDICT, as in M2A=matters.{hint}")
    mistakes.raise_any()
    return in_case | in_flags, warnings


def with_expectations(summary: Json, expected: Expected) -> dict[str, Any]:
    """The summary, with each arm's `expected` verdicts, and a first note on how they came out."""
    arms = [
        arm | {"expected": list(expected[arm["arm"]])} if arm["arm"] in expected else arm
        for arm in summary["arms"]
    ]
    return {**summary, "arms": arms, "notes": [*expectation_notes(arms), *summary["notes"]]}


def expectation_notes(arms: Sequence[Json]) -> list[str]:
    checked = [arm for arm in arms if "expected" in arm]
    if failures := list(filter(None, map(unmet, checked))):
        return failures
    met = ", ".join(f"{arm['arm']} = {arm['verdict']}" for arm in checked)
    return [f"As expected: {met}."] if met else []


def unmet(arm: Json) -> str | None:
    if arm["verdict"] in arm.get("expected", [arm["verdict"]]):
        return None
    wanted = " or ".join(f'"{verdict}"' for verdict in arm["expected"])
    return f'Expectation failed: {arm["arm"]} should get {wanted}, but got "{arm["verdict"]}".'


def passed(summary: Json) -> bool:
    """Whether the run exits 0. An expected `not_cut` is a result: it says that the path stays unused."""
    others = [arm for arm in summary["arms"] if "expected" not in arm]
    return usable({**summary, "arms": others}) and not any(map(unmet, summary["arms"]))


def _add(
    expected: dict[str, list[str]],
    key: str,
    verdicts: Sequence[str],
    arms: Sequence[Arm],
    where: str,
    mistakes: Mistakes,
) -> None:
    words = ["_".join(word.lower().replace("-", " ").split()) for word in verdicts]
    for word in words or [""]:
        if word == "failed":
            mistakes.add(where, '"failed" cannot be expected, since an outage would meet that too.')
        elif word not in _EXPECTABLE:
            mistakes.add(where, f'"{word}" is not a verdict. Choose from: {", ".join(_EXPECTABLE)}.')
    names = _arms_named(key, arms)
    if key in (ORIGINAL, CONTROL):
        mistakes.add(where, f'"{key}" cuts nothing, so it has no verdict to expect. Name a cut arm.')
    elif not names:
        mistakes.add(where, f'the run has no arm "{key}". {suggest(key, [arm.name for arm in arms])}')
    elif names[1:]:
        mistakes.add(where, f'several arms cut "{key}". Name one of them: {", ".join(names)}.')
    elif names[0] in expected:
        mistakes.add(where, f'"{names[0]}" is named twice. List its verdicts in one place.')
    else:
        expected[names[0]] = words


def _arms_named(key: str, arms: Sequence[Arm]) -> list[str]:
    """By name, else by cuts in any order and spelling."""
    if any(arm.name == key for arm in arms):
        return [key]
    with contextlib.suppress(ValueError):
        cuts = set(map(str, parse_selectors(key)))
        return [arm.name for arm in arms if set(arm.cuts) == cuts]
    return []
