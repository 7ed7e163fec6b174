"""A site's `when:`, which narrows it to some of the calls that pass."""

import re
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from types import FrameType
from typing import Any, Literal

from halo_plugin.language.paths import Missing, ValuePath, parse_path
from halo_plugin.language.suggest import suggest
from halo_plugin.language.values import plain, text_of

_NAMED = ("caller", "node", "namespace")
_TESTS = ("contains", "matches", "not")

Test = Callable[[list[Any]], bool]


@dataclass(frozen=True)
class Condition:
    subject: str
    path: ValuePath | None
    test: Test

    def holds(self, arguments: Mapping[str, Any]) -> bool:
        return self.test(self._candidates(arguments))

    def _candidates(self, arguments: Mapping[str, Any]) -> list[Any]:
        if self.path:
            try:
                return self.path.find(arguments)
            except Missing:
                return []
        if self.subject == "caller":
            return list(_callers())
        if self.subject == "node":
            return [node] if (node := current_node()) else []
        spaces = (arguments.get(name) for name in ("namespace", "namespace_prefix"))
        return [space if isinstance(space, str) else "/".join(map(str, space)) for space in spaces if space]


def parse_condition(subject: str, wanted: Any) -> Condition:
    """Read one entry of a site's `when:`. Raises ValueError."""
    if subject in _NAMED:
        return Condition(subject, None, parse_test(wanted, bare="glob"))
    if not subject.startswith("args"):
        raise ValueError(f'`when` cannot test "{subject}". {suggest(subject, (*_NAMED, "args.NAME"))}')
    return Condition(subject, parse_path(subject), parse_test(wanted, bare="equals"))


def parse_test(wanted: Any, *, bare: Literal["equals", "glob", "contains"]) -> Test:
    """Read a test. `bare` is the test that a value alone stands for. Raises ValueError."""
    if isinstance(wanted, list):
        tests = [parse_test(option, bare=bare) for option in wanted]
        return lambda found: any(test(found) for test in tests)
    if not isinstance(wanted, Mapping):
        if bare == "contains":
            return parse_test({"contains": wanted}, bare=bare)
        if bare == "glob":
            return lambda found: any(fnmatchcase(name, str(wanted)) for name in found)
        return lambda found: any(plain(value) == wanted for value in found)
    if len(wanted) != 1 or next(iter(wanted)) not in _TESTS:
        named = ", ".join(map(str, wanted))
        raise ValueError(f'"{named}" is not one test. {suggest(named, _TESTS)}')
    [(name, operand)] = wanted.items()
    if name == "not":
        inner = parse_test(operand, bare=bare)
        return lambda found: not inner(found)
    pattern = parse_pattern(str(operand) if name == "matches" else re.escape(str(operand)))
    return lambda found: any(pattern.search(text_of(value)) for value in found)


def parse_pattern(text: str) -> re.Pattern[str]:
    """Compile a user's regular expression. Raises ValueError."""
    try:
        return re.compile(text)
    except re.error as error:
        raise ValueError(f'"{text}" is not a regular expression: {error}.') from None


def current_node() -> str | None:
    """The LangGraph node that is running, if any."""
    module = sys.modules.get("langchain_core.runnables.config")
    config = module.var_child_runnable_config.get() if module else None
    node: str | None = (config or {}).get("metadata", {}).get("langgraph_node")
    return node


def _callers() -> Iterator[str]:
    frame: FrameType | None = sys._getframe()
    while frame:
        module, code = frame.f_globals.get("__name__", ""), frame.f_code
        if not module.startswith("halo_plugin"):
            for name in (code.co_name, getattr(code, "co_qualname", code.co_name)):
                yield from (name, f"{module}:{name}")
        frame = frame.f_back
