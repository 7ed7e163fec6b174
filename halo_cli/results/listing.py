"""One row for each run, finished or not."""

from pathlib import Path
from typing import Any

from halo_cli.base.errors import BadInput
from halo_cli.results.folder import RunFolder
from halo_cli.results.saved import is_finished, later_judgings, read_summary, run_folders
from halo_plugin.language.suggest import suggest

COLUMNS = ("run", "began", "state", "items", "samples", "backbone", "judgings", "verdicts")


def list_runs(runs: Path, case: str | None) -> list[dict[str, Any]]:
    """List the runs of one case, or of all cases, the oldest first."""
    folders = run_folders(runs)
    cases = [name for name, _ in folders]
    if case is not None and case not in cases:
        raise BadInput(f'{runs} has no run of a case "{case}". {suggest(case, cases)}')
    rows = [
        dict.fromkeys(COLUMNS) | {"run": "/".join(key), **_describe(folder)}
        for key, folder in folders.items()
        if case in (None, key[0])
    ]
    return sorted(rows, key=lambda row: row["began"] or "")


def _describe(folder: RunFolder) -> dict[str, Any]:
    """Describe a run. Damage becomes its state, so that one damaged run does not hide the others."""
    try:
        manifest = folder.read("manifest.json") or {}
        summary = read_summary(folder)
        settings = manifest["settings"]
        items, samples = manifest["inputs"]["items"], settings["samples"]
        about = {
            "began": str(manifest["created"]),
            "items": items,
            "samples": samples,
            "backbone": (settings.get("backbone") or {}).get("model"),
        }
        if summary is None or not is_finished(manifest, summary):
            # Every run also has the arms original and control.
            planned = items * samples * (len(manifest["arms"]) + 2)
            return about | {"state": f"unfinished: {len(folder.outcomes()):,} of {planned:,} trials"}
        verdicts = {arm.arm: arm.verdict for arm in summary.arms}
        judgings = 1 + len(later_judgings(folder))
        return about | {"state": "finished", "judgings": judgings, "verdicts": verdicts}
    except (BadInput, OSError) as error:
        return {"state": f"unreadable: {str(error).replace(f'{folder.path}/', '')}"}
    except (ValueError, LookupError, TypeError):
        return {"state": "unreadable: a file is damaged."}
