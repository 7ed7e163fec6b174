"""What a model reads about the tools: the standing instruction, and each tool's description and arguments."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from halo_cli.intake.reported.steps import Kind

INSTRUCTION = """\
Keep a log of your own steps with the halo tools. Call log_step when you take in a message or a
result, recall or save a memory, reply or act, get feedback, or change your own standing
instructions. In `used`, name the earlier steps that you really drew on; find_steps finds those of
earlier conversations. Log only what happened, and never do anything just to have it to log. If
logging fails, carry on with your work."""

_Word = Annotated[str, Field(max_length=200)]


class _ToolArguments(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, str_strip_whitespace=True)


_USER = Field(
    "",
    max_length=200,
    description="Only if your instructions give you an account id to pass here. Never a person's name.",
)


class LogStep(_ToolArguments):
    """Log one step that you have just taken. The reply gives its id, for later steps to name in `used`.

    The kinds, and what to name in `used` if you drew on it:
    - observed: you took in a message, a file or a tool's result. Name the action that fetched it, and any recall that shaped how you read it.
    - recalled: you read something from memory that outlasts this conversation, such as a saved fact or your own rule. Name the remembered or revised step that wrote it.
    - remembered: you saved something to such memory. Name the observation or the action that it is about.
    - did: you replied, decided or acted. Name the observations and recalls that it rests on.
    - outcome: you learned how an action of yours turned out, as from praise, a correction or a failure. Name that action, and nothing else.
    - revised: you changed your own prompt, rule or skill for the future. A saved fact is `remembered` instead. Name the outcome that led to it, and the actions that you looked back at.

    Name only steps that you really used. If one was never logged, leave it out: never guess an id.
    """  # noqa: E501

    kind: Kind
    text: str = Field("", max_length=10_000, description="What it was, in a sentence. No secrets.")
    used: list[_Word] = Field(
        [], max_length=50, description="Ids of earlier steps, as log_step or find_steps gave them."
    )
    keywords: list[_Word] = Field(
        [],
        max_length=10,
        description="A few plain words by which to find this step on another day: its topic, and the name"
        " of the memory or rule. Give them for remembered, revised and did.",
    )
    user: str = _USER


class FindSteps(_ToolArguments):
    """Find the ids of steps that you logged earlier, also on other days, to name them in log_step's `used`.

    Call it when you recall a memory or a rule, or get feedback on an action, and do not have that step's id.
    It lists ids, kinds and times, best match first. It gives no text: the log is not a memory.
    """

    keywords: list[_Word] = Field(
        [], max_length=20, description="Words that you may have logged the step with. Any one can match."
    )
    kind: Kind | None = Field(None, description="Only steps of this kind.")
    user: str = _USER
