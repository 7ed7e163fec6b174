"""Run folders with known results, made by the real stages from the letters of tests.judge.runs."""

import json
from dataclasses import asdict
from pathlib import Path

from halo_cli.base.records import Item
from halo_cli.case.model import JudgeSettings
from halo_cli.results.folder import claim_folder
from tests.judge.runs import outcomes_of, summary_of


def save_run(letters, name="r", *, case="demo", url=None, questions=None, settings=None, **more):
    folder = claim_folder(Path("runs"), case, name)
    outcomes = more.pop("outcomes", None) or outcomes_of(letters)
    summary = summary_of(
        letters, outcomes=outcomes, journal=folder.verdicts.path, case_name=case, name=name, **more
    )
    questions = questions or [f"private question {number}" for number in range(summary.items)]
    items = [Item(str(number), {"question": text}) for number, text in enumerate(questions)]
    judge = JudgeSettings(model="referee", url=url, rubric="Better.", context=["question"])
    manifest = {
        "format": 1,
        "case": case,
        "name": name,
        "created": "2026-03-01T09:00:00+00:00",
        "settings": {
            "samples": summary.samples,
            "seed": 0,
            "judge": judge.model_dump(),
            **(settings or {}),
        },
        "arms": [
            {"name": arm.arm, "cuts": arm.cuts, "field": arm.field, "rubric": None} for arm in summary.arms
        ],
        "inputs": {"items": len(items)},
        "versions": {"halo": "1"},
    }
    folder.begin(manifest, items, Path())
    for outcome in outcomes.values():
        folder.outputs.append(asdict(outcome))
    folder.write("summary.json", summary.model_dump())
    return folder.path


def later_summary(folder, number=2):
    return json.loads((folder / "judgings" / str(number) / "summary.json").read_text())


def words(text):
    """Whatever the width of the terminal."""
    return " ".join(text.split())
