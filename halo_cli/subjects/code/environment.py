"""The interpreter, variables and permissions that a case's trials get."""

import os
import re
import sys
import sysconfig
from collections.abc import Mapping
from pathlib import Path

from halo_cli.case.model import Case
from halo_cli.case.surroundings import in_case
from halo_cli.subjects.replay.settings import program, workdir
from halo_plugin.language.secrets import is_secret_variable, words_of
from halo_plugin.language.selectors import parse_selectors
from halo_plugin.language.sites import parse_site

# Where other tools send traces, and databases, whose native drivers the guard cannot see.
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
_HOST = re.compile(r"\[?(?P<host>[\w.:-]+?)\]?:(?P<port>\d+|\*)")


def interpreter(case: Case) -> Path:
    """It need not exist: a broken `.venv` is reported, and never passed over for HALO's own."""
    if case.is_replay and (found := program(case)):
        return found.python
    environment = case.folder / ".venv"
    if case.is_replay and not os.path.lexists(environment):
        environment = workdir(case) / ".venv"
    if not os.path.lexists(environment):
        return Path(sys.executable)
    return python_in(environment)


def python_in(environment: Path) -> Path:
    return environment / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def installed_packages(case: Case) -> list[str]:
    """Such as `wrapt-2.0.1`."""
    environment = interpreter(case).parent.parent
    own = [Path(sysconfig.get_path("purelib"))]
    folders = [*environment.glob("lib/python*/site-packages"), *environment.glob("Lib/site-packages")] or own
    return sorted({found.stem for folder in folders for found in folder.glob("*.dist-info")})


def real_keys(case: Case) -> list[str]:
    """The keys with which HALO calls models."""
    names = {"OPENAI_API_KEY", *_key_variables(case)}
    return [key for name in names if len(key := os.environ.get(name, "").strip()) >= _SHORTEST_KEY]


def trial_variables(case: Case, gateway: Mapping[str, str], temporary: Path) -> dict[str, str]:
    """HALO's own variables less every secret, then the case's, then those that lead to the gateway."""
    keys, key_names = real_keys(case), _key_variables(case)
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not (name in key_names or is_secret_variable(name) or _WITHHELD_NAME.search(name))
        and not (_URL_WITH_PASSWORD.search(value))
        and not any(key in value for key in keys)
    }
    if case.is_replay:
        # An agent may insist on a tool's key as it starts, though a replay runs no tool.
        withheld = os.environ.keys() - inherited.keys()
        inherited |= {name: "withheld-by-halo" for name in withheld if _needs_stand_in(name)}
    if "PYTHONPATH" in inherited:
        folders = inherited["PYTHONPATH"].split(os.pathsep)
        inherited["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, folders))
    if not allowed(case)[1]:
        # No TLS connection can be made, and each new HTTP client would spend 60 ms on loading certificates.
        inherited.pop("SSL_CERT_FILE", None)
        inherited["SSL_CERT_DIR"] = str(temporary)
    direct = ",".join(
        filter(None, ["127.0.0.1,localhost", os.environ.get("no_proxy", os.environ.get("NO_PROXY"))])
    )
    return {
        **inherited,
        **_QUIET,
        **_PYTHON,
        **dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(temporary)),
        **dict.fromkeys(("NO_PROXY", "no_proxy"), direct),
        **case.settings.env,
        **gateway,
    }


def allowed(case: Case) -> tuple[list[str], list[tuple[str, int | None]]]:
    """The case's `allow:` as paths, and as hosts with a port or None for any."""
    paths, hosts = [], []
    for entry in case.settings.allow:
        if match := _HOST.fullmatch(entry):
            hosts.append((match["host"], None if match["port"] == "*" else int(match["port"])))
        else:
            paths.append(str(in_case(case.folder, entry)))
    return paths, hosts


def needs_built_in_sites(case: Case) -> bool:
    """Whether an arm selects something that no declared site covers."""
    if case.is_replay:
        return True
    if case.settings.builtin is not None:
        return case.settings.builtin
    sites = [parse_site(name, spec) for name, spec in case.settings.sites.items()]
    covered = {name for site in sites for name in (site.name, site.channel, site.step)}
    covered |= {*case.in_code_sites, *case.in_code_labels}
    selected = {selector.name for arm in case.arms for cut in arm.cuts for selector in parse_selectors(cut)}
    return not selected <= covered or not all(site.at for site in sites)


def _needs_stand_in(name: str) -> bool:
    """A variable that holds a key itself. A stand-in for a path or an address would break its reader."""
    return not name.startswith("HALO_") and words_of(name)[-1:] in (
        ["key"],
        ["apikey"],
        ["token"],
        ["secret"],
        ["password"],
    )


def _key_variables(case: Case) -> set[str]:
    endpoints = (case.settings.backbone, case.settings.embedder, case.settings.judge)
    return {endpoint.api_key_env for endpoint in endpoints if endpoint}
