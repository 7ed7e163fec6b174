"""Turn what the sandbox kept from the machine into a trial's error, and into warnings."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from halo_cli.backbone.keys import owner_of
from halo_cli.base.wording import first_listed
from halo_cli.sandbox.messages import Findings
from halo_cli.sandbox.servers import is_socket, paths_in, runs_here
from halo_plugin.isolation.files import is_within

_SHOWN = 3
# With `allow:`, those calls would be neither cut nor recorded.
TO_THE_GATEWAY = "That is a model's server. Have the agent take its address from OPENAI_BASE_URL or the like."


def breach(findings: Findings, tolerated: Sequence[str]) -> str | None:
    """Say why the trial must fail, or return None. It may change files under `tolerated`, in private."""
    changed = [path for path in findings.changed if not is_within(path, *tolerated)]
    if changed:
        files_are = "file is" if len(changed) == 1 else "files are"
        return (
            f"The agent changed or deleted {first_listed(changed, _SHOWN)}. The real {files_are} "
            "untouched.\nTo give each trial its own copy, add this to case.yaml: "
            f"state: [{', '.join(map(_under_home, _state_for(changed)))}]"
        )
    if findings.denied:
        return (
            f"The agent used {first_listed(findings.denied, _SHOWN)} in a way that the sandbox cannot "
            "redirect. Nothing real was changed.\n"
            "The agent must find its files from $HOME, its working folder or `env:`, and "
            f"case.yaml must list them: state: [{', '.join(map(_under_home, findings.denied))}]"
        )
    # A refusal changes what the agent does only where daily use would have been connected.
    for server in findings.refused:
        if server.host == "localhost" and runs_here(server.port):
            return f"The agent tried to connect to {server}, and was refused.\n{_how_to_allow(str(server))}"
    return None


def likely_causes(findings: Findings, error: str) -> Iterator[str]:
    """Say what the sandbox refused a trial that has failed."""
    for server in findings.refused:
        if server.host == "localhost":
            yield f"No server of the trial's own answered at {server}. {_how_to_allow(str(server))}"
    if "Read-only file system" in error:
        yield "The sandbox cannot copy that file by itself. List it under `state:` in case.yaml."
    yield from _unreached(findings)


def with_sockets_in(error: str, findings: Findings) -> Findings:
    """Add the Unix sockets that a failed trial's error names. Seatbelt refuses them without telling."""
    named = [os.path.realpath(path) for path in paths_in(error) if is_socket(path)]
    return replace(findings, sockets=sorted({*findings.sockets, *named}))


def refusals(findings: Findings) -> list[str]:
    """List what daily use would have reached, such as ["/run/notes.sock", "db.example", "localhost:6333"]."""
    servers = [server for server in findings.refused if server.host != "localhost" or runs_here(server.port)]
    return sorted([*map(str, servers), *findings.unknown_hosts, *findings.sockets, *findings.denied])


def cautions(findings: Findings) -> Iterator[str]:
    """Yield warnings. They name only folders that really exist, since a new name may hold the user's text."""
    for folder in sorted(set(map(_real_folder_above, findings.new))):
        yield f"The agent made new files in {_under_home(folder)}. They vanished with the trial."
    yield from _unreached(findings)


def _unreached(findings: Findings) -> Iterator[str]:
    for server in findings.refused:
        if server.host != "localhost":
            yield f"The sandbox kept the agent from reaching {server}. {_how_to_allow(str(server))}"
    for host in findings.unknown_hosts:
        yield f"The sandbox kept the agent from reaching {host}. {_how_to_allow(f'{host}:PORT')}"
    for socket in findings.sockets:
        yield f"The sandbox refuses connections to {socket}. {_how_to_allow(socket)}"


def is_a_models_server(target: str) -> bool:
    """Whether "host" or "host:port" belongs to a provider of models."""
    return owner_of(f"https://{target.partition(':')[0]}") is not None


def _how_to_allow(target: str) -> str:
    if is_a_models_server(target):
        return TO_THE_GATEWAY
    return f'If that server holds nothing of real use, add this to case.yaml: allow: ["{target}"]'


def _state_for(changed: list[str]) -> list[str]:
    """Prefer the folder that holds all the files, unless it holds far more than an agent's state."""
    folder = Path(os.path.commonpath(changed))
    # Chroma keeps its indexes in folders beside its database, and changes them one at a time.
    folder = next((above for above in folder.parents if (above / "chroma.sqlite3").exists()), folder)
    is_wide = len(folder.parts) <= 2 or Path.home().is_relative_to(folder) or (folder / "case.yaml").exists()
    return changed if is_wide else [str(folder)]


def _real_folder_above(path: str) -> str:
    return next(str(folder) for folder in Path(path).parents if os.path.isdir(folder))


def _under_home(path: str) -> str:
    home = str(Path.home())
    return "~" + path.removeprefix(home) if path.startswith(home + os.sep) else path
