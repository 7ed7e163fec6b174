"""Make a trial's prompts the same on every run, since the reply cache's keys are exact."""

import ctypes
import datetime
import gc
import random
import sys
import time
import uuid
from typing import Any

_uuids = random.Random()


def seed(text: str) -> None:
    """Seed `random`, NumPy's global generator and `uuid4`. Call it before the import too."""
    random.seed(text)
    _uuids.seed(f"uuid {text}")
    uuid.uuid4 = _uuid4
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed(random.Random(text).getrandbits(32))


def _uuid4() -> uuid.UUID:
    return uuid.UUID(int=_uuids.getrandbits(128), version=4)


class Clock:
    """Dates stand still at one moment. `time.time` starts there and runs on, or a wait would never end.

    HALO's own modules take `time_ns` by name before this is installed, so spans keep the real time.
    """

    def __init__(self, moment: float) -> None:
        self.restart(moment)

    def restart(self, moment: float) -> None:
        self._moment, self._started = moment, time.monotonic()

    def install(self) -> None:
        strftime, localtime = time.strftime, time.localtime
        replacements: dict[str, Any] = {
            "time": self._now,
            "time_ns": lambda: int(self._now() * 1e9),
            "strftime": lambda form, when=None: strftime(form, when or localtime(self._moment)),
            **{name: self._at_moment(getattr(time, name)) for name in ("localtime", "gmtime", "ctime")},
        }
        for name, function in replacements.items():
            # Like a built-in, and unlike a plain function, this does not bind when a class keeps it.
            setattr(time, name, staticmethod(function))
        utc = datetime.timezone.utc
        _set_method(datetime.datetime, "now", lambda cls, tz=None: cls.fromtimestamp(self._moment, tz))
        _set_method(
            datetime.datetime, "utcnow", lambda cls: cls.fromtimestamp(self._moment, utc).replace(tzinfo=None)
        )
        _set_method(datetime.date, "today", lambda cls: cls.fromtimestamp(self._moment))

    def _now(self) -> float:
        return self._moment + time.monotonic() - self._started

    def _at_moment(self, function: Any) -> Any:
        return lambda seconds=None: function(self._moment if seconds is None else seconds)


def _set_method(kind: type, name: str, function: Any) -> None:
    """Change the built-in type itself: a subclass in its place would fail `isinstance` in native code."""
    gc.get_referents(vars(kind))[0][name] = classmethod(function)
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(kind))
