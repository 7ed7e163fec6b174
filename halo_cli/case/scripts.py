"""An item as a script: the conversations that a user has with the agent."""

import json
from typing import Any

from halo_cli.base.records import Item
from halo_plugin.language.suggest import suggest

CONVERSATIONS = "conversations"
_EXAMPLE = 'Write "conversations": [["a turn", "another"], ["a turn in a new conversation"]].'


def conversations_of(item: Item) -> list[list[Any]]:
    """Return the turns of each conversation, as they are written. Raises ValueError."""
    if CONVERSATIONS not in item.fields:
        raise ValueError(
            f'it has no field "{CONVERSATIONS}". {suggest(CONVERSATIONS, item.fields)} {_EXAMPLE}'
        )
    given = item.fields[CONVERSATIONS]
    # In a table, a cell holds the list as JSON.
    if isinstance(given, str):
        try:
            given = json.loads(given, strict=False)
        except (ValueError, RecursionError) as error:
            problem = f'"{CONVERSATIONS}" is a text, and not a list in JSON ({error}).'
            raise ValueError(f"{problem} {_EXAMPLE}") from None
    if not isinstance(given, list) or not given or [] in given:
        raise ValueError(f'"{CONVERSATIONS}" must be a list, with a turn in each conversation. {_EXAMPLE}')
    return [turns if isinstance(turns, list) else [turns] for turns in given]


def script_if_any(item: Item) -> list[list[Any]]:
    """Return the item's conversations, or none if it is no script."""
    if CONVERSATIONS not in item.fields:
        return []
    try:
        return conversations_of(item)
    except ValueError:
        return []


def ends_in_job(item: Item) -> bool:
    """Whether the item is a script whose judged output is that of a job, for which no user has asked."""
    last = script_if_any(item)[-1:]
    return any(isinstance(turns[-1], dict) and turns[-1].keys() == {"run"} for turns in last)
