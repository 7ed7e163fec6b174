"""The interpreter and variables that a case's trials get."""

import os
import re
import sys
import sysconfig
from collections.abc import Mapping
from pathlib import Path

from halo_cli.case.model import Case
from halo_cli.sandbox.permissions import permissions
from halo_cli.subjects.code.stand_ins import may_lead_to_a_memory, stand_in_for
from halo_plugin.language.secrets import is_secret_variable
from halo_plugin.language.selectors import parse_selectors
from halo_plugin.language.sites import parse_site
from halo_plugin.trial.variables import NAMES_VARIABLE

# Where other tools send traces, and the databases of daily use.
_WITHHELD_NAME = re.compile(
    r"^(OTEL|LANGSMITH|LANGCHAIN|LANGFUSE|HALO_OBSERVE|OPENAI|AZURE_OPENAI)_"
    r"|^PG[A-Z]+$|(DATABASE|DB|POSTGRES|POSTGRESQL|MYSQL|MONGO|MONGODB|REDIS)_UR[LI]$",
    re.IGNORECASE,
)
_URL_WITH_PASSWORD = re.compile(r"://[^/\s]*:[^/\s]*@")
_SHORTEST_KEY = 8
_QUIET = {
    "LANGSMITH_TRACING": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "MEM0_TELEMETRY": "False",
    "ANONYMIZED_TELEMETRY": "False",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "DO_NOT_TRACK": "1",
}
_PYTHON = {"PYTHONHASHSEED": "0", "PYTHONUNBUFFERED": "1", "PYTHONIOENCODING": "utf-8:backslashreplace"}


def find_python(*folders: Path) -> Path:
    """Return the Python of the first `.venv` in these folders, even a broken one. With none, HALO's own."""
    for folder in folders:
        if os.path.lexists(folder / ".venv"):
            return python_in(folder / ".venv")
    return Path(sys.executable)


def python_in(environment: Path) -> Path:
    return environment / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def installed_packages(python: Path) -> list[str]:
    """List the interpreter's packages, in the form `wrapt-2.0.1`."""
    environment = python.parent.parent
    own = [Path(sysconfig.get_path("purelib"))]
    folders = [*environment.glob("lib/python*/site-packages"), *environment.glob("Lib/site-packages")] or own
    return sorted({found.stem for folder in folders for found in folder.glob("*.dist-info")})


def real_keys(case: Case) -> list[str]:
    """Return the keys with which HALO calls models."""
    names = {"OPENAI_API_KEY", *_key_variables(case)}
    return [key for name in names if len(key := os.environ.get(name, "").strip()) >= _SHORTEST_KEY]


def harmless_variables(case: Case) -> dict[str, str]:
    """Return HALO's own variables, without those that hold a secret or lead to a real service."""
    keys, key_names = real_keys(case), _key_variables(case)
    harmless = {}
    for name, value in os.environ.items():
        withheld_by_name = name in key_names or is_secret_variable(name) or _WITHHELD_NAME.search(name)
        withheld_by_value = _URL_WITH_PASSWORD.search(value) or any(key in value for key in keys)
        if not (withheld_by_name or withheld_by_value):
            harmless[name] = value
    return harmless


def with_stand_ins(case: Case, harmless: Mapping[str, str]) -> dict[str, str]:
    """Add a stand-in for each withheld variable that may lead to a memory, and list them for the trial."""
    given = {*harmless, *case.settings.env, *_key_variables(case)}
    withheld = sorted(name for name in os.environ if name not in given and may_lead_to_a_memory(name))
    stand_ins = {name: value for name in withheld if (value := stand_in_for(name))}
    return {**harmless, **stand_ins, NAMES_VARIABLE: " ".join(withheld)}


def trial_variables(
    case: Case, inherited: dict[str, str], gateway: Mapping[str, str], temporary: Path
) -> dict[str, str]:
    """Return a trial's environment. The case's variables override inherited ones, and the gateway's both."""
    inherited = dict(inherited)
    # Bytecode outside `__pycache__` would pass for files that the agent writes.
    inherited.pop("PYTHONPYCACHEPREFIX", None)
    if "PYTHONPATH" in inherited:
        folders = inherited["PYTHONPATH"].split(os.pathsep)
        inherited["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, folders))
    if not permissions(case).hosts:
        # No TLS connection can be made, and each new HTTP client would spend 60 ms on loading certificates.
        inherited.pop("SSL_CERT_FILE", None)
        inherited.pop("NODE_EXTRA_CA_CERTS", None)
        inherited["SSL_CERT_DIR"] = str(temporary)
    if "OLLAMA_HOST" in case.settings.env or any(port == 11434 for _, port in permissions(case).hosts):
        # The case asks for the real Ollama.
        gateway = {name: value for name, value in gateway.items() if name != "OLLAMA_HOST"}
    if case.settings.env.get("OPENAI_BASE_URL") == "":
        # Node's Azure client refuses an endpoint while this is set.
        gateway = {name: value for name, value in gateway.items() if name != "OPENAI_BASE_URL"}
    return {
        **inherited,
        **_QUIET,
        **_PYTHON,
        **dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(temporary)),
        **case.settings.env,
        **gateway,
    }


def needs_built_in_sites(case: Case) -> bool:
    """Whether an arm selects something that no declared site covers."""
    if case.settings.builtin is not None:
        return case.settings.builtin
    sites = [parse_site(name, spec) for name, spec in case.settings.sites.items()]
    covered = {name for site in sites for name in (site.name, site.channel, site.step)}
    covered |= {*case.in_code_sites, *case.in_code_labels}
    selected = {selector.name for arm in case.arms for cut in arm.cuts for selector in parse_selectors(cut)}
    return not selected <= covered or not all(site.at or site.prompt for site in sites)


def _key_variables(case: Case) -> set[str]:
    endpoints = (case.settings.backbone, case.settings.embedder, case.settings.judge)
    return {
        name for model in filter(None, endpoints) for name in (model.key_variable, *model.header_variables)
    }
