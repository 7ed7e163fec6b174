"""Hand the agent's spans to the export process.

OpenTelemetry's exporters need particular versions of protobuf and the SDK, which may not be the agent's.
So they run in another process, on HALO's interpreter.
"""

import contextlib
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

from halo_plugin.gate.gate import warn
from halo_plugin.language.text import valid_text
from halo_plugin.observing.outbox import Outbox, Row

# The export process answers a flush sooner than this. The limit is for one that has hung.
_FLUSH_SECONDS = 10.0
_IMPORT_ROOT = Path(__file__).parents[3]
# The fork detaches the process, so that an agent which waits for its own children never waits for this one.
# Nothing more is loaded until there is a span to export.
_PROGRAM = """
import os, sys
if hasattr(os, "fork") and os.fork():
    os._exit(0)
if sys.stdin.buffer.peek():
    from halo_plugin.observing.export.process import main
    main()
"""


class ExportClient:
    """Queues spans for the export process, and counts those that the collector has not confirmed."""

    def __init__(self, python: str, place: str) -> None:
        self.place = place
        self._python = python
        # The agent may change both later.
        self._environment, self._folder = dict(os.environ), os.getcwd()
        self._outbox = Outbox(self._send, place)
        self._queued = self._delivered = 0
        self._pipes: _Pipes | None = None
        # Started before the agent's code runs, so that the agent gets no SIGCHLD. `_send` reports a failure.
        with contextlib.suppress(OSError):
            self._pipes = self._start_process()

    def put(self, row: Row, text_size: int) -> None:
        self._queued += 1
        self._outbox.put(row, text_size)

    def hand_over(self, seconds: float) -> None:
        """Wait until the export process has every span. It delivers them even if this process is killed."""
        self._outbox.flush(seconds)

    def flush(self) -> None:
        """Wait until the collector has every span, or the export process gives up."""
        if self._queued > self._delivered:
            self._outbox.put(None)
            self._outbox.flush(_FLUSH_SECONDS)

    def close(self) -> int:
        """End the export process, and return how many spans were lost."""
        self.flush()
        self._outbox.close(0)
        self._disconnect()
        return self._queued - self._delivered

    def after_fork(self) -> None:
        """Leave the export process to the parent. This process starts its own at its first span."""
        self._disconnect()
        self._outbox.reset()
        self._queued = self._delivered = 0

    def _send(self, rows: list[Row | None]) -> None:
        if self._pipes is None or not self._pipes.are_open():
            self._disconnect()
            self._pipes = self._start_process()
        request = valid_text(json.dumps(rows, ensure_ascii=False, default=str))
        try:
            reply = json.loads(self._pipes.ask(request))
        except (OSError, ValueError):
            self._disconnect()
            raise OSError("HALO's export process has ended") from None
        self._delivered += reply["delivered"]
        if reply["warning"]:
            warn(reply["warning"])

    def _start_process(self) -> "_Pipes":
        # In a frozen program or an embedding server, `sys.executable` is the application itself.
        if not Path(self._python).name.lower().startswith(("python", "pypy")):
            raise OSError(f"export needs a Python interpreter, and {self._python!r} is not one")
        its_input, requests = os.pipe()
        replies, its_output = os.pipe()
        pipes = _Pipes(requests, replies)
        try:
            launcher = subprocess.Popen(
                # -E leaves out the agent's PYTHONPATH. The new session keeps Ctrl-C away.
                [self._python, "-E", "-c", _PROGRAM, self._folder],
                stdin=its_input,
                stdout=its_output,
                stderr=subprocess.DEVNULL,
                cwd=_IMPORT_ROOT,
                env=self._environment,
                start_new_session=True,
            )
        except OSError:
            pipes.close()
            raise
        finally:
            os.close(its_input)
            os.close(its_output)
        if sys.platform != "win32":
            launcher.wait()
        return pipes

    def _disconnect(self) -> None:
        pipes, self._pipes = self._pipes, None
        if pipes:
            pipes.close()


class _Pipes:
    """The pipes to the export process. An agent may close them, and reuse their numbers for its files."""

    def __init__(self, requests: int, replies: int) -> None:
        self._requests, self._replies = requests, replies
        self._identities = {descriptor: os.fstat(descriptor) for descriptor in (requests, replies)}

    def are_open(self) -> bool:
        return all(map(self._is_ours, self._identities))

    def ask(self, request: str) -> bytes:
        """Write one line, and read the one-line reply."""
        if sys.platform != "win32":
            # Otherwise a broken pipe would kill an agent that has restored this signal's default action.
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGPIPE])
        unwritten = memoryview(f"{request}\n".encode())
        while unwritten:
            written = os.write(self._requests, unwritten)
            unwritten = unwritten[written:]
        return os.read(self._replies, 4096)

    def close(self) -> None:
        for descriptor in filter(self._is_ours, self._identities):
            os.close(descriptor)

    def _is_ours(self, descriptor: int) -> bool:
        try:
            return os.path.samestat(os.fstat(descriptor), self._identities[descriptor])
        except OSError:
            return False
