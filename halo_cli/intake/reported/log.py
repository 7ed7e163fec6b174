"""The log that an agent keeps through the tools: check a step's references, then write its spans."""

import os
import re
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from halo_cli.base.errors import BadInput
from halo_cli.intake.reported import steps
from halo_cli.intake.reported.search import StepQuery, find
from halo_cli.intake.reported.steps import Label, Reference, Step
from halo_cli.intake.reported.tools import FindSteps, LogStep
from halo_cli.store.marks import read_marks
from halo_plugin.language import vocabulary as v
from halo_plugin.spans.digests import keyed_digest
from halo_plugin.spans.lines import Row
from halo_plugin.spans.recent import Recent
from halo_plugin.spans.segments import SegmentWriter
from halo_plugin.spans.sessions import Session
from halo_plugin.spans.tracing import Recorder
from halo_plugin.text import Text

# MCP does not say where a conversation ends, and a host may keep one server for weeks.
_PAUSE_NS = 30 * 60 * 10**9
# With fewer digits, an invented id would too often be the start of a real one.
_ID = re.compile("[0-9a-f]{6,16}")
# The text of these steps is the value that crossed. Other steps get their crossings as child spans.
_ARE_CROSSINGS = ("remembered", "outcome", "revised")


@dataclass(frozen=True, kw_only=True)
class Reporter:
    """Whose steps these are, as the host's configuration says."""

    agent: str | None = None
    label: str | None = None
    user: str | None = None
    test: bool = False

    @property
    def name(self) -> str:
        return self.agent or "mcp"


@dataclass
class _OpenSession:
    """One session, and its one trace."""

    session: Session
    trace_id: str = field(default_factory=lambda: os.urandom(16).hex())
    last_ns: int = 0
    # The steps that it logged or found. Most references name these, and need no search of the store.
    known: Recent[str, Step] = field(default_factory=lambda: Recent(200))


class Log:
    """Stores and finds steps, from any thread. A BadInput holds a reply for the model: nothing was stored."""

    def __init__(self, traces: Path, *, content: bool) -> None:
        self._traces = traces
        self._content = content
        self._writers = {kind: SegmentWriter(traces / kind, durable=True) for kind in (v.DAILY, v.TEST)}
        self._conversations: Recent[Reporter, _OpenSession] = Recent(200)
        self._lock = threading.Lock()

    def add(self, reporter: Reporter, report: LogStep) -> str:
        """Store the step, sync it to the disk, and return the reply for the model."""
        reporter, conversation = self._current(reporter, report.user)
        used = self._resolve(reporter, conversation, report)
        span_id, now = os.urandom(8).hex(), time.time_ns()
        step = Step(conversation.trace_id, span_id, report.kind, conversation.session.id, now, [*used])
        said: dict[str, Any] = {steps.KEYWORDS: self._digests(report.keywords)}
        if report.text:
            said |= {v.VALUE_SIZE: len(report.text), v.VALUE_DIGEST: keyed_digest(report.text, self._traces)}
            said[v.VALUE] = report.text if self._content or reporter.test else None
        rows = _rows(step, used, said, conversation.session, reporter.name)
        self._writers[conversation.session.kind].append(rows)
        conversation.known.put(step.span_id, step)
        # The reply does not say which channels were counted, or a model might aim for more of them.
        return f"Logged as {step.span_id}"

    def find(self, reporter: Reporter, wanted: FindSteps) -> str:
        reporter, conversation = self._current(reporter, wanted.user)
        keywords = self._digests(wanted.keywords)
        found = self._search(reporter, StepQuery(kind=wanted.kind, keywords=keywords))
        if not found:
            return "No such step was logged. Log yours without naming one."
        matching = [(step, matches) for step, matches in found if matches]
        for step, _ in found:
            conversation.known.put(step.span_id, step)
        if matching:
            title = "Best match first:"
        else:
            title = "No keyword matched. The latest:" if keywords else "The latest:"
        advice = "Name one only if you are sure that it is the step that you used."
        return "\n".join([title, *_lines(matching or found, conversation), advice])

    def _current(self, reporter: Reporter, said_user: str) -> tuple[Reporter, _OpenSession]:
        # What the model says can turn a step into a test, but never a test's step into daily use.
        if said_user in read_marks(self._traces).identities or not reporter.user:
            reporter = replace(reporter, user=said_user or None)
        with self._lock:
            conversation = self._conversations.get(reporter)
            if conversation is None or time.time_ns() - conversation.last_ns > _PAUSE_NS:
                kind = v.TEST if reporter.test else v.DAILY
                session = Session(kind=kind, label=reporter.label or None, user=reporter.user)
                conversation = _OpenSession(session)
            conversation.last_ns = time.time_ns()
            self._conversations.put(reporter, conversation)
        return reporter, conversation

    def _resolve(self, reporter: Reporter, conversation: _OpenSession, report: LogStep) -> list[Step]:
        """Look up the steps that a report names in `used`."""
        ids = list(dict.fromkeys(given.lower() for given in report.used))
        known = {given: step for given in ids if (step := conversation.known.get(given))}
        unknown = [given for given in ids if given not in known and _ID.fullmatch(given)]
        stored = self._search(reporter, StepQuery(ids=unknown)) if unknown else []
        used, faults = [], []
        for given in ids:
            started = [step for step, _ in stored if given in unknown and step.span_id.startswith(given)]
            match [known[given]] if given in known else started:
                case []:
                    faults.append(f'"{given}" is not the id of a step that you logged.')
                # An outcome's link is read as its action.
                case [step] if report.kind == "outcome" and step.kind != "did":
                    faults.append(
                        f'"{given}" is a step of kind {step.kind}, but outcome may name only'
                        " the action that it is about, of kind did."
                    )
                case [step]:
                    used.append(step)
                case several:
                    listed = ", ".join(sorted(step.span_id for step in several))
                    faults.append(f'"{given}" starts several ids: {listed}.')
        if faults:
            raise BadInput(
                f"{' '.join(faults)} Take the right id from log_step's earlier reply or from find_steps, or"
                " leave it out of `used` if that step was never logged. Then call log_step again."
            )
        return used

    def _search(self, reporter: Reporter, search: StepQuery) -> list[tuple[Step, int]]:
        is_test = reporter.test or reporter.user in read_marks(self._traces).identities
        return find(self._traces, v.TEST if is_test else v.DAILY, reporter.name, reporter.user, search)

    def _digests(self, keywords: list[str]) -> list[str]:
        """Digest each word apart, so that "diet_notes.md" is found by "Diet"."""
        text = Text(" ".join(keywords))
        # Stored digests may be of keywords just as they were given.
        words = re.findall(r"[^\W_]+", f"{text.decoded} {text.raw}".casefold())
        return sorted({keyed_digest(f"keyword {word}", self._traces) for word in words})


def _rows(step: Step, used: list[Step], said: Row, session: Session, agent: str) -> list[Row]:
    """Build the step's own span, which holds `said`, and a child span for each further crossing."""

    def row(span_id: str, label: Label | None, attributes: Row, links: Sequence[Reference]) -> Row:
        site = f"mcp.{step.kind}"
        attributes = {**session.attributes(), v.LABELLED_BY: v.REPORTED, **attributes}
        if label:
            attributes |= {v.SITE: site, v.CHANNEL: label.channel, v.STEP: label.step}
            attributes[v.OCCURRENCE] = session.next_occurrence(site)
        parent = None if span_id == step.span_id else (step.trace_id, step.span_id)
        span = recorder.start(site, attributes, parent=parent, start_ns=step.start_ns)
        span.context, span.end_ns = (step.trace_id, span_id), step.start_ns
        written_links = [
            {"trace_id": to.trace_id, "span_id": to.span_id, "attributes": {steps.KIND: to.kind}}
            for to in {link.span_id: link for link in links}.values()
        ]
        return span.row() | {"links": written_links}

    recorder = Recorder(lambda row: None, agent=agent)
    crossings = steps.crossings(step.kind, used, step.session_id)
    own_label = next(iter(crossings), None) if step.kind in _ARE_CROSSINGS else None
    # A recall gets no operation: the report counts a read where it is used, and would count it twice.
    operation = {"gen_ai.operation.name": "upsert_memory"} if step.kind == "remembered" else {}
    rows = [row(step.span_id, own_label, {steps.KIND: step.kind, **operation, **said}, step.used)]
    for label, links in crossings.items():
        if label != own_label:
            rows.append(row(os.urandom(8).hex(), label, {}, links))
    return rows


def _lines(found: list[tuple[Step, int]], conversation: _OpenSession) -> Iterator[str]:
    for step, matches in found:
        when = datetime.fromtimestamp(step.start_ns / 1e9, UTC).astimezone()
        where = "this" if step.session_id == conversation.session.id else "an earlier"
        matched = f", keywords matched: {matches}" if matches else ""
        yield f"{step.span_id} {step.kind}, {when:%a %Y-%m-%d %H:%M %Z}, in {where} session{matched}"
