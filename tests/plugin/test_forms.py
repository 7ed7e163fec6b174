"""Everything that asks "is this text in that prompt?" gives the same answer, however the text is written."""

import html
import json
import textwrap
import unicodedata
import urllib.parse

import pytest

from halo_cli.intake.proxy.echoes import Echoes
from halo_cli.proofs.reply import is_from
from halo_cli.viewer.marks import mark_remembered
from halo_plugin.language.withholding import Withhold
from halo_plugin.messages import Message, TextPart
from halo_plugin.replay.rewriting import Rewriting
from halo_plugin.spans.scope import Utterance
from halo_plugin.text import Text
from halo_plugin.tracking.texts import HEARD, authors, reaches
from tests.audit.test_leaks import call, crossing, leaks_in
from tests.edge.test_prompt_parts import Trial

MEMORY = 'Zoë\'s "naïve" cousin keeps bees & hens in 東京 every summer.'
OTHER = 'Zoë\'s "naïve" uncle keeps bees & hens in 東京 every summer.'
FORMS = {
    "as it is": str,
    "JSON": json.dumps,
    "JSON twice": lambda text: json.dumps(json.dumps([text])),
    "HTML": html.escape,
    "URL": urllib.parse.quote,
    "bytes": lambda text: repr(text.encode()),
    "lower case": str.lower,
    "wrapped": lambda text: textwrap.fill(text, 30),
    "NFD": lambda text: unicodedata.normalize("NFD", text),
    "no full stop": lambda text: text.removesuffix("."),
    "clipped": lambda text: text[:39] + "...",
}


def is_gone(changed):
    assert changed.startswith("Known: ")
    assert changed.endswith("\nBe brief.")
    return "keeps" not in changed


def read_reaches_a_prompt(prompt, folder):
    return reaches([[MEMORY]], Text(prompt), Text(""))


def write_quotes_the_user(prompt, folder):
    return HEARD in authors([prompt], [Utterance(HEARD, MEMORY, False)])


def prompt_site_cuts(prompt, folder):
    return is_gone(Trial({"text": MEMORY}).text(prompt))


def remove_cuts(prompt, folder):
    return is_gone(Withhold("remove", MEMORY).apply(prompt, {}))


def replay_rewrites(prompt, folder):
    return is_gone(Rewriting([MEMORY], [], prompt).apply(prompt))


def viewer_marks(prompt, folder):
    return is_gone("".join(piece.text for piece in mark_remembered(prompt, [MEMORY]) if not piece.marked))


def proxy_finds_an_echo(prompt, folder):
    echoes = Echoes(folder, b"k" * 32)
    echoes.keep("first", [Message("user", [TextPart(MEMORY)])], [], ("a" * 32, "b" * 16), 1)
    return bool(
        echoes.find("second", [Message("system", [TextPart(prompt)]), Message("user", [TextPart("Hello")])])
    )


def audit_finds_a_leak(prompt, folder):
    return bool(leaks_in([crossing("notes", MEMORY, cut=True), call(system=prompt)]))


def output_is_the_models(prompt, folder):
    return is_from(f"{prompt} Have a good day, and do come again soon. Goodbye for now!", [MEMORY])


CALLERS = [
    audit_finds_a_leak,
    output_is_the_models,
    read_reaches_a_prompt,
    write_quotes_the_user,
    prompt_site_cuts,
    remove_cuts,
    replay_rewrites,
    viewer_marks,
    proxy_finds_an_echo,
]


@pytest.mark.parametrize("finds", CALLERS)
def test_every_caller_finds_every_form_and_no_other_sentence(finds, tmp_path):
    def forms_found(sentence):
        return [
            name for name, form in FORMS.items() if finds(f"Known: {form(sentence)}\nBe brief.", tmp_path)
        ]

    assert forms_found(MEMORY) == list(FORMS)
    assert forms_found(OTHER) == []


@pytest.mark.parametrize("said", ["Zoe\u0308 keeps bees on the roof", "मेरी बेटी दिल्ली में रहती है"])
def test_the_digests_that_the_release_stored_are_still_found(said, tmp_path):
    opening = {"Z": "zoe keeps bees on the", "म": "म र ब ट द"}[said[0]]
    echoes = Echoes(tmp_path, b"k" * 32)
    echoes._known[echoes._digester.as_bytes(f"echo elsewhere {opening}")] = origin = {"span_id": "b" * 16}
    assert [echo.origin for echo in echoes.find("second", [Message("system", [TextPart(said)])])] == [origin]
