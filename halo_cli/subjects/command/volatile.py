"""Keep the times and ids that a program puts in its prompts from defeating the reply cache and the audit.

The model always gets the real prompt. Only the cache key and the audit's digest lose these parts.
"""

import json
import re
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from halo_cli.backbone.client import CallAttempt
from halo_cli.backbone.completions import Json
from halo_cli.backbone.model import Reply

_ID = re.compile(
    r"(?<![0-9A-Za-z])[0-9a-f]{8}(-?)(?:[0-9a-f]{4}\1){3}[0-9a-f]{12}(?![0-9A-Za-z])", re.IGNORECASE
)
_TIME = re.compile(
    r"(?:(?P<date>\d{4}-\d\d-\d\d)[T ]|(?<![\d:]))"
    r"(?P<hour>\d\d?):(?P<minute>\d\d)(?::\d\d(?:[.,]\d+)?)?(?!\d)"
)
_SINCE_1970 = re.compile(r"(?<![\d.])(\d{10})(?:\d{3}|\.\d+)?(?!\d)")


class Volatile:
    """Serves one worker, and so one trial at a time."""

    def __init__(self, patterns: Sequence[str], own_texts: Sequence[str]) -> None:
        """`own_texts` differ from worker to worker, such as its folder and its token."""
        self._ids = [*(re.compile(re.escape(text)) for text in own_texts), _ID]
        self._ids += map(re.compile, patterns)
        self.begin("")

    def begin(self, fixed: str) -> None:
        """Start a trial. What stands in `fixed`, the text of its item, is never taken for volatile."""
        self._fixed, self._began = fixed, time.time()

    def for_key(self, request: Json) -> Json:
        # Each id keeps a number, so that two ids stay different from each other.
        numbers: dict[str, int] = {}

        def numbered(found: re.Match[str]) -> str:
            return (
                found[0] if found[0] in self._fixed else f"<id {numbers.setdefault(found[0], len(numbers))}>"
            )

        def masked(text: str) -> str:
            for pattern in self._ids:
                text = pattern.sub(numbered, text)
            return _SINCE_1970.sub(self._without_seconds, _TIME.sub(self._without_time, text))

        return dict(_map_texts(request, masked))

    def answering(self, answer: Callable[[CallAttempt], Reply]) -> Callable[[CallAttempt], Reply]:
        """Ask again where a cached reply quotes an id of the trial for which it was written."""

        def answer_for_this_trial(attempt: CallAttempt) -> Reply:
            reply, request = answer(attempt), attempt.call.request
            if reply.cached and attempt.keyed_as != request:
                asked, written = json.dumps(request), json.dumps(reply.body.get("choices"))
                quoted = [found[0] for each in (*self._ids, _ANY_WORKER) for found in each.finditer(written)]
                if any(text not in asked for text in quoted):
                    return answer(replace(attempt, keyed_as=request))
            return reply

        return answer_for_this_trial

    def _without_time(self, found: re.Match[str]) -> str:
        """Hide a time of day that is about now. The date stays, since a reply may well depend on it."""
        now = datetime.now(UTC)
        minutes = range(int(time.time() - self._began) // 60 + 2)
        moments = [now - timedelta(minutes=each) for each in minutes]
        hour, minute = int(found["hour"]), int(found["minute"])
        if found["date"]:
            # With its date beside it, a time is known in any zone.
            is_now = found["date"] in todays_dates() and any((minute - m.minute) % 15 == 0 for m in moments)
        else:
            clocks = [each for moment in moments for each in (moment, moment.astimezone())]
            is_now = any((hour % 12, minute) == (each.hour % 12, each.minute) for each in clocks)
        return f"{found['date'] or ''}<time>" if is_now and found[0] not in self._fixed else found[0]

    def _without_seconds(self, found: re.Match[str]) -> str:
        return "<time>" if self._began - 2 <= int(found[1]) <= time.time() else found[0]


# The folder of any worker, of this run or an earlier one.
_ANY_WORKER = re.compile(r"halo-\w{8}(?:/\d+)?/trial")


def todays_dates() -> set[str]:
    """Return each date that it is somewhere."""
    return {(datetime.now(UTC) + timedelta(hours=hours)).date().isoformat() for hours in (-12, 0, 14)}


def _map_texts(data: Json, change: Callable[[str], str]) -> Json:
    def changed(value: object) -> object:
        if isinstance(value, dict):
            return {key: changed(held) for key, held in value.items()}
        if isinstance(value, list):
            return list(map(changed, value))
        return change(value) if isinstance(value, str) else value

    return {key: changed(value) for key, value in data.items()}
