"""The half of HALO that runs inside the agent's process. Only the names in `__all__` are public."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from halo_plugin.gate.in_code import cross, session, site
    from halo_plugin.observing.start import instrument, uninstrument

__all__ = ["cross", "instrument", "session", "site", "uninstrument"]

# Loaded on first use: the command line shares this package's vocabulary, and must start quickly.
_HOMES = {
    "cross": "gate.in_code",
    "site": "gate.in_code",
    "session": "gate.in_code",
    "instrument": "observing.start",
    "uninstrument": "observing.start",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'halo_plugin' has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"halo_plugin.{_HOMES[name]}"), name)
    return globals()[name]
