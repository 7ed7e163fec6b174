"""A model's settings in a case: its name, URL, key and price."""

import os
from typing import Literal
from urllib.parse import urlsplit

from pydantic import BaseModel, ConfigDict, Field, JsonValue

LOCAL_PREFIX = "local:"
OPENAI_URL = "https://api.openai.com/v1"

Role = Literal["backbone", "judge", "embedder"]
Api = Literal["chat", "responses"]


def is_http_url(text: str) -> bool:
    try:
        url = urlsplit(text)
        return url.scheme in ("http", "https") and bool(url.hostname) and url.port != 0 and " " not in text
    except ValueError:
        return False


class Price(BaseModel):
    """US dollars for a million tokens."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    input: float = Field(ge=0)
    output: float = Field(ge=0)


class Endpoint(BaseModel):
    """A model at an OpenAI-compatible URL, or `local:NAME` for one that HALO runs itself."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    model: str = Field(min_length=1)
    url: str | None = None
    api_key_env: str = "OPENAI_API_KEY"
    # If not set, chat completions are used until the endpoint asks for the Responses API.
    api: Api | None = None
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
    def base_url(self) -> str:
        return (self.url or os.environ.get("OPENAI_BASE_URL") or OPENAI_URL).rstrip("/")

    @property
    def api_key(self) -> str:
        return "" if self.is_local else os.environ.get(self.api_key_env, "").strip()
