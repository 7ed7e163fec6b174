"""Prove that a sandbox works on this machine, before any of the agent's code runs in it."""

import os
import select
import socket
import sys
import tempfile
from pathlib import Path

from halo_cli.sandbox.client import supervisor_variables
from halo_cli.sandbox.launcher import Launcher, NoSandbox
from halo_cli.sandbox.messages import Layout
from halo_cli.sandbox.scratch import Scratch
from halo_plugin.isolation.files import is_within

# The second path to the file is one that the supervisor leaves to Landlock.
_PROGRAM = """import _socket, sys
own_file, real_file, gateway, real_server = sys.argv[1:]
for path in (real_file, "/proc/self/root" + real_file):
    try:
        with open(path, "a") as file:
            file.write("changed")
    except OSError:
        pass
_socket.socket().connect_ex(("127.0.0.1", int(real_server)))
_socket.socket().connect(("127.0.0.1", int(gateway)))
open(own_file, "x").close()"""


def prove(launcher: Launcher, layout: Layout, scratch: Scratch, gateway_port: int) -> None:
    """Run a program that tries to change a file and reach a server, both made for this. Raises NoSandbox."""
    own_file = scratch.temporary / "self-test"
    with (
        tempfile.NamedTemporaryFile(dir=_protected_folder(layout)) as real_file,
        socket.create_server(("127.0.0.1", 0)) as real_server,
    ):
        arguments = (own_file, real_file.name, gateway_port, real_server.getsockname()[1])
        argv = [sys.executable, "-I", "-S", "-c", _PROGRAM, *map(str, arguments)]
        for pipe in launcher.launch(argv, supervisor_variables(), scratch.printed):
            pipe.close()
        status = launcher.wait()
        launcher.review_trial()
        if Path(real_file.name).read_bytes():
            raise NoSandbox("in its self-test, a program changed a file")
        if select.select([real_server], [], [], 0)[0]:
            raise NoSandbox("in its self-test, a program reached a server")
    if status or not own_file.exists():
        last_line = scratch.printed.read_text(errors="replace").strip().rpartition("\n")[2]
        raise NoSandbox(f"its self-test could not run ({last_line or f'status {status}'})")


def _protected_folder(layout: Layout) -> str:
    """Find a folder that HALO can write to, and that `allow:` does not open to trials."""
    for candidate in (tempfile.gettempdir(), "/var/tmp", "/tmp", str(Path.home())):
        folder = os.path.realpath(candidate)
        if os.access(folder, os.W_OK) and not is_within(folder, *layout.shared):
            return folder
    raise NoSandbox("`allow:` opens every folder in which its self-test could run")
