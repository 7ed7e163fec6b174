"""Learn which request fields a model refuses, and rewrite later requests to suit it."""

import re
from collections.abc import Callable
from typing import Any

from halo_cli.backbone.faults import Refused

# These only tune the sampling, so a model that refuses one can still give a fair answer.
_TUNING = (
    "temperature",
    "top_p",
    "top_k",
    "seed",
    "presence_penalty",
    "frequency_penalty",
    "reasoning_effort",
)
_REFUSAL = re.compile(
    r"unsupported|not support|n't support|unknown|unrecogni[sz]ed|unexpected|not (permitted|allowed|enabled)"
    r"|extra.(input|field|forbidden)|deprecated|only .{0,20}(allowed|supported)|cannot both",
    re.I,
)


class Adapter:
    """Leaves out the sampling fields that a model refuses. `max_tokens` is renamed, and never left out."""

    def __init__(self) -> None:
        self._refused: frozenset[str] = frozenset()

    def send(
        self, request: dict[str, Any], send: Callable[[dict[str, Any]], dict[str, Any]]
    ) -> tuple[dict[str, Any], list[str]]:
        """Return the reply, and the fields of `request` that could not be sent as they were."""
        while True:
            refused = self._refused & request.keys()
            sent = {name: value for name, value in request.items() if name not in refused}
            if "max_tokens" in refused:
                sent["max_completion_tokens"] = request["max_tokens"]
            try:
                return send(sent), sorted(refused)
            except Refused as error:
                field = _refused_field(error.reason, sent)
                if field is None:
                    raise
                self._refused |= {field}


def warning_for(field: str) -> str:
    if field == "max_tokens":
        return "refuses `max_tokens`, so the limit went as `max_completion_tokens`, reasoning included."
    return f"refuses `{field}`, so it was left out and the model's default applied."


def _refused_field(reason: str, sent: dict[str, Any]) -> str | None:
    if not _REFUSAL.search(reason):
        return None
    for name in ("max_tokens", *_TUNING):
        if name in sent and re.search(rf"(\b|_){name}\b", reason):
            return name
    return None
