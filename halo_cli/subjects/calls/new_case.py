"""Make a case of recorded calls: of many for `halo case init`, or of one for `halo replay`."""

import json
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

from duckdb import DuckDBPyConnection

from halo_cli.backbone.dialects import OWN_API
from halo_cli.backbone.endpoint import Endpoint
from halo_cli.base.errors import BadInput
from halo_cli.base.wording import count, excerpt, listed
from halo_cli.case.items import MAX_JSON_LINES_BYTES
from halo_cli.case.kinds.calls import CallsSettings
from halo_cli.case.model import Overrides
from halo_cli.case.recorded import at_usual_url, usual_model, where_text_goes
from halo_cli.judge.power import fewest_items
from halo_cli.store.conversations import latest_of_many_sessions
from halo_cli.store.ids import find_crossing, resolve, resolve_trace
from halo_cli.store.output import table_lines
from halo_cli.store.query import connect
from halo_cli.store.spans import among
from halo_cli.store.unreadable import NO_TEXT
from halo_cli.subjects.base.new_case import COMMON_SETTINGS, NewCase, ReplayPlan, case_of_one_item, with_cuts
from halo_cli.subjects.calls.choosing import choose_calls
from halo_cli.subjects.calls.memories import site_for
from halo_cli.subjects.calls.parts import CallPart, Parts
from halo_cli.subjects.calls.recorded import RecordedCall, read_calls
from halo_cli.subjects.prompts.chat import Chat
from halo_plugin.language.vocabulary import DAILY

Kept = TypeVar("Kept")
_MOST_ITEMS = 200
# An item has the text of its request again in `known`, for the judge.
_MOST_REQUEST_BYTES = MAX_JSON_LINES_BYTES // 2
TAKING_CALLS = (
    "The recording has no LangGraph or LangChain turn to run again, so HALO takes its model calls, as with "
    "--calls. No code of the agent's runs."
)
_NOTHING_TO_CUT = "HALO found no memory, earlier turn, tool result, heading or tag to cut in {}."
_EACH_KIND = (
    "The recording does not show which kind of call gives the user's reply, so each has its own arms. "
    "Their names end in the start of its instructions: {}."
)
# The calls of a trace, and those that a read in a trace of its own may have reached.
_NEAR_A_TRACE = """trace_id = $1 OR EXISTS (
    FROM spans AS read WHERE read.trace_id = $1 AND read.session_kind = model_calls.session_kind
        AND (read.agent = model_calls.agent OR read.session_id = model_calls.session_id)
        AND model_calls.start_time BETWEEN read.start_time AND read.start_time + INTERVAL 1 MINUTE)"""


def new_case(traces: Path, label: str | None, session: str | None, say: Callable[[str], None]) -> NewCase:
    """Raises BadInput."""
    left_out = Counter[str]()
    with connect(traces, DAILY if session is None else "all", label) as db:
        session_id = None if session is None else resolve(db, "session", session)
        recorded = read_calls(db, "$1::TEXT IS NULL OR session_id = $1", [session_id], left_out)
        chosen = choose_calls(_that_could_answer(recorded, left_out), left_out)
        kept = latest_of_many_sessions([(span, call.session) for span, call in chosen.items()], _MOST_ITEMS)
        left_out[f"older than the latest {_MOST_ITEMS}"] = len(chosen) - len(kept)
        latest = read_calls(db, among("span_id", kept), [], left_out)
        calls = _that_fit(latest, lambda call: call.request, _MOST_REQUEST_BYTES, left_out)
        if label and not db.execute("FROM spans LIMIT 1").fetchall():
            raise BadInput(f'No daily use is labelled "{label}". To see the labels: halo sessions')
    source = "That session" if session else f'Daily use labelled "{label}"' if label else "Daily use"
    calls = _that_the_backbone_takes(calls, left_out)
    _refuse_if_none(calls, source, left_out)
    kinds = defaultdict(list)
    for call in sorted(calls, key=lambda call: call.start_time):
        kinds[chosen[call.span_id].kind].append(call)
    parts = Parts(kinds)
    arms = _default_arms(parts.by_name, len({call.session for call in calls}))
    if not arms:
        raise BadInput(_NOTHING_TO_CUT.format("these calls") + " To see them: halo trace")
    items = _that_fit(map(parts.item, calls), lambda item: item.fields, MAX_JSON_LINES_BYTES, left_out)
    if len(kinds) > 1:
        say(_EACH_KIND.format(listed(list(kinds))))
    for why, number in (+left_out).items():
        say(f"Left out: {count(number, 'call')} {why}.")
    if others := [name for name in parts.by_name if name not in arms]:
        say(f"To test one of these sites too, pass it to --cut: {', '.join(others)}.")
    settings = {**_settings(calls, parts), "arms": arms}
    return NewCase("one request to a model", settings, items)


def _that_could_answer(calls: Iterable[RecordedCall], left_out: Counter[str]) -> Iterator[RecordedCall]:
    for call in calls:
        if call.is_in_failed_loop:
            left_out["whose tool loop ended in a failed call"] += 1
        else:
            yield call


def _that_fit(
    calls: Iterable[Kept], data_of: Callable[[Kept], Any], most_bytes: int, left_out: Counter[str]
) -> list[Kept]:
    """Keep the latest calls that make a file which `halo run` can read."""
    kept: deque[tuple[Kept, int]] = deque()
    for call in calls:
        line = json.dumps(data_of(call), ensure_ascii=False) + "\n"
        kept.append((call, len(line.encode(errors="replace"))))
        while sum(size for _, size in kept) > most_bytes:
            kept.popleft()
            left_out["that would make the case too large"] += 1
    return [call for call, _ in kept]


def _that_the_backbone_takes(calls: list[RecordedCall], left_out: Counter[str]) -> list[RecordedCall]:
    """If none would be left, keep them all. The user must then name a backbone with their API."""
    backbone = _backbone(calls)
    api = Endpoint(**backbone).spoken_api if backbone else None
    taken = [call for call in calls if call.request.get(OWN_API) in (None, api)] or calls
    left_out["that need another API than the backbone's"] += len(calls) - len(taken)
    return taken


def _backbone(calls: Sequence[RecordedCall]) -> dict[str, Any]:
    """If a call needs its own API, and went to that API's usual address, the backbone is there too."""
    model = usual_model((call.model, call.host) for call in calls)
    for call in calls:
        api = call.request.get(OWN_API)
        if not (model and api and call.model == model):
            continue
        if api == "responses":
            return {**at_usual_url(model), "api": api}
        if call.host == urlsplit(Endpoint(model=model, api=api).base_url).hostname:
            return {"model": model, "api": api}
    return at_usual_url(model)


def _refuse_if_none(calls: Sequence[RecordedCall], source: str, left_out: Counter[str]) -> None:
    if calls:
        return
    if left_out[NO_TEXT]:
        raise BadInput(
            f"{source} was recorded without content. Add --content to the `halo observe`, `halo serve` or "
            "`halo import` that records it."
        )
    if reasons := [f"{count(number, 'call')} {why}" for why, number in (+left_out).items()]:
        raise BadInput(f"{source} has no model call that can be sent again, only {listed(reasons)}.")
    raise BadInput(
        f"{source} has no turn and no model call. If HALO does not cover the agent's client, record it with "
        "`halo observe --proxy --content`. To see what there is: halo sessions"
    )


def _default_arms(parts: dict[str, CallPart], sessions: int) -> list[str]:
    """Take what varies between calls, then as many of the longest fixed sections as the sessions allow."""
    usable = {name: part for name, part in parts.items() if not part.holds_the_question}
    # A part that few sessions have could give no finding, and would cost the other arms some of their power.
    enough = min(fewest_items(arms=1), (sessions + 1) // 2)
    rare = [name for name, part in usable.items() if part.channel != "M->A" and len(part.sessions) < enough]
    if len(rare) < len(usable):
        usable = {name: part for name, part in usable.items() if name not in rare}
    arms = [name for name, part in usable.items() if not part.is_fixed]
    fixed = [name for name, part in usable.items() if part.is_fixed]
    for name in sorted(fixed, key=lambda name: -max(map(len, parts[name].texts.values()))):
        has_room = fewest_items(len(arms) + 1) <= sessions
        if has_room or not any(parts[arm].texts for arm in arms):
            arms.append(name)
    return arms


def _settings(calls: Sequence[RecordedCall], parts: Parts) -> dict[str, Any]:
    return {"kind": "calls", "backbone": _backbone(calls) or None, **COMMON_SETTINGS, "sites": parts.sites()}


def replay_call(
    db: DuckDBPyConnection, given: str, cuts: tuple[str, ...], flags: Overrides, runs: Path
) -> ReplayPlan:
    """With no `cuts`, each part of the call gets an arm. Raises BadInput."""
    call = _find_call(db, given)
    parts = Parts({"": [call]})
    if not parts.by_name:
        raise BadInput(_NOTHING_TO_CUT.format("that call"))
    case = case_of_one_item(CallsSettings(**_settings([call], parts)), parts.item(call), flags, runs)
    every_part = tuple(name for name, part in parts.by_name.items() if not part.holds_the_question)
    case = with_cuts(case, cuts or every_part, lambda cut: _site_of(cut, call, parts, db))
    texts = {name: ("", part.texts[call]) for name, part in parts.by_name.items()}
    return ReplayPlan(case, where_text_goes(case.settings), texts)


def _find_call(db: DuckDBPyConnection, given: str) -> RecordedCall:
    """Find the call with this id, else the one that answered its turn."""
    _, found, trace = resolve_trace(db, given)
    left_out = Counter[str]()
    near = list(read_calls(db, _NEAR_A_TRACE, [trace], left_out))
    if named := [call for call in near if call.span_id == found]:
        return named[0]
    calls = [call for call in near if call.trace_id == trace] or _turn_that_was_reached(near, trace)
    _refuse_if_none(calls, f"Trace {trace[:8]}", left_out)
    chosen = choose_calls(calls, left_out)
    if len(kinds := {call.kind: span[:8] for span, call in chosen.items()}) > 1:
        ids = listed([f"{span} ({kind})" for kind, span in kinds.items()])
        raise BadInput(f"Trace {trace[:8]} has several calls that could be the reply. Give one's id: {ids}.")
    turns = [call for call in calls if call.span_id in chosen]
    holding = [call for call in turns if any(memory.span.span_id == found for memory in call.memories)]
    return holding[0] if holding else turns[-1]


def _turn_that_was_reached(calls: list[RecordedCall], trace: str) -> list[RecordedCall]:
    """A read that is a trace of its own belongs to the first turn whose prompt holds it."""
    for call in calls:
        memories = [memory for memory in call.memories if memory.span.trace_id == trace]
        passages = Chat(call.request).passages
        if any(memory.occurs_in(passage.text) for memory in memories for passage in passages):
            return [other for other in calls if other.trace_id == call.trace_id]
    return []


def _site_of(cut: str, call: RecordedCall, parts: Parts, db: DuckDBPyConnection) -> str:
    site = site_for(find_crossing(db, cut.removeprefix("span:")).site if cut.startswith("span:") else cut)
    site = parts.site_of_read(site, call)
    if site in parts.by_name or any(part.channel == site for part in parts.by_name.values()):
        return site
    rows = [(name, part.channel or "", excerpt(part.texts[call])) for name, part in parts.by_name.items()]
    listing = table_lines(("site", "label", "text"), rows)
    raise BadInput("\n".join([f'--cut: nothing of "{cut}" is in this call. Its parts:', *listing]))
