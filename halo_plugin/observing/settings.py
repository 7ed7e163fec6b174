"""What to observe, and where the spans go. `halo observe` passes this on in one environment variable."""

import dataclasses
import json
import os
import sys
from dataclasses import dataclass, field
from typing import Any

VARIABLE = "HALO_OBSERVE"


@dataclass(frozen=True, kw_only=True)
class Settings:
    traces: str
    # The session of spans that belong to no conversation. Child processes share it.
    session_id: str
    label: str | None = None
    test: bool = False
    content: bool = False
    sites: dict[str, Any] = field(default_factory=dict)
    spare_packages: str | None = None
    # HALO's own interpreter, which runs the export process.
    python: str = sys.executable
    # The id of the command's first process.
    process: int | None = None

    def to_json(self) -> str:
        return json.dumps(dataclasses.asdict(self))

    def under(self, command: "Settings | None") -> "Settings":
        """Merge these settings from the agent's code with those of the `halo observe` that runs it."""
        if command is None:
            return self
        return dataclasses.replace(
            command,
            # A test under the id of a daily session would take that session out of daily results.
            session_id=self.session_id if self.test and not command.test else command.session_id,
            label=command.label or self.label,
            test=command.test or self.test,
            content=command.content or self.content,
            sites={**self.sites, **command.sites},
        )


def command_settings() -> Settings | None:
    """Return the settings of the `halo observe` that runs this process, if one does."""
    text = os.environ.get(VARIABLE)
    return Settings(**json.loads(text)) if text else None
