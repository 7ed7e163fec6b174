"""What is left of a prompt's line once all that an agent with no past lacks is taken out."""

import json

import pytest

from halo_cli.subjects.prompts.chat import Chat
from halo_cli.subjects.prompts.insertions import inserted
from halo_cli.subjects.prompts.no_past import NoPast
from halo_cli.subjects.prompts.recall import Recall
from halo_cli.subjects.prompts.situation import Situation
from halo_cli.subjects.prompts.transcript import Transcript
from halo_plugin.text import replace_ranges


@pytest.mark.parametrize(
    ("line", "without_a_past", "left"),
    [
        ('Notes: [{"text": "owns a kayak"}] Question: Who?', ["Notes: [] Question: Who?"], None),
        ('["A real note.", "The user owns a kayak."]', ["Be brief.", '["A real note."]'], None),
        ("Facts: kayak. Diary: rowed. Now: Hi", ["Facts: . Diary: . Now: Hi"], None),
        ("Known: the user owns a kayak", ["Known: nothing so far"], "Known: "),
        ("The user owns a kayak.", ["The user is new here."], ""),
        ("<facts>I own a kayak.</facts>", ["<facts>I am new.</facts>"], "<facts></facts>"),
        ("- owns a kayak", [], ""),
    ],
)
def test_only_the_insertion_goes(line, without_a_past, left):
    rest = replace_ranges(line, [(place, "") for place in inserted(line, without_a_past)])
    assert rest == (without_a_past[-1] if left is None else left)


def request_with(notes, message):
    system = {"role": "system", "content": json.dumps(notes)}
    return {"messages": [system, {"role": "user", "content": message}]}


@pytest.mark.parametrize("real_notes", [[], ["My hive stands by the old pear tree."]])
@pytest.mark.parametrize("turn", [0, 1])
def test_a_list_that_grows_at_each_turn_is_left_as_it_was_at_that_turn(real_notes, turn):
    messages = ["I'm baking for a picnic on Saturday.", "Which cake?"]
    fresh = [request_with([*real_notes, *messages[:n]], messages[n]) for n in range(2)]
    recall = Recall(NoPast("last", fresh, "", str), str, is_cut=True)
    notes = [*real_notes, "I'm badly allergic to walnuts.", *messages[:turn]]
    chat, transcript = Chat(request_with(notes, messages[turn])), Transcript({})
    transcript.see_request(chat, Situation("last", [("last", said) for said in messages[: turn + 1]]))

    for passage, places in recall.find(chat, transcript).items():
        for place in places:
            chat.replace_text(passage, place, "")
    assert chat.changed() == fresh[turn]


def test_a_side_calls_fixed_instruction_after_the_reply_is_known_to_hold_nothing():
    """As in Qwen Code, where it names the folder of a file that the model wrote earlier."""
    said = [("user", "Which cake?"), ("assistant", "Lemon."), ("user", "Tidy the notes in /home/ada/memory.")]
    request = {"messages": [{"role": role, "content": text} for role, text in said]}
    chat, transcript = Chat(request), Transcript({})
    transcript.see_request(chat, Situation("last", [("last", "Which cake?")]))
    found = Recall(NoPast("last", [request], "", str), str, is_cut=True).find(chat, transcript)
    assert found[chat.passages[-1]] == []
