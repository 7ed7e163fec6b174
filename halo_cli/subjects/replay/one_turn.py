"""The case that `halo replay` runs: one recorded turn, with the cuts that were asked for."""

import shlex
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from duckdb import DuckDBPyConnection
from pydantic import ValidationError

from halo_cli.base.errors import BadInput
from halo_cli.base.records import Arm
from halo_cli.base.wording import excerpt, listed
from halo_cli.case.kinds.python import ReplayCaseSettings
from halo_cli.case.load import load_sites
from halo_cli.case.model import Case, Overrides, Settings
from halo_cli.case.recorded import HOW_IT_RUNS, where_text_goes
from halo_cli.results.folder import RunFolder, check_name
from halo_cli.store.ids import find_crossing
from halo_cli.store.output import table_lines
from halo_cli.subjects.base.new_case import COMMON_SETTINGS, ReplayPlan, case_of_one_item, with_cuts
from halo_cli.subjects.replay.recording import Recording, recorded_model
from halo_cli.subjects.replay.starting import how_it_starts
from halo_plugin.language.selectors import parse_selectors


def replay_turn(
    turn: Recording,
    db: DuckDBPyConnection,
    cuts: tuple[str, ...],
    flags: Overrides,
    runs: Path,
    run: str | None,
    *,
    words: Sequence[str],
    entry: str | None,
    sites: Path | None,
) -> ReplayPlan:
    """With no `cuts`, each crossing that could change the reply gets an arm. Raises BadInput."""
    settings = _settings(turn, words, entry, sites)
    case = _as_begun(case_of_one_item(settings, turn.item(), flags, runs, sites), run)
    notices = []
    if not (words or entry):
        start = settings.entry or shlex.join(settings.command)
        notices.append(f"The agent is started in {settings.workdir}, as recorded: {start}")
    if cuts:
        case = with_cuts(case, cuts, lambda cut: _resolve(cut, turn, settings.sites, db))
    else:
        case = replace(case, arms=_arm_for_each_crossing(turn))
        uncut = [crossing for crossing in turn.crossings if crossing.why_not_cut]
        notices += [f"{crossing.selector} is left uncut: {crossing.why_not_cut}." for crossing in uncut]
    notices += [*_undeclared(turn, settings.sites), HOW_IT_RUNS, *where_text_goes(case.settings)]
    texts = {crossing.selector: (crossing.span.span_id[:8], crossing.text) for crossing in turn.crossings}
    return ReplayPlan(case, notices, texts)


def _settings(turn: Recording, words: Sequence[str], entry: str | None, sites: Path | None) -> Settings:
    words, entry, workdir = how_it_starts(turn, words, entry)
    given = {
        "entry": entry,
        "command": list(words),
        "workdir": str(workdir),
        "backbone": recorded_model([turn]),
        "sites": sites and load_sites(sites),
    }
    stated = {key: value for key, value in given.items() if value}
    try:
        return ReplayCaseSettings.model_validate(COMMON_SETTINGS | stated)
    except ValidationError as error:
        raise BadInput(f"--entry: {error.errors()[0]['ctx']['error']}") from None


def _as_begun(case: Case, run: str | None) -> Case:
    """Give a run that resumes the item that it began with."""
    if run is None:
        return case
    check_name(run)
    [current] = case.items
    for item in RunFolder(case.folder / run).items():
        if item.id == current.id:
            return replace(case, items=(item,))
    return case


def _arm_for_each_crossing(turn: Recording) -> tuple[Arm, ...]:
    selectors = [crossing.selector for crossing in turn.crossings if not crossing.why_not_cut]
    if not selectors:
        raise BadInput(f"--each: no crossing of this turn could change its reply. {_listing(turn)}")
    return tuple(Arm(name=selector, cuts=(selector,)) for selector in selectors)


def _undeclared(turn: Recording, sites: Collection[str]) -> Iterator[str]:
    """Yield a warning if the recording has declared sites that a replay will lack."""
    crossed = {crossing.site for crossing in turn.crossings if crossing.is_declared and not crossing.caller}
    if lacking := sorted(crossed - set(sites)):
        yield (
            f"The recording crosses {listed(lacking)}, which no cut will reach without the sites file "
            "that `halo observe` had: add --sites FILE. A site in the agent's own code needs no file."
        )


def _resolve(cut: str, turn: Recording, sites: Collection[str], db: DuckDBPyConnection) -> str:
    """Turn a span id into the selector of that one crossing, and check that the turn has any other cut."""
    if cut.startswith("span:"):
        found = find_crossing(db, cut.removeprefix("span:"), turn.root.trace_id)
        for crossing in turn.crossings:
            if crossing.span.span_id == found.span_id:
                return crossing.selector
        raise BadInput(
            f"{cut} is outside the turn, or is part of a memory write, which a replay drops in every arm. "
            f"A case with its own entry can cut it: halo run CASE --cut {cut}\n" + _listing(turn)
        )
    known = set()
    for crossing in turn.crossings:
        known |= {crossing.selector, crossing.site, crossing.site.partition("/")[0]}
    [selector] = parse_selectors(cut)
    if selector.kind == "site" and cut not in known and selector.name not in sites:
        raise BadInput(f'--cut: this turn has no crossing "{cut}". {_listing(turn)}')
    return cut


def _listing(turn: Recording) -> str:
    rows = []
    for crossing in turn.crossings:
        label = " ".join(crossing.labels.values())
        rows.append((f"span:{crossing.span.span_id[:8]}", label, crossing.selector, excerpt(crossing.text)))
    lines = table_lines(("span", "label", "crossing", "text"), rows)
    return "\n".join(["Its crossings:", *lines]) if rows else "It has no crossings."
