"""What `halo trim` found, as it is stored under `trim` in summary.json. Items go by their places, from 1."""

from typing import Literal

from pydantic import BaseModel

# The name of the one cut arm.
TRIMMED = "trimmed"

# Why a part stays, or that it does not.
Reason = Literal[
    "needed",
    "dropped",
    # By `keep:`, or because it overlaps a part that is.
    "protected",
    # An arm of the case judges it by a field or rubric of its own.
    "judged_apart",
    # No original had anything there.
    "not_reached",
    # A comparison did not show that its cut took the part, all of it and nothing else.
    "not_cut",
    "undecided",
]
# Unless the first holds, no part is dropped.
Ending = Literal["trimmed", "nothing_to_drop", "lost", "unproved", "stopped"]


class Replacement(BaseModel):
    """On this item, these dropped parts did the work of a kept one."""

    item: int
    parts: list[str]


class TrimPart(BaseModel):
    name: str
    reason: Reason
    # The length of its text, in the original that had most.
    characters: int
    # The items that were shown to need it. If it `is_common`, the other items were not asked.
    needed_by: list[int] = []
    is_common: bool = False
    stand_ins: list[Replacement] = []
    # For a dropped part, what the user must remove that trim.patch does not.
    by_hand: str = ""


class Trim(BaseModel):
    kept: list[str]
    dropped: list[str]
    parts: list[TrimPart]
    ending: Ending
    # What ended the search before it had decided every part: "budget", or its own "limit" of trials.
    stopped_by: Literal["budget", "limit"] | None
    has_patch: bool = False
    # Those of the search and of every closing comparison, and the number of those.
    trials: int
    comparisons: int
    # The items that do not pass even with every part.
    never_passed: list[int]
    # The units with an item that passes, and how many of them were the only one to need some part.
    units: int
    sole_units: int
