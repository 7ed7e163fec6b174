"""`--pairs`: choose the joint cuts that are worth testing. Only the audit is used, never a verdict."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

from halo_cli.base.records import Arm, Audit
from halo_cli.case.model import BaseCase

AnyCase = TypeVar("AnyCase", bound=BaseCase)


def with_joint_arms(case: AnyCase, audit: Audit, say: Callable[[str], None]) -> AnyCase:
    added = _joint_arms(case.arms, audit)
    names = ", ".join(arm.name for arm in added)
    say(f"--pairs adds {names}." if added else "--pairs finds no joint cut to add: no leak calls for one.")
    return replace(case, arms=(*case.arms, *added))


def _joint_arms(arms: Sequence[Arm], audit: Audit) -> list[Arm]:
    """For each single cut that leaked through another site, add their joint cut and that site's own."""
    singles = [arm for arm in arms if len(arm.cuts) == 1]
    added: list[Arm] = []

    def add(like: Arm, *parts: Arm) -> None:
        cuts = tuple(cut for part in parts for cut in part.cuts)
        taken = [*arms, *added]
        if not any(set(arm.cuts) == set(cuts) and _judged_alike(arm, like) for arm in taken):
            name = "+".join(cuts)
            while any(arm.name == name for arm in taken):
                name += "'"
            added.append(replace(like, name=name, cuts=cuts, added=True))

    for arm in singles:
        found = audit.arms[arm.name]
        for site in sorted({leak.through for leak in found.leaks if leak.through} - set(found.sites)):
            other = _narrowest_cut_of(site, arm, singles, audit)
            if other is None:
                other = Arm(name=site, cuts=(site,))
                add(arm, other)
            add(arm, arm, other)
    return added


def _narrowest_cut_of(site: str, leaking: Arm, singles: list[Arm], audit: Audit) -> Arm | None:
    """Find the arm that cuts the site with the fewest others, and none of the leaking arm's sites."""
    leaking_sites = set(audit.arms[leaking.name].sites)
    candidates = []
    for arm in singles:
        sites = audit.arms[arm.name].sites
        if site in sites and leaking_sites.isdisjoint(sites) and _judged_alike(arm, leaking):
            candidates.append(arm)
    return min(candidates, key=lambda arm: len(audit.arms[arm.name].sites), default=None)


def _judged_alike(one: Arm, other: Arm) -> bool:
    return (one.field, one.rubric) == (other.field, other.rubric)
