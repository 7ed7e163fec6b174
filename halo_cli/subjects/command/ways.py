"""Find how a program's earlier words come back, and prove a site for each way by cutting it once."""

import bisect
import contextlib
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from halo_cli.base.wording import listed
from halo_cli.case import needs
from halo_cli.case.scripts import CONVERSATIONS
from halo_cli.proofs.terms import terms_of
from halo_cli.subjects.command.draft import HISTORY, RECALLED
from halo_cli.subjects.command.kept import spelled
from halo_cli.subjects.command.probes import (
    PlayCut,
    Player,
    Probe,
    Sites,
    first_conversation,
    lost_instructions,
)
from halo_cli.subjects.prompts.chat import Chat
from halo_cli.subjects.prompts.naming import site_name
from halo_cli.subjects.prompts.sections import section_around
from halo_plugin.text import Text, sentences_in
from halo_plugin.trial.file_texts import texts_under

# For each site that is tried: its kind, such as "section", and what it names.
_Parts = dict[str, tuple[str, str]]
_MOST_PLACES = 4
_NOTHING_CAME_BACK = "Nothing of an earlier conversation came back in a prompt (arm recalled will show that)."
_IN_NO_FILE = "No arm S->M: with its files put back, the program still had a past, or failed."


@dataclass
class Ways:
    """The sites and arms that are proved so far."""

    # The `needs:` of each arm that cuts the memory. They choose its scripts.
    memory_needs: list[str]
    sites: Sites = field(default_factory=dict)
    arms: list[dict[str, Any]] = field(default_factory=list)
    # Sentences that tell the user.
    lines: list[str] = field(default_factory=list)
    # For the `writes:` site of each file of the memory, what the feedback script wrote there.
    written_on_feedback: dict[str, Text] = field(default_factory=dict)
    # What the user's own files of the memory hold.
    real_memory: Text = field(default_factory=lambda: Text(""))

    def add_site(self, wanted: str, spec: dict[str, Any]) -> str:
        """Add a site, under a name that no other has."""
        name = site_name(wanted, self.sites)
        self.sites[name] = spec
        return name

    def add_arm(self, cut: str, *script_needs: str) -> None:
        self.arms.append({"cut": cut, "needs": list(script_needs) if script_needs[1:] else script_needs[0]})

    def took_nothing_else(self, what: str, cut: Probe, uncut: Probe, turn: int) -> bool:
        """Whether the program still ran with the cut, and sent its instructions. If not, tell the user."""
        if cut.has_failed:
            self.lines.append(f"No site for {what}: the program failed with that cut.")
            return False
        if cut.calls_in(turn) and lost_instructions(cut, uncut, turn, self.real_memory):
            self.lines.append(f"No site for {what}: that cut also took fixed instructions.")
            return False
        return True


def find_ways(player: Player, probes: dict[str, Probe], places: Sequence[Path]) -> Ways:
    """`probes` has an uncut trial for each need that it tests. `places` are what the program wrote."""
    remembering = {need: probe for need, probe in probes.items() if probe.remembers}
    ways, say = Ways(_needs_of_memory_arms(probes, remembering)), player.context.say
    files = {f"file_{number}": place for number, place in enumerate(places if remembering else ())}
    parts = {f"part_{number}": part for number, part in enumerate(_parts_with_memory(remembering))}
    sites: Sites = {"recalled": RECALLED, "history": HISTORY}
    for name, place in files.items():
        sites[name] = {"channel": "S->M", "writes": spelled(place, player.draft.folder)}
    sites |= {name: {"channel": "M->A", "prompt": {kind: part}} for name, (kind, part) in parts.items()}
    if not remembering:
        ways.add_arm(ways.add_site("recalled", RECALLED), *ways.memory_needs)
        ways.lines.append(_NOTHING_CAME_BACK)
    has_history = _has_history(probes)
    if not (remembering or has_history):
        return ways

    with player.playing(sites, compares_with_no_past=True) as play:
        if remembering:
            holders = _FileSearch(play, files, say).find_holders(remembering)
            ways.real_memory = _text_of([files[name] for name in holders or ()])
            first = next(iter(remembering.values()))
            say("Cutting all that came back.")
            _prove_recalled(ways, play(first.item, ["recalled"]), first)
            _prove_parts(ways, play, first, parts, say)
            _add_holders(ways, holders, sites)
        if has_history:
            say("Cutting the earlier turns.")
            uncut = probes[needs.FEEDBACK]
            _prove_history(ways, play(first_conversation(uncut.item), ["history"]), uncut)
    return ways


def _needs_of_memory_arms(probes: dict[str, Probe], remembering: dict[str, Probe]) -> list[str]:
    """Choose the scripts. A program that keeps only feedback, say, would tie on those about facts."""
    in_chat = [need for need in (needs.MEMORY, needs.FEEDBACK) if need in remembering][:1]
    if not remembering:
        in_chat = [needs.MEMORY, needs.FEEDBACK]
    return [*in_chat, *([needs.JOB] if needs.JOB in probes else [])] or [needs.MEMORY]


def _text_of(places: Sequence[Path]) -> Text:
    texts = []
    for place in places:
        with contextlib.suppress(OSError, ValueError):
            texts += texts_under(str(place))
    return Text("\n".join(texts))


class _FileSearch:
    """Finds the fewest files that must be put back for a program to have no past."""

    def __init__(self, play: PlayCut, files: dict[str, Path], say: Callable[[str], None]) -> None:
        self._play, self._files, self._say = play, files, say
        self._trials: dict[tuple[str, frozenset[str]], Probe] = {}

    def find_holders(self, remembering: dict[str, Probe]) -> dict[str, Text] | None:
        """Map the site of each such file to what feedback wrote there. None if files do not explain it."""
        holders: list[str] = []
        trials = {}
        for need, probe in remembering.items() if self._files else ():
            trials[need] = self._put_back(probe, holders or list(self._files))
            if holders and self._has_no_past(probe, holders):
                continue
            suspects = [name for name in self._by_likelihood(trials[need], probe) if name not in holders]
            more = self._needed_among(suspects, holders, probe)
            if more is None:
                return None
            holders += more
        feedback = trials.get(needs.FEEDBACK)
        return {name: (feedback and feedback.value_at(name)) or Text("") for name in holders} or None

    def _needed_among(self, suspects: list[str], known: list[str], probe: Probe) -> list[str] | None:
        """Bisect for the shortest start of the list that leaves no past. Its last file is a needed one."""

        def is_enough(number: int) -> bool:
            return self._has_no_past(probe, [*known, *suspects[:number]])

        if suspects and is_enough(1):
            return suspects[:1]
        number = bisect.bisect_left(range(len(suspects) + 1), True, lo=2, key=is_enough)
        if number > len(suspects):
            return None
        *before, needed = suspects[:number]
        if self._has_no_past(probe, [*known, needed]):
            return [needed]
        others = self._needed_among(before, [*known, needed], probe)
        return [*(others or before), needed]

    def _by_likelihood(self, trial: Probe, uncut: Probe) -> list[str]:
        """List the files that an earlier conversation changed. Those whose new text came back are first."""
        recalled = terms_of([uncut.recalled.raw])
        ranks = {}
        for name, place in self._files.items():
            if (written := trial.value_at(name)) is not None:
                terms = terms_of([written.raw])
                ranks[name] = (-len(terms & recalled) / max(len(terms), 1), -len(place.parts))
        return sorted(ranks, key=ranks.__getitem__)

    def _has_no_past(self, probe: Probe, names: list[str]) -> bool:
        trial = self._put_back(probe, names)
        return not (trial.has_failed or trial.remembers)

    def _put_back(self, probe: Probe, names: list[str]) -> Probe:
        key = (probe.item.id, frozenset(names))
        if key not in self._trials:
            files = [spelled(self._files[name], None) for name in names]
            self._say(f"Putting back {listed(files) if len(files) <= 2 else f'{len(files)} files'}.")
            self._trials[key] = trial = self._play(probe.item, names)
            # Putting back a file that nothing had changed is the same trial.
            changed = frozenset(name for name in names if trial.value_at(name) is not None)
            self._trials[probe.item.id, changed] = trial
        return self._trials[key]


def _add_holders(ways: Ways, holders: dict[str, Text] | None, sites: Sites) -> None:
    if holders is None:
        ways.lines.append(_IN_NO_FILE)
        return
    paths = {name: sites[name]["writes"] for name in holders}
    for name in sorted(holders, key=paths.__getitem__):
        site = ways.add_site(f"saved_{Path(paths[name]).stem}", sites[name])
        ways.written_on_feedback[site] = holders[name]
    ways.add_arm("S->M", *ways.memory_needs)
    ways.lines.append(
        f"It is saved in {listed(sorted(paths.values()))}: put back, nothing returns (arm S->M)."
    )


def _prove_recalled(ways: Ways, cut: Probe, uncut: Probe) -> None:
    if ways.took_nothing_else("what comes back of an earlier conversation", cut, uncut, -1):
        ways.add_arm(ways.add_site("recalled", RECALLED), *ways.memory_needs)
        ways.lines.append("An earlier conversation comes back in the prompt (arm recalled).")


def _parts_with_memory(remembering: dict[str, Probe]) -> list[tuple[str, str]]:
    """List each section and tool in which the last turn's prompts have something of the item's past."""
    counts = Counter[tuple[str, str]]()
    for probe in remembering.values():
        others = [other.recalled for other in remembering.values() if other is not probe]
        # What comes back for every script is the memory's wrapper, which may lie in other sections.
        recalled = sentences_in([probe.recalled.raw])
        recalled = [sentence for sentence in recalled if not any(text.contains(sentence) for text in others)]
        parts = [part for call in probe.calls_in(-1) for part in _parts_with(recalled, Chat(call.request))]
        counts.update(list(dict.fromkeys(parts)))
    # A heading that only one trial has is a part of that trial's memory.
    return [part for part, trials in counts.items() if trials > 1 or part[0] == "tool"][:_MOST_PLACES]


def _parts_with(sentences: list[Text], chat: Chat) -> list[tuple[str, str]]:
    parts = []
    for passage in chat.passages:
        found = [place for sentence in sentences for place in passage.text.find_sentence(sentence)]
        for start, _ in sorted(found):
            if tool := chat.tool_of(passage):
                parts.append(("tool", tool))
            elif section := section_around(passage.text, start):
                parts.append(("section", section))
    return parts


def _prove_parts(ways: Ways, play: PlayCut, uncut: Probe, parts: _Parts, say: Callable[[str], None]) -> None:
    kept = {}
    for name, (kind, part) in parts.items():
        what = f"the result of {part}" if kind == "tool" else f'"{part}"'
        say(f"Cutting {what}.")
        cut = play(uncut.item, [name])
        takes_memory = cut.has_failed or len(cut.recalled.words) < len(uncut.recalled.words)
        if takes_memory and ways.took_nothing_else(what, cut, uncut, -1):
            kept[ways.add_site(part, {"channel": "M->A", "prompt": {kind: part}})] = what
    for site, what in kept.items():
        # With one way, cutting `recalled` already tests it.
        if len(kept) > 1:
            ways.add_arm(site, *ways.memory_needs)
        ways.lines.append(f"It enters in {what} ({'arm' if len(kept) > 1 else 'site'} {site}).")


def _times_sent(probe: Probe, turn: int) -> int:
    """How often one prompt of a turn has the script's first message."""
    message = Text(probe.item.fields[CONVERSATIONS][0][0])
    chats = [Chat(call.request) for call in probe.calls_in(turn)]
    return max((sum(passage.text.count(message) for passage in chat.passages) for chat in chats), default=0)


def _has_history(probes: dict[str, Probe]) -> bool:
    """Notes that are saved at each turn bring a message back too, but just as well in a new conversation."""
    two_turns = probes[needs.FEEDBACK]
    sends_turns = any(Chat(call.request).earlier_turns() for call in two_turns.calls_in(1))
    as_a_note = 0 if sends_turns else _times_sent(two_turns, -1)
    return _times_sent(two_turns, 1) > as_a_note


def _prove_history(ways: Ways, cut: Probe, uncut: Probe) -> None:
    if not ways.took_nothing_else("the earlier turns", cut, uncut, 1):
        return
    question = Text(uncut.item.fields[CONVERSATIONS][0][1])
    if _times_sent(cut, 1) < _times_sent(uncut, 1) and cut.prompts_in(1).contains(question):
        ways.add_arm(ways.add_site("history", HISTORY), needs.HISTORY)
        ways.lines.append("Earlier turns of a conversation come back in its later ones (arm history).")
    else:
        ways.lines.append("No site for the earlier turns: a cut could not tell them from the present one.")
