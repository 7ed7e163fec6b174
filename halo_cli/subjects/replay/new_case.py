"""Make a case of recorded turns, for `halo case init`."""

import os
import shlex
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from halo_cli.base.errors import BadInput
from halo_cli.base.records import Item
from halo_cli.base.wording import count
from halo_cli.case.load import load_sites
from halo_cli.case.recorded import at_usual_url
from halo_cli.store.conversations import latest_of_many_sessions
from halo_cli.store.ids import resolve
from halo_cli.store.query import connect
from halo_cli.subjects.base.new_case import COMMON_SETTINGS, NewCase
from halo_cli.subjects.replay.recording import NO_CONTENT, Recording, read_recordings, recorded_model
from halo_cli.subjects.replay.starting import find_program, how_it_starts
from halo_plugin.language import span_names as names
from halo_plugin.language.sites import BUILT_IN_PREFIXES
from halo_plugin.language.vocabulary import CHANNELS, DAILY, STEPS
from halo_plugin.text import Text, split_sentences

_MOST_TURNS = 200
_TURNS = f"""
SELECT trace_id, session_id, json_exists(attributes, '/{names.REQUEST}') FROM spans
WHERE (attributes->>'{names.TURN}') IN {names.REPLAYABLE} AND run IS NULL AND status IS DISTINCT FROM 'error'
    AND session_id = coalesce(?, session_id)
ORDER BY start_time
"""


def chosen_turns(
    traces: Path, label: str | None, session: str | None, say: Callable[[str], None]
) -> list[Recording]:
    """Return the latest turns of one graph, each once, or none if there is no graph. Raises BadInput."""
    with connect(traces, DAILY if session is None else "all", label) as db:
        session_id = None if session is None else resolve(db, "session", session)
        rows = db.execute(_TURNS, [session_id]).fetchall()
        recorded = [(trace, its_session) for trace, its_session, has_content in rows if has_content]
        latest = read_recordings(db, latest_of_many_sessions(recorded, _MOST_TURNS))
        turns = [turn for turn in latest if turn.has_content]
    source = f'Daily use labelled "{label}"' if session is None else "That session"
    if not rows:
        return []
    if not turns:
        raise BadInput(
            f"{source} was recorded without content. {NO_CONTENT}. To see what there is: halo sessions"
        )
    graph = Counter(map(_graph, turns)).most_common(1)[0][0]
    same = [turn for turn in turns if _graph(turn) == graph]
    # A repeated input would count as further evidence, which it is not.
    kept = list({_input(turn): turn for turn in same}.values())
    for number, why in (
        (len(rows) - len(recorded), "recorded without --content"),
        (len(recorded) - _MOST_TURNS, f"older than the latest {_MOST_TURNS}"),
        (len(turns) - len(same), "of another graph"),
        (len(same) - len(kept), "repeating another"),
    ):
        if number > 0:
            say(f"Left out: {count(number, 'turn')} {why}.")
    return kept


def new_case(
    folder: Path, turns: list[Recording], *, words: Sequence[str], entry: str | None, sites: Path | None
) -> NewCase:
    """Return the case that is to be written in `folder`. Raises BadInput."""
    words, entry, workdir = how_it_starts(turns[-1], words, entry)
    try:
        if not entry:
            find_program(words, workdir)
    except ValueError as error:
        raise BadInput(f"COMMAND: {error} Or add --calls, to test its model calls alone.") from None
    built_in_sites, arms = _sites_and_arms(turns)
    settings = {
        "entry": entry,
        "command": shlex.join(words),
        "workdir": os.path.relpath(workdir, folder.resolve()),
        "backbone": at_usual_url(recorded_model(turns)),
        **COMMON_SETTINGS,
        "sites": built_in_sites | (load_sites(sites) if sites else {}),
        "arms": arms,
    }
    return NewCase("one turn, with its recording", settings, _items(turns))


def _items(turns: list[Recording]) -> list[Item]:
    """Tell each item which sentences of its thread are fixed instructions, if the sessions can show that."""
    items = [turn.item() for turn in turns]
    if len({turn.root.session_id for turn in turns}) < 2:
        return items
    in_threads, read_or_said = [], []
    for turn in turns:
        read_or_said += [turn.turn.question, turn.turn.reply]
        for crossing in turn.crossings:
            if crossing.site.startswith("langgraph.history"):
                in_threads.append(set(split_sentences(crossing.text)))
            elif crossing.span.is_read:
                read_or_said.append(crossing.text)
    prompts = [Text("\n".join(call.prompt_text for call in turn.calls)) for turn in turns if turn.calls]
    fixed = set.intersection(*in_threads or [set()]) - set(split_sentences("\n".join(read_or_said)))
    fixed = {sentence for sentence in fixed if all(prompt.contains(Text(sentence)) for prompt in prompts)}
    for item in items:
        item.fields[names.RECORDING][names.INSTRUCTIONS] = sorted(fixed)
    return items


def _sites_and_arms(turns: list[Recording]) -> tuple[dict[str, Any], list[str]]:
    """Choose what the case cuts. Memory writes are left out, since a replay drops them anyway."""
    sites = {}
    for turn in turns:
        for crossing in turn.crossings:
            # A read may have reached a prompt that HALO could not see, or in words that a tool chose.
            unlabelled = {"channel": "M->A"} if crossing.caller or not turn.calls else {}
            if (labels := crossing.labels or unlabelled) and not crossing.why_not_cut:
                sites[crossing.site] = labels
    # With nothing read, the arm M->A shows whether the agent has no memory, or one that HALO does not cover.
    seen = {label for labels in sites.values() for label in labels.values()} or {"M->A"}
    built_in = {name: labels for name, labels in sites.items() if name.startswith(BUILT_IN_PREFIXES)}
    return built_in, [label for label in CHANNELS + STEPS if label in seen]


def _graph(turn: Recording) -> str:
    return str([turn.root.attributes.get(name) for name in (names.GRAPH, names.NODES)])


def _input(turn: Recording) -> tuple[str, str]:
    fields = turn.item().fields
    return fields["message"] or turn.root.span_id, fields["known"]
