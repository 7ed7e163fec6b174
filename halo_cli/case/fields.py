"""The fields that a case reads from its items, and whether the items have them."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from halo_cli.base.records import Item
from halo_cli.case.document import texts_in
from halo_cli.case.mistakes import Mistakes, Where
from halo_cli.case.model import JudgeSettings
from halo_plugin.language.suggest import suggest


class FieldUse(NamedTuple):
    """A field's name, the `file:line` that uses it, and the setting or site that does."""

    name: str
    where: str
    used_by: str


def judged_fields(judge: JudgeSettings | None, where: Where) -> Iterator[FieldUse]:
    if judge:
        for key in ("context", "reference"):
            for keys, name in texts_in(getattr(judge, key)):
                yield FieldUse(name, where("judge", key, *keys), f"judge.{key}")


def withheld_fields(site: str, withhold: Any, where: str) -> Iterator[FieldUse]:
    for keys, text in texts_in(withhold):
        if keys in (("replace",), ("remove",)) and text.startswith("item."):
            yield FieldUse(text.removeprefix("item."), where, f'site "{site}"')


def check_fields(uses: list[FieldUse], items: list[tuple[str, Item]], mistakes: Mistakes) -> None:
    for name, where, used_by in uses:
        lacking = [(place, item) for place, item in items if name != "id" and name not in item.fields]
        if lacking and len(lacking) == len(items):
            known = (field for _, item in items for field in item.fields)
            file = items[0][0].rpartition(":")[0]
            mistakes.add(where, f'{used_by}: {file} has no field "{name}". {suggest(name, known)}')
        elif lacking:
            place, item = lacking[0]
            others = f" (and {len(lacking) - 1} more)" if lacking[1:] else ""
            problem = f'item "{item.id}"{others} has no field "{name}", which {used_by} uses ({where}).'
            mistakes.add(place, f"{problem} {suggest(name, item.fields)}")
