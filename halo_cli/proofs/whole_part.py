"""Proof 2: the cut took all of its part. If the same information arrives by another path, ties prove nothing.

A path through a declared site is tested by a joint arm. A path with no site is a gap.
"""

import itertools
import shlex
from collections.abc import Iterator, Mapping, Sequence

from halo_cli.audit.prompt import Prompt
from halo_cli.audit.sources import Sources
from halo_cli.base.records import Arm, ArmAudit, Gap, Leak, Outcome
from halo_cli.base.wording import share
from halo_cli.proofs.pairing import Side
from halo_cli.proofs.terms import may_be_a_clock_reading, shared_by_most, terms_of
from halo_plugin.messages.stored import readable_text
from halo_plugin.text import Text

_DECLARE_IT = (
    "Find it in the prompts on the run's page, and declare a site for it, such as "
    '`other: {channel: M->A, prompt: {section: "## HEADING"}}`.'
)


def is_frequent(leak: Leak, audit: ArmAudit) -> bool:
    """Whether it could hide an effect of the usual band, which is a fifth of the pairs."""
    return leak.telling_trials * 5 > audit.trials_cut


def gaps_from_leaks(arm: Arm, arms: Sequence[Arm], audits: Mapping[str, ArmAudit]) -> Iterator[Gap]:
    """Yield a gap for withheld text that arrived in its own words, unless some arm cuts that path too."""
    audit = audits[arm.name]
    wider = [audits[other.name] for other in arms if set(other.cuts) > set(arm.cuts)]
    for leak in audit.leaks:
        if not is_frequent(leak, audit) or leak.through in audit.sites:
            continue
        trials = share(leak.trials, audit.trials_cut, "trial")
        seen = f"Text withheld at {leak.site} still reached the model in {trials}"
        if leak.through is None:
            yield Gap(doubt="path", text=f"{seen}, by a path that has no site. {_DECLARE_IT}")
        elif not any(_closes(leak.through, joint) for joint in wider):
            joint_cut = shlex.quote(" + ".join([*arm.cuts, leak.through]))
            text = f"{seen}, through {leak.through}, and no arm cuts both. Add that arm: --cut {joint_cut}"
            yield Gap(doubt="path", text=text)


def _closes(site: str, joint: ArmAudit) -> bool:
    return site in joint.sites or all(leak.through != site for leak in joint.leaks)


def gap_from_no_past(outcomes: Sequence[Outcome], *, cuts_writes: bool) -> Gap | None:
    """Check what the cut's last prompts had beyond those of an agent with no past.

    After a cut of reads, that may come through other declared sites. After a cut of writes, none should come.
    """
    compared = [outcome.recalled for outcome in outcomes if outcome.recalled is not None]
    survived = sum(bool(ways) if cuts_writes else "" in ways for ways in compared)
    if survived * 5 <= len(compared):
        return None
    seen = (
        f"In {share(survived, len(compared), 'trial')}, something of an earlier conversation still came back"
    )
    if cuts_writes:
        remedy = "It is kept in another file, or in a process. Test the reading instead"
    else:
        remedy = "It came by a path that has no site. To cut all of it, add"
    return Gap(doubt="path", text=f"{seen}. {remedy}: `recalled: {{channel: M->A, prompt: remembered}}`.")


class EarlyEnds:
    """Finds a section that ends before its memory, because the memory begins with a heading of its own.

    Its cut takes only lines that all items share, and the item's own text follows under the next heading.
    """

    def __init__(self, fixed_lines: set[str]) -> None:
        """`fixed_lines` are those that most items' prompts have."""
        self._fixed_lines = fixed_lines
        self._items = 0
        self._early_ends = 0

    def add(self, cut: Side, original: Side) -> None:
        self._items += 1
        lost = (original.lines - cut.lines) & self._fixed_lines
        shared = Text("\n".join(lost))
        if not all(shared.contains(Text(sentence)) for sentence in cut.withheld):
            return
        carried = Text("\n".join(crossing.value for crossing in original.record.crossings))
        for message in original.messages:
            following = set(_next_section(readable_text(message), lost)) - self._fixed_lines
            if any(Text(line).is_distinctive and not carried.contains(Text(line)) for line in following):
                self._early_ends += 1
                return

    def gaps(self) -> Iterator[Gap]:
        if self._early_ends * 2 > self._items:
            text = (
                "The cut took only words that every item has, and each item's own text follows under the "
                "next heading. That may be the memory, with a heading of its own. Declare a site for it, "
                'such as `other: {channel: M->A, prompt: {section: "# HEADING"}}`.'
            )
            yield Gap(doubt="path", text=text)


def _next_section(text: str, lost: set[str]) -> list[str]:
    """The lines under the heading that follows the last of the `lost` lines, up to the next heading."""
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    positions = [position for position, line in enumerate(lines) if line in lost]
    after = lines[positions[-1] + 1 :] if positions else []
    body = itertools.dropwhile(lambda line: line.startswith("#"), after)
    return list(itertools.takewhile(lambda line: not line.startswith("#"), body))


class Survivors:
    """Finds a memory that outlived its cut in other words, where no agent without a past can be played.

    What is particular to an item in the cut's prompt must come from somewhere: the item's own texts, a
    declared site, the model or the agent's code. What is left may be the memory, reworded or summarised.
    """

    def __init__(self, sources: Sources, fixed_lines: set[str]) -> None:
        """`fixed_lines` are those that most items' prompts have."""
        self._sources = sources
        self._fixed_lines = fixed_lines
        # For each item: the terms that may be of the memory, and all terms of its prompt and reply.
        self._suspects: dict[str, set[str]] = {}
        self._all_terms: dict[str, set[str]] = {}

    def add(self, cut: Side, others: Sequence[Side], *, reads_explain: bool = True) -> None:
        """`others` are the item's original and control. What they lack is chance, such as a request's id.

        Without `reads_explain`, text that a read carried needs a source too. A history only hands text on.
        """
        withheld = terms_of(cut.withheld)
        carried = terms_of(
            crossing.value
            for crossing in cut.record.crossings
            if not (crossing.cut or crossing.channel.endswith("->M"))
            and (reads_explain or not crossing.channel.startswith("M->"))
        )
        unexplained = self._unexplained_terms(cut, withheld) - carried
        for other in others if unexplained else ():
            unexplained &= terms_of(other.lines - self._fixed_lines)
        self._suspects[cut.item] = unexplained | self._repeated_terms(cut, withheld - carried)
        self._all_terms[cut.item] = cut.reply_terms | terms_of(cut.lines)

    def gap(self) -> Gap | None:
        usual = shared_by_most(self._all_terms)
        survived = sum(bool(terms - usual) for terms in self._suspects.values())
        if survived * 3 <= len(self._suspects):
            return None
        items = share(survived, len(self._suspects), "item")
        return Gap(
            doubt="path",
            text=f"On {items}, the cut's prompt still had text that is particular to the item and came "
            f"through no site. That may be the memory in other words. {_DECLARE_IT}",
        )

    def _unexplained_terms(self, cut: Side, withheld: set[str]) -> set[str]:
        asked: list[str] = []
        returned: list[str] = []
        for message in cut.messages:
            lines = {line.strip() for line in readable_text(message).splitlines()} - self._fixed_lines
            if message.role in ("tool", "assistant"):
                returned += lines
            else:
                asked += lines
        varying = Text("\n".join([*asked, *returned]))
        item_texts = [said.text for said in self._sources.item_texts(cut.item)]
        item_texts.append(Text(cut.item))
        given = terms_of(text.raw for text in item_texts if varying.contains(text))
        written = terms_of(cut.written)

        of_the_memory = (terms_of(asked) | (terms_of(returned) - written)) & withheld
        of_no_source = terms_of(asked) - written - terms_of(text.raw for text in item_texts)
        of_no_source = {
            term
            for term in of_no_source
            if not (may_be_a_clock_reading(term) or self._sources.is_in_code(Text(term)))
        }
        return (of_the_memory | of_no_source) - given

    def _repeated_terms(self, cut: Side, withheld: set[str]) -> set[str]:
        """The withheld terms that the reply has all the same, from its prompt and not from the question."""
        repeated = withheld & cut.reply_terms
        if not repeated:
            return set()
        prompt = Prompt(cut.messages)
        for said in self._sources.item_texts(cut.item):
            if prompt.find_typed(said.text, anywhere=said.is_question or not self._sources.knows_question):
                repeated -= terms_of([said.text.raw])
        return repeated & terms_of(cut.lines)
