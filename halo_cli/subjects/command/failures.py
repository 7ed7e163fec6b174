"""Say why a program that never called a model has failed.

The sandbox advises `allow:` for any server that it refuses. For a model's server that would lead around the
gateway, where nothing is cut or recorded.
"""

import re
from dataclasses import replace

from halo_cli.base.records import Outcome
from halo_cli.base.wording import listed

NO_CALL = "The command never called a model through HALO"
HOW_TO_REACH_THE_GATEWAY = """\
HALO sets OPENAI_BASE_URL, ANTHROPIC_BASE_URL and the like. If the program takes its model's address from \
elsewhere, write {gateway}/v1 for that address and {key} for the key: in the command, under `env:`, or in a \
copy of its settings in the case's folder, as in files: {~/.agent/config.json: config.json}"""
_ADVICE_TO_ALLOW = re.compile(r"\s*If that server holds nothing of real use.*")
_REFUSED_ON_LOOPBACK = re.compile(r"No server of the trial's own answered at (\S+)\.")
_NETWORK_ERROR = re.compile(
    r"connect|network|resol[uv]|ENOTFOUND|EAI_AGAIN|fetch failed|urlopen", re.IGNORECASE
)
_SHOWN_LINES = 8


def servers_tried(outcome: Outcome) -> list[str]:
    """List the servers that the sandbox refused, as "host" or "host:port"."""
    servers = [name for name in outcome.refused if "/" not in name]
    return sorted({*servers, *_REFUSED_ON_LOOPBACK.findall(outcome.error or "")})


def without_calls(outcome: Outcome) -> Outcome:
    """Return the outcome of an uncut trial in which no model call reached HALO."""
    servers = servers_tried(outcome)
    if outcome.status not in ("ok", "crashed") and not servers:
        return outcome
    error = _ADVICE_TO_ALLOW.sub("", outcome.error or "")
    warnings = [_ADVICE_TO_ALLOW.sub("", warning) for warning in outcome.warnings]
    own_words = error.partition("\nThe sandbox ")[0]
    if outcome.status == "crashed" and not (servers and _NETWORK_ERROR.search(own_words)):
        first, _, rest = error.partition("\n")
        error = f"{first} No model call had reached HALO.\n{rest}".strip()
        return replace(outcome, error=error, warnings=warnings)
    cause = f"{NO_CALL}. It tried to reach {listed(servers)}." if servers else f"{NO_CALL}."
    error = "\n".join([cause, HOW_TO_REACH_THE_GATEWAY, error or _last_printed(outcome)])
    status = "crashed" if outcome.status == "ok" else outcome.status
    return replace(outcome, status=status, error=error, output=None, fields={}, warnings=warnings)


def _last_printed(outcome: Outcome) -> str:
    stream, text = (
        ("error", outcome.printed.strip()) if outcome.printed.strip() else ("output", outcome.output)
    )
    return "\n".join([f"The end of its standard {stream}:", *(text or "").splitlines()[-_SHOWN_LINES:]])
