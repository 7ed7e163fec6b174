"""What the user has declared to be a test: sessions marked afterwards, and test identities."""

import contextlib
import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from halo_cli.base.errors import BadInput
from halo_cli.base.files import replace_file
from halo_plugin.language.vocabulary import DAILY
from halo_plugin.spans.private import ignored_folder
from halo_plugin.spans.segments import FORMAT, sync_folder

# It lies beside the spans that it keeps out of daily results, so that it is copied with them.
_FILE = Path(DAILY, "marks.json")


@dataclass(frozen=True)
class Marks:
    sessions: set[str] = field(default_factory=set)
    identities: set[str] = field(default_factory=set)
    # Traces that remain tests although the span that made them tests has been forgotten.
    traces: set[str] = field(default_factory=set)
    # Session ids that both tests and daily use have carried, and that therefore mark nothing.
    shared: set[str] = field(default_factory=set)


def read_marks(traces: Path) -> Marks:
    try:
        stored = json.loads((traces / _FILE).read_bytes())
        if stored["format"] != FORMAT:
            raise BadInput(f"{traces / _FILE}: this file has format {stored['format']}. Upgrade HALO.")
        return Marks(**{name: set(map(str, stored[name])) for name in vars(Marks())})
    except FileNotFoundError:
        return Marks()
    except (ValueError, KeyError, TypeError):
        raise BadInput(
            f"{traces / _FILE}: this file is damaged, so tests cannot be told from daily use."
            " Restore it, or delete it and mark the sessions again."
        ) from None


@contextlib.contextmanager
def changing_marks(traces: Path) -> Iterator[Marks]:
    """Yield the marks under a lock, and save them when the block ends."""
    from filelock import FileLock

    with FileLock(ignored_folder(traces / DAILY) / ".marks.lock", mode=0o600):
        marks = read_marks(traces)
        yield marks
        stored = {"format": FORMAT, **{name: sorted(ids) for name, ids in vars(marks).items()}}
        replace_file(traces / _FILE, json.dumps(stored, indent=1) + "\n")
        sync_folder(traces / DAILY)
