"""Selectors: the text that says which crossings an arm cuts."""

import re
from dataclasses import dataclass
from typing import Literal

from halo_plugin.language.vocabulary import STEPS, channel_named

SITE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_.:/-]*")


@dataclass(frozen=True)
class Selector:
    kind: Literal["channel", "step", "site", "span"]
    name: str
    occurrence: int | None = None

    def __str__(self) -> str:
        if self.kind == "span":
            return f"span:{self.name}"
        return self.name if self.occurrence is None else f"{self.name}#{self.occurrence}"

    def matches(self, *, site: str, channel: str | None, step: str | None, occurrence: int) -> bool:
        """Whether this selects a crossing. A span selects nothing until it is resolved to a site."""
        named = {"channel": channel, "step": step, "site": site, "span": None}[self.kind]
        return named == self.name and self.occurrence in (None, occurrence)


def parse_selectors(text: str) -> tuple[Selector, ...]:
    """Read `M->A + notes#2`, in the order given and without repeats. Raises ValueError."""
    return tuple(dict.fromkeys(_parse(part.strip(), text) for part in text.split("+")))


def arm_name(selectors: tuple[Selector, ...]) -> str:
    return "+".join(map(str, selectors))


def _parse(part: str, text: str) -> Selector:
    if not part:
        raise ValueError(f'"{text}" has an empty selector. Join selectors like this: M->A+M->S.')
    if channel := channel_named(part):
        return Selector("channel", channel)
    if re.fullmatch(r"[SMAsma]-", part):
        raise ValueError(
            f'"{part}" is half a channel: the shell read ">" as a redirect, and may have made a file. '
            "Quote the channel ('M->A'), or type M2A or m-a."
        )
    if part in STEPS:
        return Selector("step", part)
    if part.startswith("span:"):
        if not re.fullmatch(r"[0-9a-fA-F]{1,16}", part[5:]):
            raise ValueError(f'"{part}" names no span: an id is up to 16 hexadecimal digits.')
        return Selector("span", part[5:].lower())
    return _parse_site(part)


def _parse_site(part: str) -> Selector:
    name, numbered, number = (piece.strip() for piece in part.partition("#"))
    if channel_named(name) or name in STEPS:
        raise ValueError(f'"{part}": only a site takes an occurrence, as in notes#2.')
    if not SITE_NAME.fullmatch(name):
        raise ValueError(f'"{part}" is not a channel (such as M->A), a step or the name of a site.')
    if numbered and not re.fullmatch(r"[1-9][0-9]{0,8}", number):
        raise ValueError(f'"{part}": an occurrence is a whole number that counts from 1, as in {name}#2.')
    return Selector("site", name, int(number) if numbered else None)
