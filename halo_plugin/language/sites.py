"""The site language: from a mapping in YAML to a Site."""

import contextlib
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from halo_plugin.language.conditions import Condition, Test, parse_condition, parse_test
from halo_plugin.language.edge import PromptPart, is_at_edge, parse_operand, parse_prompt
from halo_plugin.language.paths import ValuePath, parse_path
from halo_plugin.language.selectors import SITE_NAME
from halo_plugin.language.suggest import suggest
from halo_plugin.language.vocabulary import CHANNELS, CONTROL, DECLARED, ORIGINAL, STEPS, channel_named
from halo_plugin.language.withholding import Withhold, parse_withhold

BUILT_IN_PREFIXES = (
    *("langchain.", "langgraph.", "mem0.", "openai.", "chroma.", "deepagents."),
    *("openai_agents.", "pydantic_ai.", "adk.", "crewai."),
)

_KEYS_AT_EDGE = {"prompt": ("when", "withhold"), "writes": (), "reads": ("section", "links")}
_KEYS = ("channel", "step", "at", "value", "when", "withhold", *_KEYS_AT_EDGE, "section", "links")
_IN_A_PROMPT = ("empty", "previous", "first", "other", "replace")
_DOTTED = r"[^\W\d]\w*(\.[^\W\d]\w*)*"


class SiteError(ValueError):
    """A mistake in a site. `keys` lead to it inside the site's mapping."""

    def __init__(self, keys: tuple[str, ...], message: str) -> None:
        super().__init__(message)
        self.keys = keys


@dataclass(frozen=True)
class Site:
    name: str
    withhold: Withhold
    channel: str | None = None
    step: str | None = None
    at: str = ""
    values: tuple[ValuePath, ...] = ()
    when: tuple[Condition, ...] = ()
    labelled_by: str = DECLARED
    # A site at the edge has one of these in place of `at`. `in_request` is the `when` of a `prompt`.
    prompt: PromptPart | None = None
    writes: str = ""
    in_request: Test | None = None
    reads: str = ""
    # With `reads`: only this section of the file, and the other paths that lead to the same file.
    section: str | None = None
    links: tuple[str, ...] = ()

    @property
    def takes_result(self) -> bool:
        return self.values[0].root == "return"


def parse_site(name: str, spec: Any) -> Site:
    """Read a site. Raises SiteError. It is checked against the agent's code when it is attached."""
    if not isinstance(spec, Mapping):
        raise SiteError((), "a site is a mapping with `channel` or `step`, `at` and `value`.")
    for key in spec:
        if key not in _KEYS:
            raise SiteError((key,), f'a site has no key "{key}". {suggest(str(key), _KEYS)}')
    if is_at_edge(spec):
        return _edge_site(name, spec)
    for key in spec.keys() & {"section", "links"}:
        raise SiteError((key,), f"`{key}` belongs to a site with `reads`. Name the file there.")
    at = spec.get("at")
    if at is None and name.startswith(BUILT_IN_PREFIXES):
        # A built-in site keeps its place and its value, and takes the label that the user gives it.
        for key in ("value", "when"):
            if key in spec:
                raise SiteError((key,), f"a built-in site takes no `{key}`. Remove it, or add `at`.")
    elif not isinstance(at, str) or not re.fullmatch(f"{_DOTTED}:{_DOTTED}", at):
        given = f', not "{at}"' if at else ""
        raise SiteError(("at",), f"`at` must be module:function or module:Class.method{given}.")
    return build_site(name, spec)


def build_site(name: str, spec: Mapping[str, Any]) -> Site:
    """A site from any of the keys. The in-code API comes here with no `at`."""
    _check_name(name)
    channel, step = _labels(spec)
    with _at("withhold"):
        withhold = parse_withhold(spec.get("withhold"), step)
    with _at("value"):
        values = _values(spec.get("value"), withhold)
    when = spec.get("when") or {}
    if not isinstance(when, Mapping):
        raise SiteError(("when",), "`when` is a mapping, such as {args.kind: reply}.")
    conditions = []
    for subject, wanted in when.items():
        with _at("when", subject):
            conditions.append(parse_condition(str(subject), wanted))
    at = spec.get("at", "")
    return Site(name, withhold, channel, step, at, values, tuple(conditions))


def _edge_site(name: str, spec: Mapping[str, Any]) -> Site:
    _check_name(name)
    place = next(key for key in _KEYS_AT_EDGE if key in spec)
    # A part of a prompt, such as a section of instructions, need not belong to any channel or step.
    is_labelled = place == "writes" or "channel" in spec or "step" in spec
    site = Site(name, Withhold("skip"), *(_labels(spec) if is_labelled else (None, None)))
    allowed = ("channel", "step", place, *_KEYS_AT_EDGE[place])
    for key in spec:
        if key not in allowed:
            raise SiteError((key,), f"a site with `{place}` takes no `{key}`. Remove one of them.")
    if place != "prompt" and not (isinstance(spec[place], str) and spec[place].strip()):
        raise SiteError((place,), f"`{place}` takes the path of a file or folder.")
    if place == "writes":
        return replace(site, writes=spec["writes"])
    if place == "reads":
        with _at("section"):
            section = parse_operand("section", spec["section"]) if "section" in spec else None
        links = spec.get("links", [])
        if not (isinstance(links, list) and all(isinstance(link, str) for link in links)):
            raise SiteError(("links",), "`links` is a list of paths.")
        return replace(
            site, withhold=Withhold("empty"), reads=spec["reads"], section=section, links=tuple(links)
        )
    with _at("prompt"):
        part = parse_prompt(spec["prompt"])
    with _at("when"):
        in_request = parse_test(spec["when"], bare="contains") if spec.get("when") else None
    with _at("withhold"):
        withhold = parse_withhold(spec.get("withhold"), None if part.kind == "offer" else site.step)
        if part.kind == "offer" and withhold.how != "empty":
            raise ValueError("a tool is offered or it is not, so this site takes no `withhold`. Remove it.")
        if withhold.how not in _IN_A_PROMPT:
            raise ValueError(
                f"a `prompt` site cannot {withhold.how}. Its `withhold` is one of {', '.join(_IN_A_PROMPT)}. "
                "To keep a revision from writing its result, use `writes:`."
            )
    return replace(site, prompt=part, in_request=in_request, withhold=withhold)


@contextlib.contextmanager
def _at(*keys: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise SiteError(keys, str(error)) from None


def _check_name(name: str) -> None:
    if channel_named(name) or name in (*STEPS, ORIGINAL, CONTROL) or name.startswith("span:"):
        raise SiteError((), "a site may not be named like a channel, a step, a span, original or control.")
    if not SITE_NAME.fullmatch(name):
        raise SiteError((), "a site's name starts with a letter, and has only letters, digits and _ . : / -")


def _labels(spec: Mapping[str, Any]) -> tuple[str | None, str | None]:
    channel, step = spec.get("channel"), spec.get("step")
    if channel is None and step is None:
        raise SiteError((), "give it a `channel` (such as M->A) or a `step` (such as outcome).")
    if channel is not None and not channel_named(str(channel)):
        raise SiteError(
            ("channel",), f'the loop has no channel "{channel}". {suggest(str(channel), CHANNELS)}'
        )
    if step is not None and step not in STEPS:
        raise SiteError(("step",), f'the loop has no step "{step}". {suggest(str(step), STEPS)}')
    return channel and channel_named(channel), step


def _values(spec: Any, withhold: Withhold) -> tuple[ValuePath, ...]:
    skips = withhold.how == "skip"
    spec = spec or ("args" if skips else "return")
    texts = spec if isinstance(spec, list) else [spec]
    paths = tuple(parse_path(str(text)) for text in texts)
    if len({path.root for path in paths}) > 1:
        raise ValueError("one site takes arguments or the result, not both. Declare two sites.")
    if skips and paths[0].root == "return":
        raise ValueError("a skipped call returns nothing. Name an argument, or choose another `withhold`.")
    if not skips and any(path.text == "args" for path in paths):
        raise ValueError("name the parameter, as in args.profile.")
    return paths
