"""Two runs compared: which effects changed, and what else differed."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

from halo_cli.base.errors import BadInput
from halo_cli.base.files import digest
from halo_cli.base.records import Arm
from halo_cli.base.wording import count, listed
from halo_cli.judge.difference import difference
from halo_cli.judge.statistics import ALPHA, holm
from halo_cli.judge.verdicts import Scored, item_scores
from halo_cli.report.tables import has_result
from halo_cli.results.finding import later_judgings
from halo_cli.results.manifest import FORMAT
from halo_cli.results.saved import SavedRun, read_verdicts

_IDENTITY = ("format", "name", "created")


def compare(first: SavedRun, second: SavedRun) -> dict[str, Any]:
    """What `--format json` prints. Each run counts with its first judging."""
    if first.folder.path == second.folder.path:
        raise BadInput(f"Both are the run {first.title}. Give two runs, or see its judgings with halo judge.")
    # A score of more samples has another spread, which a sign-flip test would take for a change.
    samples = min(first.summary["samples"], second.summary["samples"])
    scores = _scores(first, samples), _scores(second, samples)
    results = [{arm["arm"]: arm for arm in run.summary["arms"]} for run in (first, second)]
    rows = []
    for names in _matched(first.arms, second.arms):
        arms = [found[name] if name else None for found, name in zip(results, names, strict=True)]
        row: dict[str, Any] = {
            "arm": names[1] or names[0],
            "verdicts": [arm and arm["verdict"] for arm in arms],
            "changed": None,
        }
        both = [found.get(name or "", {}) for found, name in zip(scores, names, strict=True)]
        if all(both) and all(arm and has_result(arm) for arm in arms):
            row |= difference(*both)._asdict()
        rows.append(row)
    tested = [row for row in rows if "p" in row]
    for row, p in zip(tested, holm([row["p"] for row in tested]), strict=True):
        row.update(p=p, changed=p <= ALPHA)
    return {
        "format": FORMAT,
        "runs": [first.title, second.title],
        "arms": rows,
        "differences": list(_differences(_made_from(first), _made_from(second))),
        "warnings": list(_warnings(first, second)),
    }


def _matched(first: list[Arm], second: list[Arm]) -> list[tuple[str | None, str | None]]:
    """Arms match if they cut the same and judge the same field, whatever they are called."""
    matches: dict[str, str] = {}
    for same in ("name", "rubric", "field"):
        for one in first:
            for other in second:
                alike = (set(one.cuts), one.field) == (set(other.cuts), other.field)
                free = one.name not in matches and other.name not in matches.values()
                if alike and free and getattr(one, same) == getattr(other, same):
                    matches[one.name] = other.name
    new = [(None, arm.name) for arm in second if arm.name not in matches.values()]
    return [*((arm.name, matches.get(arm.name)) for arm in first), *new]


def _scores(run: SavedRun, samples: int) -> dict[str, dict[str, Fraction]]:
    """Each arm's item scores. Items go by their content, since a row's number may name another next time."""
    seen, keys = Counter[str](), {}
    for item in run.items:
        content = digest(item.fields)
        seen[content] += 1
        keys[item.id] = f"{content} {seen[content]}"
    verdicts, arms = read_verdicts(run.folder.verdicts), defaultdict(list)
    had = sum(sum(arm["pairs"].values()) for arm in [*run.summary["arms"], run.summary["control"]])
    if len(verdicts) < had:
        raise BadInput(f"{run.folder.verdicts.path} lacks verdicts that the run had. Restore it.")
    for trial, verdict in verdicts.items():
        if trial.sample <= samples:
            arms[trial.arm].append(Scored(keys[trial.item], None, verdict["result"]))
    return {arm: item_scores(pairs) for arm, pairs in arms.items()}


def _made_from(run: SavedRun) -> dict[str, Any]:
    """The manifest, and the models that really answered: one name can stand for several versions."""
    made = {key: value for key, value in run.manifest.items() if key not in _IDENTITY}
    arms = {arm["name"]: {key: arm[key] for key in arm if key != "name"} for arm in made["arms"]}
    models = {role: run.summary[role]["models"] for role in ("backbone", "judge")}
    packages = dict(name.rsplit("-", 1) for name in made["versions"].get("packages", ()) if "-" in name)
    return made | {"arms": arms, "versions": made["versions"] | {"packages": packages}, "answered": models}


def _differences(first: dict[str, Any], second: dict[str, Any], prefix: str = "") -> Iterator[dict[str, Any]]:
    for key in dict.fromkeys([*first, *second]):
        one, other = first.get(key), second.get(key)
        if isinstance(one, dict) and isinstance(other, dict):
            yield from _differences(one, other, f"{prefix}{key}.")
        elif one != other:
            yield {"key": f"{prefix}{key}", "values": [one, other]}


def _warnings(first: SavedRun, second: SavedRun) -> Iterator[str]:
    one, other = (
        run.judge.model_dump(exclude={"url", "api_key_env", "price", "timeout"}) for run in (first, second)
    )
    # A judge that had nothing to decide was never asked, and so names no model.
    answered = {tuple(models) for run in (first, second) if (models := run.summary["judge"]["models"])}
    rubrics = {arm.name: arm.rubric for arm in first.arms}
    if (
        one != other
        or len(answered) > 1
        or any(rubrics.get(arm.name, arm.rubric) != arm.rubric for arm in second.arms)
    ):
        yield (
            "The runs were not judged alike, so a change may be the judge's and not the agent's. "
            "Give both the same --judge and rubric: a judge that is not named follows the backbone."
        )
    fewer, more = sorted(run.summary["samples"] for run in (first, second))
    if fewer < more:
        yield f"One run has {more} samples and the other {fewer}, so each counts with its first {fewer}."
    for run in (first, second):
        if not run.summary["judge"]["works"]:
            yield f"The judge of {run.title} is not shown to work, so its ties prove nothing."
        if failed := [
            arm["arm"] for arm in run.summary["arms"] if has_result(arm) and arm["pairs"]["failed"]
        ]:
            yield f"In {run.title}, the effects leave out failed pairs of {listed(failed)}."
        if later := later_judgings(run.folder):
            yield f"{run.title} has {count(len(later), 'later judging')}, not used here. See halo judge."
