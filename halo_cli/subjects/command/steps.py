"""Propose the evidence steps for a program that turns feedback into a standing rule, and cut each once.

A rule is a text that a model wrote after the feedback, not as its reply, and that a later conversation's
prompt has. A program that only saves what was said has none.
"""

from collections.abc import Iterator, Sequence

from halo_cli.backbone.client import Call
from halo_cli.base.records import Item
from halo_cli.base.wording import listed
from halo_cli.case.needs import FEEDBACK
from halo_cli.case.scripts import CONVERSATIONS
from halo_cli.subjects.command.probes import (
    PlayCut,
    Player,
    Probe,
    Sites,
    first_conversation,
    prompts_of,
    written_in,
)
from halo_cli.subjects.command.scripts import ACTIONS
from halo_cli.subjects.command.ways import Ways
from halo_plugin.messages.apis import openai_chat
from halo_plugin.program.driver import REPLY
from halo_plugin.text import Text, sentences_in

_SITES: Sites = {
    "feedback": {"step": "outcome", "prompt": {"text": f"item.{FEEDBACK}"}},
    "actions": {"step": "record", "prompt": "actions"},
    "right_action": {"step": "attribution", "prompt": "actions"},
}
# In a feedback script, the turn after the first request.
_FEEDBACK_TURN = 1


def add_steps(ways: Ways, player: Player, uncut: Probe, about_an_action: Item) -> None:
    """`uncut` is a trial of a feedback script. The other script's feedback means nothing without its turn."""
    rule = list(_rule_in(uncut))
    # A file that has the replies too is a transcript.
    replies = [reply for reply in _printed_replies(uncut) if reply.is_distinctive]
    files = [
        site
        for site, text in ways.written_on_feedback.items()
        if any(map(text.contains, rule)) and not any(map(text.contains, replies))
    ]
    if not files:
        return
    paths = [ways.sites[site]["writes"] for site in files]
    uses = {f"use_{n}": {"step": "later_use", "prompt": {"file": path}} for n, path in enumerate(paths)}
    known_arms = len(ways.arms)
    with player.playing(_SITES | uses) as play:

        def cut(item: Item, sites: Sequence[str]) -> Probe:
            player.context.say(f"Cutting the step {(_SITES | uses)[sites[0]]['step']}.")
            return play(item, sites)

        _prove_actions(ways, cut, uncut, about_an_action, rule)
        _prove_outcome(ways, cut, uncut)
        # Putting these files back has been tried already.
        for site in files:
            ways.sites[site] = {"channel": "S->M", "step": "revision", "writes": ways.sites[site]["writes"]}
        ways.add_arm("revision", FEEDBACK)
        _prove_later_use(ways, cut, uncut, uses, rule)
    arms = [arm["cut"] for arm in ways.arms[known_arms:]]
    ways.lines.append(f"A model turns feedback into a rule in {listed(paths)} (arms {', '.join(arms)}).")


def _calls_after_feedback(probe: Probe, turn: int = _FEEDBACK_TURN) -> list[Call]:
    """The calls of the feedback's turn, and of the jobs that follow it in its conversation."""
    turns = range(turn, len(probe.item.fields[CONVERSATIONS][0]))
    return [call for number in turns for call in probe.calls_in(number)]


def _sentences_written(call: Call) -> list[Text]:
    return sentences_in(written_in(call))


def _printed_replies(probe: Probe) -> Iterator[Text]:
    """Yield the sentences of the model's answer to the feedback."""
    printed = Text(probe.turns[_FEEDBACK_TURN]["attributes"][REPLY])
    for call in probe.calls_in(_FEEDBACK_TURN):
        for message in openai_chat.read_reply([call.response or {}]).messages:
            yield from filter(printed.contains, sentences_in([message.text]))


def _rule_in(probe: Probe) -> Iterator[Text]:
    replies = Text("\n".join(reply.raw for reply in _printed_replies(probe)))
    for call in _calls_after_feedback(probe):
        for sentence in _sentences_written(call):
            if (
                sentence.is_distinctive
                and probe.recalled.contains(sentence)
                and not replies.contains(sentence)
            ):
                yield sentence


def _prove_outcome(ways: Ways, cut: PlayCut, uncut: Probe) -> None:
    trial = cut(first_conversation(uncut.item), ["feedback"])
    if ways.took_nothing_else("the feedback", trial, uncut, _FEEDBACK_TURN):
        feedback = Text(uncut.item.fields[FEEDBACK])
        before, after = (prompts_of(_calls_after_feedback(probe)) for probe in (uncut, trial))
        if before.contains(feedback) and not after.contains(feedback):
            ways.add_site("feedback", _SITES["feedback"])
            ways.add_arm("outcome", FEEDBACK)


def _prove_actions(ways: Ways, cut: PlayCut, uncut: Probe, about_an_action: Item, rule: list[Text]) -> None:
    """These two steps exist only if a model sees the feedback together with what it is about."""
    request, feedback = map(Text, uncut.item.fields[CONVERSATIONS][0][:2])
    writers = [call for call in _calls_after_feedback(uncut) if _has_any(_sentences_written(call), rule)]
    action = [request, *(sentence for call in uncut.calls_in(0) for sentence in _sentences_written(call))]
    action = [text for text in action if text.is_distinctive]
    if not any(map(prompts_of(writers).contains, action)):
        return
    trial = cut(first_conversation(uncut.item), ["actions"])
    if ways.took_nothing_else("the agent's actions", trial, uncut, _FEEDBACK_TURN):
        left = prompts_of(_calls_after_feedback(trial))
        if left.contains(feedback) and not any(map(left.contains, action)):
            ways.add_site("actions", _SITES["actions"])
            ways.add_arm("record", ACTIONS)

    trial = cut(first_conversation(about_an_action), ["right_action"])
    if trial.has_failed:
        return
    _, right_request, feedback = map(Text, about_an_action.fields[CONVERSATIONS][0][:3])
    left = prompts_of(_calls_after_feedback(trial, turn=2))
    if trial.value_at("right_action") and left.contains(feedback) and not left.contains(right_request):
        ways.add_site("right_action", _SITES["right_action"])
        ways.add_arm("attribution", ACTIONS)


def _has_any(sentences: list[Text], wanted: list[Text]) -> bool:
    return not {text.folded for text in sentences}.isdisjoint(text.folded for text in wanted)


def _prove_later_use(ways: Ways, cut: PlayCut, uncut: Probe, uses: Sites, rule: list[Text]) -> None:
    trial = cut(uncut.item, list(uses))
    if not ways.took_nothing_else("the rule's later use", trial, uncut, -1):
        return
    before, after = uncut.prompts_in(-1), trial.prompts_in(-1)
    if any(after.count(sentence) < before.count(sentence) for sentence in rule):
        for spec in uses.values():
            ways.add_site("rules_in_use", spec)
        ways.add_arm("later_use", FEEDBACK)
