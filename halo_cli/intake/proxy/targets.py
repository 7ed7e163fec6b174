"""Which of a program's addresses the proxy forwards to, and the variables that lead to the proxy.

A request must reach the host that it would have reached without HALO. So a variable is redirected only if it
is set, and only to where it pointed. One that is unset stays so, unless the user names its provider.
"""

import os
import urllib.request
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from urllib.parse import urlsplit

from halo_cli.backbone.keys import MAKERS, OPENAI_URL
from halo_cli.base.errors import BadInput
from halo_cli.base.hosts import is_loopback, origin_of
from halo_cli.base.wording import listed

ANTHROPIC_URL = "https://api.anthropic.com"
_OLLAMA_PORT = 11434
_NETWORK_PROXIES = ("http_proxy", "https_proxy", "all_proxy")
_PROXY_KINDS = ("http", "https", "socks5", "socks5h")


@dataclass(frozen=True)
class Provider:
    """Where its own client goes by default, and the variables that change that. It reads the first."""

    url: str
    variables: tuple[str, ...]


PROVIDERS = {
    # Node's Azure client prefers OPENAI_BASE_URL to its own variable, so the two belong together.
    "openai": Provider(OPENAI_URL, ("OPENAI_BASE_URL", "OPENAI_API_BASE", "AZURE_OPENAI_ENDPOINT")),
    "anthropic": Provider(ANTHROPIC_URL, ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_URL", "ANTHROPIC_API_BASE")),
    "gemini": Provider("https://generativelanguage.googleapis.com", ("GOOGLE_GEMINI_BASE_URL",)),
    "groq": Provider("https://api.groq.com", ("GROQ_BASE_URL",)),
    "ollama": Provider(f"http://127.0.0.1:{_OLLAMA_PORT}", ("OLLAMA_HOST",)),
}
HOW_TO_RECORD = (
    f"Add --provider NAME if the program uses a provider's own address ({', '.join(PROVIDERS)}). Otherwise "
    "export its address in the variable that it reads, such as OPENAI_BASE_URL."
)


def find_targets(named: Sequence[str], dotenv_files: Mapping[str, str]) -> dict[str, str]:
    """Return the base URL of each variable to redirect, such as {"OLLAMA_HOST": "http://box:11434"}.

    `named` lists the providers of `--provider`. `dotenv_files` gives, for each variable that the program may
    load later, the file that sets it. Raises BadInput.
    """
    targets: dict[str, str] = {}
    for name, provider in PROVIDERS.items():
        given = {
            variable: os.environ[variable] for variable in provider.variables if os.environ.get(variable)
        }
        if name in named and not given:
            _check_that_address_is_usual(name, dotenv_files)
            given = {provider.variables[0]: provider.url}
        targets |= given
    if "OLLAMA_HOST" in targets:
        targets["OLLAMA_HOST"] = _ollama_url(targets["OLLAMA_HOST"].strip())
    # The client must meet a value that is no URL just as it would without HALO.
    return {variable: url for variable, url in targets.items() if _is_url(url)}


def obstacle(targets: Mapping[str, str], dotenv_files: Mapping[str, str]) -> str | None:
    """If HALO cannot tell whether calls go through a network proxy, say so, and what to do."""
    for variable, file in dotenv_files.items():
        if variable.lower() in (*_NETWORK_PROXIES, "no_proxy") and not _either_case(variable):
            return f"{file} sets {variable}, which may change where calls go. Export it in your shell."
    proxies = urllib.request.getproxies_environment()
    for scheme in ("http", "https", "all"):
        kind, has_kind, _ = proxies.get(scheme, "").partition("://")
        if has_kind and kind not in _PROXY_KINDS:
            return f"HALO cannot use the {kind} proxy in {scheme.upper()}_PROXY, only {listed(_PROXY_KINDS)}."
    for variable, url in targets.items():
        address = urlsplit(url)
        host = address.hostname or ""
        has_proxy = address.scheme in proxies or "all" in proxies
        if has_proxy and is_loopback(host) and not urllib.request.proxy_bypass(address.netloc):
            return (
                f"some clients reach {variable} through your HTTP proxy, and others directly. "
                f"Add {host} to NO_PROXY."
            )
    return None


def unrecorded(
    targets: Mapping[str, str], named: Sequence[str], dotenv_files: Mapping[str, str]
) -> list[str]:
    """Say which calls will probably go around the proxy, and what to add."""
    notices = []
    for name, provider in PROVIDERS.items():
        if named or not targets.keys().isdisjoint(provider.variables):
            continue
        in_file = [variable for variable in provider.variables if variable in dotenv_files]
        keys = MAKERS[name].variables if name in MAKERS else ()
        if in_file:
            file = dotenv_files[in_file[0]]
            notices.append(f"{file} sets {in_file[0]}. To record those calls, export it in your shell.")
        elif any(os.environ.get(key) or key in dotenv_files for key in keys):
            notices.append(
                f"calls to {urlsplit(provider.url).hostname} are recorded only with --provider {name}."
            )
    if not (targets or notices):
        notices.append(f"no model call will be recorded. {HOW_TO_RECORD}")
    return notices


def exempt_from_network_proxy() -> dict[str, str]:
    """Return the variables that keep the program from sending its calls to HALO by way of a network proxy."""
    if not any(map(_either_case, _NETWORK_PROXIES)):
        return {}
    variables = {}
    for name in ("no_proxy", "NO_PROXY"):
        hosts = _either_case(name)
        variables[name] = hosts if hosts == "*" else f"{hosts},127.0.0.1".lstrip(",")
    return variables


def _check_that_address_is_usual(name: str, dotenv_files: Mapping[str, str]) -> None:
    """Raise BadInput if there is a sign that the program would not use the provider's own address."""
    provider = PROVIDERS[name]
    for variable in provider.variables:
        # A program loads the file only for variables that are unset, so the proxy's would take their place.
        if variable in dotenv_files:
            raise BadInput(
                f"--provider {name}: {dotenv_files[variable]} sets {variable}, so the program may use "
                f"another address. Export {variable} in your shell."
            )
    if name == "openai" and os.environ.get("AZURE_OPENAI_API_KEY"):
        raise BadInput(
            "--provider openai: AZURE_OPENAI_API_KEY is set, and an Azure client would send it to OpenAI. "
            "Export AZURE_OPENAI_ENDPOINT if the program uses Azure, or else OPENAI_BASE_URL."
        )


def _either_case(variable: str) -> str:
    return os.environ.get(variable) or os.environ.get(variable.swapcase(), "")


def _is_url(text: str) -> bool:
    return text.lower().startswith(("http://", "https://")) and origin_of(text) is not None


def _ollama_url(given: str) -> str:
    """Ollama's variable may leave out the scheme, the host or the port."""
    if "://" in given:
        return given
    address, slash, path = given.partition("/")
    has_port = address.rpartition(":")[2].isdigit() and ":" in address
    address = f"127.0.0.1{address}" if address.startswith(":") else address
    return f"http://{address}{'' if has_port else f':{_OLLAMA_PORT}'}{slash}{path}"
