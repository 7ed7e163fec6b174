"""Choose what keeps a run's trials from real data: the first sandbox that passes its self-test."""

import contextlib
import os
import socket
import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from halo_cli.backbone.gateway import Gateway
from halo_cli.base.errors import Stopped
from halo_cli.case.model import Case, in_case
from halo_cli.sandbox import self_test, servers
from halo_cli.sandbox.client import SupervisorClient
from halo_cli.sandbox.launcher import DirectLauncher, Launcher, NoSandbox
from halo_cli.sandbox.messages import ANY_PORT, Layout, Server
from halo_cli.sandbox.namespaces.client import NamespaceClient
from halo_cli.sandbox.namespaces.relay import Relay
from halo_cli.sandbox.permissions import paths_in_env, permissions
from halo_cli.sandbox.scratch import Scratch
from halo_cli.sandbox.seatbelt import SeatbeltLauncher
from halo_plugin.isolation.copying import with_side_files
from halo_plugin.isolation.files import is_within
from halo_plugin.trial.messages import SandboxSettings

# Manifests hold these names.
NAMESPACES, LANDLOCK, SEATBELT, GUARD = "sandbox", "landlock", "seatbelt", "guard"
_BY_SYSTEM = {"linux": [NAMESPACES, LANDLOCK], "darwin": [SEATBELT]}
_SEE_MANUAL = 'See "Where there is no sandbox" in docs/isolation.md.'


class Protection:
    """Makes each worker's launcher. The first one shows which protection this system has."""

    def __init__(self, case: Case, gateway: Gateway, stack: contextlib.ExitStack, *, tolerant: bool) -> None:
        """With `tolerant`, a trial may change any file in private, and does not fail for it."""
        self._case, self._gateway, self._stack = case, gateway, stack
        self._began_ns = time.time_ns()
        self._allowed = permissions(case)
        self.name: str | None = GUARD if case.settings.sandbox == "off" else None
        # Why each kind of sandbox could not be used.
        self._reasons: list[str] = []
        # A file that the case's own `env:` names, such as a test database, is meant to be changed.
        named = [side_file for path in paths_in_env(case) for side_file in with_side_files(path)]
        self.tolerated = [os.sep] if tolerant else named

    @property
    def redirects_paths(self) -> bool:
        """Whether any program finds its copy of the state under the real path."""
        return self.name in (NAMESPACES, LANDLOCK)

    @property
    def is_missing(self) -> bool:
        """Whether trials have no sandbox, although the user has not switched it off."""
        return self.name == GUARD and self._case.settings.sandbox != "off"

    def warnings(self) -> Iterator[str]:
        if self.is_missing:
            yield (
                f"This system gives no sandbox ({self._why_missing()}). A trial is stopped before it starts "
                f"a program or loads a native driver. {_SEE_MANUAL}"
            )
        elif self.name == GUARD:
            yield (
                "`sandbox` is off. The guard stops Python code only: native database drivers and other "
                "programs can change real files and servers, even under `state:` and `hide:`."
            )
        elif self.name == SEATBELT and any(server.host != "localhost" for server in self._servers()):
            yield "On macOS, `allow:` opens a remote server's port on every host to native code and programs."

    def launcher(self, scratch: Scratch, shared: list[Path]) -> Launcher:
        """`shared` are folders of HALO's to which all workers write. Raises Stopped."""
        layout = self._layout(scratch, shared)
        try:
            launcher = self._make(self.name, layout, scratch) if self.name else self._choose(layout, scratch)
        except NoSandbox as reason:
            raise Stopped(f"Another worker's sandbox could not be made: {reason}.") from None
        self._stack.callback(launcher.close)
        return launcher

    def launcher_inside(self, outer: Launcher, scratch: Scratch, shared: list[Path]) -> NamespaceClient:
        """Make the sandbox of a worker that is forked from the one in `outer`. Raises NoSandbox."""
        assert isinstance(outer, NamespaceClient)
        layout = replace(self._layout(scratch, shared), own_files=scratch.own_files)
        launcher = NamespaceClient(layout, partial(self._serve, entrance=str(scratch.own)), outer)
        self._stack.callback(launcher.close)
        return launcher

    def sandbox_settings(self, scratch: Scratch) -> SandboxSettings | None:
        if not self.redirects_paths:
            return None
        return SandboxSettings(
            began_ns=self._began_ns,
            has_own_network=self.name == NAMESPACES,
            paths=[*self._copies(scratch), *self.tolerated],
        )

    def _choose(self, layout: Layout, scratch: Scratch) -> Launcher:
        for name in _BY_SYSTEM.get(sys.platform, ()):
            try:
                with contextlib.ExitStack() as on_failure:
                    launcher = self._make(name, layout, scratch)
                    on_failure.callback(launcher.close)
                    self_test.prove(launcher, layout, scratch, self._gateway.port)
                    on_failure.pop_all()
            except (NoSandbox, Stopped) as reason:
                self._reasons.append(str(reason))
                scratch.reset()
            else:
                self.name = name
                return launcher
        self.name = GUARD
        if self._case.settings.sandbox == "required" or self._case.kind == "command":
            raise Stopped(
                f"This case needs a sandbox, and this system gives none: {self._why_missing()}. "
                f"Nothing was run. {_SEE_MANUAL}"
            )
        return self._make(GUARD, layout, scratch)

    def _make(self, name: str, layout: Layout, scratch: Scratch) -> Launcher:
        if name == NAMESPACES:
            if any(server.port == ANY_PORT for server in layout.servers):
                raise NoSandbox("namespaces cannot forward the HOST:* under `allow:`")
            return NamespaceClient(layout, self._serve)
        if name == LANDLOCK:
            return SupervisorClient("halo_cli.sandbox.landlock.supervisor", layout)
        if name == SEATBELT:
            return SeatbeltLauncher(layout, scratch)
        return DirectLauncher(layout)

    def _why_missing(self) -> str:
        return "; ".join(self._reasons) or "it needs Linux or macOS"

    def _serve(self, server: Server, listener: socket.socket, entrance: str = "") -> None:
        if server == Server("localhost", self._gateway.port):
            self._gateway.server.listen(listener, entrance=entrance)
        else:
            self._stack.callback(Relay(server, listener).close)

    def _layout(self, scratch: Scratch, shared: list[Path]) -> Layout:
        case, settings = self._case, self._case.settings
        copies = self._copies(scratch)
        allowed = [
            real for path in self._allowed.paths for real in _shareable(os.path.realpath(path), copies)
        ]
        own = [*scratch.own_files, *map(str, shared)]
        workdir = in_case(case.folder, settings.workdir or ".")
        usual = (Path.home(), Path.cwd(), case.folder, workdir, "/var/tmp", "/run/lock")
        likely = [*map(str, usual), *self.tolerated]
        return Layout(
            folder=str(scratch.folder),
            private=str(scratch.private),
            work=str(scratch.work),
            copies=copies,
            shared=[*own, *allowed],
            likely_folders=[os.path.realpath(folder) for folder in likely if folder != os.sep],
            servers=self._servers(),
            disk_limit=int(settings.limits.disk),
            memory_limit=int(settings.limits.memory),
        )

    def _copies(self, scratch: Scratch) -> dict[str, str]:
        """Add the files that a database keeps beside its own."""
        copies = {}
        for spelling, copy in scratch.copies.items():
            real = os.path.realpath(spelling)
            copies[real] = copy
            if not os.path.isdir(real):
                beside = zip(with_side_files(real), with_side_files(copy), strict=True)
                copies |= {side: its_copy for side, its_copy in beside if not os.path.isdir(side)}
        return copies

    def _servers(self) -> list[Server]:
        found = {Server("localhost", self._gateway.port)}
        for host, port in self._allowed.hosts:
            server = Server(servers.plain_host(host), port or ANY_PORT)
            # In namespaces, a loopback port on which nothing runs stays free for the trial's own server.
            if server.host != "localhost" or not port or sys.platform != "linux" or servers.runs_here(port):
                found.add(server)
        return sorted(found)


def _shareable(path: str, copies: dict[str, str]) -> Iterator[str]:
    """Yield the real paths that stand for an allowed one. State is never among them."""
    if is_within(path, *copies):
        return
    if not os.path.isdir(path):
        yield from with_side_files(path) if os.path.isfile(path) else [path]
    elif any(is_within(real, path) and not os.path.isdir(copy) for real, copy in copies.items()):
        # A file's copy can be put only into an overlay, so the folder around it is shared entry by entry.
        for entry in Path(path).iterdir():
            if not entry.is_symlink():
                yield from _shareable(str(entry), copies)
    else:
        yield path
