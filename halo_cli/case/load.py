"""Read a case: case.yaml, its code and its inputs, with every mistake reported at once."""

import os
import re
from pathlib import Path
from typing import Any

from halo_cli.backbone.endpoint import LOCAL_PREFIX
from halo_cli.base.errors import BadInput
from halo_cli.base.records import Arm, Item
from halo_cli.base.wording import count
from halo_cli.case.document import Document, read_document, texts_in
from halo_cli.case.items import check_fields, judged_fields, read_items
from halo_cli.case.kinds.agent import check_sites
from halo_cli.case.kinds.check_mistakes import ChecksReader
from halo_cli.case.kinds.reader import CaseReader, Rows
from halo_cli.case.kinds.table import READERS, kind_of
from halo_cli.case.mistakes import Mistakes
from halo_cli.case.model import FORMAT, BaseCase, Case, Overrides, YamlMap, in_case
from halo_cli.case.needs import NEEDS, first_items_for, is_for, with_shared_needs
from halo_cli.case.recorded import with_notices
from halo_cli.case.text import no_such_file
from halo_cli.case.units import are_recorded
from halo_cli.case.validation import described, validate


class _SitesFile(YamlMap):
    model_config = YamlMap.model_config | {"extra": "ignore"}

    sites: dict[str, dict[str, Any]]


def load_any_case(path: Path, overrides: Overrides) -> BaseCase:
    """Read and check the case at `path`, which is its folder or its YAML file. Raises `BadInput`."""
    document = open_case(path)
    reader = READERS[kind_of(document)](document, overrides)
    reader.check_settings()
    arms = reader.choose_arms()
    rows: Rows = []
    if "inputs" not in reader.broken:
        with document.mistakes.caught():
            rows = _read_inputs(reader)
    reader.check_items(rows)
    checks = ChecksReader(reader)
    checks.find_mistakes(rows)
    document.mistakes.raise_any()
    arms = with_shared_needs(_arms_with_items(arms, rows, reader), [item for _, item in rows])
    case = reader.make_case(_items_of_arms(arms, rows, reader), arms)
    return checks.complete(with_notices(case))


def load_case(path: Path, overrides: Overrides) -> Case:
    """Read a case that has sites and a backbone, which is any but a boundary case. Raises `BadInput`."""
    case = load_any_case(path, overrides)
    if not isinstance(case, Case):
        raise BadInput(f"{case.where('kind')}: this command needs a case with code, not a boundary case.")
    return case


def load_sites(path: Path) -> dict[str, dict[str, Any]]:
    """Return the checked `sites:` of a YAML file, which may be a case. Raises `BadInput`."""
    document = open_case(path)
    if "sites" not in document.data:
        raise BadInput(f'{document.where()}: there is no "sites:" in this file. Put the sites under it.')
    sites = validate(_SitesFile, document)[0].sites
    check_sites(sites, document)
    document.mistakes.raise_any()
    return sites


def open_case(path: Path) -> Document:
    """Read the YAML file of a case of any kind, and refuse a format that is too new."""
    if os.path.isdir(path):
        usual, short = path / "case.yaml", path / "case.yml"
        path = short if os.path.exists(short) and not os.path.exists(usual) else usual
    elif os.path.isfile(path) and path.suffix.lower() in (".py", ".jsonl", ".csv", ".tsv"):
        raise BadInput(f"{path}: this is not a case. Name a folder that has a case.yaml, or that file.")
    document = read_document(path, Mistakes())
    if not isinstance(document.data, dict):
        found = described(document.data)
        raise BadInput(f'{document.where()}: expected "key: value" lines, but this is {found}.')
    for keys, text in texts_in(document.data):
        if "\0" in text:
            raise BadInput(f"{document.where(*keys)}: in double quotes, \\0 is a NUL. Use single quotes.")
    # A newer format may have keys that would look like mistakes, so nothing else is said.
    stated = str(document.data.get("format"))
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", stated) and float(stated) > FORMAT:
        raise BadInput(
            f"{document.where('format')}: this case has format {stated}, and this version of HALO reads "
            f"format {FORMAT}. Upgrade halo-harness."
        )
    return document


def _read_inputs(reader: CaseReader[Any]) -> Rows:
    path = in_case(reader.folder, reader.settings.inputs)
    if not os.path.exists(path):
        raise BadInput(f"{reader.where('inputs')}: inputs: {no_such_file(path)}")
    judged = judged_fields(reader.settings, reader.where, judge_is_local=_judge_is_local(reader))
    required = [*judged, *reader.required_fields]
    names = [use.name for use in required] + reader.optional_fields
    names += [NEEDS] if any(arm.needs for arm in reader.settings.arms) else []
    rows = read_items(path, names, reader.mistakes)
    check_fields(required, rows, reader.mistakes)
    return rows


def _judge_is_local(reader: CaseReader[Any]) -> bool:
    """A judge with no model of its own uses the backbone's."""
    judge, backbone = reader.settings.judge, getattr(reader.settings, "backbone", None)
    judge_model = reader.overrides.judge or (judge and judge.model)
    model = judge_model or reader.overrides.backbone or (backbone and backbone.model)
    return (model or "").startswith(LOCAL_PREFIX)


def _arms_with_items(arms: tuple[Arm, ...], rows: Rows, reader: CaseReader[Any]) -> tuple[Arm, ...]:
    """Leave out each arm whose `needs:` no item has, unless it was asked for by name. Raises BadInput."""
    kept = tuple(arm for arm in arms if any(is_for(arm, item) for _, item in rows))
    for arm in [arm for arm in arms if arm not in kept]:
        problem = f'{reader.where("arms")}: no item needs {" or ".join(arm.needs)}, so the arm "{arm.name}"'
        remedy = f'Give the items that it should run on the field "{NEEDS}": "{arm.needs[0]}".'
        if reader.overrides.cuts or reader.settings.expect or not kept:
            raise BadInput(f"{problem} cannot run. {remedy}")
        reader.warnings.append(f"{problem} is left out. {remedy}")
    return kept


def _items_of_arms(arms: tuple[Arm, ...], rows: Rows, reader: CaseReader[Any]) -> tuple[Item, ...]:
    """Return the items that some arm runs on. `--items` counts for each arm."""
    wanted = reader.overrides.items
    first = first_items(rows, wanted, reader.warnings)
    if not any(arm.needs for arm in arms):
        return first
    items = [item for _, item in rows]
    chosen = {item.id for arm in arms for item in first_items_for(arm, items, wanted)}
    if len(chosen) < len(items) and not (wanted or reader.overrides.cuts):
        left_out = count(len(items) - len(chosen), "item")
        reader.mistakes.warn(reader.where("arms"), f"{left_out} will not run, since no arm has their needs.")
    return tuple(item for item in items if item.id in chosen)


def first_items(items: Rows, wanted: int | None, warnings: list[str]) -> tuple[Item, ...]:
    if wanted is not None and wanted > len(items):
        warnings.append(f"--items asks for {wanted} items, and the case has {len(items)}.")
    first = tuple(item for _, item in items[:wanted])
    if len(first) < len(items) and are_recorded(first):
        warnings.append(
            f"--items takes the first {len(first)} of {len(items)} recorded turns. "
            "The earliest often have no memory to cut yet."
        )
    return first
