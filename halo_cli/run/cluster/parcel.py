"""What is sent to each worker: the case, with its files in an archive."""

import importlib.metadata
import io
import platform
import tempfile
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from rich.filesize import decimal

from halo_cli.base.errors import BadInput
from halo_cli.base.records import Provenance
from halo_cli.base.wording import count
from halo_cli.case.model import Case
from halo_cli.sandbox.state import copied_files, snapshot_for_run, state_places
from halo_cli.subjects.base.subject import RunContext
from halo_cli.subjects.code.environment import real_keys
from halo_plugin.spans.private import is_ignored_folder

MAX_BYTES = 1_000_000_000
_NOT_SENT = ("node_modules", "__pycache__")


@dataclass(frozen=True, kw_only=True)
class Parcel:
    """A worker unpacks each file at its path on the starter, below a folder of its own."""

    run_id: str
    run_name: str
    # It has only its first item, with which a worker checks that the agent starts.
    case: Case
    archive: bytes
    # The starter's path for each entry of `state:` and `hide:`.
    state: dict[str, Path]
    versions: dict[str, str]
    packages: list[str]
    has_own_environment: bool


def versions() -> dict[str, str]:
    python = ".".join(platform.python_version_tuple()[:2])
    return {"HALO": importlib.metadata.version("halo-harness"), "Python": python}


def below(root: Path, path: Path) -> Path:
    return root.joinpath(*path.parts[1:])


def _no_place(*keys: object) -> str:
    return "case.yaml"


def make_parcel(
    run_id: str, case: Case, context: RunContext, provenance: Provenance
) -> tuple[Parcel, list[str]]:
    """Return the parcel, and a line for each folder or file in it. Raises BadInput."""
    archive = io.BytesIO()
    with (
        tempfile.TemporaryDirectory(prefix="halo-") as temporary,
        zipfile.ZipFile(archive, "w", strict_timestamps=False) as zipped,
    ):
        groups = dict(_contents(case, context, Path(temporary, "snapshot")))
        lines = [
            f"{path} ({count(sum(map(Path.is_file, files.values())), 'file')}, {decimal(_size(files))})"
            for path, files in groups.items()
        ]
        files = {place: source for group in groups.values() for place, source in group.items()}
        if _size(files) > MAX_BYTES:
            raise BadInput(
                f"--dask sends at most {decimal(MAX_BYTES)}, and this case has: {'; '.join(lines)}."
            )
        for place, source in files.items():
            _refuse_keys(place, source, case)
            zipped.write(source, below(Path(), place))
    entries = (*case.settings.state, *case.settings.hide)
    parcel = Parcel(
        run_id=run_id,
        run_name=context.name,
        case=replace(case, items=case.items[:1], where=_no_place),
        archive=archive.getvalue(),
        state={entry: case.path_of(entry) for entry in entries},
        versions=versions(),
        packages=provenance.packages,
        has_own_environment=(case.folder / ".venv").exists(),
    )
    return parcel, lines


def _size(files: dict[Path, Path]) -> int:
    return sum(source.stat().st_size for source in files.values() if source.is_file())


def _contents(case: Case, context: RunContext, temporary: Path) -> Iterator[tuple[Path, dict[Path, Path]]]:
    """Yield each folder or file to send, with the source of each path in it."""
    if not (case.settings.runs_code or case.has_checks):
        return
    settings, places = case.settings, state_places(case)
    left_out = {
        *places,
        *(case.path_of(entry) for entry in settings.hide),
        context.runs,
        context.traces,
        case.path_of(settings.inputs),
    }
    folders = [case.folder, *([settings.source.path] if settings.source else [])]
    workdir = case.path_of(settings.workdir or ".")
    # A program that starts in the home folder does not make all of that its own.
    if not Path.home().is_relative_to(workdir):
        folders.append(workdir)
    for folder in dict.fromkeys(folders):
        if not any(other in folder.parents for other in folders):
            yield folder, {file: file for file in _files_in(folder, left_out, case.folder)}
    # A snapshot has whole databases, and nothing that is hidden.
    snapshot = snapshot_for_run(case, temporary, context.kept)
    written_anew = {case.path_of(path) for path in getattr(settings, "files", ())}
    for real, place in places.items():
        sources = dict(copied_files(real, snapshot / place))
        yield real, {path: source for path, source in sources.items() if path not in written_anew}


def _files_in(folder: Path, left_out: set[Path], case_folder: Path) -> Iterator[Path]:
    """Names that start with a dot are left out: they hold keys, history and environments."""
    for entry in sorted(folder.iterdir()):
        if entry.name.startswith(".") or entry.name in _NOT_SENT or entry in left_out:
            continue
        if entry.is_file():
            yield entry
        elif entry.is_dir() and not entry.is_symlink() and not (entry / "pyvenv.cfg").exists():
            # HALO's own folders hold recordings and results.
            is_needed = case_folder.is_relative_to(entry)
            if is_needed or not is_ignored_folder(entry):
                yield from _files_in(entry, left_out, case_folder)


def _refuse_keys(place: Path, source: Path, case: Case) -> None:
    content = source.read_bytes() if source.is_file() else b""
    if any(key.encode() in content for key in real_keys(case)):
        raise BadInput(
            f"{place} holds a model's key, so nothing was sent. Take it out, or list the file under `hide:`."
        )
