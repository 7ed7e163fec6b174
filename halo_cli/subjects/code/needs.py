"""Everything that a case needs and this machine lacks, in one message."""

import importlib.metadata
import os
import shlex
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from halo_cli.backbone.model import missing
from halo_cli.base.errors import BadInput
from halo_cli.case.model import BaseCase, Case
from halo_cli.subjects.code.environment import installed_packages, interpreter, python_in
from halo_cli.subjects.replay.settings import program, refuse_cuts_of_writes


def check_needs(case: BaseCase, *, calls_models: bool = True) -> None:
    """Raises BadInput."""
    if isinstance(case, Case) and case.is_replay:
        refuse_cuts_of_writes(case)
    lacking = [*_checkout(case), *_environment(case)] if isinstance(case, Case) else []
    if calls_models:
        lacking += _models(case) if isinstance(case, Case) else _judge_alone(case)
    if lacking:
        listed = "\n".join(f"- {each}" for each in dict.fromkeys(lacking))
        raise BadInput(f"{_shown(case.folder)} cannot run yet:\n{listed}")


def _checkout(case: Case) -> list[str]:
    source = case.settings.source
    if source is None or (source.path.is_dir() and any(source.path.iterdir())):
        return []
    path = _shown(source.path)
    of = f" of {source.url}" if source.url else ""
    at = f" at commit {source.commit}" if source.commit else ""
    lines = [f"There is no checkout in {path}. Put your own copy{of}{at} there, or pass --source DIR."]
    if source.url:
        lines.append(f"    git clone {shlex.quote(source.url)} {path}")
        lines += [f"    git -C {path} checkout {shlex.quote(source.commit)}"] if source.commit else []
    return ["\n".join(lines)]


def _environment(case: Case) -> list[str]:
    if case.is_replay and program(case):
        return []
    environment, requirements = case.folder / ".venv", case.folder / "requirements.txt"
    make = f"    uv venv {_shown(environment)} -p 3.11"
    install = f"    uv pip install -p {_shown(python_in(environment))} -r {_shown(requirements)}"
    wanted = _listed_in(requirements)
    if not os.path.lexists(environment):
        if all(map(_is_met, wanted)):
            return []
        problem = "The case has no environment, and HALO's own does not meet its requirements.txt. Make one:"
    elif not interpreter(case).exists():
        problem = f"{_shown(environment)} has no working Python. Make it again:"
    elif wanted and _has_none(case, wanted):
        return [f"{_shown(environment)} has none of the packages in requirements.txt. Add them:\n{install}"]
    else:
        return []
    return ["\n".join([problem, make, *([install] if requirements.exists() else [])])]


def _listed_in(requirements: Path) -> list[Requirement]:
    if not requirements.exists():
        return []
    listed = []
    for line in requirements.read_text(encoding="utf-8-sig", errors="replace").splitlines():
        try:
            listed.append(Requirement(line.partition("#")[0].strip()))
        except InvalidRequirement:
            continue  # A blank line, an option or a path.
    return [each for each in listed if each.marker is None or each.marker.evaluate()]


def _is_met(wanted: Requirement) -> bool:
    try:
        return wanted.specifier.contains(importlib.metadata.version(wanted.name), prereleases=True)
    except importlib.metadata.PackageNotFoundError:
        return False


def _has_none(case: Case, wanted: list[Requirement]) -> bool:
    """Whether the install was skipped or failed. An environment that only differs may well work."""
    settings = case.folder / ".venv" / "pyvenv.cfg"
    if not settings.exists() or "include-system-site-packages = true" in settings.read_text(errors="replace"):
        return False
    installed = {canonicalize_name(each.rpartition("-")[0]) for each in installed_packages(case)}
    return installed.isdisjoint(canonicalize_name(each.name) for each in wanted)


def _models(case: Case) -> list[str]:
    settings = case.settings
    endpoints = (settings.backbone, settings.embedder, settings.judge and settings.judge.endpoint)
    lacking = [problem for endpoint in endpoints if endpoint and (problem := missing(endpoint))]
    if settings.backbone is None:
        lacking.append(
            "No backbone is named. Pass --backbone MODEL with its key in OPENAI_API_KEY, or set `backbone:`"
            " in case.yaml.\n  For a server other than OpenAI's, add --backbone-url URL."
        )
    elif problem := missing(settings.backbone):
        other = "\n  Or choose another backbone, with --backbone MODEL and --backbone-url URL."
        lacking = [each + other if each == problem else each for each in lacking]
    return lacking


def _judge_alone(case: BaseCase) -> list[str]:
    if endpoint := case.settings.judge and case.settings.judge.endpoint:
        return [problem] if (problem := missing(endpoint)) else []
    return [
        "No judge is named. Pass --judge MODEL with its key in OPENAI_API_KEY, or set `judge:` in case.yaml."
    ]


def _shown(path: Path) -> str:
    here = Path.cwd()
    return shlex.quote(str(path.relative_to(here) if path.is_relative_to(here) else path))
