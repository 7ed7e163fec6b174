"""What HALO tells a trial to play. It travels in a field of the item."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

FIELD = "halo_play"
# The fields of the result in which the trial reports that wait, and a process that outlived it.
SETTLE = "halo_settle"
OUTLIVED = "halo_outlived"
# Given what a turn printed and when it began, the gateway answers with the reply alone.
REPLY_ROUTE = "/halo/reply"


@dataclass(frozen=True, kw_only=True)
class Play:
    # The turns of each conversation, by its id. A turn is a message, or `{"run": JOB}`.
    script: dict[str, list[Any]]
    command: list[str]
    resume: list[str]
    jobs: dict[str, list[str]]
    reply: dict[str, Any] | None
    http: dict[str, Any] | None
    # The text to write to each path, and the variables to set. Both may hold placeholders.
    files: dict[str, str]
    env: dict[str, str]
    # The folder from which the case's relative paths start, and the one in which the program runs.
    case: str
    workdir: str
    # The `writes:` sites.
    sites: dict[str, dict[str, Any]]
    timeout: float
    # The paths of the state, and how long to wait for a server or a daemon. With None, that is measured.
    state: list[str]
    settle: float | None
    # Whether a check reads the reply, and only HALO can tell that from the rest of what is printed.
    asks_for_reply: bool
    # An original watches these paths, and records its turns. A cut arm copies so many of those.
    paths_to_record: Sequence[str] = ()
    turns_to_copy: int = 0
