"""The steps that an agent can report, and the crossings that its references stand for."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

Kind = Literal["observed", "recalled", "remembered", "did", "outcome", "revised"]

# The attribute that gives a step's kind, on its own span and on each link to it.
KIND = "halo.reported.kind"
# The attribute that holds keyed digests of the keywords by which a step is found again.
KEYWORDS = "halo.reported.keywords"


class Label(NamedTuple):
    channel: str | None = None
    step: str | None = None


@dataclass(frozen=True)
class Reference:
    trace_id: str
    span_id: str
    kind: Kind


@dataclass(frozen=True)
class Step(Reference):
    session_id: str
    start_ns: int
    used: list[Reference]

    @property
    def sources(self) -> list[Reference]:
        """For a recall, the writes that it says it read."""
        return [step for step in self.used if self.kind == "recalled" and step.kind in _WRITES]


_WRITES = ("remembered", "revised")
_BY_ITSELF: dict[Kind, Label] = {"outcome": Label(step="outcome"), "revised": Label(step="revision")}
# The key is the kind of a step and the kind of a step that it used. Any other pair is only a link.
_BY_REFERENCE: dict[tuple[Kind, Kind], Label] = {
    ("did", "observed"): Label("S->A"),
    ("did", "recalled"): Label("M->A"),
    ("did", "remembered"): Label("M->A"),
    ("did", "revised"): Label("M->A", "later_use"),
    ("observed", "did"): Label("A->S"),
    ("observed", "recalled"): Label("M->S"),
    ("observed", "remembered"): Label("M->S"),
    ("observed", "revised"): Label("M->S"),
    ("remembered", "observed"): Label("S->M"),
    ("remembered", "did"): Label("A->M", "record"),
    ("outcome", "did"): Label(step="attribution"),
    ("revised", "did"): Label(step="record"),
}


def crossings(kind: Kind, used: list[Step], session_id: str) -> dict[Label, list[Reference]]:
    """Return the crossings that a step claims, each with the earlier steps that came through it."""
    found: dict[Label, list[Reference]] = {_BY_ITSELF[kind]: []} if kind in _BY_ITSELF else {}
    for earlier in used:
        # To use a recalled revision is to use that revision.
        is_revision = any(source.kind == "revised" for source in earlier.sources)
        label = _BY_REFERENCE.get((kind, "revised" if is_revision else earlier.kind))
        # Another session's input is not the current one, and nobody has said how it got here.
        if label and (label.channel != "S->A" or earlier.session_id == session_id):
            found.setdefault(label, []).extend([earlier, *earlier.sources])
    return found
