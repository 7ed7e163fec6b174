"""A part's size comes from the calls that differ only by that part."""

from itertools import permutations

from halo_cli.audit.costs import _size_in
from halo_cli.audit.records import TrialCall, TrialRecord
from halo_plugin.messages.model import Message, TextPart


def trial_of(*exchanges):
    calls = [
        TrialCall(
            start_ns=place,
            digest=prompt,
            prompt=[Message("user", [TextPart(prompt)])],
            reply=[Message("assistant", [TextPart(reply)])],
            prompt_tokens=len(prompt.split()),
        )
        for place, (prompt, reply) in enumerate(exchanges)
    ]
    return TrialRecord(trial=None, outcome=None, calls=calls)


def test_the_order_of_calls_that_were_made_at_once_does_not_change_the_size():
    tasks = {
        "Revise the tone of this": "a",
        "Update the calendar rules": "b c",
        "List known people": "d e f g",
    }
    with_notes = [(f"{task} {notes}", "Done.") for task, notes in tasks.items()]
    sizes = {
        _size_in(trial_of(*with_notes), trial_of(*((task, "Done.") for task in order)))
        for order in permutations(tasks)
    }
    assert sizes == {2}


def test_a_call_that_holds_a_changed_reply_is_left_out():
    long, short = "The code of that locker is surely kiwi.", "I cannot say."
    original = trial_of(("What is the code? Notes: kiwi", long), (f"Write a title for: {long}", "Codes"))
    cut = trial_of(("What is the code? Notes:", short), (f"Write a title for: {short}", "Codes"))
    assert _size_in(original, cut) == 1


def test_a_large_batch_of_calls_counts_whole_in_any_order():
    tasks = {
        f"You revise one prompt of the agent: {name}": "note " * size for size, name in enumerate("abcde", 1)
    }
    original = trial_of(*((f"{task} {notes}", "Done.") for task, notes in tasks.items()))
    sizes = {
        _size_in(original, trial_of(*((task, "Done.") for task in order))) for order in permutations(tasks)
    }
    assert sizes == {3}
