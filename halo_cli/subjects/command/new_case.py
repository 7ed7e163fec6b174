"""`halo case init --from-command`: play a few scripts to a program, and write a case from what it does."""

import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from rich.filesize import decimal

from halo_cli.backbone.endpoint import Endpoint
from halo_cli.backbone.model import missing
from halo_cli.backbone.native import NATIVE_APIS
from halo_cli.base.errors import BadInput, Stopped
from halo_cli.base.records import Item
from halo_cli.base.wording import count, listed
from halo_cli.case import needs
from halo_cli.case.credentials import url_holds_secret
from halo_cli.case.document import texts_in
from halo_cli.case.load import load_case, open_case
from halo_cli.case.model import Case, Overrides, absolute_in_case
from halo_cli.case.recorded import at_usual_url
from halo_cli.case.requests import placeholders
from halo_cli.case.scripts import CONVERSATIONS
from halo_cli.judge.power import warn_if_too_few
from halo_cli.proofs.reply import SEVERAL_REPLIES, is_from
from halo_cli.proofs.terms import terms_of
from halo_cli.sandbox.state import state_files
from halo_cli.subjects.base.subject import RunContext
from halo_cli.subjects.command.address import endpoint_at, redirected_urls
from halo_cli.subjects.command.draft import (
    ABOUT_JOBS,
    FINISHED,
    FROM_TASKS,
    HISTORY,
    RECALLED,
    UNFINISHED,
    Draft,
)
from halo_cli.subjects.command.exploring import Explored, explore
from halo_cli.subjects.command.given import find_parts, take_tasks
from halo_cli.subjects.command.kept import kept_places, spelled, state_for
from halo_cli.subjects.command.known import Known, adapt_to_known_program, is_harmless
from halo_cli.subjects.command.probes import Player, Probe, written_in
from halo_cli.subjects.command.steps import add_steps
from halo_cli.subjects.command.tasks import read_tasks
from halo_cli.subjects.command.ways import find_ways
from halo_cli.subjects.prompts.expanding import with_an_arm_for_each_part, with_file_parts, with_tool_parts
from halo_cli.subjects.prompts.naming import site_name
from halo_cli.subjects.prompts.offers import offered_tools
from halo_plugin.language.secrets import without_secrets
from halo_plugin.trial.file_texts import files_under

_TASKS_PLAYED = 2
_WRITTEN = ("case.yaml", "case.yml", "inputs.jsonl", "dream.py")
_NEEDS_A_MODEL = (
    "Placeholders answered in place of a model. If a model chooses what the program remembers, as by a tool, "
    "run this again in a new folder, with --backbone MODEL."
)
_NO_REPLY = (
    "No model's words were in what the program printed, so all of that is judged. If it was an error or a "
    "log, change the command, so that it prints its reply."
)
_NO_CONVERSATION = (
    "The command has no {conversation}, so the program is not told when a new conversation begins. "
    "If it has an option for a session or thread, pass {conversation} there, or give --resume."
)


@dataclass(frozen=True, kw_only=True)
class Program:
    """The command that answers a conversation's first turn, the one for later turns, and its jobs."""

    command: list[str]
    resume: list[str]
    jobs: list[list[str]]


def write_case(
    folder: Path, program: Program, given: Overrides, context: RunContext, inputs: Path | None = None
) -> list[str]:
    """Write the case, and return the lines that say what was found. Raises BadInput or Stopped.

    With the user's own `inputs`, the case tests what the program is given. Otherwise it tests its memory.
    """
    draft = _start_draft(folder, program)
    users_jobs = list(draft.settings["jobs"])
    known = adapt_to_known_program(draft)
    if given.backbone or given.backbone_url:
        draft.settings["backbone"] = _given_backbone(given)
    player = Player(draft, context, bool(inputs or not given.backbone), given.backbone_url)
    # They hold the answers. And a program that lists the project would see HALO's files come and go.
    in_project = [path for path in _own_files(player, inputs) if path.is_relative_to(Path.cwd())]
    draft.add("hide", *(spelled(path, folder) for path in in_project))
    if inputs:
        probes, lines = _find_what_it_is_given(player, known, inputs)
    else:
        probes, lines = _find_its_memory(player, known, users_jobs)
    lines += _describe_refusals(draft, probes)
    if any(probe.outcome.several_replies for probe in probes):
        lines.append(SEVERAL_REPLIES)

    draft.save(FROM_TASKS if inputs else FINISHED)
    case = with_file_parts(load_case(folder, Overrides()))
    case = with_an_arm_for_each_part(with_tool_parts(case, _tools_in(probes)))
    is_told = draft.settings.get("resume") or "conversation" in placeholders(program.command)
    if any(CONVERSATIONS in item.fields for item in case.items) and not is_told:
        lines.append(_NO_CONVERSATION)
    if inputs and (too_few := warn_if_too_few(case.items, None, len(case.arms))):
        context.say(f"Warning: {too_few}")
    arms = ", ".join(arm.name for arm in case.arms)
    items = count(len(case.items), "task" if inputs else "script")
    written_line = f"Wrote a case in {folder}: {items}, and the arms {arms}."
    return [*known.lines, *lines, *_describe_copies(case), *_describe_hosts(case), written_line]


def _own_files(player: Player, inputs: Path | None) -> list[Path]:
    paths = (inputs, player.context.runs, player.context.traces, player.draft.folder / "inputs.jsonl")
    return [Path(os.path.abspath(path)) for path in paths if path]


def _find_what_it_is_given(player: Player, known: Known, inputs: Path) -> tuple[list[Probe], list[str]]:
    draft, context = player.draft, player.context
    tasks = read_tasks(inputs, needs_message=not _takes_fields(draft.settings["command"]))
    take_tasks(draft, tasks)
    for warning in tasks.warnings:
        context.say(f"Warning: {warning}")
    context.say("Playing your first tasks in the sandbox, with placeholders for a model's replies.")
    explored = explore(player, draft.items()[:_TASKS_PLAYED], {})
    _complete_draft(draft, explored, known)
    probes = explored.probes
    lines = find_parts(
        player, probes, _tools_in(probes), [*_own_files(player, inputs), draft.folder.resolve()]
    )
    return probes, [*_describe_addresses(explored), *lines]


def _find_its_memory(player: Player, known: Known, jobs: list[str]) -> tuple[list[Probe], list[str]]:
    """`jobs` are those that the user gave. Any of them may speak to the user."""
    draft = player.draft
    player.context.say(f"Playing built-in scripts in the sandbox. {_who_answers(player)}")
    scripts = [_with_one_last_turn(draft.script("fact-3")), draft.script("feedback-1")]
    scripts += [Item(f"job-{job}", draft.script("job-1", job).fields) for job in jobs]
    explored = explore(player, scripts, {"recalled": RECALLED, "history": HISTORY})
    places = _complete_draft(draft, explored, known)
    fact, feedback, *ending_in_jobs = explored.probes
    probes, lines = {needs.MEMORY: fact, needs.FEEDBACK: feedback}, list(_describe_addresses(explored))
    for job, probe in zip(jobs, ending_in_jobs, strict=True):
        if draft.speaking_job or not _prints_a_models_words(probe):
            lines.append(f"The job {job} runs between conversations. No script ends in it.")
            continue
        draft.speaking_job, probes[needs.JOB] = job, probe
        lines.append(f"The job {job} prints what a model wrote, so some scripts are judged on that.")

    ways = find_ways(player, probes, list(filter(_is_small, places)))
    add_steps(ways, player, feedback, draft.script("actions-1"))
    if not ways.arms:
        raise Stopped("\n".join([*ways.lines, "So there is nothing to cut. Write the sites by hand."]))
    draft.settings |= {"sites": ways.sites, "arms": ways.arms}
    judge = draft.settings["judge"]
    if draft.speaking_job and isinstance(judge, dict) and "rubric" in judge:
        judge["rubric"] += ABOUT_JOBS
    may_need_a_model = _tools_in(explored.probes) or not (fact.remembers or feedback.remembers)
    hints = [_NEEDS_A_MODEL] if player.placeholders and may_need_a_model else []
    if not (draft.settings.get("reply") or _prints_a_models_words(fact)):
        hints.append(_NO_REPLY)
    return explored.probes, [*lines, *ways.lines, *hints]


def _complete_draft(draft: Draft, explored: Explored, known: Known) -> list[Path]:
    """Add the backbone and the state. Return the files and folders that the program may have written."""
    urls = [*(address.url for address in explored.addresses), *redirected_urls(draft)]
    endpoint = endpoint_at(urls[0]) if urls else known.endpoint
    draft.settings.setdefault("backbone", _backbone_asked_for(explored.probes[0], endpoint))
    written = [probe.result.written for probe in explored.probes]
    said = [[probe.item.fields, [call.response for call in probe.calls]] for probe in explored.probes]
    places = kept_places(written, terms_of(text for _, text in texts_in(said)))
    # A trial does not report what it writes in the state, so any of that may be written.
    entries = {entry: absolute_in_case(draft.folder, entry) for entry in draft.settings["state"]}
    listed_already = [path for entry, path in entries.items() if entry not in draft.settings.get("files", ())]
    state = {*entries.values(), *known.state, *state_for(places, written)}
    outermost = sorted(path for path in state if state.isdisjoint(path.parents))
    draft.settings["state"] = [spelled(path, draft.folder) for path in outermost]
    return sorted({*places, *listed_already})


def _with_one_last_turn(script: Item) -> Item:
    """Join the last conversation's messages, since each turn starts the program."""
    *earlier, last = script.fields[CONVERSATIONS]
    return Item(script.id, script.fields | {CONVERSATIONS: [*earlier, [" ".join(last)]]})


def _tools_in(probes: Sequence[Probe]) -> list[str]:
    return sorted({tool for probe in probes for call in probe.calls for tool in offered_tools(call.request)})


def _prints_a_models_words(probe: Probe) -> bool:
    written = [text for call in probe.calls_in(-1) for text in written_in(call)]
    return bool(probe.outcome.output) and is_from(probe.outcome.output or "", written)


def _takes_fields(command: Sequence[str]) -> bool:
    """Whether the command takes its task from the fields of an item, and not from a message."""
    names = placeholders(list(command))
    return "message" not in names and any(name.startswith("item.") for name in names)


def _start_draft(folder: Path, program: Program) -> Draft:
    if not program.command:
        example = 'halo case init DIR --from-command -- my-agent --session "{conversation}" "{message}"'
        raise BadInput(f"--from-command needs the command that answers one message: {example}")
    commands = [program.command, program.resume, *program.jobs]
    if without_secrets(commands) != commands:
        raise BadInput("The command holds a key, which would be saved in the case. Write {key} in its place.")
    draft = Draft.new(folder, program.command, spelled(Path.cwd(), folder))
    file = folder / "case.yaml"
    if file.is_file() and file.read_bytes().startswith(UNFINISHED.encode()):
        edited = open_case(file).data
        own = ["command", "workdir", "sites", "parts", "arms"]
        # These were written for the earlier command.
        own += ["resume", "jobs"] if edited.get("command") != program.command else []
        draft.settings |= {key: value for key, value in edited.items() if key not in own}
    elif taken := [name for name in _WRITTEN if os.path.lexists(folder / name)]:
        raise BadInput(
            f"{folder} has {listed(taken)} already, so nothing was written. Choose another folder."
        )
    jobs: dict[str, list[str]] = {}
    for words in program.jobs:
        last_word = [word for word in words if not placeholders(word)][-1:]
        jobs[site_name(Path(*last_word).stem or "job", jobs)] = words
    draft.settings["jobs"] = jobs or draft.settings.get("jobs") or {}
    if program.resume:
        draft.settings["resume"] = program.resume
    draft.add("state")
    return draft


def _given_backbone(given: Overrides) -> dict[str, str]:
    if not given.backbone:
        raise BadInput("--backbone-url: there is no model to ask at that URL. Name one with --backbone.")
    if url_holds_secret(given.backbone_url or ""):
        raise BadInput("--backbone-url holds a key, which would be saved. Put it in OPENAI_API_KEY.")
    if given.backbone_url:
        return {"model": given.backbone, "url": given.backbone_url}
    return (
        {"model": given.backbone} if Endpoint(model=given.backbone).is_local else at_usual_url(given.backbone)
    )


def _backbone_asked_for(probe: Probe, endpoint: dict[str, str] | None) -> dict[str, str]:
    """`endpoint` is where the program's own settings lead, if they decide that. It is empty if unknown."""
    chats = [call for call in probe.calls if call.operation == "chat" and call.asked_model]
    if not chats or endpoint == {}:
        return {}
    # A side call, as for a title, is shorter, and often goes to a smaller model.
    call = max(chats, key=lambda call: len(str(call.request)))
    if endpoint:
        return {"model": call.asked_model, **endpoint}
    api = next((name for name in NATIVE_APIS if name in call.dialect.lower()), None)
    return {"model": call.asked_model, "api": api} if api else at_usual_url(call.asked_model)


def _who_answers(player: Player) -> str:
    """Raises BadInput if the backbone cannot be used."""
    if player.placeholders:
        return "Placeholders answer in place of a model."
    player.draft.save(UNFINISHED)
    backbone = load_case(player.draft.folder, Overrides(backbone_url=player.backbone_url)).settings.backbone
    assert backbone
    if problem := missing(backbone):
        raise BadInput(problem)
    return _who_sees(backbone, "Their prompts go")


def _is_small(path: Path) -> bool:
    try:
        files_under(str(path))
    except ValueError:
        return False
    return True


def _describe_addresses(explored: Explored) -> Iterator[str]:
    for address in explored.addresses:
        without_keys = ", and lack its keys" if address.file else ""
        yield f"Its model's address is in {address.place}. Trials have the gateway there{without_keys}."


def _describe_refusals(draft: Draft, probes: Sequence[Probe]) -> Iterator[str]:
    """List the harmless servers under `without:`. Any other could hold a memory, which the user must know."""
    refused = sorted({name for probe in probes for name in probe.outcome.refused})
    draft.add("without", *filter(is_harmless, refused))
    if others := [name for name in refused if name not in draft.settings["without"]]:
        yield (
            f"It tried to reach {listed(others)}, which no trial can. Until the case says that no memory is "
            f"there, an arm that ties stays inconclusive. To say so, add: without: {json.dumps(others)}"
        )


def _describe_copies(case: Case) -> Iterator[str]:
    if not case.settings.state:
        yield "The program changed no file, so trials get no copies."
        return
    yield "Each trial gets a copy of these, and the real ones stay as they are:"
    files = list(state_files(case))
    for entry in case.settings.state:
        path = case.path_of(entry)
        sizes = [file.stat().st_size for file in files if file.is_relative_to(path)]
        held = f"{count(len(sizes), 'file')}, {decimal(sum(sizes))}" if sizes else "no files yet"
        yield f"  {spelled(path, None)} ({held})"


def _describe_hosts(case: Case) -> Iterator[str]:
    if backbone := case.settings.backbone:
        yield _who_sees(backbone, "In a run, the prompts and replies go")
        if backbone.why_key_is_withheld:
            yield backbone.why_key_is_withheld


def _who_sees(backbone: Endpoint, what: str) -> str:
    if backbone.is_local:
        return f"{what} to {backbone.model}, on this machine."
    host = urlsplit(backbone.base_url).netloc
    return f"{what} to {backbone.model} at {host}, with whatever text of your files the program puts in them."
