"""A stamp that changes whenever what a page shows does. Open pages ask for it to stay current."""

from pathlib import Path

from halo_cli.base.files import digest
from halo_cli.results.progress import read_progress
from halo_cli.results.saved import run_folders
from halo_cli.store.layout import KINDS, SpanFolder, size_of
from halo_cli.store.marks import read_marks


def stamp(traces: Path, runs: Path, page: str) -> str:
    """The stamp of the page at this path. A run's page changes only with that run."""
    shows_all_runs = page in ("/test", "/test/table")
    folders = run_folders(runs).items()
    shown = [folder for title, folder in folders if shows_all_runs or page == f"/test/runs/{title}"]
    patterns = ("manifest.json", "summary.json", "judgings/*/summary.json")
    results = [file for folder in shown for pattern in patterns for file in folder.path.glob(pattern)]
    of_runs = [(str(folder.path), str(read_progress(folder))) for folder in shown]
    if shows_all_runs or page.startswith("/test/runs/"):
        return digest([of_runs, sorted((str(file), size_of(file)) for file in results)])
    # A test span can take a session out of daily use, so both folders count for either scope.
    stores = [SpanFolder(traces / kind) for kind in KINDS]
    files = [file for folder in stores for file in (*folder.segments(), *folder.sealed(), *folder.parts())]
    marks = [sorted(ids) for ids in vars(read_marks(traces)).values()]
    return digest([marks, [(str(file), size_of(file)) for file in files]])
