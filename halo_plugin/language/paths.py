"""Value paths such as `args.input.messages[1:]`: find what they name, or put something else there."""

import re
from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from types import EllipsisType
from typing import Any

from halo_plugin.language.suggest import suggest
from halo_plugin.language.values import fields_of, like, with_fields

# A name, an index, a slice, or `...` for `[*]`.
Step = str | int | slice | EllipsisType

_STEP = re.compile(
    r"""\.(?P<name>[^\W\d]\w* | -?[0-9]+\b)
      | \[(?: (?P<index>-?\d+) | (?P<start>-?\d+)?(?P<colon>:)(?P<stop>-?\d+)? | (?P<every>\*)
            | (?P<quote>["'])(?P<key>.*?)(?P=quote) )\]""",
    re.VERBOSE,
)
_WHOLE_NUMBER = re.compile(r"-?[0-9]+")


class Missing(LookupError):
    """This call holds nothing at the path."""


@dataclass(frozen=True)
class ValuePath:
    text: str
    root: str
    steps: tuple[Step, ...]

    def find(self, root: Any) -> list[Any]:
        """What the path names: one value, or one for each element under `[*]`. Raises Missing."""
        found = [root]
        for step in self.steps:
            found = [child for value in found for child in _children(value, _step_for(value, step))]
        return found

    def put(self, root: Any, values: Iterator[Any]) -> Any:
        """A copy of `root` with the next of `values` in each place. The agent's own objects stay whole."""
        return _put(root, self.steps, values)


def parse_path(text: str) -> ValuePath:
    """Read a site's path, which starts at a call's `args` or `return`. Raises ValueError."""
    start = re.match(r"(args|return)\b", text)
    if not start:
        raise ValueError(f'"{text}" must start with args or return, as in args.profile or return.results.')
    steps, position = [], start.end()
    while position < len(text):
        match = _STEP.match(text, position)
        if not match:
            raise ValueError(
                f'"{text}": cannot read "{text[position:]}". Use .name, [0], [1:], [*] or ["a b"].'
            )
        steps.append(_step(match))
        position = match.end()
    if start[1] == "args" and steps and (not isinstance(steps[0], str) or _WHOLE_NUMBER.fullmatch(steps[0])):
        raise ValueError(f'"{text}": name the parameter, as in args.profile.')
    return ValuePath(text, start[1], tuple(steps))


def find_field(data: Any, path: str) -> Any:
    """The value in JSON data at `choices[0].text` or `choices.0.text`. Raises Missing, a LookupError."""
    for key in re.findall(r"[^.\[\]]+", path):
        step = _step_for(data, key)
        if isinstance(data, dict) and key not in data:
            raise Missing(f'no field "{path}". {suggest(key, data)}')
        if not isinstance(data, dict) and not (isinstance(step, int) and -len(data) <= step < len(data)):
            raise Missing(f'no field "{path}".')
        data = data[step]
    return data


def _step_for(value: Any, step: Step) -> Step:
    """Read `.0` as an index where `value` is a list. In a mapping it is the key "0"."""
    if isinstance(step, str) and isinstance(value, list | tuple | deque) and _WHOLE_NUMBER.fullmatch(step):
        return int(step)
    return step


def _step(match: re.Match[str]) -> Step:
    if match["colon"]:
        return slice(*(None if bound is None else int(bound) for bound in match.group("start", "stop")))
    if match["index"]:
        return int(match["index"])
    return ... if match["every"] else match["name"] or match["key"]


def _children(value: Any, step: Step) -> list[Any]:
    kind = type(value).__name__
    if isinstance(value, Mapping) and isinstance(step, str | int):
        # Test first: indexing would add the key to a defaultdict.
        if step not in value:
            raise Missing(f'the {kind} has no key "{step}". {suggest(str(step), map(str, value))}')
        return [value[step]]
    if isinstance(step, str):
        try:
            return [getattr(value, step)]
        except AttributeError:
            raise Missing(f'the {kind} has no "{step}". {suggest(step, fields_of(value))}') from None
    if not isinstance(value, list | tuple | deque):
        raise Missing(f"a {kind} is not a list.")
    if step is ...:
        return list(value)
    if isinstance(step, int) and not -len(value) <= step < len(value):
        raise Missing(f"the {kind} has no element {step}.")
    return [list(value)[step]]


def _put(value: Any, steps: tuple[Step, ...], values: Iterator[Any]) -> Any:
    if not steps:
        return next(values)
    step = _step_for(value, steps[0])
    children = [_put(child, steps[1:], values) for child in _children(value, step)]
    if isinstance(step, str) or isinstance(value, Mapping):
        return with_fields(value, {step: children[0]})
    if step is ...:
        return like(value, children)
    elements = list(value)
    elements[step] = children[0]
    return like(value, elements)
