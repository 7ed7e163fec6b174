"""What a trial gets in place of a secret, or of a real database's address.

An agent that finds such a variable unset may switch its memory off, and nobody would see it. With a
stand-in it goes on, to a connection that the sandbox refuses and reports.
"""

import os
import re
from collections.abc import Iterable

from halo_cli.backbone.keys import MAKERS
from halo_plugin.language.secrets import words_of

KEY = "withheld-by-halo"
# No name in this domain exists (RFC 2606).
_DOMAIN = ".withheld.invalid"
_KEY_WORDS = {"key", "apikey", "token", "secret", "password", "pgpassword"}
# Tracing and models are HALO's to replace, and hold no memory.
_NO_MEMORY = re.compile(
    r"^(OTEL|LANGSMITH|LANGCHAIN|LANGFUSE|HALO|OPENAI|AZURE_OPENAI|ANTHROPIC)_|_PROXY$", re.I
)
_SERVER_URL = re.compile(r"([a-z][\w+.-]*)://[^/]", re.IGNORECASE)


def may_lead_to_a_memory(name: str) -> bool:
    is_a_models_key = any(name in maker.variables for maker in MAKERS.values())
    return not (is_a_models_key or _NO_MEMORY.search(name))


def holds_a_key(name: str) -> bool:
    return not _KEY_WORDS.isdisjoint(words_of(name)[-1:])


def stand_in_for(name: str) -> str | None:
    """DATABASE_URL gets "postgresql://database-url.withheld.invalid". A path gets no stand-in."""
    if url := _SERVER_URL.match(os.environ[name]):
        return f"{url[1]}://{_host_for(name)}"
    if name == "PGHOST":
        return _host_for(name)
    return KEY if holds_a_key(name) else None


def variables_behind(texts: Iterable[str]) -> list[str]:
    """Name the variables whose stand-in address occurs in these texts, such as errors or refused hosts."""
    found = "\n".join(text for text in texts if _DOMAIN in text)
    if not found:
        return []
    return [name for name in os.environ if re.search(rf"(?<![\w-]){re.escape(_host_for(name))}", found)]


def is_a_stand_in(host: str) -> bool:
    return _DOMAIN in host


def _host_for(name: str) -> str:
    return name.lower().replace("_", "-") + _DOMAIN
