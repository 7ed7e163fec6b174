"""What the user and the model have said in a trial, and in which conversation each sentence came first."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from halo_cli.backbone.completions import Json
from halo_cli.case.document import texts_in
from halo_cli.subjects.prompts.chat import INSTRUCTING, Chat, Passage, texts_of_message
from halo_cli.subjects.prompts.situation import Situation
from halo_plugin.text import Text, cached_text, sentences_in
from halo_plugin.trial.file_texts import without_json


@dataclass(frozen=True)
class _Sentence:
    text: Text
    conversation: str
    # How many messages the user had sent by then.
    turn: int


class Transcript:
    def __init__(self, item: Mapping[str, Any]) -> None:
        self._item_texts = [text for keys, text in texts_in(dict(item)) if keys != ("id",)]
        self._sentences: list[_Sentence] = []
        # Each text that has stood in a request. What the model repeats from there is not its own.
        self._asked: dict[str, Text] = {}
        self._turns = 0
        # All that the model has written in each conversation, also what it only repeated.
        self._written: dict[str, list[str]] = defaultdict(list)
        self._unsaid: list[Text] | None = None
        self.situation = Situation()
        # The text of each file that a site names, when the trial made its first request.
        self.first_files: dict[str, list[str]] = {}

    def see_request(self, chat: Chat, situation: Situation) -> None:
        self.situation = situation
        self.first_files = self.first_files or situation.files
        if situation.said is None:
            self._see_item_in(chat)
        for conversation, message in (situation.said or [])[self._turns :]:
            self._turns += 1
            self._add(sentences_in([message]), conversation)
        self._asked |= {passage.text.raw: passage.text for passage in chat.passages}

    def see_reply(self, reply: Json, situation: Situation) -> None:
        texts = [text for choice in reply["choices"] for _, text in texts_of_message(choice["message"])]
        values = [value for text in texts for value in _values_in(text)]
        self._written[situation.conversation] += [*texts, *values]
        self._add(sentences_in(values), situation.conversation)

    def said_here(self) -> list[Text]:
        """List what the user and the model have said in this conversation, whole and by the sentence."""
        texts = [*self.messages_here(), *self._written[self.situation.conversation]]
        return [*map(cached_text, texts), *sentences_in(texts)]

    def from_other_conversations(self) -> list[Text]:
        """List their sentences, without those that the user has said again in this one."""
        here = self.situation.conversation
        again = {each.folded for each in sentences_in(self.messages_here())}
        others = (each.text for each in self._sentences if each.conversation != here)
        return [text for text in others if text.folded not in again]

    def from_earlier_turns(self) -> list[Text]:
        """List the sentences of this conversation's earlier turns, without those of the current message."""
        here, messages = self.situation.conversation, self.messages_here()
        again = {each.folded for each in sentences_in(messages[-1:])}
        earlier = [
            each.text for each in self._sentences if each.conversation == here and each.turn < self._turns
        ]
        return [text for text in (*earlier, *sentences_in(messages[:-1])) if text.folded not in again]

    def before_feedback(self, feedback: object) -> list[list[Text]]:
        """For each turn that led up to the feedback, list the user's sentences, and then the model's.

        This holds from the feedback to the end of its conversation, and in later jobs. Elsewhere it is empty.
        """
        said = self.situation.said or []
        messages = [message for _, message in said]
        if feedback not in messages:
            return []
        position = messages.index(feedback)
        conversation, _ = said[position]
        if self.situation.answering and self.situation.conversation != conversation:
            return []
        turns = []
        for number, (its_conversation, message) in enumerate(said[:position], 1):
            if its_conversation == conversation:
                asked = cached_text(message)
                in_turn = [sentence.text for sentence in self._sentences if sentence.turn == number]
                turns += [sentences_in([message]), [text for text in in_turn if not asked.contains(text)]]
        return turns

    def messages_here(self) -> list[str]:
        """List what the user has said in this conversation, if a script is played."""
        here = self.situation.conversation
        return [message for conversation, message in self.situation.said or () if conversation == here]

    def current_message(self, chat: Chat) -> tuple[Passage, Text] | None:
        """Find the message that the agent is answering, and the passage that holds it."""
        if self.situation.said is None:
            last = [passage for passage in chat.passages if passage.role == "user"][-1:]
            return next(((each, each.text) for each in last if each.text.raw in self._item_texts), None)
        if not (self.situation.answering and self.situation.said):
            return None
        message = cached_text(self.situation.said[-1][1])
        holders = [passage for passage in chat.passages if passage.text.contains(message)]
        holders = [each for each in holders if each.role == "user"] or [
            each for each in holders if each.role in INSTRUCTING
        ]
        return (holders[-1], message) if holders else None

    def _see_item_in(self, chat: Chat) -> None:
        """With no script, the user's words are those of the item, from the first request that has them."""
        if self._unsaid is None:
            self._unsaid = sentences_in(self._item_texts)
        said = [each for each in self._unsaid if any(p.text.find_sentence(each) for p in chat.passages)]
        self._unsaid = [each for each in self._unsaid if each not in said]
        self._add(said, self.situation.conversation)

    def _add(self, sentences: list[Text], conversation: str) -> None:
        for text in sentences:
            is_known = any(text.folded == each.text.folded for each in self._sentences)
            if not (
                is_known or any(a.contains(text) and a.find_sentence(text) for a in self._asked.values())
            ):
                self._sentences.append(_Sentence(text, conversation, self._turns))


def _values_in(text: str) -> list[str]:
    """A model that is asked for memories often writes JSON, of which the agent keeps the values."""
    return without_json(text.strip().removeprefix("```json").strip("`"))
