"""Keep API keys out of a case, whose settings are copied into every run folder."""

import re
from urllib.parse import parse_qsl, urlsplit

from halo_cli.case.document import Document, Keys, texts_in
from halo_plugin.language.secrets import KNOWN_KEY, is_secret_name, words_of

_PROVIDER_KEY = re.compile(rf"(?<![/.])(?:{KNOWN_KEY})", re.ASCII)
_RANDOM_TEXT = re.compile(r"(?:Bearer )?(?=.*[0-9])(?=.*[A-Za-z])[\w+=-][\w+/=.-]{19,}", re.ASCII)
_PLACEHOLDER = re.compile(r"dummy|placeholder|unused", re.IGNORECASE)

KEY_IN_URL = (
    "the URL holds a password or key. Put it in an environment variable, and name that in api_key_env."
)
_NO_KEY_NEEDED = (
    "A trial needs none: HALO makes its model calls, with the variable that api_key_env names. "
    'If the agent only checks that a key is set, write "dummy".'
)


def redacted(text: str) -> str:
    return _PROVIDER_KEY.sub("...", text)


def url_holds_secret(url: str) -> bool:
    try:
        parts = urlsplit(url)
    except ValueError:
        return False
    # In ssh://git@host the user is no secret, but over HTTP a token often takes its place.
    signs_in = parts.password or (parts.username and parts.scheme.startswith("http"))
    has_provider_key = _PROVIDER_KEY.search(url.replace("/", " "))
    return bool(signs_in or has_provider_key) or _query_holds_secret(url)


def check_credentials(document: Document, advice: str = _NO_KEY_NEEDED) -> None:
    """Report each value that looks like a key. No message quotes it, since messages end up in logs."""
    for keys, text in texts_in(document.data):
        if problem := _problem(keys, text, advice):
            document.add_mistake(keys, f"{'.'.join(map(str, keys))}: {problem}")


def _names_a_key(name: str) -> bool:
    """Whether a setting or URL parameter is named like a secret. Here `key` and `signature` count too."""
    return is_secret_name(name) or words_of(name)[-1:] in (["key"], ["signature"], ["sig"])


def _query_holds_secret(url: str) -> bool:
    pairs = parse_qsl(url.partition("?")[2])
    return any(_names_a_key(name) and not _PLACEHOLDER.search(value) for name, value in pairs)


def _problem(keys: Keys, text: str, advice: str) -> str | None:
    if keys[1:] == ("api_key_env",):
        if re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", text) and (text.isupper() or not _is_key(keys, text)):
            return None
        return "this takes the name of an environment variable, such as OPENAI_API_KEY: not a key, and no $."
    if keys[1:] == ("url",) and keys[0] not in ("env", "http"):
        if url_holds_secret(text):
            return "the URL holds a password or key. Remove it." if keys[0] == "source" else KEY_IN_URL
        return None
    if _is_key(keys, text) or (re.match(r"https?://", text) and _query_holds_secret(text)):
        return f"this looks like a real key, and would be copied into the run folder. {advice}"
    return None


def _is_key(keys: Keys, text: str) -> bool:
    # In a site, `key` is the name of the agent's own parameter.
    has_key_name = keys[0] != "sites" and (_names_a_key(str(keys[-1])) or keys[-1] == "api_key_env")
    found = _PROVIDER_KEY.search(text) or (_RANDOM_TEXT.fullmatch(text) if has_key_name else None)
    return bool(found and not _PLACEHOLDER.search(found[0]))
