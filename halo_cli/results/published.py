"""Compare a run's tallies with those that others published for the same arms."""

from collections.abc import Sequence

from halo_cli.case.arms import names_arm
from halo_cli.case.model import Published, Tally
from halo_cli.results.model import ArmResult, Direction, PublishedArm, PublishedComparison


def compare_with_published(arms: Sequence[ArmResult], published: Published) -> PublishedComparison | None:
    """Compare each arm that has a published tally. The result is None if no arm has one."""
    rows = [
        PublishedArm(arm=arm.arm, pairs=tally, direction=_direction(tally, arm))
        for arm in arms
        for key, tally in published.tallies.items()
        if names_arm(key, arm.arm, arm.cuts)
    ]
    return PublishedComparison(credit=published.credit, arms=rows) if rows else None


def _direction(tally: Tally, arm: ArmResult) -> Direction:
    """Say whether the same side won more pairs in both. An even tally has no direction."""
    if not arm.has_result:
        return "no_result"
    published_lead = tally.original - tally.cut
    run_lead = arm.pairs.original - arm.pairs.cut
    if published_lead == 0:
        return "both_even" if run_lead == 0 else "published_even"
    if run_lead == 0:
        return "run_even"
    return "agrees" if published_lead * run_lead > 0 else "opposite"
