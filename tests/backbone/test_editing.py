import json

import anthropic
import openai
import pytest

from tests.support.model_server import prompt_of


class WithoutTea:
    def __init__(self):
        self.replies = []

    def edit(self, request):
        return json.loads(json.dumps(request).replace(" Likes tea.", ""))

    def see_reply(self, request, reply):
        self.replies.append((prompt_of(request), reply["choices"][0]["message"]["content"]))


def ask(text):
    return openai.OpenAI().chat.completions.create(model="m", messages=[{"role": "user", "content": text}])


def test_every_dialect_is_edited_before_the_cache_key_is_made(trial, server):
    ask("Hello.")
    editor = WithoutTea()
    trial.client.open({"item": "1", "sample": 1}, editor)
    openai.OpenAI().responses.create(model="m", input="Hello. Likes tea.")
    messages = [{"role": "user", "content": "Hello. Likes tea."}]
    anthropic.Anthropic().messages.create(model="m", messages=messages, max_tokens=9)
    assert [(prompt_of(call.request), call.cached) for call in trial.client.close()] == [
        ("Hello.", True),
        ("Hello.", False),
    ]
    assert editor.replies == [("Hello.", "ok")] * 2
    assert "tea" not in str(server.requests)


def test_an_edit_that_fails_fails_the_call(trial, server):
    editor = WithoutTea()
    editor.edit = lambda request: request["absent"]
    trial.client.open({}, editor)
    with pytest.raises(openai.InternalServerError):
        ask("Hello.")
    assert "absent" in trial.client.close()[0].error
    assert not server.requests


def test_a_part_can_be_kept_out_of_the_cache_key_alone(trial, server):
    for text in ("Hello. Likes tea.", "Hello."):
        trial.client.open({}, for_key=WithoutTea().edit)
        ask(text)
    assert [prompt_of(request) for request in server.requests] == ["Hello. Likes tea."]
