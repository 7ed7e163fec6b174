"""Turn a case's `parts:` into sites, and see to it that trials have a copy of each file that is cut."""

import glob
import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from halo_cli.base.errors import BadInput
from halo_cli.base.records import Arm
from halo_cli.base.wording import listed
from halo_cli.case.model import Case
from halo_cli.case.text import no_such_file
from halo_cli.subjects.prompts.file_parts import FileParts, TextFile
from halo_cli.subjects.prompts.naming import name_for_part, site_name
from halo_cli.subjects.prompts.sections import main_sections
from halo_plugin.language.edge import is_a_part
from halo_plugin.language.selectors import parse_selectors
from halo_plugin.language.sites import BUILT_IN_PREFIXES
from halo_plugin.language.suggest import suggest

Sites = dict[str, dict[str, Any]]
_MOST_PARTS = 1000


def with_file_parts(case: Case) -> Case:
    """Add the sites of `sections` and `each`. Put each file that a site reads into the state.

    Raises BadInput.
    """
    sites: Sites = dict(case.settings.sites)
    for name, spec in case.settings.sites.items():
        if "reads" in spec:
            sites[name] = spec | {
                "reads": _locate(case, str(spec["reads"]), case.where("sites", name, "reads"))
            }
    for number, entry in enumerate(case.settings.parts):
        where = case.where("parts", number)
        if entry.sections:
            _add_sections(sites, case, _locate(case, entry.sections, where), where)
        elif entry.each:
            for path in _matches(case, entry.each, where):
                _add_whole(sites, case, path)
        if len(sites) > _MOST_PARTS:
            raise BadInput(f"{where}: this makes over {_MOST_PARTS:,} parts, which is the limit.")
    reading: Sites = {name: spec for name, spec in sites.items() if "reads" in spec}
    if not reading:
        return case
    if case.kind not in ("python", "command"):
        raise BadInput(f"{case.where()}: files can be cut only in a case with an `entry` or a `command`.")
    state = _state_with(case, [spec["reads"] for spec in reading.values()])
    links = list(_links_in(case.path_of(entry) for entry in state))
    for name, spec in reading.items():
        if same := _other_names(case, str(spec["reads"]), links, state):
            sites[name] = spec | {"links": same}
    case = replace(case, settings=case.settings.changed(sites=sites, state=state))
    FileParts(case)  # It finds a missing section.
    return case


def with_tool_parts(case: Case, offered: Iterable[str]) -> Case:
    """Add a site for each of the `offered` tools that an entry `offers` names. Raises BadInput."""
    sites: Sites = dict(case.settings.sites)
    offered = sorted(set(offered))
    for number, entry in enumerate(case.settings.parts):
        if not entry.offers:
            continue
        tools = [tool for tool in offered if fnmatchcase(tool, entry.offers)]
        if not tools:
            raise BadInput(
                f'{case.where("parts", number)}: no request offers a tool like "{entry.offers}". '
                f"The agent offers {listed(offered) if offered else 'none'}."
            )
        for tool in tools:
            _add(sites, name_for_part(tool, sites), {"prompt": {"offer": glob.escape(tool)}})
    return replace(case, settings=case.settings.changed(sites=sites))


def with_an_arm_for_each_part(case: Case) -> Case:
    """If the arms were chosen, check instead that the parts which they name exist. Raises BadInput."""
    sites = case.settings.sites
    if case.has_default_arms:
        parts = [
            name for name, spec in sites.items() if is_a_part(spec) and not spec.keys() & {"channel", "step"}
        ]
        taken = {arm.name for arm in case.arms}
        return replace(
            case, arms=(*case.arms, *(Arm(name=name, cuts=(name,)) for name in parts if name not in taken))
        )
    known = [*sites, *case.in_code_sites]
    for arm in case.arms if case.settings.parts else ():
        for selector in parse_selectors("+".join(arm.cuts)):
            name = selector.name
            if selector.kind == "site" and name not in known and not name.startswith(BUILT_IN_PREFIXES):
                raise BadInput(
                    f'{case.where("parts")}: there is no part or site "{name}". {suggest(name, known)}'
                )
    return case


def _add(sites: Sites, name: str, spec: dict[str, Any]) -> None:
    """A part that has a site already keeps that site's name."""
    keys = ("reads", "section", "prompt")
    if not any(all(other.get(key) == spec.get(key) for key in keys) for other in sites.values()):
        sites[name] = spec


def _add_whole(sites: Sites, case: Case, path: str) -> None:
    real = case.path_of(path)
    _add(sites, name_for_part(real.name if real.is_dir() else real.stem, sites), {"reads": path})


def _add_sections(sites: Sites, case: Case, path: str, where: str) -> None:
    if case.path_of(path).is_dir():
        raise BadInput(f'{where}: {path} is a folder, and has no sections. Write {{each: "{path}/*"}}.')
    try:
        headings = main_sections(TextFile.read(case.path_of(path)).text)
    except ValueError as error:
        raise BadInput(f"{where}: {path} {error}") from None
    for heading in headings:
        _add(sites, site_name(heading, sites), {"reads": path, "section": heading})
    if not headings:
        _add_whole(sites, case, path)


def _spellings(case: Case, path: str) -> list[str]:
    """A relative path starts in the case's folder, or else in its `workdir`."""
    workdir = case.settings.workdir
    in_workdir = (
        [os.path.normpath(os.path.join(workdir, path))] if workdir and not path.startswith("~") else []
    )
    return [os.path.normpath(path), *in_workdir]


def _locate(case: Case, path: str, where: str) -> str:
    spellings = _spellings(case, path)
    for spelling in spellings:
        if case.path_of(spelling).exists():
            return spelling
    raise BadInput(f"{where}: {no_such_file(case.path_of(spellings[-1]))}")


def _matches(case: Case, pattern: str, where: str) -> list[str]:
    for spelling in _spellings(case, pattern):
        found = sorted(glob.glob(os.path.expanduser(spelling), root_dir=case.folder, recursive=True))
        if spelling.startswith("~"):
            found = [os.path.join("~", os.path.relpath(path, Path.home())) for path in found]
        if found := [path for path in found if case.path_of(path).exists()]:
            return found
    raise BadInput(f'{where}: no file or folder is like "{pattern}".')


def _state_with(case: Case, paths: list[str]) -> list[str]:
    """Add what the state lacks. A folder can be missing only from a copy of the folder around it."""
    state = list(case.settings.state)
    for path in paths:
        real = case.path_of(path)
        is_wide = any(folder.is_relative_to(real.parent) for folder in (Path.home(), case.folder))
        wanted = os.path.dirname(path) if real.is_dir() and not is_wide else path
        if not _has_copy(case, case.path_of(wanted), state):
            state.append(wanted)
    return state


def _has_copy(case: Case, path: Path, state: list[str]) -> bool:
    return any(path.is_relative_to(case.path_of(entry)) for entry in state)


def _links_in(roots: Iterable[Path]) -> Iterator[Path]:
    for root in roots:
        paths = [root]
        for folder, folders, files in os.walk(root):
            paths += [Path(folder, name) for name in (*folders, *files)]
        yield from filter(Path.is_symlink, paths)


def _other_names(case: Case, path: str, links: list[Path], state: list[str]) -> list[str]:
    """A trial's copy has a file in place of each link, so a cut of AGENTS.md must also reach CLAUDE.md."""
    named = case.path_of(path)
    real = named.resolve()
    names = {real}
    for link in links:
        if real.is_relative_to(target := link.resolve()):
            names.add(link / real.relative_to(target))
        elif target.is_relative_to(real):
            names.add(link)
    copied = [name for name in names - {named} if _has_copy(case, name, state)]
    return sorted(os.path.relpath(name, case.folder) for name in copied)
