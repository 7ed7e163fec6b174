"""A model's settings in a case: its name, URL, key and price."""

import os
import re
from collections.abc import Callable
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import BaseModel, ConfigDict, Field, JsonValue, WrapValidator

from halo_cli.backbone.keys import MAKERS, OPENAI_KEY, OPENAI_URL, UserUrl, may_send, usual_url, why_not_sent

LOCAL_PREFIX = "local:"

Role = Literal["backbone", "judge", "embedder"]
Api = Literal["chat", "responses", "anthropic", "gemini"]
_VARIABLE = re.compile(r"\{env\.(\w+)\}")


def is_http_url(text: str) -> bool:
    try:
        url = urlsplit(text)
        return url.scheme in ("http", "https") and bool(url.hostname) and url.port != 0 and " " not in text
    except ValueError:
        return False


def _keep_user_url(url: object, validate: Callable[[object], object]) -> object:
    """Validation would turn it into a plain string."""
    return url if isinstance(url, UserUrl) else validate(url)


class Rates(BaseModel):
    """US dollars for a million tokens."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    input: float = Field(ge=0)
    output: float = Field(ge=0)
    # For input that the provider reads from its cache, or writes there. The default is `input`.
    cached_input: float | None = Field(default=None, ge=0, exclude_if=lambda rate: rate is None)
    cache_write: float | None = Field(default=None, ge=0, exclude_if=lambda rate: rate is None)


class LongPrompts(Rates):
    # These rates hold for a call whose prompt has more tokens than this.
    over: int = Field(ge=0)


class Price(Rates):
    long_prompts: LongPrompts | None = Field(default=None, exclude_if=lambda rates: rates is None)


class Endpoint(BaseModel):
    """A model at a URL, or `local:NAME` for one that HALO runs itself."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    model: str = Field(min_length=1)
    url: Annotated[str | None, WrapValidator(_keep_user_url)] = None
    api_key_env: str = OPENAI_KEY
    # If not set: `native_api`, or else chat completions until the endpoint asks for the Responses API.
    api: Api | None = None
    # A value may name a variable, as in "Bearer {env.TOKEN}".
    headers: dict[str, str] = Field(default={}, exclude_if=lambda headers: not headers)
    # When set, these replace what the agent asked for.
    temperature: float | None = Field(default=None, ge=0)
    max_tokens: int | None = Field(default=None, ge=1)
    # Further fields for each request's body, such as `reasoning_effort`. A null removes the field.
    options: dict[str, JsonValue] = {}
    price: Price | None = None
    # Seconds to wait for one answer before asking again.
    timeout: float = Field(default=120.0, gt=0)

    @property
    def is_local(self) -> bool:
        return self.model.startswith(LOCAL_PREFIX)

    @property
    def local_name(self) -> str:
        return self.model.removeprefix(LOCAL_PREFIX)

    @property
    def native_api(self) -> Api | None:
        """The maker's own API, if `api` names it, or if the model is theirs and nothing leads elsewhere."""
        for api in ("anthropic", "gemini"):
            maker = MAKERS[api]
            has_address = self.url or os.environ.get("OPENAI_BASE_URL")
            is_elsewhere = (
                self.api or has_address or usual_url(self.api_key_env) not in (OPENAI_URL, maker.url)
            )
            if self.api == api or (self.model.startswith(maker.models) and not is_elsewhere):
                return api
        return None

    @property
    def spoken_api(self) -> Api | None:
        """None if the endpoint's refusals decide between chat completions and Responses."""
        return self.native_api or self.api

    @property
    def has_embedders(self) -> bool:
        """Whether an embedding model may be asked for at the same place."""
        return not self.is_local and self.native_api != "anthropic"

    @property
    def key_variable(self) -> str:
        """`api_key_env`, whose default stands for the usual variable of the API's maker."""
        if self.api_key_env != OPENAI_KEY or not self.native_api:
            return self.api_key_env
        usual = MAKERS[self.native_api].variables
        return next(filter(os.environ.get, usual), usual[0])

    @property
    def header_variables(self) -> list[str]:
        return _VARIABLE.findall("\n".join(self.headers.values()))

    @property
    def filled_headers(self) -> dict[str, str]:
        """The headers, with the values of those variables that may go to this URL."""
        return {
            name: _VARIABLE.sub(lambda found: self.secret(found[1]), text)
            for name, text in self.headers.items()
        }

    def secret(self, variable: str) -> str:
        """Return a variable's value. It is empty if there is none, or if it may not go to this URL."""
        if self.is_local or not may_send(variable, self.url or self.base_url):
            return ""
        return os.environ.get(variable, "").strip()

    @property
    def base_url(self) -> str:
        if self.native_api:
            return (self.url or MAKERS[self.native_api].native_url).rstrip("/")
        return (self.url or os.environ.get("OPENAI_BASE_URL") or usual_url(self.api_key_env)).rstrip("/")

    @property
    def api_key(self) -> str:
        return self.secret(self.key_variable)

    @property
    def why_key_is_withheld(self) -> str | None:
        """If the key variable is set but its key is not sent, say why, and what to do."""
        if self.is_local or self.api_key or not os.environ.get(self.key_variable, "").strip():
            return None
        reason = why_not_sent(self.key_variable, self.base_url)
        return f"{reason} To use another key, name its variable in `api_key_env`."
