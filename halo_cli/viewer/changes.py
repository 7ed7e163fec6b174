"""A stamp that changes whenever the store or the list of runs does. Open pages ask for it to stay current."""

from pathlib import Path

from halo_cli.base.files import digest
from halo_cli.store.layout import KINDS, SpanFolder, size_of
from halo_cli.store.marks import read_marks


def stamp(traces: Path, runs: Path) -> str:
    """A test span can take a session out of daily use, so both folders count for either scope."""
    folders = [SpanFolder(traces / kind) for kind in KINDS]
    files = [file for folder in folders for file in (*folder.segments(), *folder.sealed(), *folder.parts())]
    files += sorted([*runs.glob("*/*/manifest.json"), *runs.glob("*/*/summary.json")])
    marks = [sorted(ids) for ids in vars(read_marks(traces)).values()]
    return digest([marks, [(str(file), size_of(file)) for file in files]])
