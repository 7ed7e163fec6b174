"""One row for each run, finished or not."""

from pathlib import Path
from typing import Any

from halo_cli.base.errors import BadInput
from halo_cli.results.finding import later_judgings, run_folders
from halo_cli.results.folder import RunFolder
from halo_plugin.language.suggest import suggest

COLUMNS = ("run", "began", "state", "items", "samples", "backbone", "judgings", "verdicts")


def list_runs(runs: Path, case: str | None) -> list[dict[str, Any]]:
    """The oldest first."""
    folders = run_folders(runs)
    cases = [name for name, _ in folders]
    if case is not None and case not in cases:
        raise BadInput(f'{runs} has no run of a case "{case}". {suggest(case, cases)}')
    rows = [
        dict.fromkeys(COLUMNS) | {"run": "/".join(key), **_about(folder)}
        for key, folder in folders.items()
        if case in (None, key[0])
    ]
    return sorted(rows, key=lambda row: row["began"] or "")


def _about(folder: RunFolder) -> dict[str, Any]:
    """One damaged run must not hide the others."""
    try:
        manifest, summary = folder.read("manifest.json") or {}, folder.read("summary.json")
        settings = manifest["settings"]
        items, samples = manifest["inputs"]["items"], settings["samples"]
        about = {
            "began": str(manifest["created"]),
            "items": items,
            "samples": samples,
            "backbone": (settings.get("backbone") or {}).get("model"),
        }
        if summary is None or len(summary["arms"]) != len(manifest["arms"]):
            # Every run also has the arms original and control.
            planned = items * samples * (len(manifest["arms"]) + 2)
            return about | {"state": f"unfinished: {len(folder.outcomes()):,} of {planned:,} trials"}
        verdicts = {arm["arm"]: arm["verdict"] for arm in summary["arms"]}
        return about | {
            "state": "finished",
            "judgings": 1 + len(later_judgings(folder)),
            "verdicts": verdicts,
        }
    except (BadInput, OSError) as error:
        return {"state": f"unreadable: {str(error).replace(f'{folder.path}/', '')}"}
    except (ValueError, LookupError, TypeError):
        return {"state": "unreadable: a file is damaged."}
