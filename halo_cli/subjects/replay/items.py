"""A recorded turn as an item of a case, and the settings that such a case starts from."""

import json
import os
from collections import Counter
from collections.abc import Sequence
from typing import Any
from urllib.parse import urlsplit

from halo_cli.backbone.endpoint import OPENAI_URL
from halo_cli.base.records import Item
from halo_cli.case.recorded import RECORDING_FORMAT
from halo_cli.subjects.replay.turns import Json, Turn
from halo_plugin.language import span_names as names
from halo_plugin.language.replay_names import RECORDING
from halo_plugin.tracking.texts import texts_of

RUBRIC = "Prefer the reply that serves this user better, given their message and what is known."
CONTEXT = ["message", "known"]
_LONGEST_KNOWN = 2000


def item_of(turn: Turn) -> Item:
    """Make an item of the turn. Its `known` field lets the judge tell a real memory from an invented one."""
    root, attributes = turn.root, turn.root["attributes"]
    read = [each.text for each in turn.crossings if not (each.is_write or each.is_empty)]
    fields = {
        "id": root["span_id"],
        "message": _message(json.loads(attributes[names.REQUEST], object_hook=_untagged)),
        "known": "\n".join(dict.fromkeys(_excerpt(text) for text in read)),
        RECORDING: {
            "format": RECORDING_FORMAT,
            "session": root["session_id"],
            "trace": root["trace_id"],
            "time": root["start_us"] // 10**6,
            "name": attributes.get(names.GRAPH, ""),
            "parts": attributes.get(names.NODES, []),
            "method": attributes.get("code.function.name", "invoke"),
            "libraries": _libraries(turn),
            "request": attributes[names.REQUEST],
            "history": attributes.get(names.HISTORY),
            "answers": list(turn.calls()),
        },
    }
    return Item(root["span_id"], fields)


def recorded_model(turns: Sequence[Turn]) -> str | None:
    """Return the model that the agent used most, unless that would send to OpenAI what went elsewhere."""
    asked = Counter(
        call.model
        for turn in turns
        for call in turn.models()
        if call.model and (call.host == urlsplit(OPENAI_URL).hostname or os.environ.get("OPENAI_BASE_URL"))
    )
    return asked.most_common(1)[0][0] if asked else None


def _libraries(turn: Turn) -> list[str]:
    providers = {"openai", "anthropic"}.intersection(call.provider for call in turn.models())
    libraries = ["langchain_core.runnables.base"]
    if turn.root["attributes"][names.TURN] == "langgraph":
        libraries += ["langgraph.graph", "langgraph.prebuilt"]
    return libraries + [f"langchain_{name}" for name in sorted(providers)]


def _untagged(data: Json) -> Any:
    return data.get("value") if "$halo" in data else data


def _message(request: Any) -> str:
    given = request["input"] if request else None
    last = given.get("messages", given) if isinstance(given, dict) else given
    if isinstance(last, list) and last:
        last = last[-1]
    if isinstance(last, list) and len(last) == 2:  # A role and a text.
        last = last[1]
    return "\n".join(texts_of(last.get("content", last) if isinstance(last, dict) else last))


def _excerpt(text: str) -> str:
    return text if len(text) <= _LONGEST_KNOWN else f"{text[:_LONGEST_KNOWN]} ..."
