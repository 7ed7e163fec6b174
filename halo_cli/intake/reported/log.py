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
from halo_cli.intake.reported.search import Search, find
from halo_cli.intake.reported.spans import rows_of
from halo_cli.intake.reported.steps import Step
from halo_cli.intake.reported.tools import FindSteps, LogStep
from halo_cli.store.marks import read_marks
from halo_plugin.language import vocabulary as v
from halo_plugin.spans.digests import keyed_digest
from halo_plugin.spans.recent import Recent
from halo_plugin.spans.segments import SegmentWriter
from halo_plugin.spans.sessions import Session

# MCP does not say where a conversation ends, and a host may keep one server for weeks.
_PAUSE_NS = 30 * 60 * 10**9
_LISTED = 10
# Any shorter, and an invented id would too often be the start of a real one.
_ID = re.compile("[0-9a-f]{6,16}")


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
class _Conversation:
    """One session, and its one trace."""

    session: Session
    trace_id: str = field(default_factory=lambda: os.urandom(16).hex())
    last_ns: int = 0
    # Its own steps and those that it has found, which most references name.
    known: Recent[str, Step] = field(default_factory=lambda: Recent(200))


class Log:
    """Safe across threads. Raises BadInput with a reply for the model, and then has stored nothing."""

    def __init__(self, traces: Path, *, content: bool) -> None:
        self._traces = traces
        self._content = content
        self._writers = {kind: SegmentWriter(traces / kind, durable=True) for kind in (v.DAILY, v.TEST)}
        self._conversations: Recent[Reporter, _Conversation] = Recent(200)
        self._lock = threading.Lock()

    def add(self, reporter: Reporter, report: LogStep) -> str:
        """Returns once the step is on the disk."""
        reporter, now = self._conversation(reporter, report.user)
        used = self._resolve(reporter, now, report)
        step = Step(now.trace_id, os.urandom(8).hex(), report.kind, now.session.id, time.time_ns(), [*used])
        said: dict[str, Any] = {steps.KEYWORDS: self._digests(report.keywords)}
        if report.text:
            said |= {v.VALUE_SIZE: len(report.text), v.VALUE_DIGEST: keyed_digest(report.text, self._traces)}
            said[v.VALUE] = report.text if self._content or reporter.test else None
        crossings = steps.crossings(step.kind, used, step.session_id)
        self._writers[now.session.kind].append(rows_of(step, crossings, said, now.session, reporter.name))
        now.known.put(step.span_id, step)
        # It does not say which channels were counted, or a model might aim for more of them.
        return f"Logged as {step.span_id}"

    def find(self, reporter: Reporter, wanted: FindSteps) -> str:
        reporter, now = self._conversation(reporter, wanted.user)
        keywords = self._digests(wanted.keywords)
        found = self._search(reporter, kind=wanted.kind, keywords=keywords)
        if not found:
            return "No such step was logged. Log yours without naming one."
        matching = [(step, matches) for step, matches in found if matches]
        for step, _ in found:
            now.known.put(step.span_id, step)
        title = "Best match first:" if matching else f"{'No keyword matched. ' * bool(keywords)}The latest:"
        advice = "Name one only if you are sure that it is the step that you used."
        return "\n".join([title, *_lines(matching or found, now), advice])

    def _conversation(self, reporter: Reporter, said_user: str) -> tuple[Reporter, _Conversation]:
        # What the model says can turn a step into a test, but never a test's step into daily use.
        is_test_identity = said_user in read_marks(self._traces).identities
        reporter = replace(reporter, user=(None if is_test_identity else reporter.user) or said_user or None)
        with self._lock:
            now = self._conversations.get(reporter)
            if now is None or time.time_ns() - now.last_ns > _PAUSE_NS:
                kind = v.TEST if reporter.test else v.DAILY
                now = _Conversation(Session(kind=kind, label=reporter.label or None, user=reporter.user))
            now.last_ns = time.time_ns()
            self._conversations.put(reporter, now)
        return reporter, now

    def _resolve(self, reporter: Reporter, now: _Conversation, report: LogStep) -> list[Step]:
        ids = list(dict.fromkeys(each.lower() for each in report.used))
        known = {each: step for each in ids if (step := now.known.get(each))}
        unknown = [each for each in ids if each not in known and _ID.fullmatch(each)]
        stored = self._search(reporter, ids=unknown) if unknown else []
        allowed = steps.may_use(report.kind)
        used, faults = [], []
        for each in ids:
            started = [step for step, _ in stored if each in unknown and step.span_id.startswith(each)]
            match [known[each]] if each in known else started:
                case []:
                    faults.append(f'"{each}" is not the id of a step that you logged.')
                case [step] if allowed and step.kind not in allowed:
                    faults.append(
                        f'"{each}" is a step of kind {step.kind}, but {report.kind} may name only'
                        f" the action that it is about, of kind {' or '.join(allowed)}."
                    )
                case [step]:
                    used.append(step)
                case several:
                    listed = ", ".join(sorted(step.span_id for step in several))
                    faults.append(f'"{each}" starts several ids: {listed}.')
        if faults:
            raise BadInput(
                f"{' '.join(faults)} Take the right id from log_step's earlier reply or from find_steps, or"
                " leave it out of `used` if that step was never logged. Then call log_step again."
            )
        return used

    def _search(
        self,
        reporter: Reporter,
        *,
        kind: str | None = None,
        ids: Sequence[str] = (),
        keywords: Sequence[str] = (),
    ) -> list[tuple[Step, int]]:
        is_test = reporter.test or reporter.user in read_marks(self._traces).identities
        search = Search(
            scope=v.TEST if is_test else v.DAILY,
            agent=reporter.name,
            user=reporter.user,
            kind=kind,
            ids=ids,
            keywords=keywords,
            limit=_LISTED + len(ids),
        )
        return find(self._traces, search)

    def _digests(self, keywords: list[str]) -> list[str]:
        """Word by word, so that "diet_notes.md" is found by "Diet"."""
        words = re.findall(r"[^\W_]+", " ".join(keywords).casefold())
        return sorted({keyed_digest(f"keyword {word}", self._traces) for word in words})


def _lines(found: list[tuple[Step, int]], now: _Conversation) -> Iterator[str]:
    for step, matches in found:
        when = datetime.fromtimestamp(step.start_ns / 1e9, UTC).astimezone()
        where = "this" if step.session_id == now.session.id else "an earlier"
        matched = f", keywords matched: {matches}" if matches else ""
        yield f"{step.span_id} {step.kind}, {when:%a %Y-%m-%d %H:%M %Z}, in {where} session{matched}"
