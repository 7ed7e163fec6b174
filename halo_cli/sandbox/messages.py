"""What HALO and a sandbox's supervisor tell each other."""

from dataclasses import dataclass, field
from typing import NamedTuple

# The port of `allow: ["HOST:*"]`.
ANY_PORT = 0


class Server(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


@dataclass(frozen=True, kw_only=True)
class Layout:
    """What a sandbox holds. Each path is absolute, and has its symbolic links resolved."""

    # The worker's scratch folder. The folder around it, which has those of the other workers, is hidden.
    folder: str
    # The folder that is each trial's own, and the one in it where trials start.
    private: str
    work: str
    # The trial's copy of each `state:` and `hide:` path. Where there is no copy, the path is absent.
    copies: dict[str, str] = field(default_factory=dict)
    # The paths that trials really write to.
    shared: list[str] = field(default_factory=list)
    # Folders in which the agent is likely to make files, such as the user's home.
    likely_folders: list[str] = field(default_factory=list)
    # For a worker that is forked from a template: its own files, by the template's paths at which they show.
    own_files: dict[str, str] = field(default_factory=dict)
    # The servers that trials can reach.
    servers: list[Server] = field(default_factory=list)
    disk_limit: int
    memory_limit: int


@dataclass(frozen=True, kw_only=True)
class Findings:
    """What the agent tried to do to the machine, and the sandbox kept from it."""

    # Real files that it changed or deleted.
    changed: list[str] = field(default_factory=list)
    # Files that it made.
    new: list[str] = field(default_factory=list)
    # Real paths whose use the sandbox could neither allow nor redirect to a copy.
    denied: list[str] = field(default_factory=list)
    refused: list[Server] = field(default_factory=list)
    # Host names that it could not look up.
    unknown_hosts: list[str] = field(default_factory=list)
    # Unix sockets that it was refused.
    sockets: list[str] = field(default_factory=list)
    # Whether what it made lies in its scratch folder, where a reset would remove it.
    wrote_to_scratch: bool = False
    # Whether its new and changed files took all the room that the disk limit gives them.
    is_full: bool = False
