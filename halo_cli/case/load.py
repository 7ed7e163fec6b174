"""Read a case: case.yaml, its code and its inputs, with every mistake reported at once."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from halo_cli.base.errors import BadInput
from halo_cli.base.records import Item
from halo_cli.case.arms import Cuttable, check_tallies, choose_arms
from halo_cli.case.calls import REQUEST, CallsSettings, check_calls, check_requests, sessions_of
from halo_cli.case.code import Code, scan_code
from halo_cli.case.credentials import check_credentials
from halo_cli.case.document import Document, read_document, texts_in
from halo_cli.case.endpoints import check_endpoint, resolve_endpoints
from halo_cli.case.items import (
    FieldUse,
    check_fields,
    fields_in_prompt,
    judged_fields,
    read_items,
    withheld_fields,
)
from halo_cli.case.mistakes import Mistakes
from halo_cli.case.model import FORMAT, Case, CommandSettings, Overrides, Section, Settings, Source, in_case
from halo_cli.case.program import ProgramSettings, with_judged_scripts
from halo_cli.case.program_checks import check_program, check_scripts
from halo_cli.case.recorded import notice, origins_of, where_text_goes
from halo_cli.case.scripts import CONVERSATIONS
from halo_cli.case.text import no_such_file
from halo_cli.case.units import are_recorded
from halo_cli.case.validation import described, validate
from halo_plugin.language.sites import SiteError, parse_site

_NOTHING_TO_CUT = (
    "there is nothing to cut. Declare a site under `sites:` (its `channel`, `at` and `value`), or mark one "
    "with halo_plugin.cross. For an agent on LangChain, LangGraph or mem0, `arms: [M->A]` is enough."
)


_NO_SITE_AT_THE_EDGE = (
    "there is nothing to cut. Add a site: sites: {earlier: {channel: M->A, prompt: history}}"
)
_WRITES_IN_CODE = "`writes:` needs `kind: command`. In Python, skip the function that writes."


class _SitesFile(Section):
    model_config = Section.model_config | {"extra": "ignore"}

    sites: dict[str, dict[str, Any]]


def load_case(path: Path, overrides: Overrides) -> Case:
    """Read and check the case at `path`, which is its folder or its YAML file. Raises `BadInput`."""
    mistakes = Mistakes()
    warnings: list[str] = []
    document = open_case(path, mistakes, warnings)
    if document.data.get("kind") == "boundary":
        raise BadInput(f"{document.where('kind')}: this command needs a case with code, not a boundary case.")
    folder = document.path.parent
    settings, broken = _read_settings(document, mistakes)
    check_credentials(document, mistakes)
    for role in ("backbone", "embedder", "judge"):
        check_endpoint(getattr(settings, role), role, document.where, mistakes)
    _check_environment(settings, document, mistakes, warnings)

    at_the_edge = isinstance(settings, ProgramSettings | CallsSettings)
    if at_the_edge:
        code = Code(fields=[CONVERSATIONS, "message", REQUEST])
    else:
        code = scan_code(folder, settings.entry, mistakes)
        # The code of a recorded agent lies elsewhere, and may mark sites of its own.
        code.all_named &= not (settings.command or settings.workdir)
    code_labels = frozenset(code.unnamed).union(*code.sites.values())
    labels = (*_site_labels(settings.sites, document, mistakes), *code_labels)
    for name in [name for name in code.sites if name in settings.sites]:
        mistakes.add(document.where("sites", name), f'site "{name}" is also marked in the code. Rename one.')
    complete = "sites" not in broken and code.all_named
    cuttable = Cuttable((*settings.sites, *code.sites), labels, complete, has_built_in=not at_the_edge)
    arms = choose_arms(settings.arms, overrides.cuts, cuttable, document.where, mistakes)
    if not (settings.arms or overrides.cuts or settings.sites or arms or broken & {"sites", "arms"}):
        mistakes.add(document.where("arms"), _NO_SITE_AT_THE_EDGE if at_the_edge else _NOTHING_TO_CUT)
    if settings.published and not broken & {"sites", "arms"}:
        own_arms = choose_arms(settings.arms, (), cuttable, document.where, Mistakes())
        check_tallies(settings.published, own_arms, document.where, mistakes)

    uses = [*judged_fields(settings, document.where), *code.withheld]
    uses += _fields_of_sites(settings, document)
    uses += [] if broken else _check_own_keys(settings, document, mistakes)
    if "inputs" not in broken:
        with mistakes.caught():
            rows = read_inputs(settings.inputs, uses, code.fields, document, mistakes, warnings)
            if not broken:
                _check_own_items(settings, rows, mistakes)
    mistakes.raise_any()
    settings = _overridden(settings, overrides, folder)
    settings = resolve_endpoints(settings, overrides, document.where, warnings)

    items = first_items(rows, overrides.items, warnings)
    origins = _origins(settings, items, document, warnings)
    if isinstance(settings, ProgramSettings):
        settings = with_judged_scripts(settings, items)
    return Case(
        origins=origins,
        name=Path(os.path.abspath(folder)).name,
        folder=folder.resolve(),
        settings=settings,
        items=items,
        arms=arms,
        in_code_sites={name: labels[0] if labels else "" for name, labels in code.sites.items()},
        in_code_labels=code_labels,
        placebo_in_code=code.has_placebo,
        warnings=tuple(warnings),
        where=document.where,
    )


def _check_own_keys(settings: Settings, document: Document, mistakes: Mistakes) -> list[FieldUse]:
    """Check what only a case of this kind has, and return the items' fields that it uses."""
    if isinstance(settings, CallsSettings):
        check_calls(settings, document, mistakes)
    return check_program(settings, document, mistakes) if isinstance(settings, ProgramSettings) else []


def _check_own_items(settings: Settings, rows: list[tuple[str, Item]], mistakes: Mistakes) -> None:
    if isinstance(settings, CallsSettings):
        check_requests(rows, mistakes)
    elif isinstance(settings, ProgramSettings):
        check_scripts(settings, rows, mistakes)


def _origins(
    settings: Settings, items: Sequence[Item], document: Document, warnings: list[str]
) -> tuple[str, ...]:
    """Return the daily sessions that the items come from, and warn of where their text will go."""
    if isinstance(settings, ProgramSettings):
        return ()
    is_calls = isinstance(settings, CallsSettings)
    origins = sessions_of(items) if is_calls else origins_of(settings, items, document.where)
    if origins:
        warnings += where_text_goes(settings) if is_calls else notice(settings)
    return origins


def _read_settings(document: Document, mistakes: Mistakes) -> tuple[Settings, set[str]]:
    if document.data.get("kind") == "command":
        return validate(ProgramSettings, document, mistakes, {"command": ["?"], "inputs": "?"})
    if document.data.get("kind") == "calls":
        return validate(CallsSettings, document, mistakes, {"inputs": "?"})
    for site, spec in sites.items() if isinstance(sites := document.data.get("sites"), dict) else ():
        if isinstance(spec, dict) and "writes" in spec:
            mistakes.add(document.where("sites", site, "writes"), _WRITES_IN_CODE)
    if document.data.get("command"):
        return validate(CommandSettings, document, mistakes, {"inputs": "?"})
    return validate(Settings, document, mistakes, {"entry": "agent:run", "inputs": "?"})


def _fields_of_sites(settings: Settings, document: Document) -> Iterator[FieldUse]:
    for site, spec in settings.sites.items():
        yield from withheld_fields(site, spec.get("withhold"), document.where("sites", site, "withhold"))
        yield from fields_in_prompt(site, spec.get("prompt"), document.where("sites", site, "prompt"))


def load_sites(path: Path) -> dict[str, dict[str, Any]]:
    """Return the checked `sites:` of a YAML file, which may be a case. Raises `BadInput`."""
    mistakes = Mistakes()
    document = open_case(path, mistakes, [])
    if "sites" not in document.data:
        raise BadInput(f'{document.where()}: there is no "sites:" in this file. Put the sites under it.')
    sites = validate(_SitesFile, document, mistakes, {"sites": {}})[0].sites
    _site_labels(sites, document, mistakes)
    mistakes.raise_any()
    return sites


def open_case(path: Path, mistakes: Mistakes, warnings: list[str]) -> Document:
    """Read the YAML file of a case of any kind, and refuse a format that is too new."""
    if os.path.isdir(path):
        usual, short = path / "case.yaml", path / "case.yml"
        path = short if os.path.exists(short) and not os.path.exists(usual) else usual
    elif os.path.isfile(path) and path.suffix.lower() in (".py", ".jsonl", ".csv", ".tsv"):
        raise BadInput(f"{path}: this is not a case. Name a folder that has a case.yaml, or that file.")
    document = read_document(path, mistakes, warnings)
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


def _site_labels(sites: dict[str, dict[str, Any]], document: Document, mistakes: Mistakes) -> list[str]:
    """Check the declared sites, and return the channels and steps of the valid ones."""
    labels = []
    for name, spec in sites.items():
        try:
            site = parse_site(name, spec)
            labels += [label for label in (site.channel, site.step) if label]
        except SiteError as error:
            mistakes.add(document.where("sites", name, *error.keys), f'site "{name}": {error}')
    return labels


def read_inputs(
    inputs: str,
    uses: list[FieldUse],
    names: list[str],
    document: Document,
    mistakes: Mistakes,
    warnings: list[str],
) -> list[tuple[str, Item]]:
    """Return each item with its `file:line`. Every item needs the fields in `uses`, and may have `names`."""
    path = in_case(document.path.parent, inputs)
    if not os.path.exists(path):
        raise BadInput(f"{document.where('inputs')}: inputs: {no_such_file(path)}")
    items = read_items(path, [use.name for use in uses] + names, mistakes, warnings)
    check_fields(uses, items, mistakes)
    return items


def first_items(items: list[tuple[str, Item]], wanted: int | None, warnings: list[str]) -> tuple[Item, ...]:
    if wanted is not None and wanted > len(items):
        warnings.append(f"--items asks for {wanted} items, and the case has {len(items)}.")
    first = tuple(item for _, item in items[:wanted])
    if len(first) < len(items) and are_recorded(first):
        warnings.append(
            f"--items takes the first {len(first)} of {len(items)} recorded turns. "
            "The earliest often have no memory to cut yet."
        )
    return first


def _overridden(settings: Settings, overrides: Overrides, folder: Path) -> Settings:
    source = settings.source
    if overrides.source is not None:
        source = (source or Source()).model_copy(update={"path": in_case(Path(), overrides.source).resolve()})
    elif source is not None:
        source = source.model_copy(update={"path": in_case(folder, source.path).resolve()})
    changes = {
        "samples": overrides.samples,
        "seed": overrides.seed,
        "source": source,
        "sandbox": overrides.sandbox,
    }
    return settings.model_copy(update={key: value for key, value in changes.items() if value is not None})


def _check_environment(
    settings: Settings, document: Document, mistakes: Mistakes, warnings: list[str]
) -> None:
    for name, value in settings.env.items():
        where = document.where("env", name)
        if not re.fullmatch(r"[^\s=]+", name):
            mistakes.add(where, "env: a variable's name has no space or =. Write NAME: value.")
        elif re.search(r"\$\{\w+\}|^\$[A-Z_]+\b", value):
            warnings.append(f"{where}: env.{name} is passed as it is written: HALO expands no variables.")
    for index, entry in enumerate(settings.state):
        if os.path.exists(path := in_case(document.path.parent, entry)):
            continue
        if isinstance(settings, ProgramSettings):
            # A program that has never been used has made no files yet.
            warnings.append(
                f"{document.where('state', index)}: there is no {entry}, so trials start without it."
            )
        else:
            mistakes.add(document.where("state", index), f"state: {no_such_file(path)}")
    for index, entry in enumerate(settings.allow):
        if "://" in entry:
            mistakes.add(document.where("allow", index), "allow takes a path or host:port, not a URL.")
