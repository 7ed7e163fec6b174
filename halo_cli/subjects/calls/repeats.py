"""Notice a memory whose cut would also take its text from other parts of a prompt."""

from collections.abc import Iterator

from halo_cli.base.records import Item
from halo_cli.case.calls import REQUEST
from halo_cli.case.document import texts_in
from halo_cli.case.model import Case
from halo_cli.subjects.prompts.chat import INSTRUCTING, Chat
from halo_cli.subjects.prompts.editor import prompt_sites
from halo_cli.subjects.prompts.words import joined, sentences_in
from halo_plugin.language.edge import PromptPart


def warn_of_repeats(case: Case) -> Iterator[str]:
    for site in prompt_sites(case.settings.sites):
        part = site.prompt
        if not (part and part.outside and part.operand.startswith("item.")):
            continue
        if repeating := sum(_is_repeated(part, item) for item in case.items):
            yield (
                f"In {repeating} of {len(case.items)} calls, text of {site.name} stands in the instructions "
                "and in a second place. The cut takes it from both. So its verdict is about that text, and "
                "does not show that the agent needs this read: the instructions may hold the text anyway."
            )


def _is_repeated(part: PromptPart, item: Item) -> bool:
    """Whether a sentence stands in the instructions, and again there or in another message to the model."""
    passages = Chat(item.fields[REQUEST]).passages_outside(part.outside)
    memory = item.fields[part.operand.removeprefix("item.")]
    for sentence in sentences_in(text for _, text in texts_in(memory)):
        roles = [
            passage.role
            for passage in passages
            if passage.role != "assistant"
            for _ in joined(passage.text.raw, passage.text.find_sentence(sentence))
        ]
        if len(roles) > 1 and any(role in INSTRUCTING for role in roles):
            return True
    return False
