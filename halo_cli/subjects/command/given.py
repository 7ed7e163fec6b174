"""`halo case init --inputs`: find the instructions, skills and tools that a program is given."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from halo_cli.base.errors import BadInput, Stopped
from halo_cli.base.wording import listed
from halo_cli.case.scripts import script_if_any
from halo_cli.subjects.base.trouble import shell_path
from halo_cli.subjects.command.draft import HISTORY, RECALLED, Draft
from halo_cli.subjects.command.instructions import Instructions, as_parts, find_instructions
from halo_cli.subjects.command.kept import spelled
from halo_cli.subjects.command.probes import Player, Probe
from halo_cli.subjects.command.tasks import Tasks

_NOTHING_GIVEN = (
    "No instruction file, skill or tool reached the prompts, so there is nothing to cut. Run this in the "
    "folder that has them, or leave out --inputs to test the program's memory."
)


def take_tasks(draft: Draft, tasks: Tasks) -> None:
    """Give each trial a copy of the project."""
    project, folder = Path.cwd(), draft.folder
    if Path.home().is_relative_to(project):
        raise BadInput(
            f"Each trial gets a copy of the working folder. Run this in a project, and not in {project}."
        )
    for name, source in tasks.files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, folder / name)
    draft.tasks = tasks.rows
    draft.add("state", spelled(project, folder))
    draft.settings["judge"] = tasks.judge()


def find_parts(player: Player, probes: list[Probe], tools: Sequence[str], left_out: list[Path]) -> list[str]:
    """Add the parts that reached the prompts to the draft, and return the lines that say so."""
    draft = player.draft
    found = _without_unread_copies(find_instructions(probes, left_out), player, probes[0])
    parts = as_parts(found, draft.folder)
    lines = []
    for kind, is_skill in (("Instructions", False), ("Skills", True)):
        if paths := [shell_path(each.path) for each in found if each.path.is_dir() == is_skill]:
            lines.append(f"{kind} in the prompts: {listed(paths)}.")
    if tools:
        parts.append({"offers": "*"})
        lines.append(f"Tools offered to the model: {listed(tools)}.")
    scripts = list(filter(None, map(script_if_any, draft.items())))
    sites = {"recalled": RECALLED} if any(len(script) > 1 for script in scripts) else {}
    if any(len(script[-1]) > 1 for script in scripts):
        sites["history"] = HISTORY
    if not (parts or sites):
        raise Stopped(_NOTHING_GIVEN)
    draft.settings |= {"sites": sites, "parts": parts}
    return lines


def _without_unread_copies(found: list[Instructions], player: Player, uncut: Probe) -> list[Instructions]:
    """Of two files with the same text, such as AGENTS.md and CLAUDE.md, remove each to see which is read."""
    twins = {f"twin_{n}": one for n, one in enumerate(found) if any(map(one.is_like, found))}
    if not twins:
        return found
    sites = {name: {"reads": spelled(one.path, player.draft.folder)} for name, one in twins.items()}
    with player.playing(sites) as play:
        probes = {name: play(uncut.item, [name]) for name in twins}
    unread = [one for name, one in twins.items() if one.times_in(probes[name]) >= one.times_in(uncut)]
    # If no removal changed anything, the program reads one file where the other is missing.
    read = [one for one in found if one not in unread]
    return [one for one in found if one in read or not any(map(one.is_like, read))]
