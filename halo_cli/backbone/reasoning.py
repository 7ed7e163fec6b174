"""Give a model back the reasoning of its earlier replies, which it needs and most clients drop."""

import contextlib
import json
from collections.abc import Callable, Iterator

from halo_cli.backbone.completions import Json, text_of, without
from halo_cli.backbone.workarounds import Workaround
from halo_cli.base.files import digest

# HALO's own field, for what a reply of Responses or of Anthropic holds besides its text and calls.
ITEMS = "halo_reasoning_items"
# DeepSeek's, OpenRouter's and Gemini's fields. Gemini's is also on each tool call.
_FIELDS = ("reasoning_content", "reasoning_details", "extra_content", ITEMS)
# Google documents this for calls that Gemini did not write.
_NO_SIGNATURE = {"google": {"thought_signature": "skip_thought_signature_validator"}}
_FROM_EARLIER_TURNS = (
    "demands the reasoning of earlier turns back. It may repeat what a cut withholds from a later turn, "
    "and the audit does not read it."
)

# Takes a request's messages. Returns, by position, the replies that they were before the agent had them.
Recall = Callable[[list[Json]], dict[int, Json]]


class Replies:
    """Finds the reply that an assistant message was made from. Only cache keys are held in memory."""

    def __init__(self, read: Callable[[str], Json | None]) -> None:
        self._read = read
        self._places: dict[str, tuple[str, int]] = {}

    def remember(self, scope: Json, messages: list[Json], key: str, reply: Json) -> None:
        for index, choice in enumerate(reply["choices"]):
            if _has_reasoning(choice["message"]):
                *_, history = _histories(scope, messages)
                for mark in _marks(history, choice["message"]):
                    self._places.setdefault(mark, (key, index))

    def recall(self, scope: Json, messages: list[Json]) -> dict[int, Json]:
        if not self._places:
            return {}
        found = {}
        histories = list(_histories(scope, messages))
        for position, message in enumerate(messages):
            marks = _marks(histories[position], message) if message["role"] == "assistant" else []
            place = next((self._places[mark] for mark in marks if mark in self._places), None)
            if place and (entry := self._read(place[0])):
                found[position] = entry["body"]["choices"][place[1]]["message"]
        return found


def with_current_turn(request: Json, recall: Recall) -> Json:
    """Restore the reasoning since the user's last message, which every provider asks for."""
    messages = request.get("messages", [])
    start = _start_of_turn(messages)
    if not any(message["role"] == "assistant" for message in messages[start:]):
        return request
    return _restored(request, {at: reply for at, reply in recall(messages).items() if at >= start})


def workaround_for(reason: str, request: Json, recall: Recall) -> Workaround:
    """Restore all the reasoning, and put a placeholder on the messages that this model did not write."""
    replies = recall(request["messages"])
    fill_in = _with_blank_reasoning if "reasoning_content" in reason else _with_no_signature

    def change(sent: Json) -> Json:
        messages = _restored(sent, replies)["messages"]
        filled = [fill_in(message) if message["role"] == "assistant" else message for message in messages]
        return {**sent, "messages": filled}

    start = _start_of_turn(request["messages"])
    warning = _FROM_EARLIER_TURNS if any(position < start for position in replies) else None
    return Workaround(field="messages", change=change, warning=warning)


def _restored(request: Json, replies: dict[int, Json]) -> Json:
    messages = list(request["messages"])
    for position, reply in replies.items():
        message = messages[position] = {**messages[position], **_reasoning_of(reply)}
        if calls := message.get("tool_calls"):
            pairs = zip(calls, reply["tool_calls"], strict=True)
            message["tool_calls"] = [{**call, **_reasoning_of(original)} for call, original in pairs]
    return {**request, "messages": messages}


def _reasoning_of(holder: Json) -> Json:
    return {name: holder[name] for name in _FIELDS if holder.get(name)}


def _has_reasoning(message: Json) -> bool:
    return any(map(_reasoning_of, [message, *message.get("tool_calls", ())]))


def _with_blank_reasoning(message: Json) -> Json:
    return {**message, "reasoning_content": message.get("reasoning_content") or " "}


def _with_no_signature(message: Json) -> Json:
    """Of several calls in one message, only the first has a signature."""
    calls = message.get("tool_calls")
    if not calls or calls[0].get("extra_content"):
        return message
    return {**message, "tool_calls": [{**calls[0], "extra_content": _NO_SIGNATURE}, *calls[1:]]}


def _start_of_turn(messages: list[Json]) -> int:
    """Find the user's last message. One that follows a tool's result only carries its images or a note."""
    start = 0
    for position in range(1, len(messages)):
        if messages[position]["role"] == "user" and messages[position - 1]["role"] != "tool":
            start = position
    return start


def _histories(scope: Json, messages: list[Json]) -> Iterator[str]:
    """Yield a digest of all that comes before each message, and last of all the messages."""
    history = digest(without("repeat", scope))
    yield history
    for message in messages:
        history = digest([history, message["role"], _said(message)])
        yield history


def _marks(history: str, message: Json) -> list[str]:
    """Name a message by its call's id, and for clients that drop ids, by what came before it.

    Both marks include what it says. A message that a cut has changed must not get back reasoning that
    holds the withheld text.
    """
    ids = [call.get("id") for call in message.get("tool_calls") or ()]
    text, calls = _said(message)
    by_history = digest([history, calls or text])
    return [digest([ids, calls]), by_history] if ids else [by_history]


def _said(message: Json) -> tuple[str, list[object]]:
    calls: list[object] = []
    for call in message.get("tool_calls") or ():
        function = call.get("function") or call.get("custom") or {}
        arguments = function.get("arguments") or function.get("input") or "{}"
        # Clients write the arguments again in their own way, and protobuf turns 1 into 1.0.
        with contextlib.suppress(TypeError, ValueError):
            arguments = json.dumps(json.loads(arguments, parse_int=float), sort_keys=True)
        calls.append([function.get("name"), arguments])
    return text_of(message.get("content")).strip(), calls
