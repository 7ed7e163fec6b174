"""A closed product as the subject of a run."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Self

from halo_cli.base.errors import BadInput, Stopped
from halo_cli.base.files import file_digest
from halo_cli.base.pool import StopPolicy
from halo_cli.base.records import Audit, Outcome, Provenance, Trial, TrialRequest, TrialResult
from halo_cli.case.code import case_files
from halo_cli.case.kinds.boundary import BoundaryCase, ProductSettings
from halo_cli.case.model import CommonSettings, Limits
from halo_cli.store.marks import changing_marks
from halo_cli.store.sessions import is_daily_user
from halo_cli.subjects.base.plan import plan_trials
from halo_cli.subjects.base.subject import Batch, RunContext, TrialAbandoned
from halo_cli.subjects.boundary import messages
from halo_cli.subjects.boundary.by_hand import HandProduct
from halo_cli.subjects.boundary.cleaner import Cleaner, memory_ids
from halo_cli.subjects.boundary.controls import MEMORIES, ControlActivity, checks_of, is_probed
from halo_cli.subjects.boundary.in_python import PythonProduct
from halo_cli.subjects.boundary.journal import open_product
from halo_cli.subjects.boundary.over_http import HttpProduct
from halo_cli.subjects.boundary.probe import FactProbe, Probed, conclude
from halo_cli.subjects.boundary.product import Entry, Product
from halo_cli.subjects.boundary.trial import BoundaryTrial
from halo_cli.subjects.boundary.visitor import BoundaryRun, Visitor
from halo_cli.subjects.code.output_checks import OutputChecks
from halo_plugin.language.vocabulary import CONTROL, ORIGINAL, TEST
from halo_plugin.spans.boundary_messages import Announcer
from halo_plugin.spans.segments import SegmentWriter

# If this many items leave no memory in the list, the messages may be going to another user.
_MAX_ITEMS_WITHOUT_MEMORY = 3


class _NoMemorySeen(Stopped):
    """The list may not show what the test has made, so the clean-up journal stays open."""


def make_product(settings: ProductSettings, folder: Path, where: str, say: Callable[[str], None]) -> Product:
    if settings.http:
        # A clean-up from its journal has no case, and so has the usual limits.
        limits = settings.limits if isinstance(settings, CommonSettings) else Limits()
        return HttpProduct(settings.http, settings.http.variables, limits.output)
    if settings.python:
        return PythonProduct(settings.python, folder, where)
    assert settings.by_hand
    return HandProduct(settings.by_hand, str(folder), say)


class BoundarySubject:
    def __init__(self, case: BoundaryCase, context: RunContext) -> None:
        self._case, self._context = case, context
        self._files: dict[str, str] = {}
        self._trials: dict[Trial, BoundaryTrial] = {}
        self._last_trial_of_user: dict[str, BoundaryTrial] = {}
        self._remains: list[Entry] = []
        self._probed = Probed()
        self._saw_late_write = self._never_stored = False
        # The items whose uncut trials left no memory. None if that is no reason to stop.
        self._items_without_memory: set[str] | None = None

    def needs(self) -> list[str]:
        return []

    def forecast(self) -> list[str]:
        return messages.forecast(self._case, self._make_product())

    def __enter__(self) -> Self:
        case, context = self._case, self._context
        product = self._make_product()
        checks = checks_of(case, product)
        with contextlib.ExitStack() as stack:
            self._output_checks = OutputChecks(case, context, stack)
            journal = stack.enter_context(open_product(product, case.settings, context.runs))
            cleaner = self._cleaner = Cleaner(product, journal, case.settings, context.say)
            if any(claim.unfinished for claim in journal.claims.values()):
                context.say("Cleaning up after an earlier test.")
                cleaner.finish()
            stack.callback(journal.remove_if_done)
            journal.begin(case.name, case.folder, case.settings, product)
            cleaner.claim(case.settings.identity.user)
            cleaner.on_late_write = self._record_late_write
            announcer = Announcer(context.traces, cleaner.settle)
            stack.callback(announcer.close)
            self._run = BoundaryRun(
                case=case,
                name=context.name,
                product=product,
                cleaner=cleaner,
                announcer=announcer,
                checks=checks,
            )
            for file in case_files(case.folder) if case.settings.python else ():
                if digest := file_digest(file):
                    self._files[file.relative_to(case.folder).as_posix()] = digest
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *error: object) -> None:
        self._stack.close()

    def describe(self) -> Provenance:
        return Provenance(files=self._files)

    def site_names(self) -> list[str]:
        return list(self._case.settings.controls)

    def selector_for(self, crossing: str) -> str | None:
        control = crossing.partition("#")[0]
        return control if control in self._case.settings.controls else None

    @contextlib.contextmanager
    def batch(self, requests: Sequence[TrialRequest]) -> Iterator[Batch]:
        settings, say, stop = self._case.settings, self._context.say, self._run.stop
        # A user who resumes a run has accepted that no memory was seen.
        is_new_run = len(requests) == len(plan_trials(self._case))
        if is_new_run and MEMORIES in self._run.checks.values():
            self._items_without_memory = set()
        self._trials = {request.trial: BoundaryTrial(self._run, request) for request in requests}
        self._mark_as_tests(self._trials.values())
        by_hand = settings.by_hand is not None
        # The product is real, so only the user can say that it takes several conversations at once.
        asked_for = self._context.workers or 1
        workers = asked_for if settings.identity.per_trial and not by_hand else 1
        if workers < asked_for:
            say("Trials run one at a time, since they share an identity or are run by hand.")
        with contextlib.nullcontext() if by_hand else _stop_on_signal(stop, say):
            try:
                if requests and is_probed(self._case) and self._probed.usual_replies is None:
                    with contextlib.suppress(TrialAbandoned):
                        self._probed = self._probe()
                yield Batch(
                    requests=requests,
                    workers=workers,
                    policy=StopPolicy(stop=stop),
                    # A product's Python class may be tied to the thread that made it.
                    use_calling_thread=True,
                    after_trial=self._after_trial,
                    interactive=by_hand,
                )
            except (KeyboardInterrupt, _NoMemorySeen):
                say(messages.CLEANUP_UNFINISHED)
                raise
            except BaseException:
                # Show the error that ended the run, even if the clean-up fails too.
                with contextlib.suppress(Stopped):
                    self._clean_up()
                raise
            self._clean_up()

    def run(self, request: TrialRequest) -> TrialResult:
        trial = self._trials[request.trial]
        earlier = self._prepare_identity(trial.user)
        self._last_trial_of_user[trial.user] = trial
        return self._output_checks.add_to(trial.run(earlier, self._probed), request)

    def audit(self, outcomes: Mapping[Trial, Outcome]) -> Audit:
        activity = ControlActivity(self._context.traces, self._case, self._context.name, outcomes)
        self._saw_late_write |= activity.saw_late_write
        isolated = messages.trials_are_isolated(self._case, self._run.product)
        arms = {arm.name: activity.audit(arm, isolated=isolated) for arm in self._case.arms}
        never_acted = {name for arm in arms.values() for name in arm.nothing_withheld}
        self._never_stored = any(self._run.checks[name] == MEMORIES for name in never_acted)
        return Audit(
            arms=arms,
            site_labels={name: control.labels for name, control in self._case.settings.controls.items()},
            remains=tuple(map(self._cleaner.describe, self._remains)),
        )

    def notes(self) -> list[str]:
        return [*messages.NOTES, *([messages.BANNER] if self._probed.banners else [])]

    def warnings(self) -> list[str]:
        applies = {
            messages.OTHER_OWNERS: self._cleaner.saw_other_owners,
            messages.EARLIER_CONVERSATIONS: self._cleaner.saw_earlier_conversations,
            messages.NO_MEMORY_SEEN: self._never_stored,
            messages.LATE_WRITES: self._saw_late_write,
        }
        limits = messages.limits(self._case, self._run.product, self._run.checks)
        return limits + [warning for warning in applies if applies[warning]]

    def _make_product(self) -> Product:
        """Make the product, with every check that needs no contact with it."""
        case, traces = self._case, self._context.traces
        user = case.settings.identity.user
        if is_daily_user(traces, user):
            raise BadInput(
                f'{case.where("identity")}: "{user}" occurs in the daily traces in {traces}, so it is '
                "someone's real identity. Name one that is used for nothing but tests."
            )
        return make_product(case.settings, case.folder, case.where("python"), self._context.say)

    def _mark_as_tests(self, visitors: Iterable[Visitor]) -> None:
        # Only a claimed identity is marked: one that was refused is a real user's, and stays daily.
        with changing_marks(self._context.traces) as marks:
            marks.identities.add(self._case.settings.identity.user)
            for visitor in visitors:
                marks.identities.add(visitor.user)
                marks.sessions.update(visitor.conversations)

    def _probe(self) -> Probed:
        cleaner, say = self._cleaner, self._context.say
        on, off = FactProbe(self._run, on=True), FactProbe(self._run, on=False)
        self._mark_as_tests([on, off])
        say("Probing how soon the product recalls what it is told.")
        self._prepare_identity(on.user)
        on.play_until_recalled()
        if on.delay:
            say(f"That took longer than `settle:`, so trials wait {on.delay:.1f} s between conversations.")
        if on.delay and not on.listed_in_time:
            # The product also stores late, so the clean-up must wait as long.
            cleaner.settle = on.delay
        cleaner.sweep(on.user, cleaner.settled(on.user))
        self._prepare_identity(off.user)
        off.play_once(on.delay)
        cleaner.sweep(off.user, cleaner.settled(off.user))
        return conclude(on, off)

    def _prepare_identity(self, user: str) -> list[Entry]:
        """Claim or empty the identity for a trial. Return what earlier trials have left under it."""
        if self._case.settings.identity.per_trial:
            self._cleaner.claim(user)
            return []
        left = self._cleaner.sweep(user)
        if memory_ids(left) and "memories" in self._run.product.deletes:
            raise Stopped(f'"{user}" could not be emptied, so the next trial would recall an earlier one.')
        return left

    def _after_trial(self, result: TrialResult) -> None:
        """Delete what the trial made, and stop the run if the product seems to store no memories."""
        outcome = result.outcome
        trial = self._trials.pop(outcome.trial)
        self._cleaner.sweep(trial.user, trial.memories[-1])
        items = self._items_without_memory
        if any(trial.memories):
            self._items_without_memory = None
        elif items is not None and outcome.status == "ok" and outcome.arm in (ORIGINAL, CONTROL):
            items.add(outcome.item)
            if len(items) >= _MAX_ITEMS_WITHOUT_MEMORY:
                raise _NoMemorySeen(
                    f"Stopped after {len(items)} items. {messages.NO_MEMORY_SEEN} "
                    "If all is well, resume the run."
                )

    def _clean_up(self) -> None:
        try:
            self._remains = self._cleaner.finish()
        except BaseException:
            self._context.say(messages.CLEANUP_UNFINISHED)
            raise

    def _record_late_write(self, user: str) -> None:
        if trial := self._last_trial_of_user.get(user):
            self._saw_late_write = True
            with contextlib.closing(SegmentWriter(self._context.traces / TEST)) as writer:
                writer.append(trial.late_write_spans())


@contextlib.contextmanager
def _stop_on_signal(stop: threading.Event, say: Callable[[str], None]) -> Iterator[None]:
    """Set `stop` at the first Ctrl-C or SIGTERM, and raise it on leaving. Raise the second at once."""
    interrupted = False

    def handle(*_: object) -> None:
        nonlocal interrupted
        if interrupted:
            raise KeyboardInterrupt
        interrupted = True
        stop.set()
        # Print on another thread, because the signal may have interrupted a print on this one.
        message = "Stopping after the messages under way, to clean up. Ctrl-C again leaves at once."
        threading.Thread(target=say, args=[message], daemon=True).start()

    in_main = threading.current_thread() is threading.main_thread()
    earlier = {number: signal.signal(number, handle) for number in (signal.SIGINT, signal.SIGTERM) if in_main}
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
    if interrupted:
        raise KeyboardInterrupt
