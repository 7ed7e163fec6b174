"""Read a point in time from the command line."""

import re
from datetime import UTC, datetime, timedelta

from halo_cli.base.errors import BadInput

# "m" is not a unit. If a user meant months and it were read as minutes, too much would be forgotten.
_UNITS = {
    timedelta(seconds=1): ("s", "sec", "secs", "second", "seconds"),
    timedelta(minutes=1): ("min", "mins", "minute", "minutes"),
    timedelta(hours=1): ("h", "hr", "hrs", "hour", "hours"),
    timedelta(days=1): ("d", "day", "days"),
    timedelta(weeks=1): ("w", "week", "weeks"),
}
_AGE = re.compile(r"(\d+(?:\.\d+)?) ?([A-Za-z]+)(?: ago)?")


def parse_time(option: str, text: str) -> datetime:
    """Parse an age (`7d`), `today`, `yesterday`, or an ISO date or time, local unless it has a zone."""
    text = text.strip()
    try:
        if age := _AGE.fullmatch(text):
            for unit, names in _UNITS.items():
                if age[2].lower() in names:
                    return datetime.now(UTC) - float(age[1]) * unit
        days_back = {"today": 0, "yesterday": 1}.get(text.lower())
        if days_back is not None:
            midnight = datetime.now().replace(hour=0, minute=0, second=0, microsecond=0)
            return (midnight - timedelta(days_back)).astimezone(UTC)
        return datetime.fromisoformat(text).astimezone(UTC)
    except (ValueError, OverflowError, OSError):
        raise BadInput(
            f'{option}: "{text}" is no time. Give an age (90min, 12h, 7d, 2w), today, yesterday,'
            " a date (2026-03-01) or a time (2026-03-01T09:30)."
        ) from None
