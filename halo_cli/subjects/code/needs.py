"""Find what a case with code needs and this machine lacks, and say how to get it."""

import contextlib
import importlib.metadata
import os
import shlex
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from halo_cli.backbone.model import missing
from halo_cli.case.model import Case
from halo_cli.subjects.base.trouble import shell_path
from halo_cli.subjects.code.environment import installed_packages, python_in


def missing_checkout(case: Case) -> list[str]:
    source = case.settings.source
    if source is None or (source.path.is_dir() and any(source.path.iterdir())):
        return []
    path = shell_path(source.path)
    of = f" of {source.url}" if source.url else ""
    at = f" at commit {source.commit}" if source.commit else ""
    lines = [f"There is no checkout in {path}. Put your own copy{of}{at} there, or pass --source DIR."]
    if source.url:
        lines.append(f"    git clone {shlex.quote(source.url)} {path}")
        if source.commit:
            lines.append(f"    git -C {path} checkout {shlex.quote(source.commit)}")
    return ["\n".join(lines)]


def missing_environment(case: Case) -> list[str]:
    environment, requirements = case.folder / ".venv", case.folder / "requirements.txt"
    make = f"    uv venv {shell_path(environment)} -p 3.11"
    install = f"    uv pip install -p {shell_path(python_in(environment))} -r {shell_path(requirements)}"
    wanted = _read_requirements(requirements)
    if not os.path.lexists(environment):
        if all(map(_is_met, wanted)):
            return []
        problem = "The case has no environment, and HALO's own does not meet its requirements.txt. Make one:"
    elif not python_in(environment).exists():
        problem = f"{shell_path(environment)} has no working Python. Make it again:"
    elif wanted and _has_none(environment, wanted):
        return [
            f"{shell_path(environment)} has none of the packages in requirements.txt. Add them:\n{install}"
        ]
    else:
        return []
    return [f"{problem}\n{make}\n{install}" if requirements.exists() else f"{problem}\n{make}"]


def _read_requirements(requirements: Path) -> list[Requirement]:
    if not requirements.exists():
        return []
    listed = []
    for line in requirements.read_text(encoding="utf-8-sig", errors="replace").splitlines():
        with contextlib.suppress(InvalidRequirement):  # A blank line, an option or a path.
            listed.append(Requirement(line.partition("#")[0].strip()))
    return [each for each in listed if each.marker is None or each.marker.evaluate()]


def _is_met(wanted: Requirement) -> bool:
    try:
        return wanted.specifier.contains(importlib.metadata.version(wanted.name), prereleases=True)
    except importlib.metadata.PackageNotFoundError:
        return False


def _has_none(environment: Path, wanted: list[Requirement]) -> bool:
    """Whether the install was skipped or failed. An environment that only differs may well work."""
    settings = environment / "pyvenv.cfg"
    if not settings.exists() or "include-system-site-packages = true" in settings.read_text(errors="replace"):
        return False
    packages = installed_packages(python_in(environment))
    installed = {canonicalize_name(each.rpartition("-")[0]) for each in packages}
    return installed.isdisjoint(canonicalize_name(each.name) for each in wanted)


def missing_models(case: Case) -> list[str]:
    backbone, embedder = case.settings.backbone, case.settings.embedder
    lacking = []
    if backbone is None:
        lacking.append(
            "No backbone is named. Pass --backbone MODEL with its key in OPENAI_API_KEY, or set `backbone:`"
            " in case.yaml.\n  For a server other than OpenAI's, add --backbone-url URL."
        )
    elif problem := missing(backbone):
        lacking.append(
            f"{problem}\n  Or choose another backbone, with --backbone MODEL and --backbone-url URL."
        )
    if embedder and (problem := missing(embedder)) and not any(each.startswith(problem) for each in lacking):
        lacking.append(problem)
    return lacking
