"""Fill in a draft from `programs.yaml`, which has what cannot be measured about some released programs."""

import contextlib
import functools
import os
import re
import shlex
import shutil
from dataclasses import dataclass, field
from pathlib import Path
from string import Template
from typing import Any

from ruamel.yaml import YAML

from halo_cli.backbone.keys import MAKERS
from halo_cli.base.wording import Json
from halo_cli.case.model import absolute_in_case
from halo_cli.subjects.command.address import endpoint_at
from halo_cli.subjects.command.draft import Draft
from halo_cli.subjects.command.kept import spelled
from halo_cli.subjects.command.settings_files import read_settings
from halo_plugin.language.paths import find_field

_HERE = Path(__file__).parent
# A wheel carries its own copy of each script. An editable install has the checkout's.
_SCRIPT_FOLDERS = (_HERE, _HERE.parents[2] / "cases")
_PYTHON = "$python"


@dataclass
class Known:
    lines: list[str] = field(default_factory=list)
    # The folders for `state:`. They join it late, since a trial does not report what it writes there.
    state: list[Path] = field(default_factory=list)
    # The keys of `backbone:` for the user's own provider. None if the usual variables decide that.
    endpoint: dict[str, str] | None = None


@functools.cache
def _data() -> Json:
    return dict(YAML(typ="safe").load(_HERE / "programs.yaml"))


def is_harmless(server: str) -> bool:
    return server.partition(":")[0] in _data()["harmless_hosts"]


def adapt_to_known_program(draft: Draft) -> Known:
    """Add what is known of the command's program. What the user has set stays."""
    words = draft.settings["command"]
    for name, program in _data()["programs"].items():
        if re.match(_data()["launchers"] + program["command"], shlex.join(words)):
            values = {key: _value(source, draft) for key, source in program.get("values", {}).items()}
            known = _apply(_filled(program, values), draft)
            known.lines.append(f"This is {name}. {program.get('note', '')}".strip())
            return known
    return Known()


def _apply(program: Json, draft: Draft) -> Known:
    settings, case, words = draft.settings, program["case"], draft.settings["command"]

    def as_entry(path: str) -> str:
        return spelled(_absolute(path), draft.folder)

    draft.add("hide", *(as_entry(path) for path in case.get("hide", ()) if _absolute(path).exists()))
    files = {as_entry(path): edit for path, edit in case.get("files", {}).items()}
    draft.add("state", *files)
    settings["files"] = files | settings.get("files", {})
    settings["env"] = case.get("env", {}) | settings.get("env", {})
    for name, job in case.get("jobs", {}).items():
        job = [*_python_of(words), *job[1:]] if job[0] == _PYTHON else job
        settings["jobs"] = {name: job} | settings.get("jobs", {})
    for script in program.get("scripts", ()):
        file = next(folder / script for folder in _SCRIPT_FOLDERS if (folder / script).is_file())
        draft.files[file.name] = file.read_text(encoding="utf-8")
    for pattern, replacement in program.get("resume", ()):
        line, fits = re.subn(pattern, replacement, shlex.join(words), count=1)
        if fits:
            settings.setdefault("resume", shlex.split(line))
    endpoint = _users_endpoint(program["model"]) if "model" in program else None
    return Known(state=[_absolute(path) for path in case.get("state", ())], endpoint=endpoint)


def _users_endpoint(model: Json) -> dict[str, str] | None:
    """Return nothing if the settings do not say, so that no prompt goes to a provider by a guess."""
    settings = read_settings(_absolute(model["file"]))

    def setting(name: str, provider: str = "") -> str:
        with contextlib.suppress(LookupError):
            return str(find_field(settings, model[name].format(provider)) or "")
        return ""

    provider = setting("provider") or model.get("default", "")
    if address := setting("address", provider):
        endpoint = endpoint_at(address)
        return endpoint | {"api_key_env": key} if endpoint and (key := setting("key", provider)) else endpoint
    if provider == "openai":
        return None
    return endpoint_at(MAKERS[provider].url) if provider in MAKERS else {}


def _value(source: Json, draft: Draft) -> str:
    if value := os.environ.get(source.get("variable", "")):
        # A run may be started from another shell.
        draft.settings.setdefault("env", {}).setdefault(source["variable"], str(_absolute(value)))
        return value
    words = draft.settings["command"]
    for word, following in zip(words, [*words[1:], ""], strict=True):
        name, has_value, value = word.partition("=")
        if name in source.get("options", ()):
            return str(value if has_value else following)
    return str(source["default"])


def _filled(data: Any, values: dict[str, str]) -> Any:
    if isinstance(data, dict):
        return {_filled(key, values): _filled(part, values) for key, part in data.items()}
    if isinstance(data, list):
        return [_filled(part, values) for part in data]
    return Template(data).safe_substitute(values) if isinstance(data, str) else data


def _python_of(words: list[str]) -> list[str]:
    """Return the words that start the Python of a program such as `nanobot`, `python -m …` or `uv run …`."""
    found = re.match(_data()["launchers"], shlex.join(words))
    if launcher := shlex.split(found[1] if found else ""):
        return launcher[:-1] if launcher[-1] == "-m" else [*launcher, "python"]
    program = Path(os.path.realpath(shutil.which(words[0]) or words[0]))
    beside = program.with_name("python")
    return [spelled(beside, None) if beside.exists() else "python3"]


def _absolute(path: str) -> Path:
    return absolute_in_case(Path.cwd(), path)
