"""A cut trial beside its original, as the proofs compare them."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

from halo_cli.audit.records import TrialCall, TrialRecord
from halo_cli.proofs.reply import is_from, written_texts
from halo_cli.proofs.terms import terms_of
from halo_plugin.messages import Message
from halo_plugin.messages.stored import readable_text
from halo_plugin.text import Text, sentences_in


@dataclass(frozen=True)
class Side:
    """One trial, and the field of its result that is judged."""

    record: TrialRecord
    field: str

    @property
    def item(self) -> str:
        return self.record.trial.item

    @property
    def output(self) -> str:
        return self.record.outcome.text(self.field) or ""

    @functools.cached_property
    def written(self) -> list[str]:
        """All that the model wrote in the trial."""
        return [text for call in self.record.calls for text in written_texts(call.reply)]

    @functools.cached_property
    def call(self) -> TrialCall | None:
        """The call that gave the reply: the last one whose reply is in the output, or else the last."""
        calls = self.record.calls
        for call in reversed(calls):
            if is_from(self.output, list(written_texts(call.reply))):
                return call
        return calls[-1] if calls else None

    @property
    def messages(self) -> Sequence[Message]:
        """The prompt of that call."""
        return self.call.prompt if self.call else []

    @functools.cached_property
    def lines(self) -> set[str]:
        return {line.strip() for message in self.messages for line in readable_text(message).splitlines()}

    @functools.cached_property
    def reply_terms(self) -> set[str]:
        return terms_of(written_texts(self.call.reply)) if self.call else set()

    @functools.cached_property
    def withheld(self) -> list[str]:
        """The sentences that its cuts took away. `previous` keeps none from the agent."""
        crossings = [crossing for crossing in self.record.crossings if crossing.cut != "previous"]
        return [sentence for crossing in crossings for sentence in crossing.withheld]

    def text_around_reply(self) -> Text:
        """The output without the models' words: "[memory] bees\\nYou keep bees." gives "[memory] bees"."""
        output, rest = Text(self.output), self.output
        for sentence in sentences_in(self.written):
            for start, end in output.find_sentence(sentence):
                rest = rest[:start] + " " * (end - start) + rest[end:]
        return Text(rest)
