"""Read and set OTEL_RESOURCE_ATTRIBUTES, which tells every exporter in a program that it runs a test."""

from collections.abc import Mapping
from urllib.parse import unquote

from halo_plugin.language import vocabulary as v

_VARIABLE = "OTEL_RESOURCE_ATTRIBUTES"


def resource_of(environment: Mapping[str, str]) -> dict[str, str]:
    pairs = (pair.partition("=") for pair in environment.get(_VARIABLE, "").split(","))
    return {key.strip(): unquote(value.strip()) for key, _, value in pairs if value}


def says_test(environment: Mapping[str, str]) -> bool:
    return resource_of(environment).get(v.SESSION_KIND, v.DAILY) != v.DAILY


def as_test(environment: Mapping[str, str]) -> dict[str, str]:
    """Return a copy of `environment` that marks a program as a test."""
    pairs = filter(None, environment.get(_VARIABLE, "").split(","))
    others = [pair for pair in pairs if pair.partition("=")[0].strip() != v.SESSION_KIND]
    return {**environment, _VARIABLE: ",".join([*others, f"{v.SESSION_KIND}={v.TEST}"])}
