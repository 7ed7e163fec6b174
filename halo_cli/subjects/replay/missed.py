"""Find the crossings of recorded turns that an arm should have cut, and could not."""

from collections.abc import Iterator, Mapping

from halo_cli.base.records import Arm, Audit, Outcome, Trial
from halo_cli.case.model import Case
from halo_plugin.language.sites import BUILT_IN_PREFIXES
from halo_plugin.language.span_names import RECORDING


def missed_by(arm: Arm, case: Case, outcomes: Mapping[Trial, Outcome], audit: Audit) -> tuple[str, ...]:
    """Name each one. The names come from the agent's code, and quote no user text."""
    in_tools = (
        f"{site} inside a tool"
        for outcome in outcomes.values()
        if outcome.arm == arm.name
        for site in outcome.uncut
    )
    return tuple(sorted({*in_tools, *_out_of_reach(arm, case, audit), *_unknown(arm, case)}))


def _out_of_reach(arm: Arm, case: Case, audit: Audit) -> Iterator[str]:
    """Yield the sites that have the arm's channel or step in the recording, and not in the trials."""
    for item in case.items:
        for site, labels in item.fields[RECORDING].get("labels", {}).items():
            chosen = set(labels).intersection(arm.cuts)
            if not chosen or site in case.settings.sites or site.partition("/")[0] in case.settings.sites:
                continue
            if site in audit.site_labels:
                if chosen.isdisjoint(audit.site_labels[site]) and site not in arm.cuts:
                    yield f"{site}, which `sites:` leaves out"
            elif not site.startswith(BUILT_IN_PREFIXES):
                yield f"{site}, which no trial crossed"


def _unknown(arm: Arm, case: Case) -> Iterator[str]:
    """An older item does not say what happened inside its tools."""
    for item in case.items if "M->A" in arm.cuts else ():
        for answer in item.fields[RECORDING]["answers"]:
            if answer["name"].startswith("execute_tool ") and "inside" not in answer:
                yield f"any memory that the tool {answer['name'].removeprefix('execute_tool ')} read"
