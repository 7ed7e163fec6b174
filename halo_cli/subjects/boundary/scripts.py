"""An item's conversations, as a script of turns."""

import json
from collections.abc import Collection
from typing import Any

from halo_cli.base.records import Item
from halo_cli.case.validation import described
from halo_cli.subjects.boundary.model import Script, Turn
from halo_plugin.language.suggest import suggest

FIELD = "conversations"
_FORM = 'Write "conversations": [["a turn", "another"], ["a turn in a new conversation"]].'


def read_script(item: Item, controls: Collection[str]) -> Script:
    """Raises ValueError."""
    if FIELD not in item.fields:
        raise ValueError(f'it has no field "{FIELD}". {suggest(FIELD, item.fields)} {_FORM}')
    given = item.fields[FIELD]
    # In a table, a cell holds the list as JSON.
    if isinstance(given, str):
        try:
            given = json.loads(given, strict=False)
        except (ValueError, RecursionError) as error:
            raise ValueError(f'"{FIELD}" is a text, and not a list in JSON ({error}). {_FORM}') from None
    if not isinstance(given, list) or not given or [] in given:
        raise ValueError(f'"{FIELD}" must be a list, with a turn in each conversation. {_FORM}')
    script = tuple(
        tuple(_turn(turn, controls) for turn in (turns if isinstance(turns, list) else [turns]))
        for turns in given
    )
    if script[-1][-1].control:
        raise ValueError("its last turn has a `control`, but the reply to it is what every arm is judged on.")
    return script


def _turn(given: Any, controls: Collection[str]) -> Turn:
    message, control = given, None
    if isinstance(given, dict) and given.keys() == {"message", "control"}:
        message, control = given["message"], str(given["control"])
        if control not in controls:
            raise ValueError(f'the case has no control "{control}". {suggest(control, controls)}')
    if not isinstance(message, str) or not message.strip():
        raise ValueError(
            f'a turn is a text, or a mapping with "message" and "control", but one is {described(message)}.'
        )
    # Half a surrogate pair, which JSON can spell, cannot be sent.
    return Turn(message.encode(errors="replace").decode(), control)
