"""Which run a user means."""

from pathlib import Path

from halo_cli.base.errors import BadInput
from halo_cli.results.folder import RunFolder
from halo_plugin.language.suggest import suggest


def run_folders(runs: Path) -> dict[tuple[str, str], RunFolder]:
    """By case and name."""
    paths = (manifest.parent for manifest in sorted(runs.glob("*/*/manifest.json")))
    return {(path.parent.name, path.name): RunFolder(path) for path in paths}


def find_run(given: str, runs: Path) -> RunFolder:
    """`given` is a run's folder, CASE/NAME, or a name that only one run has."""
    if given and any(Path(given).glob("manifest.json")):
        return RunFolder(Path(given).resolve())
    known = {"/".join(key): folder for key, folder in run_folders(runs).items()}
    named = [name for name, folder in known.items() if given.rstrip("/") in (name, folder.path.name)]
    if len(named) == 1:
        return known[named[0]]
    if named:
        raise BadInput(f'{len(named)} runs are named "{given}". Give one of: {", ".join(named)}.')
    hint = suggest(given, known) if known else "It has none: pass --runs DIR, or the run's folder."
    raise BadInput(f'"{given}" is neither a run\'s folder nor a run in {runs}. {hint}')


def later_judgings(run: RunFolder) -> dict[int, RunFolder]:
    """By number, in order."""
    paths = [file.parent for file in run.path.glob("judgings/*/judging.json") if file.parent.name.isdecimal()]
    return {int(path.name): RunFolder(path) for path in sorted(paths, key=lambda path: int(path.name))}
