"""Work out each role's model, URL and key variable from the case and the command line."""

import re
from typing import TypeVar
from urllib.parse import urlsplit

from halo_cli.backbone.endpoint import LOCAL_PREFIX, Endpoint, is_http_url
from halo_cli.backbone.keys import MAKERS, UserUrl, owner_of
from halo_cli.base.errors import BadInput
from halo_cli.base.hosts import origin_of
from halo_cli.case.credentials import KEY_IN_URL, url_holds_secret
from halo_cli.case.document import Document
from halo_cli.case.mistakes import Where
from halo_cli.case.model import JudgeSettings, Overrides, Settings

Role = TypeVar("Role", bound=Endpoint)

_HOSTED_ONLY = {"url", "api_key_env", "api", "headers", "options", "price"}
_HEADER = re.compile(r"[\w-]+: [ -~]*", re.ASCII)


def check_endpoint(endpoint: Endpoint | None, role: str, document: Document) -> None:
    if endpoint is None:
        return
    if endpoint.model == LOCAL_PREFIX:
        document.add_mistake((role, "model"), f'{role}: "{LOCAL_PREFIX}" needs a name after it.')
    if endpoint.url is not None and (problem := _url_problem(endpoint.url, endpoint)):
        document.report((role, "url"), problem)
    for name, value in endpoint.headers.items():
        # At a shared address, `Host` would choose another server than the one that may have the key.
        if name.lower() == "host" or not _HEADER.fullmatch(f"{name}: {value}"):
            problem = "give a header other than Host, and one line of ASCII as its value."
            document.report((role, "headers", name), problem)
    if role == "embedder" and endpoint.api == "anthropic":
        document.report((role, "api"), "Anthropic makes no embeddings. Name another embedder.")


def resolve_judge(
    judge: JudgeSettings | None, overrides: Overrides, warnings: list[str], backbone: Endpoint | None = None
) -> JudgeSettings:
    """Apply the flags to the judge. A judge with no model of its own uses the backbone's."""
    judge = judge or JudgeSettings()
    if overrides.judge is not None:
        judge = _with_model(judge, overrides.judge, "--judge")
    if not judge.model and backbone:
        inherited = _stated_fields(backbone, {"model", "api", "options", "price", "timeout"})
        judge = judge.model_copy(update=inherited | _stated_fields(judge, {*_HOSTED_ONLY, "timeout"}))
    if overrides.judge_url is not None:
        judge = _with_url(judge, overrides.judge_url, "--judge", warnings)
    return judge


def resolve_endpoints(
    settings: Settings, overrides: Overrides, where: Where, warnings: list[str]
) -> Settings:
    """Apply the flags to the settings, and fill in the judge and the embedder from the backbone."""
    backbone = settings.backbone
    if overrides.backbone is not None:
        backbone = _with_model(backbone or Endpoint(model="?"), overrides.backbone, "--backbone")
    if overrides.backbone_url is not None:
        backbone = _with_url(backbone, overrides.backbone_url, "--backbone", warnings)
    # If a flag makes the backbone local, a hosted judge or embedder keeps the case's URL and key.
    host = next((model for model in (backbone, settings.backbone) if model and not model.is_local), None)

    judge = resolve_judge(settings.judge, overrides, warnings, backbone)
    judge = _inherit_host(judge, host, f"{where('judge')}: judge")
    embedder = settings.embedder and _inherit_host(settings.embedder, host, f"{where('embedder')}: embedder")
    return settings.model_copy(update={"backbone": backbone, "judge": judge, "embedder": embedder})


def _stated_fields(endpoint: Endpoint, names: set[str]) -> dict[str, object]:
    return {name: getattr(endpoint, name) for name in names & endpoint.model_fields_set}


def _without(endpoint: Role, names: set[str]) -> Role:
    return type(endpoint).model_validate(_stated_fields(endpoint, endpoint.model_fields_set - names))


def _with_model(endpoint: Role, model: str, flag: str) -> Role:
    model = model.strip()
    if model in ("", LOCAL_PREFIX):
        raise BadInput(f"{flag}: give the name of a model.")
    if model == endpoint.model:
        return endpoint
    dropped = _HOSTED_ONLY if endpoint.is_local or model.startswith(LOCAL_PREFIX) else {"price"}
    return _without(endpoint.model_copy(update={"model": model}), dropped)


def _with_url(endpoint: Role | None, url: str, flag: str, warnings: list[str]) -> Role:
    if endpoint is None or not endpoint.model:
        raise BadInput(f"{flag}-url: there is no model to ask at that URL. Name one with {flag}.")
    if problem := KEY_IN_URL if url_holds_secret(url) else _url_problem(url, endpoint):
        raise BadInput(f"{flag}-url: {problem}" + (f" Or name one with {flag}." if endpoint.is_local else ""))
    if endpoint.url and origin_of(endpoint.url) != origin_of(url):
        named, endpoint = endpoint.api_key_env, _without(endpoint, {"api_key_env", "headers"})
        if named != endpoint.api_key_env:
            warnings.append(
                f"{flag}-url is not where the case sends {named}, so that key is not sent. "
                f"The key is read from {endpoint.api_key_env}."
            )
    return endpoint.model_copy(update={"url": UserUrl(url)})


def _inherit_host(endpoint: Role, host: Endpoint | None, where: str) -> Role:
    """Give a hosted model with no URL the backbone's URL, and one at the backbone's host its key."""
    if host is None or endpoint.is_local or not endpoint.model:
        return endpoint
    if not endpoint.url and _goes_to_another_maker(endpoint, host):
        return endpoint
    own_key = "api_key_env" in endpoint.model_fields_set and endpoint.api_key_env != host.api_key_env
    key = _stated_fields(host, {"api_key_env"})
    if endpoint.url:
        if own_key or not host.url or origin_of(host.url) != origin_of(endpoint.url):
            return endpoint
        # A flag that named this server for the backbone has paired the key with it.
        url = UserUrl(endpoint.url) if isinstance(host.url, UserUrl) else endpoint.url
        return endpoint.model_copy(update={"url": url, **key})
    if own_key and host.url:
        raise BadInput(
            f"{where} has its own api_key_env but no url, so {endpoint.api_key_env} would be sent to the "
            f"backbone's host, {urlsplit(host.url).hostname}. Add the url that this key is for."
        )
    inherited = {"url": host.url, **key, "headers": host.headers | endpoint.headers}
    has_the_api = isinstance(endpoint, JudgeSettings) or host.has_embedders
    api = {"api": host.api} if host.native_api and has_the_api and not endpoint.api else {}
    return endpoint if own_key else endpoint.model_copy(update=inherited | api)


def _goes_to_another_maker(endpoint: Endpoint, host: Endpoint) -> bool:
    """Whether a model with no URL is known not to be where the backbone is."""
    if endpoint.api in MAKERS:
        return endpoint.api != host.native_api
    if not host.native_api:
        return bool(endpoint.native_api) and owner_of(host.base_url) is MAKERS["openai"]
    maker = MAKERS[host.native_api]
    is_the_makers = endpoint.model.startswith(maker.models)
    return not is_the_makers and (not host.url or owner_of(host.url) is maker)


def _url_problem(url: str, endpoint: Endpoint) -> str | None:
    """Say what is wrong with a URL, if anything. The message does not quote it, as it may hold a key."""
    if endpoint.is_local:
        return f"{endpoint.model} runs inside HALO and has no URL. Remove the URL, or use a hosted model."
    if not is_http_url(url):
        return "this is not a URL such as https://HOST/v1 or http://localhost:8000/v1."
    for route in ("/chat/completions", "/responses", "/embeddings", "/messages"):
        if urlsplit(url).path.endswith(route):
            return f'give the base URL, without "{route}".'
    return None
