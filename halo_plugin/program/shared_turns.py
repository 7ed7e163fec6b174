"""Record the turns of an original trial, so that its cut arms can copy those in which nothing is cut.

halo_cli.subjects.command.shared_turns is the other end. It keeps the turns, with their model requests.
"""

import contextlib
import sys
from collections.abc import Sequence

from halo_plugin.program.file_changes import FileWatch, apply_changes
from halo_plugin.trial.questions import ask_halo

NEW_PATHS = "/halo/turns/new-paths"
KEEP = "/halo/turns/keep"
COPY = "/halo/turns/copy"
COPY_LATE_CALLS = "/halo/turns/late-calls"


class TurnRecorder:
    """It stops at the first turn that cannot be copied whole."""

    def __init__(self, paths: Sequence[str]) -> None:
        """`paths` are the trial's own files. With none, nothing is recorded."""
        self._watch: FileWatch | None = None
        if paths:
            with contextlib.suppress(OSError):
                self._watch = FileWatch(paths)

    @property
    def is_on(self) -> bool:
        return self._watch is not None

    def stop(self) -> None:
        self._watch = None

    def keep(self, reply: str, errors: str, end_ns: int | None) -> None:
        """Call it after a turn, once all its processes have ended. `errors` is its standard error."""
        assert self._watch
        try:
            changes = self._watch.changes(ask_halo(NEW_PATHS))
        except OSError:
            self.stop()
            return
        if not ask_halo(KEEP, {"reply": reply, "errors": errors, "end_ns": end_ns, "changes": changes}):
            self.stop()


def copy_turn() -> str:
    """Have the next turn's model requests made again, make its changes to files, and return its reply."""
    turn = ask_halo(COPY)
    apply_changes(turn["changes"])
    print(turn["errors"], end="", file=sys.stderr)
    return str(turn["reply"])


def copy_late_calls() -> None:
    """Have the requests made again that the turn's background processes sent after its reply."""
    ask_halo(COPY_LATE_CALLS)
