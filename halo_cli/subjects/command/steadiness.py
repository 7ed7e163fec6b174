"""Notice prompts that differ between trials for no reason that HALO knows."""

import json
import threading
from collections.abc import Sequence

from halo_cli.backbone.client import Call
from halo_cli.base.records import TrialResult
from halo_plugin.language import vocabulary as v

UNSTEADY = (
    "The program's prompts differ from trial to trial before any cut, as by a random id. So arms share no "
    "replies, a rerun pays again, and the audit cannot tell whether a cut changed a prompt. List a pattern "
    "for what varies under `volatile:`."
)
_ITEMS_WATCHED = 20
_ENOUGH_AGREEMENTS = 4
_CONTEXT = 40


class Steadiness:
    """Until a cut acts, the trials of an item and sample get the same replies, and must ask the same."""

    def __init__(self) -> None:
        self._longest: dict[tuple[str, int], dict[str, Call]] = {}
        self._lock = threading.Lock()
        self._agreements = 0
        self.has_differed = False

    @property
    def is_shown(self) -> bool:
        """Whether enough trials have been compared to take the program for steady."""
        return self._agreements >= _ENOUGH_AGREEMENTS and not self.has_differed

    def difference(self, result: TrialResult, calls: Sequence[Call]) -> str | None:
        """Return an excerpt of a prompt where it differs from another trial's, if it does."""
        outcome = result.outcome
        if outcome.status != "ok" or outcome.arm == v.CONTROL:
            return None
        cuts = [span["start_ns"] for span in result.spans if span["attributes"].get(v.CUT_CHANGED)]
        # A reply that was asked for again, since it quoted an id, may differ from the other trial's.
        asked = {call.request_digest: call for call in calls if all(call.start_ns < cut for cut in cuts)}
        with self._lock:
            key = (outcome.item, outcome.sample)
            if key not in self._longest and len(self._longest) >= _ITEMS_WATCHED:
                return None
            fewer, more = sorted((self._longest.get(key, {}), asked), key=len)
            self._longest[key] = more
        for (digest, call), other in zip(fewer.items(), more.values(), strict=False):
            if digest not in more:
                self.has_differed = True
                return _first_difference(json.dumps(call.request), json.dumps(other.request))
            if call.response != more[digest].response:
                break
        self._agreements += bool(fewer)
        return None


def _first_difference(one: str, other: str) -> str:
    place = next((n for n, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), len(one))
    return one[max(0, place - _CONTEXT) : place + _CONTEXT]
