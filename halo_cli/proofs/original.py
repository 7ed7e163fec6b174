"""Proof 1: the original is the real agent. It is not if it reached for something that HALO kept from it."""

import contextlib
import json
import os
import stat
from collections.abc import Iterable, Iterator, Sequence

from halo_cli.base.records import Gap, Outcome
from halo_cli.base.wording import first_listed, listed
from halo_cli.case.model import Case
from halo_cli.sandbox.findings import TO_THE_GATEWAY, is_a_models_server
from halo_cli.sandbox.state import state_files

_MOST_NAMED = 5
_PACKAGE_FOLDERS = {"node_modules", "site-packages", ".git"}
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


def gaps_in_state(case: Case) -> Iterator[Gap]:
    """A trial's copy of a file has one name. Package managers link files too, but nothing writes to those."""
    linked = []
    for file in state_files(case):
        with contextlib.suppress(OSError):
            status = file.stat()
            is_writable = status.st_mode & stat.S_IWUSR and _PACKAGE_FOLDERS.isdisjoint(file.parts)
            if status.st_nlink > 1 and is_writable:
                linked.append(os.path.relpath(file, case.folder))
    if names := sorted(set(linked) - set(case.settings.without)):
        yield Gap(
            doubt="original",
            text=f"The state has hard links, which a trial's copy lacks: {first_listed(names, _MOST_NAMED)}. "
            "What the agent writes under one name does not appear under the other. Use a symbolic link. "
            f"If the agent needs no link, add `without: {json.dumps(names[:_MOST_NAMED])}`.",
        )


def _gap(seen: str, line: str, names: list[str]) -> Gap:
    return Gap(
        doubt="original",
        text=f"The agent {seen}, so it may have run without its memory. If it needs that, add `{line}` to "
        f"the case. If not, add `without: {json.dumps(names)}`.",
    )
