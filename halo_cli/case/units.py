"""Which items are not independent of each other. Such items form one unit, which counts once as evidence."""

import functools
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from halo_cli.base.files import digest
from halo_cli.base.records import Item
from halo_plugin.language.span_names import RECORDING
from halo_plugin.volatile import without_readings

_ID_FIELDS = ("id", "ID", "Id")
# These say where and when a turn was recorded, and not what it was. Its prompts hold the model's replies.
_PLACE_OF_RECORDING = ("session", "trace", "time", "prompts")


@dataclass(frozen=True)
class Units:
    """The units of a run."""

    # For each item's id, the id of the first item of its unit.
    of_item: dict[str, str]
    # What joined items besides being equal: "group", "session" or nothing.
    joined_by: str | None = None

    def __len__(self) -> int:
        return len(set(self.of_item.values()))


def units_of(items: Sequence[Item], group: str | None) -> Units:
    """Join the items that are equal apart from ids and clock readings, and those of one recorded session.

    A `group` says instead which items belong together, so that only exact copies are joined beyond it.
    """
    if group:
        return Units(join_items(items, content_digest, lambda item: _field(item, group)), "group")
    inputs = {item.id: digest(_without_readings(_input_of(item))) for item in items}
    by_input = Units(join_items(items, lambda item: inputs[item.id]))
    if not are_recorded(items):
        return by_input
    by_session = Units(join_items(items, lambda item: inputs[item.id], _session), "session")
    return by_session if len(by_session) < len(by_input) else by_input


def in_seeded_order(items: Sequence[Item], units: Units, seed: int) -> list[list[Item]]:
    """Return the items of each unit. The order is random, so that any first few are a fair sample."""
    members: dict[str, list[Item]] = {}
    for item in items:
        members.setdefault(units.of_item[item.id], []).append(item)
    return sorted(members.values(), key=lambda unit: digest([seed, "unit", unit[0].id]))


def content_of(item: Item) -> dict[str, object]:
    """Return the item's fields without its id."""
    return {name: value for name, value in item.fields.items() if name not in _ID_FIELDS}


def content_digest(item: Item) -> str:
    """Return a digest that is the same for items that are equal apart from their id."""
    return digest(_input_of(item))


def _input_of(item: Item) -> dict[str, object]:
    fields = content_of(item)
    if recording := recording_of(item):
        fields[RECORDING] = {key: value for key, value in recording.items() if key not in _PLACE_OF_RECORDING}
    return fields


def _without_readings(value: object) -> object:
    if isinstance(value, dict):
        return {key: _without_readings(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [_without_readings(part) for part in value]
    return _digest_without_readings(str(value))


# A run asks for its units several times, and a recorded prompt may be long.
@functools.lru_cache(maxsize=4096)
def _digest_without_readings(text: str) -> str:
    return digest(without_readings(text))


def _field(item: Item, name: str) -> str:
    """Return the field as text, so that 7 and "7" name one group."""
    value = item.id if name == "id" else item.fields.get(name)
    return value.strip() if isinstance(value, str) else json.dumps(value, sort_keys=True, default=str)


def recording_of(item: Item) -> dict[str, Any]:
    """Return the item's recording. It is empty if the item was not recorded."""
    recording = item.fields.get(RECORDING)
    return recording if isinstance(recording, dict) else {}


def are_recorded(items: Sequence[Item]) -> bool:
    return all("session" in recording_of(item) for item in items)


def _session(item: Item) -> str:
    recording = item.fields[RECORDING]
    return str(recording.get("trace") if recording["session"] is None else recording["session"])


def join_items(items: Sequence[Item], *keys: Callable[[Item], str]) -> dict[str, str]:
    """Join the items that agree in any key, also by way of other items."""
    # Each item's place points to an earlier item of its group, or to itself.
    earlier = list(range(len(items)))

    def first_of(place: int) -> int:
        while earlier[place] != place:
            earlier[place] = earlier[earlier[place]]
            place = earlier[place]
        return place

    for key in keys:
        seen: dict[str, int] = {}
        for place, item in enumerate(items):
            first, second = sorted((first_of(seen.setdefault(key(item), place)), first_of(place)))
            earlier[second] = first
    return {item.id: items[first_of(place)].id for place, item in enumerate(items)}
