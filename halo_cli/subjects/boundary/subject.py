"""A closed product as the subject of a run."""

import contextlib
import random
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from halo_cli.base.errors import BadInput, Stopped
from halo_cli.base.records import Audit, Outcome, Trial
from halo_cli.case.code import case_files
from halo_cli.store.marks import changing_marks
from halo_cli.store.sessions import is_daily_user
from halo_cli.subjects.base.plan import plan_trials
from halo_cli.subjects.base.subject import Record, RunContext
from halo_cli.subjects.boundary import messages
from halo_cli.subjects.boundary.audit import Sightings
from halo_cli.subjects.boundary.controls import MEMORIES, checks_of
from halo_cli.subjects.boundary.crew import run_parallel, stopping_gently
from halo_cli.subjects.boundary.cleaner import Keeper, memory_ids
from halo_cli.subjects.boundary.model import BoundaryCase
from halo_cli.subjects.boundary.product import Entry, Product
from halo_cli.subjects.boundary.reach import make_product, opened
from halo_cli.subjects.boundary.trial import Abandoned, Play, Seat, Stage, seat_for
from halo_cli.subjects.code.files import file_digest
from halo_plugin.language.vocabulary import CONTROL, ORIGINAL, TEST
from halo_plugin.spans.segments import SegmentWriter

# After so many items with no memory in sight, the messages may well be going to another user.
_MOST_UNSEEN = 3


class _NoMemorySeen(Stopped):
    """What the test has made may be out of the list's sight, so the journal stays open."""


def _checked_product(case: BoundaryCase, setup: RunContext) -> Product:
    """All that can be checked without contacting the product."""
    if is_daily_user(setup.traces, user := case.settings.identity.user):
        raise BadInput(
            f'{case.where("identity")}: "{user}" occurs in the daily traces in {setup.traces}, so it is '
            "someone's real identity. Name one that is used for nothing but tests."
        )
    return make_product(case.settings, case.folder, case.where("python"), setup.say)


def plan_boundary(case: BoundaryCase, setup: RunContext) -> list[str]:
    return messages.plan(case, _checked_product(case, setup))


@contextlib.contextmanager
def open_boundary_subject(case: BoundaryCase, setup: RunContext) -> Iterator["BoundarySubject"]:
    settings, product = case.settings, _checked_product(case, setup)
    checks = checks_of(case, product)
    with opened(product, settings, setup.runs) as ledger:
        keeper = Keeper(product, ledger, settings, setup.say)
        if any(claim.unfinished for claim in ledger.claims.values()):
            setup.say("Cleaning up after an earlier test.")
            keeper.finish()
        try:
            ledger.begin(case.name, case.folder, settings, product)
            keeper.admit(settings.identity.user)
            stage = Stage(case=case, run=setup.name, product=product, keeper=keeper, checks=checks)
            yield BoundarySubject(stage, setup)
        finally:
            ledger.remove_if_done()


class BoundarySubject:
    def __init__(self, stage: Stage, setup: RunContext) -> None:
        self._stage, self._setup = stage, setup
        self._case, self._keeper = stage.case, stage.keeper
        self._files = _digests(stage.case.folder) if stage.case.settings.python else {}
        self._last_play: dict[str, Play] = {}
        self._remains: list[Entry] = []
        self._late = self._never_stored = False
        # The items whose uncut trials left no memory. None if that is no reason to stop.
        self._unseen: set[str] | None = None
        self._keeper.on_late_write = self._note_late_write

    def files_read(self) -> dict[str, str]:
        return self._files

    def run(self, trials: Sequence[Trial], record: Record) -> None:
        settings, stop = self._case.settings, self._stage.stop
        seats = [seat_for(self._case, trial) for trial in trials]
        # To resume is to say that it is all right.
        if MEMORIES in self._stage.checks.values() and len(trials) == len(plan_trials(self._case)):
            self._unseen = set()
        # In the plan's order, whatever drifts in the product would differ between arms.
        random.Random(settings.seed).shuffle(seats)
        # Only now: an identity that was refused is someone's, and their traces must stay daily.
        with changing_marks(self._setup.traces) as marks:
            marks.identities.update([settings.identity.user], (seat.user for seat in seats))
            marks.sessions.update(each for seat in seats for each in seat.conversations)
        workers = self._setup.workers if settings.identity.per_trial and not settings.by_hand else 1
        if workers < self._setup.workers:
            self._setup.say("Trials run one at a time, since they share an identity or are run by hand.")
        with contextlib.nullcontext() if settings.by_hand else stopping_gently(stop, self._setup.say):
            try:
                run_parallel(seats, lambda seat: self._play(seat, record), workers, stop)
            except BaseException as error:
                self._leave(at_once=isinstance(error, KeyboardInterrupt | _NoMemorySeen))
                raise
            self._finish()

    def audit(self, outcomes: Mapping[Trial, Outcome]) -> Audit:
        sightings = Sightings(self._setup.traces, self._case, self._setup.name, outcomes)
        self._late |= sightings.late
        apart = messages.trials_apart(self._case, self._stage.product)
        arms = {arm.name: sightings.audit(arm, trials_apart=apart) for arm in self._case.arms}
        idle = {name for arm in arms.values() for name in arm.nothing_withheld}
        self._never_stored = any(self._stage.checks[name] == MEMORIES for name in idle)
        return Audit(
            arms=arms,
            site_labels={name: control.labels for name, control in self._case.settings.controls.items()},
            remains=tuple(map(self._keeper.name, self._remains)),
        )

    def notes(self) -> list[str]:
        return list(messages.NOTES)

    def warnings(self) -> list[str]:
        return [
            *messages.limits(self._case, self._stage.product, self._stage.checks),
            *[messages.OTHER_OWNERS] * self._keeper.saw_other_owners,
            *[messages.EARLIER_CONVERSATIONS] * self._keeper.saw_earlier_conversations,
            *[messages.NO_MEMORY_SEEN] * self._never_stored,
            *[messages.LATE_WRITES] * self._late,
        ]

    def _play(self, seat: Seat, record: Record) -> None:
        earlier = self._make_room(seat.user)
        self._last_play[seat.user] = play = Play(self._stage, seat)
        with contextlib.suppress(Abandoned):
            outcome, spans = play.run(earlier)
            record(outcome, spans)
            self._keeper.sweep(seat.user, play.memories[-1])
            self._watch_for_memories(outcome, seen=any(play.memories))

    def _watch_for_memories(self, outcome: Outcome, *, seen: bool) -> None:
        unseen = self._unseen
        if seen:
            self._unseen = None
        elif unseen is not None and outcome.status == "ok" and outcome.arm in (ORIGINAL, CONTROL):
            unseen.add(outcome.item)
            if len(unseen) >= _MOST_UNSEEN:
                raise _NoMemorySeen(
                    f"Stopped after {len(unseen)} items. {messages.NO_MEMORY_SEEN} "
                    "If all is well, resume the run."
                )

    def _make_room(self, user: str) -> list[Entry]:
        """What earlier trials have left under this identity."""
        if self._case.settings.identity.per_trial:
            self._keeper.admit(user)
            return []
        left = self._keeper.sweep(user)
        if memory_ids(left) and "memories" in self._stage.product.deletes:
            raise Stopped(f'"{user}" could not be emptied, so the next trial would recall an earlier one.')
        return left

    def _finish(self) -> None:
        try:
            self._remains = self._keeper.finish()
        except BaseException:
            self._leave(at_once=True)
            raise

    def _leave(self, *, at_once: bool) -> None:
        """The error that ends the run is the one to show, even if the clean-up fails too."""
        with contextlib.suppress(Stopped):
            if not at_once:
                self._keeper.finish()
                return
        self._setup.say("The clean-up is not finished. Run `halo cleanup`, or resume the run.")

    def _note_late_write(self, user: str) -> None:
        if play := self._last_play.get(user):
            self._late = True
            with contextlib.closing(SegmentWriter(self._setup.traces / TEST)) as writer:
                writer.append(play.late_write())


def _digests(folder: Path) -> dict[str, str]:
    files = {file.relative_to(folder).as_posix(): file_digest(file) for file in case_files(folder)}
    return {name: found for name, found in files.items() if found}
