"""The steps of reading a case that differ from one kind to another."""

import os
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Generic, TypeVar

from halo_cli.base.records import Arm, Item
from halo_cli.case.document import Document
from halo_cli.case.items import FieldUse
from halo_cli.case.model import CHECKS, BaseCase, CommonSettings, Overrides
from halo_cli.case.validation import validate

SettingsType = TypeVar("SettingsType", bound=CommonSettings)
# Each item, after its `file:line`.
Rows = list[tuple[str, Item]]


class CaseReader(ABC, Generic[SettingsType]):
    """`load_any_case` calls these methods in order. They add to `mistakes`, so that all are shown at once."""

    settings_type: type[SettingsType]

    def __init__(self, document: Document, overrides: Overrides) -> None:
        self.document = document
        self.overrides = overrides
        self.mistakes = document.mistakes
        self.warnings = document.mistakes.warnings
        self.where = document.where
        self.folder = document.path.parent
        self.name = Path(os.path.abspath(self.folder)).name
        # `equals: 3.10` must not look for 3.1.
        document.keep_as_typed(lambda keys: keys[0] == CHECKS and len(keys) > 1)
        # `broken` has the top-level keys with a mistake. In `settings` they have a default or a dummy value.
        self.settings, self.broken = validate(self.settings_type, document)
        # The fields that every item must have, and those that it may have. `check_settings` adds to both.
        self.required_fields: list[FieldUse] = []
        self.optional_fields: list[str] = []

    @abstractmethod
    def check_settings(self) -> None:
        """Find the mistakes that the types of the settings do not show."""

    @abstractmethod
    def choose_arms(self) -> tuple[Arm, ...]:
        """Return the cut arms, from `--cut` or from the case."""

    def check_items(self, rows: Rows) -> None:
        """Find the items that this kind cannot run. `rows` is empty if the inputs could not be read."""

    @abstractmethod
    def make_case(self, items: tuple[Item, ...], arms: tuple[Arm, ...]) -> BaseCase:
        """Apply the command line's flags. Called only if there was no mistake. Raises BadInput."""
