"""Keep a run's snapshot of the agent's state for as long as the run can be resumed."""

import contextlib
from collections.abc import Collection, Iterator
from pathlib import Path

from halo_cli.results.folder import RunFolder
from halo_plugin.isolation.folders import remove


@contextlib.contextmanager
def keeping_state(folder: RunFolder, repeated_failures: Collection[str]) -> Iterator[Path]:
    """Yield the folder for the snapshot. A resumed run repeats the trials with `repeated_failures`."""
    kept = folder.path / ".state"
    saved_before = _count_saved(folder)
    if not saved_before:
        remove(kept)
    is_new = not kept.exists()
    try:
        yield kept
    except BaseException:
        # No result rests on a new snapshot until a trial has been saved.
        if is_new and _count_saved(folder) == saved_before:
            remove(kept)
        raise
    outcomes = (outcome for inner in folder.folders_with_trials() for outcome in inner.outcomes().values())
    if not any(outcome.failure in repeated_failures for outcome in outcomes):
        remove(kept)


def _count_saved(folder: RunFolder) -> int:
    return sum(1 for inner in folder.folders_with_trials() for _ in inner.outputs)
