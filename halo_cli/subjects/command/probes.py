"""Play single scripts to a program outside any run, and read what each trial shows."""

import contextlib
import dataclasses
import functools
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from halo_cli.backbone.client import Call
from halo_cli.base.errors import Stopped
from halo_cli.base.records import Arm, Item, Outcome, TrialRequest, TrialResult
from halo_cli.base.wording import Json
from halo_cli.case.load import load_case
from halo_cli.case.model import CHECKS, Overrides
from halo_cli.case.scripts import CONVERSATIONS
from halo_cli.proofs.nothing_else import reads_as_an_instruction
from halo_cli.proofs.reply import written_texts
from halo_cli.subjects.base.subject import RunContext
from halo_cli.subjects.command.draft import UNFINISHED, Draft
from halo_cli.subjects.command.subject import CommandSubject
from halo_cli.subjects.prompts.chat import Chat
from halo_cli.subjects.prompts.expanding import with_file_parts
from halo_plugin.language import vocabulary as v
from halo_plugin.messages.apis import openai_chat
from halo_plugin.text import Text, sentences_in
from halo_plugin.volatile import without_readings

Sites = dict[str, dict[str, Any]]
_SECONDS_WITH_PLACEHOLDERS = 120
# A worker's folder and token.
_OF_A_WORKER = re.compile(r"halo-\w+")


@dataclass(frozen=True, eq=False)
class Probe:
    """One trial. Its turns, which include jobs, are numbered through all conversations."""

    item: Item
    result: TrialResult
    calls: list[Call]

    @property
    def outcome(self) -> Outcome:
        return self.result.outcome

    @property
    def has_failed(self) -> bool:
        return self.outcome.status != "ok"

    @functools.cached_property
    def turns(self) -> list[Json]:
        """The span of each turn that began."""
        spans = [span for span in self.result.spans if span["name"].partition(" ")[0] in ("turn", "job")]
        return sorted(
            (span for span in spans if v.SITE not in span["attributes"]), key=lambda s: s["start_ns"]
        )

    def calls_in(self, turn: int) -> list[Call]:
        """The chat calls from the start of a turn to the start of the next."""
        position = turn % len(self.turns)
        start, *later = [span["start_ns"] for span in self.turns[position:]]
        chats = [call for call in self.calls if call.operation == "chat" and call.start_ns >= start]
        return [call for call in chats if not later or call.start_ns < later[0]]

    def prompts_in(self, turn: int) -> Text:
        return prompts_of(self.calls_in(turn))

    def passed(self, site: str) -> list[str]:
        """The values that a site handed on uncut."""
        return [crossing[v.VALUE] for crossing in self._crossings(site) if v.CUT not in crossing]

    def value_at(self, site: str) -> Text | None:
        """All that arrived at a site, cut or not. None if it was never crossed."""
        values = [crossing[v.VALUE] for crossing in self._crossings(site)]
        return Text("\n".join(values)) if values else None

    @functools.cached_property
    def recalled(self) -> Text:
        """What reached the model of an earlier conversation."""
        return Text("\n".join(dict.fromkeys(self.passed("recalled"))))

    @property
    def remembers(self) -> bool:
        return self.recalled.has_words or bool(self.outcome.recalled)

    def _crossings(self, site: str) -> list[Json]:
        crossings = [span["attributes"] for span in self.result.spans]
        return [{v.VALUE: "", **crossing} for crossing in crossings if crossing.get(v.SITE) == site]


# Plays an item with these sites cut.
PlayCut = Callable[[Item, Sequence[str]], Probe]


def prompts_of(calls: Sequence[Call]) -> Text:
    texts = [passage.text.raw for call in calls for passage in Chat(call.request).passages]
    return Text("\n".join(dict.fromkeys(texts)))


def written_in(call: Call) -> list[str]:
    """What the model wrote in a call: its text, and the values in its JSON and tool calls."""
    return list(written_texts(openai_chat.read_reply([call.response]).messages)) if call.response else []


def first_conversation(item: Item) -> Item:
    return Item(item.id, item.fields | {CONVERSATIONS: item.fields[CONVERSATIONS][:1]})


def lost_instructions(cut: Probe, uncut: Probe, turn: int, memory: Text) -> list[Text]:
    """List the fixed sentences that a cut took from a turn's prompts.

    A sentence is fixed if the script's first turn, which has no past, sent it too. `memory` is what the
    program's memory held by then, which is no instruction.
    """

    def steady_lines(prompts: Text) -> dict[str, str]:
        return {without_readings(_OF_A_WORKER.sub("", line)): line for line in prompts.raw.splitlines()}

    left = cut.prompts_in(turn)
    first, usual, kept = map(steady_lines, (uncut.prompts_in(0), uncut.prompts_in(turn), left))
    gone = [line for key, line in usual.items() if key in first and key not in kept]
    said = Text(str(uncut.item.fields[CONVERSATIONS]))
    replies = Text(str([call.response for call in uncut.calls_in(0)]))
    instructions = filter(reads_as_an_instruction, sentences_in(gone))
    others = (left, memory, said, replies)
    return [sentence for sentence in instructions if not any(text.contains(sentence) for text in others)]


class _Explorer(CommandSubject):
    tolerates_changes = True


@dataclass
class Player:
    draft: Draft
    context: RunContext
    # Whether placeholders answer the model calls.
    placeholders: bool
    # The flag is passed on, since it allows the key to go to its URL, and a case file cannot.
    backbone_url: str | None = None

    @contextlib.contextmanager
    def playing(
        self, sites: Sites, *, compares_with_no_past: bool = False, timeout: float | None = None
    ) -> Iterator[PlayCut]:
        """Save the draft, and start its program with these sites."""
        self.draft.save(UNFINISHED)
        case = load_case(self.draft.folder, Overrides(sandbox="required", backbone_url=self.backbone_url))
        settings = case.settings
        if self.placeholders and "timeout" not in self.draft.settings:
            settings = settings.changed(timeout=_SECONDS_WITH_PLACEHOLDERS)
        settings = settings.changed(sites=sites, timeout=timeout)
        # A `reads:` site must also cut the links to its file.
        case = with_file_parts(dataclasses.replace(case, settings=settings))
        explorer = _Explorer(case, self.context)
        explorer.compares_with_no_past = compares_with_no_past
        with explorer.trying(placeholders=self.placeholders) as attempt:

            def play(item: Item, cuts: Sequence[str]) -> Probe:
                # A placeholder would pass no check.
                item = Item(item.id, {name: value for name, value in item.fields.items() if name != CHECKS})
                arm = Arm(name="+".join(cuts) or v.ORIGINAL, cuts=tuple(cuts))
                request = TrialRequest(arm=arm, item=item, sample=1)
                probe = Probe(item, *attempt(request))
                # Neither a busy machine nor a provider's outage says anything about a cut.
                if cuts and probe.outcome.status in ("timed_out", "model_failed"):
                    probe = Probe(item, *attempt(request))
                    if probe.outcome.status == "model_failed":
                        raise Stopped(f"{probe.outcome.error}\nRun the same `halo case init` again.")
                return probe

            yield play
