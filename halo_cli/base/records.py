"""The values that pass between the stages of a run."""

from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from halo_plugin.language.vocabulary import ORIGINAL, REQUEST_DIGEST

Status = Literal[
    "ok", "crashed", "timed_out", "blocked", "model_failed", "product_failed", "unfaithful", "check_failed"
]


@dataclass(frozen=True)
class Item:
    id: str
    fields: dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Arm:
    """One experimental condition. `cuts` are ASCII selectors. The judge compares the result's `field`."""

    name: str
    cuts: tuple[str, ...] = ()
    field: str = "output"
    rubric: str | None = None
    # If there are any, the arm runs only on the items that have one of these needs. See `case/needs.py`.
    needs: tuple[str, ...] = ()
    # Whether HALO added it as a joint arm, after the others had run.
    added: bool = False
    # "intended" if a fixed text is the agent's proper answer to this cut.
    fallback: Literal["intended"] | None = None


class Trial(NamedTuple):
    arm: str
    item: str
    sample: int

    @property
    def original(self) -> "Trial":
        """The uncut trial that this one is compared with."""
        return self._replace(arm=ORIGINAL)


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """How one trial ended: a line of outputs.jsonl."""

    arm: str
    item: str
    sample: int
    status: Status
    session_id: str
    trace_id: str
    output: str | None = None
    fields: dict[str, str] = field(default_factory=dict)
    metrics: dict[str, float] = field(default_factory=dict)
    error: str | None = None
    printed: str = ""
    seconds: float = 0.0
    # The models that really answered this trial's chat calls.
    models: list[str] = field(default_factory=list)
    # Sentences for the run's summary. They quote no user text.
    warnings: list[str] = field(default_factory=list)
    # What the sandbox kept from the agent: servers as "host:port", host names, Unix sockets and other paths.
    refused: list[str] = field(default_factory=list)
    # The files that it looked for and that trials lack, and the variables that it asked for and did not get.
    missing_files: list[str] = field(default_factory=list)
    withheld_variables: list[str] = field(default_factory=list)
    # Whether a process of the program's was still running when its next conversation began.
    unsettled: bool = False
    # The sites through which something of an earlier conversation reached the last one's prompts.
    # "" stands for a path with no site. None if no agent with no past was played for comparison.
    recalled: list[str] | None = None
    # Whether the program printed words of an earlier conversation that the agent with no past did not.
    printed_its_past: bool = False
    # Whether the output has the replies of unrelated model calls, any of which could be the one for the user.
    several_replies: bool = False
    # For each site whose value was not found in some call, why not.
    misses: dict[str, str] = field(default_factory=dict)
    # In a replay, the sites inside a tool whose values could not be taken out of the tool's result.
    uncut: list[str] = field(default_factory=list)
    # Why a model's reply in this trial was not its whole answer to the whole prompt, such as "clipped".
    unsound: str | None = None
    # In an original, what crossed each site with `withhold: other`: its frozen value by occurrence.
    values: dict[str, dict[str, str]] = field(default_factory=dict)
    checks: Sequence[Mapping[str, Any]] = field(default_factory=list)
    # What the agent changed in its working folder, as a unified diff.
    changes: str = ""

    @property
    def trial(self) -> Trial:
        return Trial(self.arm, self.item, self.sample)

    @property
    def passed(self) -> bool | None:
        """Whether it passed all its checks. None if it has none, or gives no pair."""
        if self.failure or not self.checks:
            return None
        return all(result["passed"] for result in self.checks)

    @property
    def failure(self) -> str | None:
        """Why the trial gives no pair. An unsound reply comes first, since it may have caused a crash."""
        if self.unsound and self.status in ("ok", "crashed"):
            return self.unsound
        return None if self.status == "ok" else self.status

    def text(self, name: str) -> str | None:
        """Return the field that the judge sees, or None if the trial failed or returned no such field."""
        if self.failure:
            return None
        return self.output if name == "output" else self.fields.get(name)


@dataclass(frozen=True, kw_only=True)
class TrialRequest:
    """A trial to run. Like its result, it is plain data that can be sent to another machine as JSON."""

    arm: Arm
    item: Item
    sample: int
    # For `withhold: other`, each site's `values` in another item's original. None before those have run.
    others: dict[str, dict[str, str]] | None = None

    @property
    def trial(self) -> Trial:
        return Trial(self.arm.name, self.item.id, self.sample)


@dataclass(frozen=True, kw_only=True)
class TrialResult:
    outcome: Outcome
    spans: list[dict[str, Any]]
    # The digest of each file that the subject has read so far, by name.
    files: dict[str, str] = field(default_factory=dict)
    # The files outside `state:` that the trial made or changed in its sandbox.
    written: list[str] = field(default_factory=list)

    @property
    def call_spans(self) -> list[dict[str, Any]]:
        return [span for span in self.spans if REQUEST_DIGEST in span["attributes"]]

    @property
    def request_digests(self) -> list[str]:
        """Equal for two trials that asked the same of their models, in whatever order."""
        return sorted(span["attributes"][REQUEST_DIGEST] for span in self.call_spans)


@dataclass(frozen=True, kw_only=True)
class Checkout:
    """The state of the user's copy of the system under test. `commit` is None if git does not track it."""

    commit: str | None
    changed: list[str]


@dataclass(frozen=True, kw_only=True)
class Provenance:
    """Which code is under test. A run resumes only while its files and its commit are the same."""

    # The digest of each of the subject's files, by name.
    files: dict[str, str]
    source: Checkout | None = None
    packages: list[str] = field(default_factory=list)
    # Whether the trials repeat recorded turns.
    replayed: bool = False
    # What keeps the trials from real data: "sandbox" (namespaces), "landlock", "seatbelt" or "guard".
    protection: str | None = None


@dataclass(frozen=True, kw_only=True)
class Leak:
    """Text withheld at `site` still reached a model, by way of the site `through` if one is known."""

    site: str
    through: str | None
    trials: int
    # Those of `trials` in which more leaked than text that the site holds for every item.
    telling_trials: int


@dataclass(frozen=True, kw_only=True)
class Gap:
    """A proof that failed. `text` says what was seen and what to change, and quotes no user's text."""

    doubt: str
    text: str


@dataclass(frozen=True, kw_only=True)
class Estimate:
    """A mean over units, and its 95% interval. One unit gives none."""

    mean: float
    interval: tuple[float, float] | None


@dataclass(frozen=True, kw_only=True)
class Costs:
    """What an arm's part adds: the original's figure less the cut's."""

    # The prompt tokens of the part itself, in a call that has it. None if no two calls matched.
    size: Estimate | None
    # These are for a whole trial. `tokens` include the replies, and `dollars` need a known price.
    prompt_tokens: Estimate
    tokens: Estimate
    calls: Estimate
    dollars: Estimate | None


@dataclass(frozen=True, kw_only=True)
class ArmAudit:
    """What the spans say of one arm's finished trials."""

    trials: int = 0
    crossings_cut: int = 0
    # The sites at which something was withheld, and in how many trials that happened at any of them.
    sites: tuple[str, ...] = ()
    trials_cut: int = 0
    never_fired: tuple[str, ...] = ()
    nothing_withheld: tuple[str, ...] = ()
    # Trials whose model requests differ from the original's. None where HALO cannot see them.
    prompts_changed: int | None = None
    # Trials that made no backbone call, though the original did.
    trials_silenced: int = 0
    leaks: tuple[Leak, ...] = ()
    # A closed product's controls that still acted when switched off, each with the number of such trials.
    still_on: dict[str, int] = field(default_factory=dict)
    # The controls for which HALO could not check that switching them off worked.
    unchecked: tuple[str, ...] = ()
    # Whether the arm needs a memory that no probe of the product found, or one that no control switches off.
    no_recall: bool = False
    recalled_when_off: bool = False
    # The crossings of recorded turns that the arm selects, and that a replay could not cut.
    missed: tuple[str, ...] = ()
    # On how many items something was withheld. None in a summary that was written without this count.
    items_cut: int | None = None
    # The places among the inputs, from 1, of the items on which the arm ran and withheld nothing.
    idle_items: tuple[int, ...] = ()
    # The places of the built-in scripts that were not written to need what the arm cuts.
    unrelated_items: tuple[int, ...] = ()
    # The places of recorded calls of another kind than the arm is about. Their pairs do not count.
    foreign_items: tuple[int, ...] = ()
    # Trials whose output no model wrote, although a model wrote their original's, and their items' places.
    fallback_trials: int = 0
    fallback_items: tuple[int, ...] = ()
    gaps: tuple[Gap, ...] = ()
    # False in the summary of a version that had no proofs, where no gaps do not mean that they hold.
    proved: bool = True
    # Whether the arm cuts whatever the agent remembers, and the agent remembered nothing.
    no_past: bool = False
    # Whether the original sent the same model requests for every one of several items.
    same_prompts: bool = False
    # Trials in which a prompt has a template's placeholder that the original's prompts lack.
    placeholder_trials: int = 0
    # For a file, section or tool: in how many originals the model was offered it, and loaded or called it.
    trials_offered: int | None = None
    trials_used: int | None = None
    # None if HALO cannot see the prompts. The fields after it repeat three of its means.
    costs: Costs | None = None
    prompt_tokens_a_trial: int | None = None
    prompt_tokens_a_call: int | None = None
    dollars_a_trial: float | None = None


def idle_places(items: Sequence[Item], finished: Container[str], cut: Container[str]) -> tuple[int, ...]:
    """Return an audit's `idle_items`, from the ids of the items that finished and of those that were cut."""
    return tuple(place for place, item in enumerate(items, 1) if item.id in finished and item.id not in cut)


@dataclass(frozen=True, kw_only=True)
class Audit:
    arms: dict[str, ArmAudit]
    trials_without_calls: int = 0
    # The trials' chat calls, with those that arms share through the cache counted once.
    distinct_calls: int = 0
    # The channel and step of each site that was crossed.
    site_labels: dict[str, tuple[str, ...]] = field(default_factory=dict)
    # The sites that the prompts show to carry a conversation's earlier turns, whatever they are called.
    histories: tuple[str, ...] = ()
    # What a boundary test made in the product and could not remove. It quotes no user text.
    remains: tuple[str, ...] = ()


@dataclass(frozen=True)
class Evidence:
    """A run's finished trials and their audit: all that a judge and a summary are made from."""

    items: Sequence[Item]
    arms: Sequence[Arm]
    samples: int
    outcomes: Mapping[Trial, Outcome]
    audit: Audit
    seed: int = 0
    # The daily sessions that the items were recorded in.
    origins: tuple[str, ...] = ()
    # The field by which the case groups its items.
    group: str | None = None
    # If arms stopped early: how many units, in seeded order, count for each cut arm.
    units_used: Mapping[str, int] | None = None
    # The further trials on items that a cut seemed to break. They count for `needed` alone.
    fresh: Mapping[Trial, Outcome] = field(default_factory=dict)
    checks_read_output: bool = False

    def ids_at(self, places: Iterable[int]) -> set[str]:
        """An audit names items by their places among the inputs, from 1."""
        return {self.items[place - 1].id for place in places}
