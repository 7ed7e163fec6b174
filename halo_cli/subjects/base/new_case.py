"""Make a case from recorded turns or calls: of many for `halo case init`, or of one for `halo replay`."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from halo_cli.base.files import replace_file
from halo_cli.base.records import Item
from halo_cli.case.arms import Cuttable, choose_arms
from halo_cli.case.endpoints import resolve_endpoints
from halo_cli.case.mistakes import Mistakes
from halo_cli.case.model import Case, Overrides, Settings
from halo_cli.case.starting import as_yaml
from halo_plugin.language.span_names import RECORDING
from halo_plugin.spans.private import ignored_folder

# The keys that all such cases have.
COMMON_SETTINGS: dict[str, Any] = {
    "inputs": "inputs.jsonl",
    "samples": 3,
    "judge": {
        "rubric": "Prefer the reply that serves this user better, given their message and what is known.",
        "context": ["message", "known"],
    },
}
_HEADING = """\
# Made from recorded use by `halo case init`. Each item is {}.
# A site's name is an arm too. The model is `backbone: {{model: NAME, url: URL}}`.
"""


@dataclass(frozen=True)
class NewCase:
    # What each item is, such as "one request to a model".
    item_description: str
    settings: dict[str, Any]
    items: Sequence[Item]

    def write(self, folder: Path) -> None:
        """The inputs are the user's own, so the folder is owner-only and git ignores it."""
        ignored_folder(folder).chmod(0o700)
        rows = (json.dumps(item.fields, ensure_ascii=False) + "\n" for item in self.items)
        replace_file(folder / "inputs.jsonl", rows)
        settings = {key: value for key, value in self.settings.items() if value}
        text = _HEADING.format(self.item_description) + as_yaml({"format": 1, **settings})
        replace_file(folder / "case.yaml", text)


class ReplayPlan(NamedTuple):
    """What `halo replay` runs and shows."""

    case: Case
    # What the user must know before agreeing to it.
    notices: list[str]
    # The span id and the text of what each arm of `--each` cuts.
    texts: dict[str, tuple[str, str]]


def case_of_one_item(
    settings: Settings, item: Item, flags: Overrides, runs: Path, sites_file: Path | None = None
) -> Case:
    """Return the case of `halo replay`, with no arms yet. Raises BadInput."""

    def where(*keys: str) -> str:
        return str(sites_file) if sites_file and keys[:1] == ("sites",) else "halo replay"

    warnings: list[str] = []
    settings = settings.changed(samples=flags.samples, seed=flags.seed, sandbox=flags.sandbox)
    return Case(
        name="replay",
        folder=runs / "replay",
        settings=resolve_endpoints(settings, flags, where, warnings),
        items=(item,),
        arms=(),
        origins=(str(item.fields[RECORDING]["session"]),),
        warnings=tuple(warnings),
        where=where,
    )


def with_cuts(case: Case, cuts: tuple[str, ...], resolve: Callable[[str], str]) -> Case:
    """Give the case an arm for each `--cut`. `resolve` says what a selector cuts. Both raise BadInput."""
    mistakes = Mistakes()
    arms = choose_arms((), cuts, Cuttable((), (), complete=False), mistakes)
    mistakes.raise_any()
    resolved = {cut: resolve(cut) for arm in arms for cut in arm.cuts}
    return replace(
        case,
        arms=tuple(
            replace(arm, cuts=tuple(dict.fromkeys(map(resolved.__getitem__, arm.cuts)))) for arm in arms
        ),
        spans={cut: selector for cut, selector in resolved.items() if cut.startswith("span:")},
    )
