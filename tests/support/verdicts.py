"""Read a verdict from a run with few items, which costs a fraction of one that can reach `matters`."""

from halo_cli.judge.verdicts import AGAINST_FINDINGS, CONFOUNDS


def would_matter(arm):
    """Whether the original won every pair, and only more items are needed for the verdict `matters`."""
    doubts = {arm["doubt"], *(gap["doubt"] for gap in arm.get("gaps", []))}
    won_all = arm["pairs"]["original"] == sum(arm["pairs"].values()) > 0
    return won_all and doubts.isdisjoint(AGAINST_FINDINGS + CONFOUNDS)
