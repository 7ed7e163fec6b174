"""What a page shows of a turn: the chat with its memories, and the prompts with remembered text marked."""

from collections.abc import Sequence
from typing import NamedTuple

from duckdb import DuckDBPyConnection

from halo_cli.store.memories import Version
from halo_cli.store.spans import Span
from halo_cli.store.turns import Turn
from halo_cli.viewer.commands import Commands
from halo_cli.viewer.marks import Piece, mark_remembered
from halo_cli.viewer.provenance import MemoryProvenance, Recalled
from halo_plugin.language.span_names import keeps_something
from halo_plugin.language.vocabulary import CHANNEL, STEP
from halo_plugin.messages.stored import readable_text


class ReadShown(NamedTuple):
    span: Span
    memories: list[Recalled]
    command: str | None


class Said(NamedTuple):
    turn: Turn
    reads: list[ReadShown]
    changes: list[Version]
    # The writes that raised or were cut.
    hindered: list[Span]


class ShownPrompt(NamedTuple):
    call: Span
    # Each message's role, and its text in pieces.
    messages: list[tuple[str, list[Piece]]]
    answer: list[str]


def chat_of(db: DuckDBPyConnection, turns: Sequence[Turn], commands: Commands) -> list[Said]:
    all_reads = [read for turn in turns for read in turn.reads]
    provenance = MemoryProvenance(db, all_reads, [span for turn in turns for span in turn.spans])
    chat = []
    for turn in turns:
        reads = []
        for read in turn.reads:
            reads.append(ReadShown(read, provenance.recalled_by(read, turn), commands.to_cut(read, turn)))
        hindered = [span for span in turn.spans if (span.failed or span.cut) and _tried_to_write(span)]
        chat.append(Said(turn, reads, provenance.changed_in(turn), hindered))
    return chat


def _tried_to_write(span: Span) -> bool:
    """A write that raised has its labels only among its attributes."""
    return span.is_write or keeps_something(span.attributes.get(CHANNEL), span.attributes.get(STEP))


def prompts_of(turn: Turn) -> list[ShownPrompt]:
    prompts = []
    for call in turn.calls:
        remembered = [read.text for read in turn.reads if read.text and call.may_hold(read) and not read.cut]
        asked = next((message for message in reversed(call.prompt) if message.text == turn.question), None)
        marked = []
        for message in call.prompt:
            # What the user has just typed is not remembered, even if a memory says the same.
            memories = [] if message is asked else remembered
            marked.append((message.role, mark_remembered(readable_text(message), memories)))
        prompts.append(ShownPrompt(call.span, marked, [readable_text(message) for message in call.reply]))
    return prompts
