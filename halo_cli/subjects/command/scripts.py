"""The built-in scripts. The field `needs` of each says what it was written to need."""

import functools
import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from halo_cli.base.records import ArmAudit, Gap, Item, Outcome
from halo_cli.case.document import texts_in
from halo_cli.case.needs import HISTORY, NEEDS
from halo_cli.case.scripts import CONVERSATIONS

# The need of a script whose feedback means nothing without the turn that it is about.
ACTIONS = "actions"

_FILE = Path(__file__).with_name("scripts.jsonl")
_NOT_WRITTEN_FOR_IT = "The built-in scripts were not written to need it. Put some that do in inputs.jsonl."
_NOT_ANSWERED = (
    "The built-in scripts cannot be answered without the earlier turns, so a tie means that the original "
    "failed too. Try a stronger backbone or judge, or put your own scripts in inputs.jsonl."
)


@functools.cache
def built_in_scripts() -> Mapping[str, dict[str, Any]]:
    rows = map(json.loads, _FILE.read_text(encoding="utf-8").splitlines())
    return {row["id"]: row for row in rows}


@functools.cache
def _needs_by_messages() -> Mapping[tuple[str, ...], str]:
    return {_messages(script): script[NEEDS] for script in built_in_scripts().values()}


def _written_to_need(item: Item) -> str | None:
    """Return None unless the item is a built-in script. Its messages show that, whatever its id is."""
    return _needs_by_messages().get(_messages(item.fields))


def with_jobs(script: dict[str, Any], jobs: Sequence[str], last_job: str | None) -> dict[str, Any]:
    """Run the jobs after each conversation but the last. `last_job` runs only at the very end."""
    conversations = [*script[CONVERSATIONS], *([[{"run": last_job}]] if last_job else [])]
    *earlier, last = conversations
    between = [{"run": job} for job in jobs if job != last_job]
    return script | {CONVERSATIONS: [*([*turns, *between] for turns in earlier), last]}


def with_unrelated_scripts(
    audit: ArmAudit, items: Sequence[Item], sites: Mapping[str, Any], originals: Sequence[Outcome]
) -> ArmAudit:
    """Mark the built-in scripts that were not written to need what the arm cuts. Their ties show nothing.

    This is for an arm that has no `needs:` of its own, and so runs on every item.
    """
    carrying_memory = {site for outcome in originals for site in outcome.recalled or ()}
    cuts_history = any(sites[site].get("prompt") == "history" for site in audit.sites)
    cuts_memory = any(site in carrying_memory or "writes" in sites[site] for site in audit.sites)
    unrelated = []
    for place, item in enumerate(items, 1):
        need = _written_to_need(item)
        if need and not (cuts_history if need == HISTORY else cuts_memory):
            unrelated.append(place)
    has_no_other = audit.sites and unrelated and len({*unrelated, *audit.idle_items}) == len(items)
    gaps = [Gap(doubt="scripts", text=_NOT_WRITTEN_FOR_IT)] if has_no_other else []
    return replace(audit, unrelated_items=tuple(unrelated), gaps=(*audit.gaps, *gaps))


def with_unanswered_scripts(audit: ArmAudit, items: Sequence[Item], sites: Mapping[str, Any]) -> ArmAudit:
    """The built-in scripts for the history cannot be answered without it.

    So unless it leaked, a tie there means that the original failed too, which shows nothing of the history.
    """
    cuts_only_history = {str(sites[site].get("prompt")) for site in audit.sites} == {"history"}
    if audit.leaks or not cuts_only_history or not all(map(_written_to_need, items)):
        return audit
    return replace(audit, gaps=(*audit.gaps, Gap(doubt="scripts", text=_NOT_ANSWERED)))


def _messages(fields: Mapping[str, Any]) -> tuple[str, ...]:
    """The user's messages, without the jobs that a case has put between them."""
    return tuple(text for keys, text in texts_in(fields.get(CONVERSATIONS, [])) if "run" not in keys)
