"""Every pair of a run, as the data that pairs.js lays out a page at a time."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from halo_cli.base.files import Journal
from halo_cli.base.records import Item, Outcome, Trial
from halo_cli.base.wording import Json, failures
from halo_cli.case.scripts import CONVERSATIONS, conversations_of
from halo_cli.judge.pairs import Judgement, last_verdicts, shown_field
from halo_cli.report.html.evidence import read_evidence
from halo_cli.report.html.excerpts import excerpt, excerpts, room_among, room_for
from halo_cli.results.folder import RunFolder
from halo_cli.results.model import Summary
from halo_plugin.language.secrets import without_secrets
from halo_plugin.language.vocabulary import CONTROL

Sides = tuple[Outcome | None, Outcome | None]

_SIDES = {"original": "the original", "cut": "the cut arm"}
_RESULTS = {"original": "Original preferred", "cut": "Cut arm preferred", "tie": "Tie", "failed": "No answer"}


def pair_data(
    folder: RunFolder, summary: Summary, traces: Path, verdicts: Journal, judge: Json
) -> dict[str, Any]:
    outcomes = folder.outcomes(exact=False)
    names = [*judge["context"], *([judge["reference"]] if summary.judge.kind == "reference" else [])]
    contexts, scripts = _items(folder, names)
    judged = {trial: Judgement.from_record(line) for trial, line in last_verdicts(verdicts).items()}
    fields = {arm.arm: arm.field for arm in summary.arms} | {CONTROL: "output"}
    samples = range(1, summary.samples + 1)
    foreign = {arm.arm: set(arm.foreign_items) for arm in summary.arms}
    trials = []
    for arm in fields:
        items = [item for place, item in enumerate(contexts, 1) if place not in foreign.get(arm, ())]
        trials += [Trial(arm, item, sample) for item in items for sample in samples]
    # An arm may have items of its own, or have stopped early.
    counted = judged.keys() if summary.stopped_early else judged.keys() | outcomes.keys()
    trials = [trial for trial in trials if trial in counted]
    sides = {trial: (outcomes.get(trial.original), outcomes.get(trial)) for trial in trials}
    sessions = {cut.session_id: original.session_id for original, cut in sides.values() if original and cut}
    evidence = read_evidence(traces, summary.case, summary.name, sessions)
    room = room_among([_longest_output(sides[trial], fields[trial.arm]) for trial in trials])
    pairs = []
    for trial in trials:
        outputs = _outputs(sides[trial], fields[trial.arm], judged.get(trial), room)
        outputs |= _checks_and_changes(sides[trial], room)
        if all(sides[trial]):
            outputs |= evidence[outcomes[trial].session_id]
        pairs.append(trial._asdict() | outputs)
    return {"items": list(contexts.items()), "scripts": list(scripts.items()), "pairs": pairs}


def _items(folder: RunFolder, names: list[str]) -> tuple[Json, Json]:
    """Each item's context and script, by its id. The items are read one at a time, since they may be long."""
    inputs = Journal(folder.path / "inputs.jsonl")
    room = room_for(sum(1 for _ in inputs))
    contexts, scripts = {}, {}
    for stored in inputs:
        item = Item(stored["id"], without_secrets(stored["fields"]))
        if script := script_of(item, room):
            scripts[item.id] = script
        shown = [name for name in names or item.fields if name != CONVERSATIONS or not script]
        contexts[item.id] = _context(item, shown, room)
    return contexts, scripts


def script_of(item: Item, room: int) -> list[list[tuple[str, str]]]:
    """An item's conversations, if it has any. Each turn is something "said", or another "step"."""
    try:
        conversations = conversations_of(item) if CONVERSATIONS in item.fields else []
    except ValueError:
        return []
    room //= max(sum(map(len, conversations)), 1)
    return [[_turn(turn, room) for turn in turns] for turns in conversations]


def _turn(turn: Any, room: int) -> tuple[str, str]:
    parts = turn if isinstance(turn, dict) else {"message": turn}
    lines = [str(value) if name == "message" else f"{name}: {value}" for name, value in parts.items()]
    return "said" if "message" in parts else "step", excerpt("\n".join(lines), 0, room)


def _context(item: Item, names: list[str], room: int) -> list[tuple[str, str]]:
    return [(name, excerpt(shown_field(item, name), 0, room // len(names))) for name in names]


def _longest_output(sides: Sides, field: str) -> int:
    texts = [""]
    for side in filter(None, sides):
        texts += [side.text(field) or side.error or side.output or "", side.changes]
        texts += [result["output"] for result in side.checks]
    return max(map(len, texts))


def _outputs(sides: Sides, field: str, judgement: Judgement | None, room: int) -> dict[str, Any]:
    texts = [side.text(field) if side else None for side in sides]
    original, cut = (
        _why_no_output(side, field) if text is None else text for side, text in zip(sides, texts, strict=True)
    )
    # Outputs that differ only in a hidden secret look the same here, but were put to the judge.
    was_judged = bool(judgement and (judgement.orders or judgement.scores))
    is_decided = bool(judgement and judgement.result != "tie")
    same = None not in texts and original == cut and not (was_judged or is_decided)
    return {
        "result": "unjudged" if judgement is None else "same" if same else judgement.result,
        "outputs": excerpts(original, cut, room)[: 1 if same else 2],
        "failed": [text is None for text in texts],
        "reasons": list(_reasons(judgement)) if judgement else [],
        "traces": [side and side.trace_id for side in sides],
    }


def _checks_and_changes(sides: Sides, room: int) -> dict[str, Any]:
    """Each side's checks, and its changes to files. A long output of a check keeps its end."""
    shown: dict[str, Any] = {}
    if any(side and side.checks for side in sides):
        shown["checks"] = [
            [{**result, "output": result["output"][-room:]} for result in side.checks] if side else []
            for side in sides
        ]
    if any(side and side.changes for side in sides):
        shown["changes"] = [excerpt(side.changes, 0, room) if side else "" for side in sides]
    return shown


def _why_no_output(outcome: Outcome | None, field: str) -> str:
    if outcome is None:
        return "The trial was not run."
    if outcome.unsound and outcome.failure == outcome.unsound:
        why = failures({outcome.unsound: 1}).removeprefix("1 ")
        left = outcome.output if field == "output" else outcome.fields.get(field)
        return f"The trial {why}. It ended with:\n\n{outcome.error or left or ''}"
    if outcome.status == "ok":
        return f'The trial returned no field "{field}".'
    return outcome.error or outcome.status


def _reasons(judgement: Judgement) -> Iterator[tuple[str, str]]:
    if judgement.failure:
        yield "Failed", failures({judgement.failure: 1}).removeprefix("1 ").capitalize() + "."
    for order in judgement.orders:
        yield f"Judge, with {_SIDES[order.first]} as A", f"{_RESULTS[order.result]}. {order.reason}"
    if judgement.scores:
        yield "Reference checker", _scores(judgement.scores)


def _scores(scores: Mapping[Any, float]) -> str:
    parts = (
        f"{name} {'passes' if scores[side] > 0 else 'fails'} ({scores[side]:+.1f})"
        for side, name in _SIDES.items()
    )
    return f"{' and '.join(parts).capitalize()}, in log-odds of saying what the reference does."
