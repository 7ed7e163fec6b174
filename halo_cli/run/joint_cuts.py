"""`--pairs`: the joint cuts worth testing, chosen from the audit and so before any judging."""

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
    """For each single cut that leaked through another site: both together, and that site alone too."""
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
            cutting = [
                other
                for other in singles
                if site in audit.arms[other.name].sites and _judged_alike(other, arm)
            ]
            # The narrowest arm that cuts the site. One that covers this arm's sites is the joint cut already.
            cutting = [other for other in cutting if not set(found.sites) & set(audit.arms[other.name].sites)]
            other = min(cutting, key=lambda each: len(audit.arms[each.name].sites), default=None)
            if other is None:
                other = Arm(name=site, cuts=(site,))
                add(arm, other)
            add(arm, arm, other)
    return added


def _judged_alike(one: Arm, other: Arm) -> bool:
    return (one.field, one.rubric) == (other.field, other.rubric)
