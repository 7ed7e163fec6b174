import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import platformdirs
import pytest

from halo_cli.sandbox import protection
from tests.sandbox import refusing
from tests.sandbox.as_nobody import NOBODY
from tests.support.cases import recalling
from tests.support.command import Halo
from tests.support.model_server import ModelServer

collect_ignore_glob = [] if sys.platform == "linux" else ["*"]
_HERE = Path(__file__).parent
_ENVIRONMENTS = platformdirs.user_cache_path("halo-tests", ensure_exists=True)


@pytest.fixture
def server():
    with ModelServer(recalling) as running:
        yield running


@pytest.fixture
def home(tmp_path, monkeypatch):
    """The user's home, where the agent keeps its real data."""
    (tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture
def landlock(monkeypatch):
    """Make a `halo` in this process skip the namespaces."""
    monkeypatch.setitem(protection._BY_SYSTEM, "linux", [protection.LANDLOCK])


@pytest.fixture(params=[protection.NAMESPACES, protection.LANDLOCK])
def each_sandbox(request, monkeypatch):
    monkeypatch.setitem(protection._BY_SYSTEM, "linux", [request.param])
    return request.param


class User:
    """Runs `halo` as root or as an ordinary user, in a folder that this user owns."""

    def __init__(self, folder, *, becomes_nobody):
        self.folder, self.home, self.temporary = folder, folder / "home", folder / "tmp"
        self.home.mkdir()
        self.temporary.mkdir()
        self._becomes_nobody = becomes_nobody
        # The sandboxes that the system refuses, as refusing.py takes them.
        self.refused = None

    def start(self, *arguments):
        command = [sys.executable, "-m", "halo_cli", *map(str, arguments)]
        if self.refused:
            command = [*refusing.prefix(self.refused), *command]
        if self._becomes_nobody:
            subprocess.run(["chown", "-hR", f"{NOBODY}:{NOBODY}", self.folder], check=True)
            needed = [sys.base_prefix, sys.prefix, _HERE.parents[1], *_ENVIRONMENTS.glob("stores-*/")]
            command = [sys.executable, _HERE / "as_nobody.py", *needed, "--", *command]
        variables = {**os.environ, "HOME": str(self.home), "TMPDIR": str(self.temporary)}
        return subprocess.Popen(
            command, env=variables, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )

    def halo(self, *arguments, status=0):
        """Return all that the command printed, on one line."""
        if not (self.refused or self._becomes_nobody):
            return self._halo_in_this_process(*arguments, status=status)
        process = self.start(*arguments)
        printed, _ = process.communicate()
        assert process.returncode == status, printed
        return " ".join(printed.split())

    def _halo_in_this_process(self, *arguments, status):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("HOME", str(self.home))
            patch.setenv("TMPDIR", str(self.temporary))
            patch.setattr(tempfile, "tempdir", str(self.temporary))
            return " ".join(Halo()(*arguments, status=status).output.split())


@pytest.fixture(params=["root", "an ordinary user"])
def user(request, monkeypatch):
    is_root = os.geteuid() == 0
    if request.param == "root" and not is_root:
        pytest.skip("The tests do not run as root.")
    # Only their owner can enter pytest's own folders.
    folder = Path(tempfile.mkdtemp(prefix="user-"))
    monkeypatch.chdir(folder)
    yield User(folder, becomes_nobody=is_root and request.param != "root")
    shutil.rmtree(folder)
