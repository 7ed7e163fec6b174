"""Proof 1: the original is the real agent. It is not if it reached for something that HALO kept from it."""

import json
from collections.abc import Iterable, Iterator, Sequence

from halo_cli.base.records import Gap, Outcome
from halo_cli.base.wording import listed
from halo_cli.sandbox.findings import TO_THE_GATEWAY, is_a_models_server

_MOST_NAMED = 5
_STILL_RUNNING = (
    "A process that the program started was still running when the next conversation began, so it may not "
    "have saved its memory yet. Say how long to wait for it, as in `settle: 60`."
)


def gaps_in(originals: Sequence[Outcome], without: Sequence[str]) -> Iterator[Gap]:
    """`without` is the case's list of what the agent does not need."""

    def needed(names: Iterable[str]) -> list[str]:
        # A server may be listed with its port or without.
        unlisted = {name for name in names if name not in without and name.rpartition(":")[0] not in without}
        return sorted(unlisted)[:_MOST_NAMED]

    if files := needed(name for outcome in originals for name in outcome.missing_files):
        yield _gap(f"looked for {listed(files)}, which trials lack", f"state: {json.dumps(files)}", files)
    if variables := needed(name for outcome in originals for name in outcome.withheld_variables):
        values = json.dumps(dict.fromkeys(variables, "A VALUE FOR TESTS"))
        yield _gap(f"asked for {listed(variables)}, whose value no trial gets", f"env: {values}", variables)
    refused = {name for outcome in originals for name in outcome.refused}
    if providers := needed(filter(is_a_models_server, refused)):
        seen = f"The agent was kept from reaching {listed(providers)}. {TO_THE_GATEWAY}"
        remedy = f"If it can do without those calls, add `without: {json.dumps(providers)}`."
        yield Gap(doubt="original", text=f"{seen} {remedy}")
    if servers := needed(name for name in refused if not is_a_models_server(name)):
        with_ports = [name if ":" in name or "/" in name else f"{name}:443" for name in servers]
        yield _gap(f"was kept from reaching {listed(servers)}", f"allow: {json.dumps(with_ports)}", servers)
    if any(outcome.unsettled for outcome in originals):
        yield Gap(doubt="original", text=_STILL_RUNNING)


def _gap(seen: str, line: str, names: list[str]) -> Gap:
    return Gap(
        doubt="original",
        text=f"The agent {seen}, so it may have run without its memory. If it needs that, add `{line}` to "
        f"the case. If not, add `without: {json.dumps(names)}`.",
    )
