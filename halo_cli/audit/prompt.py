"""A prompt as one searchable text, which knows the message that each place belongs to."""

from collections.abc import Sequence

from halo_plugin.messages import Message
from halo_plugin.messages.stored import readable_text
from halo_plugin.text import Range, Text


class Prompt:
    def __init__(self, messages: Sequence[Message]) -> None:
        texts = [readable_text(message) for message in messages]
        self.text = Text("\n".join(texts))
        self._instructions: list[Range] = []
        # The user's newest message, and what the model has written since, with its tool calls.
        self._newest, self._newest_text = Range(0, 0), Text("")
        self._own_answer: list[Range] = []
        start = 0
        for message, text in zip(messages, texts, strict=True):
            place = Range(start, start + len(text))
            start = place.end + 1
            if message.role in ("system", "developer"):
                self._instructions.append(place)
            elif message.role == "assistant":
                self._own_answer.append(place)
            elif message.role == "user" and message.text:
                self._newest, self._own_answer = place, []
                self._newest_text = Text(message.text)

    def quote(self, place: Range) -> str:
        return self.text.raw[place.start : place.end]

    def is_in_instructions(self, place: Range) -> bool:
        return any(start <= place.start < end for start, end in self._instructions)

    def is_in_own_answer(self, place: Range) -> bool:
        return any(start <= place.start < end for start, end in self._own_answer)

    def newest_message_is(self, said: Text) -> bool:
        return self._newest_text.folded == said.folded

    def find_typed(self, said: Text, *, anywhere: bool) -> Range | None:
        """The last place of `said` in the user's newest message. It must end that, unless `anywhere`."""
        if not (anywhere or self._newest_text.folded.endswith(said.folded)):
            return None
        start, end = self._newest
        places = [place for place in self.text.find(said) if place.end > start and place.start < end]
        return places[-1] if places else None
