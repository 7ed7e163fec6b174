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
