"""Whether a run is running, stopped or finished, and what to say of one that has no result yet."""

from typing import NamedTuple

from halo_cli.base.wording import count, dollars
from halo_cli.results.folder import RunFolder
from halo_cli.results.progress import RunProgress, read_progress
from halo_cli.results.saved import is_finished, naming_damage, planned_trials, read_summary


class Unfinished(NamedTuple):
    is_running: bool
    done: int
    planned: int
    sentences: list[str]


def unfinished(folder: RunFolder) -> Unfinished | None:
    """Return None if the run's summary is final. Raises BadInput."""
    # Read first: a run writes its summary before it takes its progress away.
    running = read_progress(folder)
    manifest, summary = folder.manifest(), read_summary(folder)
    with naming_damage(folder.path):
        if not running and summary and is_finished(manifest, summary):
            return None
        progress, planned = running or _stopped(folder), planned_trials(manifest)
    trials = ("at most " if manifest.keys() & {"stop_early", "trim"} else "") + count(planned, "trial")
    sentences = [
        f"Running: {progress.stage.lower()}." if running else "Stopped.",
        f"{progress.trials_done:,} of {trials} done, {progress.trials_failed:,} failed.",
    ]
    if running:
        spent = "price unknown" if running.cost is None else f"about {dollars(running.cost)}"
        sentences.append(f"{count(running.calls, 'new model call')}, {spent}.")
    if (seconds := progress.seconds_left) is not None:
        left = count(seconds, "second") if seconds < 90 else count(round(seconds / 60), "minute")
        sentences.append(f"About {left} left in this stage.")
    return Unfinished(bool(running), progress.trials_done, planned, sentences)


def _stopped(folder: RunFolder) -> RunProgress:
    outcomes = folder.all_outcomes()
    failed = sum(bool(outcome.failure) for outcome in outcomes)
    return RunProgress(stage="Stopped", trials_done=len(outcomes), trials_failed=failed)
