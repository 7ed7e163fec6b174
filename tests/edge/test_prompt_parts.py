"""What each `prompt:` site finds in a request, and what its cut leaves."""

import html
import json
import textwrap
import urllib.parse
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from halo_cli.base.records import Arm, Item, TrialRequest
from halo_cli.subjects.base.trial_spans import TrialSpans
from halo_cli.subjects.prompts.editor import PromptEditor, prompt_sites
from halo_cli.subjects.prompts.situation import Situation
from halo_plugin.language.sites import SiteError, parse_site

FACT = 'Zoë\'s "nut" allergy is severe & she lives in 東京.'


class Trial:
    """An editor with one site, and a trial that answers its questions."""

    def __init__(self, prompt, cut="s", item=None, **site):
        request = TrialRequest(arm=Arm(name="a", cuts=(cut,)), item=Item("i", item or {}), sample=1)
        spans = TrialSpans("case", "run")
        spans.begin(request.trial)
        sites = prompt_sites({"s": {"channel": "M->A", "prompt": prompt, **site}})
        self.editor = PromptEditor(sites, request, spans, Path("unread"))
        self.said, self.files = [], {}
        self.editor._questions.ask = lambda paths: self.files
        if self.editor.follows_turns:
            self.editor._turns.situation = self._situation

    def _situation(self):
        return Situation(self.said[-1][0], self.said) if self.said else Situation()

    def send(self, *messages, reply="Fine.", turn=None):
        """A text stands for a system message. Returns the messages that the model gets."""
        self.said += [turn] if turn else []
        request = {"messages": [message("system", m) if isinstance(m, str) else m for m in messages]}
        before = json.dumps(request)
        sent = self.editor.edit(request)
        assert json.dumps(request) == before
        self.editor.see_reply(sent, {"choices": [{"message": message("assistant", reply)}]})
        return sent["messages"]

    def text(self, prompt, **options):
        return self.send(prompt, **options)[0]["content"]


def message(role, content):
    return {"role": role, "content": content}


def tool_use(name, result, **arguments):
    call = {"id": name, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
    return [
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": name, "content": result},
    ]


@pytest.mark.parametrize(
    ("written", "left"),
    [
        (FACT, ""),
        (FACT.upper(), ""),
        (json.dumps([FACT]), '[""]'),
        (json.dumps(json.dumps({"a": FACT})), json.dumps(json.dumps({"a": ""}))),
        (repr([FACT]), "['']"),
        (ascii(FACT), "''"),
        (html.escape(FACT), ""),
        (urllib.parse.quote(FACT), ""),
        (textwrap.indent(textwrap.fill(FACT, 12), "> "), "> "),
        (FACT[:32] + "...", " & ..."),
    ],
)
def test_a_text_is_found_however_it_is_written(written, left):
    trial = Trial({"text": "item.fact"}, item={"fact": FACT})
    assert trial.text(f"Notes: {written}\nBe brief.") == f"Notes: {left}\nBe brief."
    assert trial.editor.spans[0]["attributes"]["halo.cut.changed"]


@settings(max_examples=60, deadline=None)
@given(st.text(st.characters(categories=("Ll", "Nd", "Zs"), include_characters="\"'\n<é😀"), max_size=20))
def test_a_cut_inside_json_leaves_the_json_around_it(middle):
    fact = f"kiwi {middle} lime"
    cut = Trial({"text": "item.fact"}, item={"fact": fact}).text(
        json.dumps({"a": "é\n", "b": fact, "c": "é"})
    )
    assert json.loads(cut) == {"a": "é\n", "b": "", "c": "é"}


@pytest.mark.parametrize(
    ("section", "prompt", "left"),
    [
        ("## Known", "## Known\na\n### More\nb\n\n## Rules\nc", "## Known\n\n\n## Rules\nc"),
        ("## Known", "## Known\na\n# Top\nc", "## Known\n\n# Top\nc"),
        ("## Known", "## Known\n```sh\n# note\n```\n## Rules", "## Known\n\n## Rules"),
        ("## Known", "<I>\n## Known\na <b>x</b>\n</I> c", "<I>\n## Known\n\n</I> c"),
        ("## Known", '{"a": "## Known\\nx", "b": "c"}', '{"a": "## Known\\n", "b": "c"}'),
        ("## Known", "## Known issues\na", "## Known issues\na"),
        ("<m>", 'Use <m> well. <m id="1">\na\n</m> c <m>b</m>', 'Use <m> well. <m id="1">\n\n</m> c <m></m>'),
    ],
)
def test_a_section_loses_its_body_and_nothing_else(section, prompt, left):
    assert Trial({"section": section}).text(prompt) == left


def test_a_pattern_cuts_its_group():
    assert Trial({"matches": r"Mood: (\w+)"}).text("Mood: glum. Go.") == "Mood: . Go."


def test_a_tool_keeps_a_result_and_a_call_keeps_valid_arguments():
    messages = [message("user", "Hi"), *tool_use("memory_get", "a", q=FACT), *tool_use("clock", "noon")]
    sent = Trial({"tool": "memory_*"}).send(*messages)
    assert sent == [*messages[:2], {**messages[2], "content": "(empty)"}, *messages[3:]]
    [call] = Trial({"text": FACT}).send(*messages)[1]["tool_calls"]
    assert json.loads(call["function"]["arguments"]) == {"q": ""}


def test_remembered_is_what_the_user_or_the_model_said_in_another_conversation():
    trial, rules, question = Trial("remembered"), "You are a careful helper.", "What should I cook tonight?"
    first = f"I keep bees on the roof. {question}"
    reply = json.dumps({"facts": ["Vegan", "The user is a beekeeper.", rules]})
    assert trial.text(f"{rules} {first}", turn=("1", first), reply=reply) == f"{rules} {first}"
    prompt = f"{rules} Offer vegan dishes.\n- I keep bees on the roof.\n- Vegan\n- The user is a beekeeper.\n"
    left = f"{rules} Offer vegan dishes.\n- \n- \n- \n"
    assert trial.text(prompt + question, turn=("2", question)) == left + question


def test_history_goes_turn_by_turn_and_instructions_stay():
    trial = Trial("history")
    start = [message("system", "Be kind."), message("user", "<rules>Use tabs.</rules>")]
    one = [message("user", "Open the file."), *tool_use("read", "x"), message("assistant", "Done.")]
    two = [message("user", "And now?"), *tool_use("list", "y")]
    assert trial.send(*start, one[0], turn=("1", "Open the file.")) == [*start, one[0]]
    assert trial.send(*start, *one, *two, turn=("1", "And now?")) == [*start, *two]
    assert Trial("history").send(*start, *one, *two) == [*start, *two]


def test_a_user_message_after_the_last_answer_is_no_history():
    trial = Trial("history")
    one = [message("user", "My bike is green."), message("assistant", "Noted.")]
    two = [message("user", "<memories>My bike is green.</memories>"), message("user", "Which colour?")]
    trial.send(one[0], turn=("1", "My bike is green."))
    assert trial.send(*one, *two, turn=("1", "Which colour?")) == two
    assert Trial("history").send(*one, *two) == two


def test_a_text_can_be_left_in_the_history():
    turns = [message("user", "My bike is green."), message("assistant", "Noted."), message("user", "And?")]
    sent = Trial({"text": "My bike is green.", "outside": "history"}).send("Known: My bike is green.", *turns)
    assert sent == [message("system", "Known: "), *turns]
    with pytest.raises(SiteError, match="takes history, instructions or both"):
        Trial({"text": "My bike is green.", "outside": "tools"})


def test_history_that_is_written_into_one_prompt():
    trial = Trial("history")
    trial.text("User: My bike is green.", turn=("1", "My bike is green."), reply="What a nice colour!")
    prompt = "User: My bike is green.\nBot: What a nice colour!\nUser: Which colour?"
    assert trial.text(prompt, turn=("1", "Which colour?")) == "User: \nBot: \nUser: Which colour?"


def test_a_file_is_found_whole_or_in_lines_but_never_in_the_current_message():
    trial, text = Trial({"file": "f"}), "## Tests\n- Run make check first.\n- What shall I do next?"
    trial.files = {"f": [text]}
    ask = message("user", "What shall I do next?")
    sent = trial.send(f"A\n{text}\nB", "## Tests\n1| Run make check first.", ask, turn=("1", ask["content"]))
    assert [each["content"] for each in sent] == ["A\n\nB", "## Tests\n1| ", ask["content"]]


def test_one_section_of_a_file():
    trial, text = Trial({"file": "f", "section": "## Tests"}), "## Tests\nRun make check.\n## Style\nTabs."
    trial.files = {"f": [text]}
    sent = trial.send("## Tests\nWrite some.", text)
    assert [each["content"] for each in sent] == ["## Tests\nWrite some.", "## Tests\n\n## Style\nTabs."]


@pytest.mark.parametrize(
    ("site", "handed"),
    [
        ({"withhold": "previous"}, ["", "a", "a", "b"]),
        ({"withhold": "first"}, ["a", "a", "a", "a"]),
        ({"withhold": {"replace": "z"}}, ["z", "z", "z", "z"]),
        ({"cut": "s#2"}, ["a", "", "b", "c"]),
        ({"when": ">b<"}, ["a", "", "", "c"]),
        ({"when": {"not": ">b<"}}, ["", "b", "b", ""]),
    ],
)
def test_what_a_cut_hands_on_and_when(site, handed):
    trial = Trial({"section": "<m>"}, **site)
    assert [trial.text(f"<m>{value}</m>") for value in "abbc"] == [f"<m>{value}</m>" for value in handed]


def test_a_retry_is_no_new_crossing():
    editor = Trial({"section": "<m>"}).editor
    for _ in range(2):
        assert editor.edit({"messages": [message("user", "<m>a</m>")]})["messages"][0]["content"] == "<m></m>"
    assert len(editor.spans) == 1


@pytest.mark.parametrize(
    ("site", "problem"),
    [
        ({"prompt": "remembred"}, "remembered"),
        ({"prompt": {"section": "Known"}}, "a heading such as"),
        ({"prompt": {"section": None}}, "put quotes"),
        ({"prompt": {"matches": "("}}, "not a regular expression"),
        ({"prompt": "history", "at": "a:b"}, "takes no `at`"),
        ({"prompt": "history", "step": "revision"}, "use `writes:`"),
        ({"writes": "a", "withhold": "empty"}, "takes no `withhold`"),
    ],
)
def test_mistakes_in_a_site(site, problem):
    with pytest.raises(SiteError, match=problem):
        parse_site("s", {"channel": "M->A", **site})
