"""The sandbox of macOS. Seatbelt can only refuse, so the trial's home and working folder lie in its tree.

There each entry is the trial's copy of the state, or a link through which it can read the real one.
"""

import contextlib
import json
import os
import re
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO

import psutil

from halo_cli.sandbox.launcher import DirectLauncher, NoSandbox
from halo_cli.sandbox.messages import ANY_PORT, Findings, Layout
from halo_cli.sandbox.scratch import Scratch
from halo_cli.sandbox.servers import paths_in
from halo_plugin.isolation.files import is_within
from halo_plugin.isolation.ports import free_port
from halo_plugin.trial.messages import PORT_VARIABLE

SANDBOX_EXEC = "/usr/bin/sandbox-exec"
# Programs make folders of their own in these.
_IN_HOME = (
    ".cache",
    ".config",
    ".local/share",
    ".local/state",
    "Library/Application Support",
    "Library/Caches",
)
_REFUSAL = re.compile("operation not permitted|EPERM", re.IGNORECASE)


class SeatbeltLauncher(DirectLauncher):
    """Implements `Launcher`. Creating it raises NoSandbox."""

    def __init__(self, layout: Layout, scratch: Scratch) -> None:
        if not os.path.exists(SANDBOX_EXEC):
            raise NoSandbox(f"there is no {SANDBOX_EXEC}")
        super().__init__(layout)
        self._scratch, self._tree = scratch, scratch.tree
        self._launched = time.time()

    def launch(
        self, argv: list[str], variables: Mapping[str, str], printed: Path
    ) -> tuple[IO[bytes], IO[bytes]]:
        self._link_real_files()
        self._launched = time.time()
        port = free_port()
        confined = [SANDBOX_EXEC, "-p", profile(self._layout, port), *argv]
        return super().launch(confined, {**variables, PORT_VARIABLE: str(port)}, printed)

    def review_trial(self) -> Findings:
        if self._process is None:
            self._end_detached_processes()
        written = set(self._written())
        changed = set(filter(os.path.lexists, written))
        return Findings(changed=sorted(changed), new=sorted(written - changed), denied=self._denied())

    def review_import(self) -> Findings:
        return Findings(denied=self._denied(), wrote_to_scratch=any(self._written()))

    def renew(self, *, keep_as_imported: bool = False) -> None:
        self._link_real_files()

    def _link_real_files(self) -> None:
        wanted = [*map(Path, self._layout.likely_folders), *(Path.home() / name for name in _IN_HOME)]
        wanted += [Path(real).parent for real in self._layout.copies]
        folders: set[str] = set()
        for folder in map(Path.resolve, wanted):
            folders.update(map(str, (folder, *folder.parents)))
        for real in sorted(folders):
            if os.path.isdir(real) and not self._is_state(real):
                os.makedirs(self._tree.place_of(real), exist_ok=True)
                with contextlib.suppress(PermissionError):  # macOS keeps some folders from being listed.
                    self._link_entries(real, leave_out=folders)

    def _link_entries(self, folder: str, leave_out: set[str]) -> None:
        for name in os.listdir(folder):
            real = os.path.join(folder, name)
            place, target = self._tree.place_of(real), self._tree.with_copies(os.path.realpath(real))
            if target != place and (real not in leave_out or self._is_state(real)):
                with contextlib.suppress(FileExistsError):
                    os.symlink(target, place)

    def _is_state(self, real: str) -> bool:
        return is_within(real, *self._layout.copies)

    def _written(self) -> Iterator[str]:
        for folder, _, names in os.walk(self._tree.root):
            for place in (os.path.join(folder, name) for name in names):
                real = self._tree.real_path(place)
                if not os.path.islink(place) and not self._is_state(real):
                    yield real

    def _denied(self) -> list[str]:
        """Seatbelt tells only the system's log what it refused. So take the paths from the trial's errors."""
        lines = self._scratch.printed.read_text(errors="replace").splitlines()
        paths = [path for line in lines if _REFUSAL.search(line) for path in paths_in(line)[-1:]]
        return sorted({os.path.realpath(self._tree.real_path(path)) for path in paths})

    def _end_detached_processes(self) -> None:
        """A daemon has left the worker's process group, but it still has the trial's temporary folder."""
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                is_new = process.create_time() > self._launched - 2
                if is_new and process.environ().get("TMPDIR") == str(self._scratch.temporary):
                    process.kill()


def profile(layout: Layout, own_port: int) -> str:
    """Write the rules for sandbox-exec. Of the rules that match a call, the last one decides."""
    writable = " ".join(f"(subpath {_quoted(path)})" for path in (layout.folder, *layout.shared))
    rules = [
        "(version 1)",
        "(allow default)",
        "(deny file-write* network-outbound signal appleevent-send lsopen user-preference-write)",
        "(allow signal (target same-sandbox))",
        f'(allow file-write* {writable} (regex #"^/dev/(null|zero|tty|ptmx|fd/|dtracehelper)"))',
        f"(allow network-outbound {writable})",
    ]
    for host, port in [*layout.servers, ("localhost", own_port)]:
        # Seatbelt knows no host but this machine. For any other, the port is open on all hosts.
        address = f"{'localhost' if host == 'localhost' else '*'}:{'*' if port == ANY_PORT else port}"
        rules.append(f'(allow network-outbound (remote tcp "{address}"))')
        if host != "localhost":
            rules.append('(allow network-outbound (literal "/private/var/run/mDNSResponder"))')
    for real in layout.copies:
        # A program that got a mere error might carry on without its memory.
        rules.append(
            f"(deny file-read-data file-write* (subpath {_quoted(real)}) (with send-signal SIGKILL))"
        )
        rules.append(f"(deny network-outbound (subpath {_quoted(real)}))")
    return "\n".join(rules)


def _quoted(path: str) -> str:
    return json.dumps(path, ensure_ascii=False)
