"""Which model answers, and where."""

from pydantic import BaseModel, ConfigDict, Field, JsonValue

LOCAL_PREFIX = "local:"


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
    # When set, these replace what the agent asked for.
    temperature: float | None = Field(default=None, ge=0)
    max_tokens: int | None = Field(default=None, ge=1)
    # Further fields for each request's body, such as `reasoning_effort`.
    options: dict[str, JsonValue] = {}
    price: Price | None = None

    @property
    def is_local(self) -> bool:
        return self.model.startswith(LOCAL_PREFIX)
