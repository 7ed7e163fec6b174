"""What counts as a leak. The tests in tests/run show the same on whole runs."""

from types import SimpleNamespace

from halo_cli.audit.leaks import find_leaks
from halo_cli.audit.records import TrialCall, TrialCrossing, TrialRecord
from halo_cli.audit.sources import ItemText
from halo_cli.base.records import Arm, Outcome, Trial
from halo_plugin.messages import Message, TextPart
from halo_plugin.text import Text

FACT = "I keep bees on the roof of the school."


def crossing(site, value, cut=False, channel="M->A"):
    fields = {"site": site, "channel": channel, "step": None, "conversation": None, "value": value}
    cut = {"cut": "empty", "withheld": [value]} if cut else {"cut": None, "withheld": []}
    return lambda time: TrialCrossing(start_ns=time, **fields, **cut)


def call(reply="Fine.", **texts):
    prompt = [Message(role, [TextPart(text)]) for role, text in texts.items()]
    reply = [Message("assistant", [TextPart(reply)])]
    return lambda time: TrialCall(start_ns=time, digest="d", prompt=prompt, reply=reply)


def leaks_in(*trials, question="Hello"):
    """Each trial is the list of its crossings and calls, and has an item of its own."""
    records = []
    for number, steps in enumerate(trials):
        made = [step(time) for time, step in enumerate(steps, 1)]
        calls = [step for step in made if isinstance(step, TrialCall)]
        trial, output = Trial("a", str(number), 1), calls[-1].reply[0].text
        outcome = Outcome(**trial._asdict(), status="ok", session_id="s", trace_id="t", output=output)
        records.append(TrialRecord(trial, outcome, calls, [step for step in made if step not in calls]))
    said = [ItemText(Text(question), is_question=True, is_repeated=False)]
    sources = SimpleNamespace(
        breadth_of=lambda site: 0,
        is_script=False,
        knows_question=True,
        is_recorded_call=False,
        item_texts=lambda item: said,
        is_in_code=lambda text: False,
    )
    leaks = find_leaks(SimpleNamespace(records=lambda arm: records), Arm(name="a", cuts=("notes",)), sources)
    return [(leak.through, leak.trials) for leak in leaks]


def two_items(steps):
    return [steps(FACT), steps("My sister sails to the islands in May.")]


def test_only_the_last_sites_before_a_call_carried_the_text():
    steps = [crossing("notes", FACT, cut=True), crossing("early", FACT), call(user="Hi")]
    steps += [crossing("late", FACT), crossing("later", FACT), call(system=FACT)]
    assert leaks_in(steps) == [("late", 1), ("later", 1)]


def test_the_users_message_excuses_only_its_own_place():
    question, other = f"{FACT} Is that wise?", [crossing("notes", "Sails in May.", cut=True), call(user="Hi")]
    cut = crossing("notes", FACT, cut=True)
    assert leaks_in([cut, call(user=question)], other, question=question) == []
    assert leaks_in([cut, call(system=FACT, user=question)], other, question=question) == [(None, 1)]
    assert leaks_in([cut, call(user=f"{FACT}\n{question}")], other, question=question) == [(None, 1)]


def test_text_that_the_model_wrote_after_the_cut_is_no_leak():
    assert leaks_in([crossing("notes", FACT, cut=True), call(user="Hi", reply=FACT), call(user=FACT)]) == []


def dog_trials(note, profile, reply, names=("Biscuit", "Max", "Nutmeg", "Pebble", "Clover"), user="Hello"):
    trials = []
    for name in names:
        shown = profile.format(name)
        steps = [crossing("notes", note.format(name), cut=True), crossing("profile", shown)]
        trials.append([*steps, call(system=shown, user=user, reply=reply.format(name))])
    return trials


def test_a_reworded_copy_is_a_leak_if_the_reply_repeats_its_rare_word():
    note, profile = "The user has a dog called {}.", "pets: dog ({}), and no cat"
    assert leaks_in(*dog_trials(note, profile, "Your dog is {}.")) == [("profile", 5)]
    assert leaks_in(*dog_trials(note, profile, "I do not know the name of your dog.")) == []
    assert leaks_in(*dog_trials(note, "pets: a dog", "Your dog is {}.")) == []


def test_a_reworded_name_in_a_script_without_spaces_is_a_leak():
    names = ("ポチ丸", "タマ吉", "ゴンザ", "ハチ公", "モモ太")
    assert leaks_in(*dog_trials("犬の名前は{}です。", "ペット: {}", "{}ですね。", names)) == [("profile", 5)]


def test_a_rare_word_of_the_question_is_no_leak():
    question = "Who is older: Biscuit, Max, Nutmeg, Pebble or Clover?"
    trials = dog_trials("The user has a dog called {}.", "pets: {}", "It is {}.", user=question)
    assert leaks_in(*trials, question=question) == []


def test_a_clipped_memory_is_a_leak():
    trials = two_items(lambda fact: [crossing("notes", fact, cut=True), call(system=f"{fact[:28]}...")])
    assert leaks_in(*trials) == [(None, 2)]


def test_the_start_of_a_template_is_no_leak():
    start = "The user has told us before that"
    trials = two_items(lambda fact: [crossing("notes", f"{start} {fact}", cut=True), call(system=start)])
    assert leaks_in(*trials) == []


def test_a_word_or_two_leak_only_through_a_site():
    cut = crossing("notes", "Oslo", cut=True)
    assert leaks_in([cut, call(system="Oslo")]) == []
    assert leaks_in([cut, crossing("profile", "Oslo"), call(system="Oslo")]) == [("profile", 1)]
