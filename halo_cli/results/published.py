"""Tallies that others published for a case's arms, set beside a run's own."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from halo_cli.base.records import Arm
from halo_cli.case.mistakes import Mistakes
from halo_cli.case.model import Published
from halo_plugin.language.selectors import parse_selectors
from halo_plugin.language.suggest import suggest


def check_tallies(
    published: Published, arms: Sequence[Arm], where: Callable[..., str], mistakes: Mistakes
) -> None:
    """`arms` are the case's own, whatever `--cut` says."""
    for key in published.tallies:
        if not any(_names(key, arm.name, arm.cuts) for arm in arms):
            hint = suggest(key, [arm.name for arm in arms])
            mistakes.add(
                where("published", "tallies", key), f'published: the case has no arm "{key}". {hint}'
            )


def with_published(summary: dict[str, Any], published: Published | None) -> dict[str, Any]:
    """The summary, with a `published` section if any of its arms has a published tally."""
    if published is None:
        return summary
    rows = [
        {"arm": arm["arm"], "pairs": tally.model_dump(), "direction": _direction(tally.model_dump(), arm)}
        for arm in summary["arms"]
        for key, tally in published.tallies.items()
        if _names(key, arm["arm"], arm["cuts"])
    ]
    return summary | {"published": {"credit": published.credit, "arms": rows}} if rows else summary


def _names(key: str, name: str, cuts: Sequence[str]) -> bool:
    """An arm that is named after its cuts answers to them in any order and spelling."""
    if key == name:
        return True
    try:
        return name == "+".join(cuts) and set(map(str, parse_selectors(key))) == set(cuts)
    except ValueError:
        return False


def _direction(theirs: Mapping[str, int], arm: Mapping[str, Any]) -> str:
    """Only which side won more pairs. An even tally has no direction to agree or disagree with."""
    if arm["verdict"] in ("failed", "not_cut"):
        return "no_result"
    leads = [pairs["original"] - pairs["cut"] for pairs in (theirs, arm["pairs"])]
    if all(leads):
        return "agrees" if leads[0] * leads[1] > 0 else "opposite"
    if any(leads):
        return "run_even" if leads[0] else "published_even"
    return "both_even"
