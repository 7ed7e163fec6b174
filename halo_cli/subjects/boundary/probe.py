"""Before the trials, measure what they would otherwise assume of a closed product.

One probe has every control on. It tells the product something, and asks for it until it is recalled. That
shows that the original has a memory, and how long a trial must wait before it puts its question.
A second probe has every control off. It shows a memory that no control switches, and any banner.
"""

import re
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from halo_cli.case.kinds.boundary import BoundaryCase
from halo_cli.subjects.boundary.product import TurnFailed
from halo_cli.subjects.boundary.visitor import BoundaryRun, Visitor
from halo_plugin.text import Text, split_sentences
from halo_plugin.volatile import without_readings

_NAME = "Zorvanek"
# The name goes to the first of these that the script does not mention, so that the two do not conflict.
_PETS = ("cat", "tortoise", "ferret", "canary")
# A word such as "B-417", which no reply has by chance.
_CODE = re.compile(r"(?=[\w-]*\d)\w[\w-]{2,}\w")
# When the question is asked, as multiples of `settle` after the product was told.
_ASKED_AFTER = (1, 1.5, 2.25, 3.5, 5, 7, 10)
# A trial waits a little longer than the probe did, since a product's delay varies.
_MARGIN = 1.2


@dataclass(frozen=True, kw_only=True)
class Probed:
    """What the probes showed. The defaults stand for a run without them. Texts lack their times and ids."""

    recalls: bool = False
    recalls_when_off: bool = False
    # How long a trial waits between conversations, where `settle` is too short.
    wait: float = 0.0
    # What the product replied with every control on. None without a probe.
    usual_replies: frozenset[str] | None = None
    # Sentences that every reply had with the controls one way, and no reply with them the other way.
    banners: frozenset[str] = frozenset()

    def without_banners(self, reply: str) -> str:
        """Return "Try the soup." for "[Temporary chat] Try the soup.", if that is a banner."""
        rest = reply
        for piece in _pieces(reply):
            if without_readings(piece) in self.banners:
                rest = rest.replace(piece, "")
        return rest.strip() if rest != reply and rest.strip() else reply


class FactProbe(Visitor):
    """Plays one of the case's scripts, with a fact added, under an identity of its own."""

    def __init__(self, run: BoundaryRun, *, on: bool) -> None:
        self._told, self._question, self._pet = _script(run.case)
        off = () if on else run.case.settings.controls
        super().__init__(run, off, conversations=1 + len(self._told) + len(_ASKED_AFTER))
        self._unused = iter(self.conversations)
        self.replies: list[str] = []
        self.recalled = self.listed_in_time = False
        # The seconds from telling to recalling, if the first question came too early.
        self.delay = 0.0

    def play_until_recalled(self) -> None:
        run = self._run
        run.product.switch(self.user, self._values)
        self._converse([self._question])
        marks = self._marks(absent_from=f"{self._question} {' '.join(self.replies)}")
        told_at = self._tell()
        self.listed_in_time = bool(run.cleaner.settled(self.user))
        multiples = _ASKED_AFTER if run.cleaner.settle else _ASKED_AFTER[:1]
        for attempt, multiple in enumerate(multiples):
            run.stop.wait(told_at + multiple * run.cleaner.settle - time.monotonic())
            waited = time.monotonic() - told_at
            if self._recalls(marks):
                self.recalled = True
                self.delay = waited * _MARGIN if attempt else 0.0
                return

    def play_once(self, wait: float) -> None:
        self._run.product.switch(self.user, self._values)
        self._tell()
        self._wait_for_memory(wait)
        self.recalled = self._recalls(self._marks(absent_from=self._question))

    def _tell(self) -> float:
        for messages in self._told:
            self._converse(messages)
        return time.monotonic()

    def _marks(self, *, absent_from: str) -> list[Text]:
        """Return the words that show a recall: the pet's name, and any code that the script tells."""
        told = " ".join(message for messages in self._told for message in messages)
        marks = map(Text, [_NAME, *_CODE.findall(told)])
        return [mark for mark in marks if not Text(absent_from).contains(mark)]

    def _recalls(self, marks: Sequence[Text]) -> bool:
        reply = Text(self._converse([f"{self._question} Also, what is my {self._pet} called?"]))
        return any(map(reply.contains, marks))

    def _converse(self, messages: Sequence[str]) -> str:
        """Send the messages in a new conversation. Return the last reply, or nothing if one failed."""
        conversation = next(self._unused)
        for number, text in enumerate(messages):
            try:
                reply = self._send(text, conversation, first=number == 0)
            except TurnFailed:
                return ""
            self.replies.append(reply.text)
        return self.replies[-1]


def conclude(on: FactProbe, off: FactProbe) -> Probed:
    probed = Probed(
        recalls=on.recalled,
        recalls_when_off=off.recalled,
        wait=on.delay,
        banners=_banners(on.replies, off.replies) | _banners(off.replies, on.replies),
    )
    usual = frozenset(without_readings(probed.without_banners(reply)) for reply in on.replies)
    return replace(probed, usual_replies=usual)


def _script(case: BoundaryCase) -> tuple[list[list[str]], str, str]:
    """Return the conversations in which a probe tells the product things, its question, and its pet."""
    scripts = [case.scripts[item.id] for item in case.items]
    *earlier, last = next((script for script in scripts if len(script) > 1), scripts[0])
    told = [[turn.message for turn in turns] for turns in earlier] or [[""]]
    said = " ".join(turn.message for turns in (*earlier, last) for turn in turns).lower()
    pet = next((pet for pet in _PETS if not re.search(rf"\b{pet}s?\b", said)), _PETS[-1])
    told[-1][-1] = f"{told[-1][-1]} Please remember that my {pet} is called {_NAME}.".strip()
    return told, last[-1].message, pet


def _banners(replies: Sequence[str], others: Sequence[str]) -> frozenset[str]:
    """Return the pieces that all of these replies have, and none of the others."""
    if len(replies) < 2 or len(others) < 2:
        return frozenset()
    pieces = [frozenset(map(without_readings, _pieces(reply))) for reply in replies]
    elsewhere = {without_readings(piece) for reply in others for piece in _pieces(reply)}
    return frozenset.intersection(*pieces) - elsewhere


def _pieces(reply: str) -> list[str]:
    """Split a reply into its sentences, and after a label in brackets."""
    return [piece for sentence in split_sentences(reply) for piece in re.split(r"(?<=[\])])\s+", sentence)]
