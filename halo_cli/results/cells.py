"""What a run's arms show of one channel or step: a cell in the table of agents."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from halo_cli.base.wording import Json
from halo_cli.judge.verdicts import Verdict
from halo_cli.results.model import ArmResult, Summary, Wiring
from halo_plugin.language.sites import BUILT_IN_PREFIXES
from halo_plugin.language.vocabulary import CHANNELS, STEPS

LABELS = (*CHANNELS, *STEPS)
_UNSETTLED = ("inconclusive", "failed", "not_cut")
_ALL_MEMORY = "all that earlier conversations left"


@dataclass(frozen=True)
class Cell:
    verdict: Verdict
    # The arm whose verdict this is. None if no one arm's verdict holds for the channel or step.
    source: ArmResult | None
    # The arms that cut this channel or step, or a part of it, and nothing else.
    arms: list[ArmResult]


@dataclass(frozen=True)
class CutLoop:
    """A run's arms, as cuts of channels and steps. `settings` are those in its manifest."""

    summary: Summary
    settings: Json

    @cached_property
    def cells(self) -> dict[str, Cell]:
        """A channel or step has none if no arm cut it alone. A joint cut shows nothing of either half."""
        return {label: cell for label in LABELS if (cell := self._cell(label))}

    def _cell(self, label: str) -> Cell | None:
        arms = [arm for arm in self.summary.arms if all(self._is_within(cut, arm, label) for cut in arm.cuts)]
        if not arms:
            return None
        # That an agent needs its own last turns does not show a memory, if another arm has looked for one.
        parts = [arm for arm in arms if not all(map(self.is_history, arm.cuts))] or arms
        whole = [arm for arm in arms if not self.why_not_whole(arm, label)]
        if not whole and not any(arm.verdict in ("matters", "needed") for arm in parts):
            whole = [arm for arm in parts if self.why_not_whole(arm, label) == _ALL_MEMORY]
        is_settled = any(arm.verdict not in _UNSETTLED for arm in whole)
        source = _speaker(whole if is_settled else parts, is_whole=is_settled)
        return Cell(source.verdict if source else "inconclusive", source, arms)

    def why_not_whole(self, arm: ArmResult, label: str) -> str:
        """Return "" if the arm withheld all that crosses this channel or step."""
        wiring = self.summary.wiring or Wiring(sites={}, placebos=[], recalled_through=None)
        # What a product's switch really turns off is unknown.
        if self.settings.get("kind") == "boundary":
            return "end to end"
        if any(
            site in wiring.placebos or self.declared(site).get("withhold") == "other" for site in arm.sites
        ):
            return "against a placebo"
        sites = {site for site, labels in wiring.sites.items() if label in labels}
        if all(map(self.is_history, arm.cuts)):
            return "within a conversation"
        if label in arm.cuts or (sites and sites.issubset(arm.cuts)):
            return ""
        uncut = [site for site in sites - set(arm.cuts) if not self.is_history(site)]
        if any(self.declared(cut).get("prompt") == "remembered" for cut in arm.cuts):
            # That site takes what is remembered from any other part of a prompt.
            uncut = [site for site in uncut if "prompt" not in self.declared(site)]
        return _ALL_MEMORY if sites and not uncut else "in part"

    def is_history(self, site: str) -> bool:
        part = self.declared(site).get("prompt")
        is_built_in = site.startswith(BUILT_IN_PREFIXES) and ".history" in site
        is_measured = bool(self.summary.wiring and site in self.summary.wiring.histories)
        return is_built_in or part == "history" or (is_measured and part != "remembered")

    def declared(self, site: str) -> dict[str, Any]:
        """The site's entry under `sites:`. One that is built in or marked in code has none."""
        return dict(self.settings.get("sites", {}).get(site, {}))

    def _is_within(self, cut: str, arm: ArmResult, label: str) -> bool:
        """Whether the cut is this channel or step, or a site that carries it and no other of its kind."""
        if cut in LABELS:
            return cut == label
        site = cut.partition("#")[0]
        crossed = self.summary.wiring.sites if self.summary.wiring else arm.sites
        labels = crossed.get(site) or [self.declared(site).get(key, "") for key in ("channel", "step")]
        kind = CHANNELS if label in CHANNELS else STEPS
        return set(labels).intersection(kind) == {label}


def cuts_only_reads(arm: ArmResult) -> bool:
    """Whether the arm withheld something, and all of it as it was read from memory."""
    channels = [set(labels).intersection(CHANNELS) for labels in arm.sites.values()]
    return bool(channels) and all(of_site and of_site <= {"M->A", "M->S"} for of_site in channels)


def _speaker(arms: Sequence[ArmResult], *, is_whole: bool) -> ArmResult | None:
    """Choose the arm whose verdict holds for the channel or step, if there is one.

    If a part helps, so does something in the whole. But parts that do little or harm say nothing of the
    whole: another part may matter, or they may cover for each other.
    """
    first_with: dict[str, ArmResult] = {arm.verdict: arm for arm in reversed(arms)}
    helping = first_with.get("matters") or first_with.get("needed")
    if "harms" in first_with:
        return first_with["harms"] if is_whole and not helping else None
    if helping:
        return helping
    if "negligible" in first_with:
        return first_with["negligible"] if is_whole and len(first_with) == 1 else None
    weakest_first = ("inconclusive", "failed", "absent", "not_cut")
    return next(first_with[verdict] for verdict in weakest_first if verdict in first_with)
