"""The first trials of a new case: get the program to run in the sandbox, and to call the gateway."""

import copy
import os
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from halo_cli.base.errors import Stopped
from halo_cli.base.records import Item
from halo_cli.case.document import texts_in
from halo_cli.case.scripts import CONVERSATIONS
from halo_cli.sandbox.servers import is_socket
from halo_cli.subjects.command.address import Address, find_addresses, refused_addresses
from halo_cli.subjects.command.draft import UNFINISHED, Draft
from halo_cli.subjects.command.failures import HOW_TO_REACH_THE_GATEWAY, NO_CALL
from halo_cli.subjects.command.kept import is_wide, spelled, state_for
from halo_cli.subjects.command.probes import Player, Probe, Sites, first_conversation, prompts_of
from halo_plugin.text import Text

_MOST_DENIED_PATHS = 10
_MOST_ADDRESSES = 4
_SECONDS_TO_CONNECT = (30, 120)
_NO_MESSAGE = (
    "No message of the script reached a prompt. Write {message} where the command takes its message; "
    "without that, HALO sends it to standard input."
)
_NEEDS_RESUME = (
    "The first turn of a conversation worked, and its second failed. If the program has another command for "
    'going on with a conversation, give it: --resume "PROGRAM ... {conversation} {message}"'
)


@dataclass
class Explored:
    probes: list[Probe] = field(default_factory=list)
    # The paths that the sandbox denied, and that are in the state by now.
    denied: list[Path] = field(default_factory=list)
    # The addresses of the program's model, which lead to the gateway by now.
    addresses: list[Address] = field(default_factory=list)


def explore(player: Player, items: Sequence[Item], sites: Sites) -> Explored:
    """Play the items uncut. After a failure, change the draft if that may help. Raises Stopped."""
    draft, found = player.draft, Explored()
    tried: list[Address] = []
    failed = _refused_at_once(player, items[0]) or _play_all(player, items, sites, found)
    while failed:
        untried = [address for address in refused_addresses(draft, failed) if address not in tried]
        # Once calls arrive, another refused server may hold the memory, and must not be hidden.
        untried = [address for address in untried if address.looks_like_a_model or not failed.calls]
        if not untried or len(tried) >= _MOST_ADDRESSES:
            draft.save(UNFINISHED)
            raise Stopped(_with_next_step(_true_cause(failed, draft), draft))
        address, settings_before = untried[0], copy.deepcopy(draft.settings)
        tried.append(address)
        player.context.say(
            f"It could not reach {address.url}, from {address.place}. Trying the gateway there."
        )
        address.point_at_gateway(draft)
        failed_again = _play_all(player, items, sites, found)
        if failed_again is None or len(failed_again.calls) > len(failed.calls):
            found.addresses.append(address)
            failed = failed_again
        else:
            draft.settings = settings_before
    return found


def _refused_at_once(player: Player, item: Item) -> Probe | None:
    """A program may retry its own server for minutes. If its settings name one, try briefly first."""
    if not any(address.file and address.looks_like_a_model for address in find_addresses(player.draft, [])):
        return None
    player.context.say("Playing one message, to see which server the program asks.")
    for seconds in _SECONDS_TO_CONNECT:
        with player.playing({}, timeout=seconds) as play:
            probe = play(first_conversation(item) if CONVERSATIONS in item.fields else item, [])
        if not probe.calls and refused_addresses(player.draft, probe):
            return probe
        if probe.calls or probe.outcome.status != "timed_out":
            break
    return None


def _play_all(player: Player, items: Sequence[Item], sites: Sites, found: Explored) -> Probe | None:
    """Return the first trial that fails. A path that the sandbox denies joins the state."""
    found.probes = []
    with player.playing(sites, compares_with_no_past=bool(sites)) as play:
        for item in items:
            player.context.say(f"Playing {item.id}.")
            found.probes.append(probe := play(item, []))
            if probe.has_failed:
                break
            if item is items[0] and not _has_a_message(probe):
                raise Stopped(_with_next_step(_NO_MESSAGE, player.draft))
        else:
            return None
    paths = [Path(path) for path in probe.outcome.refused if os.path.isabs(path) and not is_socket(path)]
    denied = [path for path in state_for(paths, []) if path not in found.denied and not is_wide(path)]
    if not denied or len(found.denied) >= _MOST_DENIED_PATHS:
        return probe
    found.denied += denied
    player.draft.add("state", *(spelled(path, player.draft.folder) for path in denied))
    return _play_all(player, items, sites, found)


def _has_a_message(probe: Probe) -> bool:
    """Whether the model saw anything of what the script says, if it says anything."""
    script = probe.item.fields.get(CONVERSATIONS) or probe.item.fields.get("message")
    prompts = prompts_of([call for call in probe.calls if call.operation == "chat"])
    return not script or any(prompts.contains(Text(message)) for _, message in texts_in(script))


def _true_cause(failed: Probe, draft: Draft) -> str:
    error = failed.outcome.error or ""
    if not failed.calls and NO_CALL not in error:
        return f"{error}\n{NO_CALL}. {HOW_TO_REACH_THE_GATEWAY}"
    if failed.outcome.status != "crashed" or not failed.turns:
        return error
    *earlier, last = failed.turns
    if last["name"] != "turn":
        return f"The {last['name']} failed. {error}"
    conversation = "gen_ai.conversation.id"
    goes_on = any(turn["attributes"][conversation] == last["attributes"][conversation] for turn in earlier)
    if not goes_on:
        return error
    return (
        f"The command for later turns failed. {error}"
        if "resume" in draft.settings
        else f"{_NEEDS_RESUME}\n{error}"
    )


def _with_next_step(problem: str, draft: Draft) -> str:
    file = shlex.quote(str(draft.folder / "case.yaml"))
    return (
        f"{problem}\nNothing real was changed. Correct the command or {file}, and run `halo case init` again."
    )
