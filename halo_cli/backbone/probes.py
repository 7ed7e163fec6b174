"""Small requests that show what a model can do. None of them holds a user's text."""

from collections.abc import Callable
from dataclasses import dataclass

from halo_cli.backbone.completions import Json
from halo_cli.backbone.model import Model, ModelAnswer
from halo_cli.backbone.soundness import has_reasoned
from halo_plugin.language.text import parsed

# A red square of 32 by 32 pixels.
_RED = (
    "data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAACAAAAAgCAIAAAD8GO2jAAAAJ0lEQVR42u3NsQkAAAjAsP"
    "7/tF7hIASyp6lTCQQCgUAgEAgEgi/BAjLD/C5w/SM9AAAAAElFTkSuQmCC"
)
_ARGUMENTS = {"type": "object", "properties": {"locker": {"type": "integer"}}, "required": ["locker"]}
_LOOK_UP = {"name": "look_up_code", "description": "Gives a locker's code.", "parameters": _ARGUMENTS}
_TOOLS = [{"type": "function", "function": _LOOK_UP}]
_CITY = {"type": "object", "properties": {"capital": {"type": "string"}}, "required": ["capital"]}
_FILLER = "The bees are calm and the sun is warm on the old wall. "
_FILLER_TOKENS = 14
# OpenAI advises leaving a reasoning model this much room.
ROOM_TO_REASON = 25_000
_RAISE_LIMIT = f"Set `max_tokens: {ROOM_TO_REASON}` under `backbone:`."
_UNSOUND = {
    "clipped": ("The reply was cut off at the token limit.", _RAISE_LIMIT),
    "filtered": ("The provider filtered the reply.", "Choose another model."),
    "malformed": ("The model wrote no valid tool call.", "Choose a model that is trained to call tools."),
    "prompt_lost": (
        "The server read only a part of the prompt.",
        "Give it a longer context. For Ollama, start it with OLLAMA_CONTEXT_LENGTH set higher.",
    ),
}


class Shortfall(Exception):
    """The model answered, but not as it should. With no `fix`, the probe's own applies."""

    def __init__(self, problem: str, fix: str = "") -> None:
        super().__init__(problem)
        self.fix = fix


@dataclass(frozen=True)
class ModelProbe:
    """`run` returns what it saw, or raises. `fix` says what to do if it fails."""

    name: str
    run: Callable[[], str]
    fix: str


class BackboneProbes:
    """`settings` are the agent's own, such as its token limit, and go with each request."""

    def __init__(self, model: Model, settings: Json, prompt_tokens: int) -> None:
        self._model = model
        self._settings = settings
        self._prompt_tokens = prompt_tokens
        self._tool_turn: list[Json] = []

    def all(self) -> list[ModelProbe]:
        """List the probes in the order in which they must run."""
        tools = "Choose a model that calls tools. A server of your own may need a flag for that."
        return [
            ModelProbe("reply", self._reply, "Check `model`, `url` and `options` under `backbone:`."),
            ModelProbe("tools", self._tools, tools),
            ModelProbe("second turn", self._second_turn, "Choose another model, or try `api: responses`."),
            ModelProbe("schema", self._schema, "Choose a model that has structured output."),
            ModelProbe("image", self._image, "Choose a model that reads images."),
            ModelProbe(
                "long prompt", self._long_prompt, "Choose a model, or a plan, that takes longer prompts."
            ),
        ]

    def _ask(self, messages: list[Json], **fields: object) -> ModelAnswer:
        reply = self._model.chat({**self._settings, "messages": messages, **fields}, scope={})
        if reply.unsound:
            raise Shortfall(*_UNSOUND[reply.unsound])
        return reply

    def _reply(self) -> str:
        reply = self._ask([_user("What is 17 times 23? Answer with the number alone.")])
        if not _text(reply):
            raise Shortfall("The reply is empty.")
        seen = f"{reply.model} answered."
        if has_reasoned(reply.body):
            seen += " It reasons, which costs more than --plan assumes."
            limit = self._model.endpoint.max_tokens or self._settings.get("max_tokens")
            if limit and limit < ROOM_TO_REASON:
                seen += f" If the limit of {limit} tokens cuts replies off: {_RAISE_LIMIT}"
        return seen

    def _tools(self) -> str:
        question = _user("What is the code of locker 7? Look it up with your tool.")
        calls = self._ask([question], tools=_TOOLS).body["choices"][0]["message"].get("tool_calls")
        if not calls:
            raise Shortfall("The model answered without calling the tool.")
        # Like most clients, keep none of the reply's reasoning.
        kept = [{name: call[name] for name in ("id", "type", "function")} for call in calls]
        results = [{"role": "tool", "tool_call_id": call["id"], "content": "4821"} for call in calls]
        self._tool_turn = [question, {"role": "assistant", "content": None, "tool_calls": kept}, *results]
        return "It called the tool."

    def _second_turn(self) -> str:
        if not self._tool_turn:
            raise Shortfall("There is no tool call to answer.", "Fix `tools` first.")
        reply = self._ask(self._tool_turn, tools=_TOOLS)
        if "4821" not in _text(reply) and not reply.at_own_limit:
            raise Shortfall("The reply does not hold the tool's result.")
        return "It used the tool's result."

    def _schema(self) -> str:
        form = {"type": "json_schema", "json_schema": {"name": "reply", "schema": _CITY}}
        reply = self._ask([_user("What is the capital of Norway?")], response_format=form)
        answer = parsed(_text(reply))
        if not (isinstance(answer, dict) and isinstance(answer.get("capital"), str)):
            raise Shortfall("The reply does not fit the schema.")
        return "The reply fits the schema."

    def _image(self) -> str:
        question = {"type": "text", "text": "Which colour is this image? Answer in one English word."}
        image = {"type": "image_url", "image_url": {"url": _RED}}
        if "red" not in _text(self._ask([_user([question, image])])).lower():
            raise Shortfall("The model did not see that the image is red.")
        return "It saw the image."

    def _long_prompt(self) -> str:
        """Servers that run out of context drop the oldest messages, so the prompt is many messages."""
        messages = [_user("Remember this: the password is walnut.")]
        for _ in range(self._prompt_tokens // (20 * _FILLER_TOKENS) + 1):
            messages += [{"role": "assistant", "content": "Noted."}, _user(_FILLER * 20)]
        messages += [{"role": "assistant", "content": "Noted."}, _user("What is the password? One word.")]
        reply = self._ask(messages)
        if "walnut" not in _text(reply).lower():
            raise Shortfall("The model lost the start of the prompt.", _UNSOUND["prompt_lost"][1])
        return f"It read all {reply.body['usage']['prompt_tokens']:,} tokens."


def embedding_probe(model: Model, dimensions: int | None) -> ModelProbe:
    def run() -> str:
        request: Json = {"input": ["tea"], "dimensions": dimensions} if dimensions else {"input": ["tea"]}
        reply = model.embed(request)
        return f"{reply.model} gives vectors of {len(reply.body['data'][0]['embedding'])} numbers."

    return ModelProbe("embeddings", run, 'Name an embedder, such as `embedder: "local:all-MiniLM-L6-v2"`.')


def _user(content: str | list[Json]) -> Json:
    return {"role": "user", "content": content}


def _text(reply: ModelAnswer) -> str:
    return str(reply.body["choices"][0]["message"]["content"] or "")
