"""What the kinds of case that have sites and a backbone share: all but `boundary`."""

import os
import re
from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar, TypeVar, cast

from halo_cli.base.records import Arm, Item
from halo_cli.case.arms import Cuttable, arms_of_case, check_tallies, choose_arms
from halo_cli.case.code import Code
from halo_cli.case.credentials import check_credentials
from halo_cli.case.document import Document
from halo_cli.case.endpoints import check_endpoint, resolve_endpoints
from halo_cli.case.items import fields_of_site
from halo_cli.case.kinds.reader import CaseReader
from halo_cli.case.model import Case, Settings, Source, in_case
from halo_cli.case.text import no_such_file
from halo_plugin.language.sites import SiteError, parse_site

AgentSettings = TypeVar("AgentSettings", bound=Settings)


class AgentReader(CaseReader[AgentSettings]):
    # Built-in sites are in the agent's Python libraries, so only a case that imports the agent has them.
    has_built_in_sites: ClassVar[bool] = False
    how_to_add_a_site: ClassVar[str] = "Add a site: sites: {earlier: {channel: M->A, prompt: history}}"

    @abstractmethod
    def check_own_keys(self) -> None:
        """Find the mistakes that only this kind of case can have."""

    def read_code(self) -> Code:
        """Return the sites that the case's Python files mark."""
        return Code()

    def find_origins(self, items: Sequence[Item]) -> tuple[str, ...]:
        """Return the daily sessions that the items were recorded in."""
        return ()

    def report_missing_state(self, where: str, entry: str) -> None:
        self.mistakes.add(where, f"state: {no_such_file(in_case(self.folder, entry))}")

    def check_settings(self) -> None:
        check_credentials(self.document)
        for role in ("backbone", "embedder", "judge"):
            check_endpoint(getattr(self.settings, role), role, self.document)
        self._check_environment()
        self._code = self.read_code()
        self._check_sites()
        self.check_own_keys()

    def choose_arms(self) -> tuple[Arm, ...]:
        settings, cuts = self.settings, self.overrides.cuts
        cuttable = Cuttable(
            names=(*settings.sites, *self._code.sites),
            labels=(*self._site_labels, *self._code.labels),
            complete=not (self.broken & {"sites", "parts"} or settings.parts) and self._code.all_named,
            has_built_in=self.has_built_in_sites,
        )
        own = arms_of_case(settings.arms, cuttable, self.document)
        arms = choose_arms(own, cuts, cuttable, self.mistakes)
        if self.broken & {"sites", "parts", "arms"}:
            return arms
        if not (settings.arms or cuts or settings.sites or settings.parts or arms):
            self.mistakes.add(self.where("arms"), f"there is nothing to cut. {self.how_to_add_a_site}")
        if settings.published:
            check_tallies(settings.published, own, self.document)
        return arms

    def make_case(self, items: tuple[Item, ...], arms: tuple[Arm, ...]) -> Case:
        self._apply_flags()
        return Case(
            origins=self.find_origins(items),
            name=self.name,
            folder=self.folder.resolve(),
            settings=self.settings,
            items=items,
            arms=arms,
            in_code_sites={name: labels[0] if labels else "" for name, labels in self._code.sites.items()},
            in_code_labels=self._code.labels,
            has_default_arms=not (self.settings.arms or self.overrides.cuts),
            placebo_in_code=self._code.has_placebo,
            warnings=tuple(self.warnings),
            where=self.where,
        )

    def _check_sites(self) -> None:
        self._site_labels = check_sites(self.settings.sites, self.document)
        self.optional_fields += self._code.fields
        self.required_fields += self._code.withheld
        needs = [need for arm in self.settings.arms for need in arm.needs]
        self.optional_fields += needs
        for name, spec in self.settings.sites.items():
            if name in self._code.sites:
                problem = f'site "{name}" is also marked in the code. Rename one.'
                self.mistakes.add(self.where("sites", name), problem)
            for key in ("withhold", "prompt"):
                uses = fields_of_site(name, spec.get(key), self.where("sites", name, key))
                # Only the items that need feedback have any.
                self.required_fields += [use for use in uses if key == "withhold" or use.name not in needs]

    def _check_environment(self) -> None:
        for name, value in self.settings.env.items():
            where = self.where("env", name)
            if not re.fullmatch(r"[^\s=]+", name):
                self.mistakes.add(where, "env: a variable's name has no space or =. Write NAME: value.")
            elif re.search(r"\$\{\w+\}|^\$[A-Z_]+\b", value):
                self.mistakes.warn(
                    where, f"env.{name} is passed as it is written: HALO expands no variables."
                )
        for index, entry in enumerate(self.settings.state):
            if not os.path.exists(in_case(self.folder, entry)):
                self.report_missing_state(self.where("state", index), entry)
        for index, entry in enumerate(self.settings.allow):
            if "://" in entry:
                self.mistakes.add(self.where("allow", index), "allow takes a path or host:port, not a URL.")

    def _apply_flags(self) -> None:
        flags, source = self.overrides, self.settings.source
        if flags.source is not None:
            source = (source or Source()).model_copy(update={"path": in_case(Path(), flags.source).resolve()})
        elif source is not None:
            source = source.model_copy(update={"path": in_case(self.folder, source.path).resolve()})
        settings = self.settings.changed(
            samples=flags.samples, seed=flags.seed, source=source, sandbox=flags.sandbox
        )
        self.settings = cast(AgentSettings, resolve_endpoints(settings, flags, self.where, self.warnings))


def check_sites(sites: dict[str, dict[str, Any]], document: Document) -> list[str]:
    """Check the declared sites, and return the channels and steps of the valid ones."""
    labels = []
    for name, spec in sites.items():
        try:
            site = parse_site(name, spec)
            labels += [label for label in (site.channel, site.step) if label]
        except SiteError as error:
            document.add_mistake(("sites", name, *error.keys), f'site "{name}": {error}')
    return labels
