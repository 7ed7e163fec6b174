"""Which parts of a case the search may drop, and what the uncut agent shows of them."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase

from halo_cli.audit.parts import PartAudit
from halo_cli.audit.records import RunSpans, TrialCrossing, TrialRecord
from halo_cli.base.errors import BadInput
from halo_cli.base.records import Arm
from halo_cli.case.model import Case
from halo_cli.results.trim import TRIMMED, Reason
from halo_cli.subjects.prompts.file_parts import FileParts
from halo_plugin.language.selectors import parse_selectors
from halo_plugin.language.suggest import suggest
from halo_plugin.tracking.placebo import is_blank


@dataclass
class Survey:
    """What some trials show of the parts."""

    # The longest text of each part that had any.
    characters: Counter[str] = field(default_factory=Counter)
    reached: set[str] = field(default_factory=set)
    # For each item, the parts that the agent had a value from, loaded or called.
    used: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    # The parts whose cut would take something of a protected one.
    overlapping: set[str] = field(default_factory=set)


class TrimParts:
    """A part is a site, or with `--cut` whatever that names. Raises BadInput."""

    def __init__(self, case: Case, *, from_flags: bool) -> None:
        self._case, self._sites = case, case.settings.sites
        self._labels = {name: {spec.get("channel"), spec.get("step")} for name, spec in self._sites.items()}
        self._labels |= {name: {label} for name, label in case.in_code_sites.items()}
        self.cuts = {arm.name: arm.cuts for arm in case.arms} if from_flags else self._each_site()
        self.files = FileParts(case)
        # The trimmed agent is judged as most arms are.
        ways = Counter((arm.field, arm.rubric) for arm in case.arms)
        self._way = max(ways, key=ways.__getitem__, default=("output", None))
        others = [cut for arm in case.arms if (arm.field, arm.rubric) != self._way for cut in arm.cuts]
        # The parts that stay whatever the search would find.
        self.set_aside: dict[str, Reason] = dict.fromkeys(
            self._cutting(self._selected(others)), "judged_apart"
        )
        self._protected = self._sites_to_keep()
        self.set_aside |= dict.fromkeys(self._cutting(self._with_nested_files(self._protected)), "protected")
        if not self.searched:
            raise BadInput(f"{case.where('keep')}: no part is left that could be dropped.")

    @property
    def searched(self) -> list[str]:
        return [name for name in self.cuts if name not in self.set_aside]

    def arm_without(self, dropped: Collection[str], name: str = TRIMMED) -> Arm:
        cuts = tuple(dict.fromkeys(cut for part in self.cuts if part in dropped for cut in self.cuts[part]))
        arm = Arm(name=name, cuts=cuts, field=self._way[0], rubric=self._way[1])
        may_fall_back = [other for other in self._case.arms if other.fallback]
        if any(self._selected(other.cuts) <= self._selected(cuts) for other in may_fall_back):
            return replace(arm, fallback="intended")
        return arm

    def sites_of(self, parts: Iterable[str]) -> set[str]:
        return self._selected(cut for part in parts for cut in self.cuts[part])

    def inexact(self, parts: Iterable[str]) -> set[str]:
        """Leave out the files and their sections, whose cut is the very change that the patch makes."""
        files = {name for name, spec in self._sites.items() if "reads" in spec}
        return {part for part in parts if not self.sites_of([part]) <= files}

    def with_those_inside(self, dropped: Collection[str]) -> set[str]:
        """Add the files and sections that lie in a dropped file or folder."""
        gone = self.sites_of(dropped)
        inside = [part for part in self.cuts if self.files.around(part) & gone]
        return {*dropped, *inside}

    def survey(self, spans: RunSpans, arm: str) -> Survey:
        survey, audit = Survey(), PartAudit(spans, self._sites)
        parts_with_cut = defaultdict(list)
        for part, cuts in self.cuts.items():
            for selector in parse_selectors("+".join(cuts)):
                parts_with_cut[selector.name].append(part)
        for record in spans.records(arm):
            uses = audit.uses_in(record) if arm != TRIMMED else {}
            for crossing in filter(_has_a_value, record.crossings):
                use = uses.get(crossing.site)
                # Without a model, HALO cannot see whether the agent reads a file.
                is_unseen = use and record.calls and "reads" in self._sites[crossing.site] and not any(use)
                names = (crossing.site, crossing.channel, crossing.step or "")
                parts = [part for name in names for part in parts_with_cut[name]]
                survey.characters |= Counter(dict.fromkeys(parts, len(crossing.value)))
                if not is_unseen:
                    survey.reached.update(parts)
                if use is None or use.is_used:
                    survey.used[record.trial.item].update(parts)
                if self._protected.intersection(names):
                    survey.overlapping.update(parts)
            survey.overlapping.update(self._cutting(self._overlapping_in_prompts(record)))
        return survey

    def _each_site(self) -> dict[str, tuple[str, ...]]:
        """A library's built-in sites are not declared, so the arms that cut them count as parts too."""
        cuts = dict.fromkeys(cut for arm in self._case.arms for cut in arm.cuts)
        undeclared = [cut for cut in cuts if not self._selected([cut]) & self._labels.keys()]
        return {name: (name,) for name in (*self._labels, *undeclared)}

    def _selected(self, cuts: Iterable[str]) -> set[str]:
        """The sites that these cuts select. A cut that selects no declared site stands for itself."""
        selected = set()
        for name in (cut.partition("#")[0] for cut in cuts):
            if name in self._labels:
                selected.add(name)
            else:
                selected.update([site for site, labels in self._labels.items() if name in labels] or [name])
        return selected

    def _cutting(self, sites: set[str]) -> list[str]:
        return [part for part in self.cuts if sites and self.sites_of([part]) & sites]

    def _sites_to_keep(self) -> set[str]:
        labels = (str(label) for labels in self._labels.values() for label in labels if label)
        known = list(dict.fromkeys([*self._labels, *self.cuts, *labels]))
        sites = set()
        for index, pattern in enumerate(self._case.settings.keep):
            names = [name for name in known if fnmatchcase(name, pattern)]
            if not names:
                where = self._case.where("keep", index)
                raise BadInput(f'{where}: keep: there is no part "{pattern}". {suggest(pattern, known)}')
            sites |= self._selected(cut for name in names for cut in self.cuts.get(name, [name]))
        return sites

    def _with_nested_files(self, sites: set[str]) -> set[str]:
        around = [outer for site in sites for outer in self.files.around(site)]
        inside = [site for site in self._sites if sites and self.files.around(site) & sites]
        return {*sites, *around, *inside}

    def _overlapping_in_prompts(self, record: TrialRecord) -> set[str]:
        texts = [
            (crossing.site, crossing.value.strip())
            for crossing in record.crossings
            if "prompt" in self._sites.get(crossing.site, {}) and crossing.value.strip()
        ]
        protected = [text for site, text in texts if site in self._protected]
        return {site for site, text in texts if any(text in other or other in text for other in protected)}


def _has_a_value(crossing: TrialCrossing) -> bool:
    return not is_blank(crossing.content)


def where_to_remove(cuts: Sequence[str], sites: Mapping[str, Mapping[str, object]]) -> str:
    """Say what the user must take out for the agent to be as under these cuts. It quotes no prompt."""
    return "; ".join(_describe_site(cut, sites.get(cut.partition("#")[0], {})) for cut in cuts)


def _describe_site(cut: str, spec: Mapping[str, object]) -> str:
    prompt = spec.get("prompt")
    operands = prompt if isinstance(prompt, dict) else {}
    if "reads" in spec:
        return (
            f'the section "{spec["section"]}" of {spec["reads"]}' if "section" in spec else str(spec["reads"])
        )
    if "offer" in operands:
        return f"the tool {operands['offer']}, from those that the agent offers"
    what = f"what a cut of {cut} withholds"
    if "section" in operands:
        what = f'the section "{operands["section"]}" of the prompt'
    elif prompt:
        what = f"what the site {cut} finds in the prompt"
    elif "at" in spec:
        what = f"what the site {cut} withholds at {spec['at']}"
    elif "writes" in spec:
        what = f"the writing of {spec['writes']}"
    if spec.get("withhold") in ("other", "previous", "first"):
        return f"{what} (it was tested with `withhold: {spec['withhold']}`, and not with nothing there)"
    return what
