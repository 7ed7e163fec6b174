"""Everything that a run found, as it is stored in summary.json.

A summary holds names and numbers, and no text that a user or a model wrote. Fields are written in the
order in which they are declared. A new field needs a default, so that older summaries can still be read.
"""

from collections.abc import Sequence
from typing import Annotated, Literal, Self

from pydantic import BaseModel, Field

from halo_cli.backbone.meter import Usage
from halo_cli.base.records import Costs, Gap, Leak
from halo_cli.base.wording import signed
from halo_cli.case.model import Tally
from halo_cli.judge.proof import Fault
from halo_cli.judge.two_paths import Interaction
from halo_cli.judge.verdicts import CONTROL_ALPHA, FINDINGS, UNUSABLE, Doubt, Verdict
from halo_cli.results.trim import Trim

Direction = Literal["agrees", "opposite", "both_even", "published_even", "run_even", "no_result"]

_OMITTED_IF_NONE = Field(exclude_if=lambda value: value is None)
_OMITTED_IF_EMPTY = Field(exclude_if=lambda value: not value)


class Wins(BaseModel):
    original: int
    cut: int


class PairCounts(Wins):
    tie: int
    failed: int


class OutputCounts(BaseModel):
    compared: int
    changed: int


class PairedMeans(BaseModel):
    """The mean of a measure on each side. The difference is the cut arm's mean less the original's."""

    original: float
    cut: float
    difference: float
    pairs: int


class PassRates(BaseModel):
    """Shares of the trials that finished and had checks. Both are absent if there was no such trial."""

    passed: Annotated[float | None, _OMITTED_IF_NONE] = None
    # For each check by name, among the trials that had it.
    checks: Annotated[dict[str, float], _OMITTED_IF_EMPTY] = {}


class OriginalResult(PassRates):
    # The places among the inputs, from 1, of the items on which no uncut trial passed.
    never_passed: list[int]
    # For those places, the last line that a failed check printed. It is the user's text, and is not stored.
    last_errors: dict[int, str] = Field(default={}, exclude=True)


class FreshPairs(BaseModel):
    """The further pairs that showed an arm's `broken_items` to be broken."""

    pairs: int
    lost: int


class JudgedArm(PassRates):
    """How a cut arm, or control, compares with the original."""

    arm: str
    verdict: Verdict
    effect: float | None
    interval: tuple[float, float]
    p: float
    p_these_inputs: float
    items_scored: int
    doubt: Doubt | None
    pairs: PairCounts
    pairs_not_judged: int
    pairs_unrecorded: int
    distinct_wins: Wins
    # The number of failed pairs for each reason.
    failures: dict[str, int]
    outputs: OutputCounts
    length: PairedMeans | None
    metrics: dict[str, PairedMeans]

    @property
    def has_result(self) -> bool:
        """Whether the arm's effect means anything: it did not fail, and its cut took effect."""
        return self.verdict not in UNUSABLE


class ArmResult(JudgedArm):
    """A cut arm's verdict, and what the audit found of its cuts. `ArmAudit` explains the audit's fields."""

    items_needed: int | None
    cuts: list[str]
    field: str
    # The channel and step of each site at which something was withheld.
    sites: dict[str, list[str]]
    crossings_cut: int
    trials: int
    trials_cut: int
    never_fired: list[str]
    nothing_withheld: list[str]
    still_on: dict[str, int]
    unchecked: list[str]
    no_recall: Annotated[bool, _OMITTED_IF_EMPTY] = False
    recalled_when_off: Annotated[bool, _OMITTED_IF_EMPTY] = False
    missed: Annotated[list[str], _OMITTED_IF_EMPTY] = []
    prompts_changed: int | None
    trials_silenced: int
    leaks: list[Leak]
    items_cut: Annotated[int | None, _OMITTED_IF_NONE] = None
    idle_items: Annotated[list[int], _OMITTED_IF_EMPTY] = []
    # In a case with checks: the places of the items that the cut breaks, and of those that it may break.
    broken_items: Annotated[list[int] | None, _OMITTED_IF_NONE] = None
    unsettled_items: Annotated[list[int], _OMITTED_IF_EMPTY] = []
    fresh: Annotated[FreshPairs | None, _OMITTED_IF_NONE] = None
    fallback_trials: Annotated[int, _OMITTED_IF_EMPTY] = 0
    fallback_items: Annotated[list[int], _OMITTED_IF_EMPTY] = []
    unrelated_items: Annotated[list[int], _OMITTED_IF_EMPTY] = []
    foreign_items: Annotated[list[int], _OMITTED_IF_EMPTY] = []
    gaps: Annotated[list[Gap], _OMITTED_IF_EMPTY] = []
    proved: Annotated[bool, _OMITTED_IF_EMPTY] = False
    no_past: Annotated[bool, _OMITTED_IF_EMPTY] = False
    same_prompts: Annotated[bool, _OMITTED_IF_EMPTY] = False
    placeholder_trials: Annotated[int, _OMITTED_IF_EMPTY] = 0
    trials_offered: Annotated[int | None, _OMITTED_IF_NONE] = None
    trials_used: Annotated[int | None, _OMITTED_IF_NONE] = None
    costs: Annotated[Costs | None, _OMITTED_IF_NONE] = None
    prompt_tokens_a_trial: Annotated[int | None, _OMITTED_IF_NONE] = None
    prompt_tokens_a_call: Annotated[int | None, _OMITTED_IF_NONE] = None
    dollars_a_trial: Annotated[float | None, _OMITTED_IF_NONE] = None
    # The number of items that the verdict rests on, where that need not be all of them.
    items_run: Annotated[int | None, _OMITTED_IF_NONE] = None
    fallback: Annotated[Literal["intended"] | None, _OMITTED_IF_NONE] = None
    # Whether the arm's wins went with length, and were lost when padding reversed the lengths.
    won_by_length: Annotated[bool, _OMITTED_IF_EMPTY] = False
    # Whether HALO added this joint arm after the others had run.
    added: Annotated[bool, _OMITTED_IF_EMPTY] = False
    # Whether it matters, and also does so on just the items that end in a job.
    matters_in_jobs: Annotated[bool, _OMITTED_IF_EMPTY] = False
    # The verdicts that the user expects. Any one of them meets the expectation.
    expected: Annotated[list[str] | None, _OMITTED_IF_NONE] = None

    @property
    def is_as_expected(self) -> bool:
        """Whether the arm got an expected verdict or, if none was expected, any result."""
        if self.expected is None:
            return self.has_result or self.verdict == "absent"
        return self.verdict in self.expected

    @property
    def unmet_expectation(self) -> str | None:
        if self.expected is None or self.is_as_expected:
            return None
        wanted = " or ".join(f'"{verdict}"' for verdict in self.expected)
        return f'Expectation failed: {self.arm} should get {wanted}, but got "{self.verdict}".'


class UnitCounts(BaseModel):
    """How the items depend on each other. `Units` explains the fields."""

    count: int
    joined_by: str | None


class TrialCounts(BaseModel):
    total: int
    # For each arm with failed trials, the number of trials with each status.
    failed: dict[str, dict[str, int]]
    without_calls: int
    # Those that were run beyond `total`, on the items that a cut seemed to break.
    fresh: Annotated[int, _OMITTED_IF_EMPTY] = 0


class BackboneSummary(BaseModel):
    models: list[str]


class JudgeSummary(BaseModel):
    kind: str
    models: list[str]
    # Whether its ties count as evidence. If not, `fault` says why.
    works: bool
    pairs_in_both_orders: int
    order_flips: int
    fault: Annotated[Fault | None, _OMITTED_IF_NONE] = None
    # Whether nothing read the outputs, since the checks that decided look only at files and tool calls.
    ignores_output: Annotated[bool, _OMITTED_IF_EMPTY] = False
    # On how many items the reference checker read only the end of the question.
    questions_clipped: Annotated[int, _OMITTED_IF_EMPTY] = 0


class RankedArm(BaseModel):
    """The share of the reply's words that one cut changed, in the replay of a single turn."""

    arm: str
    change: float
    beyond_control: float
    unrecorded: bool

    @property
    def score(self) -> str:
        change = signed(self.beyond_control)
        return f"{change}, with unrecorded calls" if self.unrecorded else change


class ReplaySummary(BaseModel):
    unrecorded_reads: int
    unrecorded_tool_calls: int
    ranking: list[RankedArm]

    def rank(self, ranked: RankedArm) -> int:
        """The arm's place, from 1. Arms with equal changes share a place."""
        return 1 + sum(other.change > ranked.change for other in self.ranking)


class PublishedArm(BaseModel):
    arm: str
    pairs: Tally
    direction: Direction


class PublishedComparison(BaseModel):
    credit: str
    arms: list[PublishedArm]


class StoppedEarly(BaseModel):
    # For each cut arm, how many units its verdict rests on.
    units_used: dict[str, int]
    trials_planned: int
    trials_saved: int
    # An estimate, from the calls that the other trials and their pairs took.
    calls_saved: int


class Wiring(BaseModel):
    """What the trials showed of the agent's loop, whatever the verdicts."""

    # The channel and step of each site that was crossed.
    sites: dict[str, list[str]]
    # The sites whose cut is `withhold: other`.
    placebos: list[str]
    # As `Outcome.recalled`, for the ways that over a fifth of the originals had. None if it was not measured.
    recalled_through: list[str] | None
    histories: Annotated[list[str], _OMITTED_IF_EMPTY] = []


class Summary(BaseModel):
    """The result of a run, or of a later judging of its outputs."""

    format: int
    case: str
    name: str
    items: int
    samples: int
    band: float
    arms: list[ArmResult]
    control: JudgedArm
    interactions: list[Interaction]
    trials: TrialCounts
    backbone: BackboneSummary
    judge: JudgeSummary
    notes: list[str]
    # What a boundary test made in the product and could not remove.
    remains: list[str]
    # By role: "backbone" or "judge".
    usage: dict[str, Usage]
    warnings: list[str]
    # The level that the run proves, such as "L2", and what the next one needs. Absent if the agent never ran.
    level: Annotated[str | None, _OMITTED_IF_NONE] = None
    next_level: Annotated[str, _OMITTED_IF_EMPTY] = ""
    wiring: Annotated[Wiring | None, _OMITTED_IF_NONE] = None
    # Absent in a case with no checks.
    original: Annotated[OriginalResult | None, _OMITTED_IF_NONE] = None
    # The ids of the items that are named by place. They are the user's text, and so are not stored here.
    item_ids: dict[int, str] = Field(default={}, exclude=True)
    # Absent if each item is a unit of its own.
    units: Annotated[UnitCounts | None, _OMITTED_IF_NONE] = None
    stopped_early: Annotated[StoppedEarly | None, _OMITTED_IF_NONE] = None
    replay: Annotated[ReplaySummary | None, _OMITTED_IF_NONE] = None
    published: Annotated[PublishedComparison | None, _OMITTED_IF_NONE] = None
    trim: Annotated[Trim | None, _OMITTED_IF_NONE] = None
    # A later judging has its number, and a digest of the outputs that it judged.
    judging: Annotated[int | None, _OMITTED_IF_NONE] = None
    outputs: Annotated[str | None, _OMITTED_IF_NONE] = None

    def with_item_ids(self, ids: Sequence[str]) -> Self:
        """Return a copy whose findings name their items. With no ids, they give only the items' places."""
        named = {place for arm in self.arms for place in (*(arm.broken_items or ()), *arm.unsettled_items)}
        named.update(self.original.never_passed if self.original else ())
        for part in self.trim.parts if self.trim else ():
            named.update(part.needed_by, (other.item for other in part.stand_ins))
        named.update(self.trim.never_passed if self.trim else ())
        item_ids = {place: name for place, name in enumerate(ids, 1) if place in named}
        return self.model_copy(update={"item_ids": item_ids})

    @property
    def control_differs(self) -> bool:
        return self.control.verdict in FINDINGS or self.control.p <= CONTROL_ALPHA

    @property
    def is_grouped(self) -> bool:
        """Whether there are fewer units than items."""
        return self.units is not None and self.units.count < self.items

    @property
    def arms_and_control(self) -> list[JudgedArm]:
        return [*self.arms, self.control]

    @property
    def passed(self) -> bool:
        """Whether the command exits 0: every arm is as expected, and nothing is left in the product.

        A trim does if it has an answer.
        """
        if self.trim:
            return self.trim.ending in ("trimmed", "nothing_to_drop")
        return not self.remains and all(arm.is_as_expected for arm in self.arms)

    @property
    def unmet_expectations(self) -> list[str]:
        return [arm.unmet_expectation for arm in self.arms if arm.unmet_expectation]
