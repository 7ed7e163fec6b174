"""`halo case`"""

import shlex
from pathlib import Path
from typing import Any

import click

from halo_cli.base.errors import BadInput
from halo_cli.commands import options

_PERSONAL = (
    "Warning: the inputs are personal. {inputs} holds your messages, history, memories and tool results. "
    "The folder is owner-only and git ignores it. `halo sessions forget` does not remove it."
)
_ANY_BACKBONE = " --backbone MODEL --backbone-url URL"


@click.group("case")
def command() -> None:
    """Write a case, or check one."""


@command.command()
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@click.option("--quickstart", is_flag=True, help="Write the demo's case, which runs on local models.")
@click.option("--from-label", "label", metavar="GLOB", help="Take the turns of daily use with such a label.")
@click.option("--from-session", "session", metavar="ID", help="Take the turns of this session.")
@click.option(
    "--calls", is_flag=True, help="Take the recorded model calls alone. With no label, all of them."
)
@click.option("--from-command", is_flag=True, help="Try COMMAND, which answers one message, in the sandbox.")
@click.option(
    "--inputs",
    metavar="FILE",
    type=options.PATH,
    help="With --from-command: your tasks, on which to test instructions, skills and tools.",
)
@click.option(
    "--resume", metavar="COMMAND", help="With --from-command: the command for a later turn, in quotes."
)
@click.option(
    "--job",
    "jobs",
    metavar="COMMAND",
    multiple=True,
    help="With --from-command: what the program runs on a timer, in quotes. Repeatable.",
)
@click.option("--backbone", metavar="MODEL", help="With --from-command: the model that answers.")
@click.option("--backbone-url", metavar="URL", help="Its OpenAI-compatible endpoint.")
@options.entry_option
@options.sites_option
@options.traces_option
@options.runs_option
@click.argument("words", metavar="[-- COMMAND...]", nargs=-1, type=click.UNPROCESSED)
def init(
    folder: Path,
    quickstart: bool,
    label: str | None,
    session: str | None,
    calls: bool,
    from_command: bool,
    inputs: Path | None,
    resume: str | None,
    jobs: tuple[str, ...],
    backbone: str | None,
    backbone_url: str | None,
    traces: Path,
    runs: Path,
    **agent: Any,
) -> None:
    """Write a case: for a program, from recorded use, or a small one to edit.

    With --from-command, {message} and {conversation} in COMMAND stand for a turn and its conversation's id.
    For recorded use, COMMAND starts your agent. Default: the command that was recorded.
    """
    is_recorded = calls or label is not None or session is not None
    if quickstart + is_recorded + from_command > 1:
        raise BadInput("Choose one of --quickstart, --from-command, and --from-label or --from-session.")
    if (backbone or backbone_url) and not from_command:
        raise BadInput("Here --backbone is for --from-command. Pass it to `halo run` instead.")
    for flag, value in {"--inputs": inputs, "--resume": resume, "--job": jobs}.items():
        if value and not from_command:
            raise BadInput(f"{flag} is for --from-command. Add that, and the command after --.")
    if not is_recorded and (agent["entry"] or agent["sites"] or (agent["words"] and not from_command)):
        raise BadInput(
            "COMMAND, --entry and --sites are for recorded use. Add --from-label or --from-session. "
            "To test a program that answers one message, add --from-command."
        )
    if calls and any(agent.values()):
        raise BadInput("With --calls no code runs. Leave out COMMAND, --entry and --sites.")
    if from_command:
        commands = {
            "command": list(agent["words"]),
            "resume": [] if resume is None else _words_of("--resume", resume),
            "jobs": [_words_of("--job", job) for job in jobs],
        }
        _init_from_command(folder, commands, inputs, backbone, backbone_url, traces, runs)
    elif is_recorded:
        _init_from_recording(folder, label, session, traces, None if calls else agent)
    else:
        from halo_cli.case.starting import write_starter

        write_starter(folder, quickstart=quickstart)
        click.echo(f"Wrote a case in {folder}.\nTo see its sites: halo case check {shlex.quote(str(folder))}")
        _say_how_to_run(folder, "" if quickstart else " --backbone MODEL")


def _words_of(flag: str, line: str) -> list[str]:
    try:
        words = shlex.split(line)
    except ValueError as error:
        raise BadInput(f"{flag}: the command cannot be split into words. {error}.") from None
    if not words:
        raise BadInput(f'{flag} needs a whole command, in quotes: {flag} "my-agent --option"')
    return words


def _init_from_command(
    folder: Path,
    commands: dict[str, Any],
    inputs: Path | None,
    backbone: str | None,
    url: str | None,
    traces: Path,
    runs: Path,
) -> None:
    from halo_cli.base.progress import never_silent
    from halo_cli.base.wording import printable

    with never_silent() as say:
        from halo_cli.case.load import load_case
        from halo_cli.case.model import Overrides
        from halo_cli.run.pipeline import RunOptions
        from halo_cli.subjects.command.new_case import Program, write_case

        context = RunOptions(traces=traces, runs=runs).context("init", say)
        given = Overrides(backbone=backbone, backbone_url=url)
        lines = write_case(folder, Program(**commands), given, context, inputs)
    for line in lines:
        click.echo(printable(line))
    _say_how_to_run(folder, "" if load_case(folder, Overrides()).settings.backbone else _ANY_BACKBONE)


def _init_from_recording(
    folder: Path, label: str | None, session: str | None, traces: Path, agent: dict[str, Any] | None
) -> None:
    """With no `agent`, or no turn that can be run again, the case is one of calls."""
    from halo_cli.base.progress import say
    from halo_cli.base.wording import count
    from halo_cli.judge.power import warn_if_too_few
    from halo_cli.subjects.calls import new_case as of_calls
    from halo_cli.subjects.replay import new_case as of_turns

    if folder.exists() and any(folder.iterdir()):
        raise BadInput(f"{folder} is not empty. A case with personal inputs needs a folder of its own.")
    if agent is not None and (turns := of_turns.chosen_turns(traces, label, session, say)):
        case = of_turns.new_case(folder, turns, **agent)
    else:
        case = of_calls.new_case(traces, label, session, say)
        if agent is not None:
            say(of_calls.TAKING_CALLS)
    case.write(folder)
    say(_PERSONAL.format(inputs=folder / "inputs.jsonl"))
    arms = case.settings["arms"]
    if too_few := warn_if_too_few(case.items, None, len(arms)):
        say(f"Warning: {too_few}")
    click.echo(f"Wrote a case in {folder}: {count(len(case.items), 'item')}, and the arms {', '.join(arms)}.")
    _say_how_to_run(folder, "" if case.settings["backbone"] else _ANY_BACKBONE)


def _say_how_to_run(folder: Path, flags: str) -> None:
    click.echo(f"To run it: halo run {shlex.quote(str(folder))}{flags}")


@command.command()
@click.argument("folder", metavar="DIR", type=options.PATH)
@click.option("--backbone", metavar="MODEL", help="The model that answers. With none, placeholders do.")
@click.option("--backbone-url", metavar="URL", help="Its OpenAI-compatible endpoint.")
@click.option("--source", metavar="DIR", type=options.PATH, help="Your checkout of the system.")
@options.sandbox_option
@options.traces_option
@options.runs_option
def check(folder: Path, traces: Path, runs: Path, **given: Any) -> None:
    """Run the first item uncut, and list what crossed each site."""
    from halo_cli.case.load import load_case
    from halo_cli.case.model import Overrides

    case = load_case(folder, Overrides(**given))

    from halo_cli.base.progress import say
    from halo_cli.run.cuts import resolve_cuts
    from halo_cli.run.pipeline import RunOptions
    from halo_cli.run.preview import check_case

    context = RunOptions(traces=traces, runs=runs).context("check", say)
    lines, finished = check_case(resolve_cuts(case, context), context)
    print(*lines, sep="\n")
    if not finished:
        raise click.exceptions.Exit(1)
