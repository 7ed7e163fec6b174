"""A real Dask cluster of separate processes, on loopback."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.observing import wait_for

# The worker gets a mount namespace in which the starter's folder is empty.
_WITHOUT = ["unshare", "--map-root-user", "--mount", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"']


class Cluster(contextlib.ExitStack):
    """Its processes have no model key, and cannot see `hidden`. `temporary` is their TMPDIR."""

    def __init__(self, hidden, variables=(), protocol="tcp"):
        super().__init__()
        self.hidden = hidden
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self.temporary = self.folder / "tmp"
        self.temporary.mkdir()
        kept = {name: os.environ[name] for name in ("PATH", "LANG") if name in os.environ}
        self._variables = {**kept, "HOME": str(self.folder), "TMPDIR": str(self.temporary), **dict(variables)}
        file = self.folder / "scheduler.json"
        self._start("scheduler", "--port", 0, "--protocol", protocol, "--scheduler-file", file)
        wait_for(lambda: file.exists() and file.read_text().rstrip().endswith("}"))
        self.address = json.loads(file.read_text())["address"]

    def add_worker(self, threads=1):
        local = ["--local-directory", self.folder / "dask"]
        return self._start("worker", self.address, "--no-nanny", "--nthreads", threads, *local, apart=True)

    def files_of_halo(self):
        return sorted(path.name for path in self.temporary.glob("halo-*") if any(path.iterdir()))

    def _start(self, *words, apart=False):
        quiet = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        command = [*([*_WITHOUT, self.hidden] if apart else []), sys.executable, "-m", "dask", *words, *quiet]
        log = self.enter_context(open(self.folder / "log", "a"))  # noqa: SIM115
        process = subprocess.Popen(list(map(str, command)), env=self._variables, cwd=self.folder, stderr=log)
        self.callback(process.wait)
        self.callback(process.kill)
        return process
