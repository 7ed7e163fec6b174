"""What each `prompt:` site finds in a request, and what its cut leaves."""

import html
import json
import textwrap
import urllib.parse
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from halo_cli.backbone.faults import ModelError
from halo_cli.base.records import Arm, Item, TrialRequest
from halo_cli.subjects.base.trial_spans import TrialSpans
from halo_cli.subjects.prompts.editor import PromptEditor, prompt_sites
from halo_cli.subjects.prompts.sections import section_names
from halo_cli.subjects.prompts.situation import Situation
from halo_plugin.language.sites import SiteError, parse_site
from halo_plugin.messages import Media, Message, ToolCall, ToolResult
from halo_plugin.messages.chat_form import to_chat
from halo_plugin.text import Text
from halo_plugin.trial.file_texts import texts_under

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
        self.editor.questions.ask = lambda paths: self.files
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
        ("## Known", "## Known\n````\n```\n# a\n```\n````\nb\n## Rules", "## Known\n\n## Rules"),
        ("## Known", "## Known\na\n\n    # b\n\nc\n## Rules", "## Known\n\n## Rules"),
        ("## Known", '## Known\n`print("a\\n# b")` c\n## Rules', "## Known\n\n## Rules"),
        ("## Known", "## Known\n<!--\n# a\n-->\n> # b\nc\n## Rules", "## Known\n\n## Rules"),
        ("## Known", "Use <r>.\n## Known\nEnd with </r>.\na\n# Top", "Use <r>.\n## Known\n\n# Top"),
        ("## Known", "Known\n-----\na\n\nRules\n=====\nb", "Known\n-----\n\n\nRules\n=====\nb"),
        ("## Known", "## Known\na\n---\nb\n\nIt is c.\n---\n## Rules", "## Known\n\n## Rules"),
        ("## Known", "\ufeff## Known ## \r\na\r\n## Rules\r\n", "\ufeff## Known ## \r\n\r\n## Rules\r\n"),
        ("## Known ##", "## Known\ra\r## Rules", "## Known\r\r## Rules"),
        ("## A", "## A\n    a\n\n    ## B\n    b", "## A\n    \n\n    ## B\n    b"),
        ("## B", "# T\n# A\n\n    ## B\n    b\n    ## C", "# T\n# A\n\n    ## B\n    \n    ## C"),
        ("## Q&A", "## Q&amp;A\na", "## Q&amp;A\n"),
        ("<m>", "<m>\nNo </m> or <m> here.\na\n</m>", "<m>\n\n</m>"),
        ("<m>", "<m>\n<m>a</m>\n<m>b</m>\nc\n</m> d", "<m>\n\n</m> d"),
        ("<m>", "<m>a `</m>` b</m> Never write </m>.", "<m></m> Never write </m>."),
        ("<m>", "```xml\n<m>a</m>\n```", "```xml\n<m></m>\n```"),
        ("<m>", "# T\n&lt;m&gt;a&lt;/m&gt;", "# T\n&lt;m&gt;&lt;/m&gt;"),
        ('<m id="2">', '<m id="1">a</m><m id="2">b</m>', '<m id="1">a</m><m id="2"></m>'),
        ("<m>", 'Use <m> well. <m id="1">\na\n</m> c <m>b</m>', 'Use <m> well. <m id="1">\n\n</m> c <m></m>'),
    ],
)
def test_a_section_loses_its_body_and_nothing_else(section, prompt, left):
    assert Trial({"section": section}).text(prompt) == left


def test_only_real_headings_and_tags_are_named():
    front_matter = "---\n# About\nname: bees\n# Private\n---\n"
    text = (
        f"{front_matter}Top\n===\n## Setup #\n```sh\n# Install\n<a>b</a>\n```\n`<c>d</c>` <e>f</e>\n## Empty"
    )
    assert section_names(Text(text)) == ["# Top", "## Setup", "<e>"]


def image(data):
    return {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{data}"}}


def parts(*contents):
    return [{"type": "text", "text": part} if isinstance(part, str) else part for part in contents]


@pytest.mark.parametrize(
    ("section", "content", "left"),
    [
        ("<p>", ["<p>", image("A"), "a</p>", image("B")], ["<p>", "</p>", image("B")]),
        ("## P", [image("A"), "## P\na", image("B"), "b", "Why?"], [image("A"), "## P\n", "Why?"]),
    ],
)
def test_a_section_takes_the_images_within_it(section, content, left):
    assert Trial({"section": section}).send(message("user", parts(*content))) == [
        message("user", parts(*left))
    ]


def test_a_tool_takes_its_own_images_and_no_others():
    calls = [ToolCall(name, name, {}) for name in ("camera", "map")]
    results = [ToolResult(call.id, [Media("image", f"data:image/png;base64,{call.id}")]) for call in calls]
    messages = to_chat([Message("assistant", calls), Message("user", results)])
    assert Trial({"tool": "camera"}).send(*messages)[-1] == message("user", [image("map")])
    assert Trial({"tool": "clock"}).send(*messages)[-1] == message("user", [image("camera"), image("map")])
    # An agent that speaks OpenAI's chat form does not say which tool an image came from.
    messages[-1] = message("user", parts("See:", image("A")))
    assert Trial({"tool": "*a*"}).send(*messages)[-1] == message("user", parts("See:"))
    with pytest.raises(ModelError, match="which of the tools camera and map"):
        Trial({"tool": "camera"}).send(*messages)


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
    ("shown", "left"),
    [
        ("## Run\n{both}\n## End\nAlways {same}.", "## Run\n\n## End\nAlways {same}."),
        (
            "1| ## Run\n2| {same}\n3| ## End\n4| Always {same}.",
            "1| ## Run\n2| \n3| ## End\n4| Always {same}.",
        ),
        ("Rules: {both} Then {same}.", "Rules:  Then {same}."),
        ("* Keep the hives dry.\n* Always {same}.", "* \n* Always {same}."),
    ],
)
def test_a_section_of_a_file_is_cut_only_in_its_own_place(shown, left):
    texts = {"same": "run the whole test suite", "both": "run the whole test suite\nKeep the hives dry."}
    trial = Trial({"file": "f", "section": "## Run"})
    trial.files = {"f": ["## Run\n{both}\n## End\nAlways {same}.".format(**texts)]}
    task = message("user", "Please run the whole test suite.")
    assert trial.send(shown.format(**texts), task) == [message("system", left.format(**texts)), task]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_a_file_is_read_as_editors_save_it(tmp_path, encoding, line_end):
    text = "## Known\nZoë keeps bees.\n\n## Style\nTabs."
    (tmp_path / "f").write_text(text, encoding, newline=line_end)
    trial = Trial({"file": "f", "section": "## Known"})
    trial.files = {"f": texts_under(str(tmp_path / "f"))}
    assert trial.text(text) == "## Known\n\n\n## Style\nTabs."


def test_a_file_in_another_encoding_is_refused(tmp_path):
    (tmp_path / "f").write_text("Zoë keeps bees.", "cp1252")
    with pytest.raises(ValueError, match="Save it as UTF-8"):
        texts_under(str(tmp_path / "f"))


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


@pytest.mark.parametrize("at_first", [[], ["Answer in plain words."]])
def test_the_first_version_of_a_file_is_kept_even_if_no_prompt_had_it(at_first):
    trial, rule = Trial({"file": "f"}, withhold="first"), "Sign every note with Cheers."
    trial.files = {"f": at_first}
    trial.send("No rules yet.")
    trial.files = {"f": [rule]}
    writing = tool_use("write", "Saved.", text=rule)
    assert trial.send(f"Rules: {rule}", *writing) == [
        message("system", f"Rules: {''.join(at_first)}"),
        *writing,
    ]


@pytest.mark.parametrize(
    ("withhold", "left"),
    [
        ("empty", "Asked:  Draft: "),
        ("previous", "Asked: Name my boat for me. Draft: Call it Jupiter Rising."),
    ],
)
def test_feedback_loses_its_action_or_gets_the_one_before(withhold, left):
    feedback, request, draft = "Always do it like that.", "Name my bicycle for me.", "Call it Gorgonzola Two."
    trial = Trial("actions", item={"feedback": feedback}, withhold=withhold)
    trial.text("Hello.", turn=("1", "Name my boat for me."), reply="Call it Jupiter Rising.")
    assert trial.text(request, turn=("1", request), reply=draft) == request
    prompt = f"Asked: {request} Draft: {draft}"
    assert trial.text(f"{prompt}\n{feedback}", turn=("1", feedback)) == f"{left}\n{feedback}"
    assert trial.text(prompt, turn=("2", "Name my laptop.")) == prompt
