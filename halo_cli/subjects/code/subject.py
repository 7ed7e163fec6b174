"""An agent whose code HALO runs, in worker processes whose model calls go to the gateway."""

import contextlib
import itertools
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from halo_cli.audit.stage import audit_run
from halo_cli.backbone.client import Call, GatewayClient
from halo_cli.base import machine
from halo_cli.base.errors import BadInput
from halo_cli.base.pool import StopPolicy, alongside
from halo_cli.base.records import Audit, Item, Outcome, Provenance, Trial, TrialRequest, TrialResult
from halo_cli.case.checks import checks_of
from halo_cli.case.model import Case
from halo_cli.sandbox.launcher import Launcher, NoSandbox
from halo_cli.sandbox.permissions import permissions
from halo_cli.sandbox.protection import GUARD, LANDLOCK, NAMESPACES, SEATBELT, Protection
from halo_cli.sandbox.scratch import Scratch
from halo_cli.sandbox.state import snapshot_for_run, state_places
from halo_cli.subjects.base.checks import with_checks
from halo_cli.subjects.base.models import gateway_for
from halo_cli.subjects.base.plan import first_request
from halo_cli.subjects.base.subject import Batch, RunContext, TrialAbandoned
from halo_cli.subjects.base.trouble import refuse_if_lacking
from halo_cli.subjects.code import environment, needs
from halo_cli.subjects.code.check_plans import scripts_of_checks
from halo_cli.subjects.code.files import CodeFiles, describe_source, source_warnings
from halo_cli.subjects.code.forecast import describe_rehearsal
from halo_cli.subjects.code.runner import Runner
from halo_cli.subjects.code.worker import Worker
from halo_cli.subjects.prompts.editor import labels_in_prompts
from halo_plugin.isolation.folders import remove
from halo_plugin.language.edge import is_at_edge
from halo_plugin.language.sites import BUILT_IN_PREFIXES
from halo_plugin.trial.messages import WorkerSettings

Attempt = Callable[[TrialRequest], tuple[TrialResult, list[Call]]]
_ONE_AT_A_TIME = (
    "Trials run one at a time, since they share what `allow:` names, or have no sandbox. "
    "If they cannot disturb each other, pass --workers."
)


class _IdleRunners:
    """A thread gets the runner that it had last, if that is idle. It may hold turns for the next trial."""

    def __init__(self) -> None:
        self._runners: list[Runner] = []
        self._last_used: dict[int, Runner] = {}
        self._lock = threading.Lock()

    def put(self, runner: Runner) -> None:
        with self._lock:
            self._runners.append(runner)
            self._last_used[threading.get_ident()] = runner

    def take(self) -> Runner | None:
        with self._lock:
            if not self._runners:
                return None
            last = self._last_used.get(threading.get_ident())
            return self._runners.pop(self._runners.index(last) if last in self._runners else 0)


class CodeSubject:
    """Implements `Subject`. A subclass changes how the agent starts through the methods at the end."""

    # Whether a trial may change any real file in private, as it must when HALO looks for an agent's state.
    tolerates_changes = False

    def __init__(self, case: Case, context: RunContext) -> None:
        self._case, self._context = case, context
        self._stack = contextlib.ExitStack()
        self._runners: list[Runner] = []
        self._protection_warnings: list[str] = []
        self._idle = _IdleRunners()
        self._runner_numbers = itertools.count()
        # Making a sandbox takes a core, so more at once would be no quicker.
        self._cores = machine.cores()
        self._adding_runners = threading.Semaphore(self._cores)
        self._has_ended = False
        self._has_told_workers = False
        self._template: Runner | None = None

    def needs(self) -> list[str]:
        return [*self._code_needs(), *needs.missing_models(self._case)]

    def site_names(self) -> list[str]:
        return [*self._case.settings.sites, *self._case.in_code_sites]

    def selector_for(self, crossing: str) -> str | None:
        site = crossing.partition("#")[0]
        return crossing if site in self.site_names() or site.startswith(BUILT_IN_PREFIXES) else None

    def forecast(self) -> list[str]:
        return describe_rehearsal(self._case, *self.try_first_item(placeholders=True))

    def try_first_item(self, *, placeholders: bool) -> tuple[TrialResult, list[Call]]:
        """Start the subject, run one uncut trial, and stop. With `placeholders`, no model is called."""
        with self.trying(placeholders=placeholders) as attempt:
            return attempt(first_request(self._case))

    def rehearse(self, requests: Sequence[TrialRequest]) -> list[TrialResult]:
        with self.trying(placeholders=True) as attempt:
            return [attempt(request)[0] for request in requests]

    @contextlib.contextmanager
    def trying(self, *, placeholders: bool) -> Iterator[Attempt]:
        """Start the subject, and yield a function that runs one trial outside any run."""
        refuse_if_lacking(self._case, self._code_needs())
        with self._stack:
            self._idle.put(self._start(placeholders=placeholders))
            for warning in self._protection_warnings:
                self._context.say(f"Warning: {warning}")
            yield lambda request: (self.run(request), self._runners[0].calls)

    def __enter__(self) -> "CodeSubject":
        with self._stack:
            first = self._start(placeholders=False)
            if self.workers() != 1 and first.worker.become_template():
                self._template = first
            else:
                self._idle.put(first)
            self._stack = self._stack.pop_all()
        return self

    def __exit__(self, *error: Any) -> None:
        self._has_ended = True
        with contextlib.ExitStack() as no_runner_is_added:
            for _ in range(self._cores):
                no_runner_is_added.enter_context(self._adding_runners)
            if self._template:
                self._template.worker.kill()  # This ends all its forks at once.
            self._stack.__exit__(*error)

    def describe(self) -> Provenance:
        source = self._case.settings.source
        return Provenance(
            files=self._files.digests(),
            source=describe_source(source) if source else None,
            packages=environment.installed_packages(self._python()),
            protection=self._protection.name,
        )

    @contextlib.contextmanager
    def batch(self, requests: Sequence[TrialRequest]) -> Iterator[Batch]:
        if self._shares_something_real and not (self._context.workers or self._has_told_workers):
            self._has_told_workers = True
            self._context.say(_ONE_AT_A_TIME)
        yield Batch(
            requests=requests,
            workers=self.workers(),
            count_waiting=self._count_waiting,
            add_spare_worker=self._add_spare_runner if self._template else None,
            may_repeat=True,
            policy=StopPolicy(kill=self._kill),
        )

    def run(self, request: TrialRequest) -> TrialResult:
        runner = self._take_runner()
        try:
            result = self._run_on(runner, request)
            if runner.runs_checks:
                result = self._with_checks(result, request, runner.calls)
        finally:
            self._idle.put(runner)
        if runner.worker.killed:
            raise TrialAbandoned
        # These are kept with the trial, so that a resumed run still knows how its models were adapted.
        outcome = replace(result.outcome, warnings=[*result.outcome.warnings, *self._gateway.warnings])
        return replace(result, outcome=outcome)

    def audit(self, outcomes: Mapping[Trial, Outcome]) -> Audit:
        return audit_run(
            self._context.traces, self._case, self._context.name, outcomes, self._files.digests()
        )

    def notes(self) -> list[str]:
        return []

    def warnings(self) -> list[str]:
        source = self._case.settings.source
        return [*(source_warnings(source) if source else []), *self._protection_warnings]

    def _start(self, *, placeholders: bool) -> Runner:
        """Start the models, the gateway and the first worker, and check that the agent can be imported."""
        settings = self._case.settings
        gateway = self._stack.enter_context(gateway_for(self._case, self._context, placeholders=placeholders))
        self._gateway = self._stack.enter_context(gateway)
        # The model's client loads while the worker starts.
        self._stack.enter_context(alongside(gateway.prepare_backbone, threading.Event()))
        self._run_folder = Path(tempfile.mkdtemp(prefix="halo-")).resolve()
        self._stack.callback(remove, self._run_folder)
        self._prepare_state()
        self._protection = Protection(self._case, self._gateway, self._stack, tolerant=self.tolerates_changes)
        first = self._add_runner()
        first.runs_checks = not placeholders
        try:
            first.check_import()
            ready = first.worker.ready
            self._check_start_up(first)
            if self._case.check_functions:
                first.check_functions(first_request(self._case))
        except BadInput as error:
            # A checkout of another version is the likeliest reason for a missing module or site.
            raise BadInput("\n".join([str(error), *self.warnings()])) from None
        self._protection_warnings = list(self._protection.warnings())
        if ready and ready.shared and not settings.isolation:
            self._context.say(
                f"Each trial imports the agent afresh (spawn), since the import {ready.shared}."
            )
        return first

    def _prepare_state(self) -> None:
        """Take the snapshot from which all trials start, or find the one that a resumed run began with."""
        kept, remote = self._context.kept, self._context.remote
        # What all workers use lies in the first one's folder, which that worker removes if HALO is killed.
        shared = self._run_folder / "0"
        self._snapshot = snapshot_for_run(
            self._case, shared / "snapshot", kept, remote.state if remote else {}
        )
        # A replay copies a real file when a trial first changes it.
        holder = kept if kept and self._case.kind == "replay" else shared
        holder.mkdir(mode=0o700, exist_ok=True)
        self._originals = holder.resolve() / "originals"
        self._originals.mkdir(mode=0o700, exist_ok=True)
        self._files = CodeFiles(self._case, self._snapshot, self._originals, self._run_folder)
        self._files.add(scripts_of_checks(self._case))

    def _take_runner(self) -> Runner:
        """Runners are added as trials need them, so that the first trials do not wait for all of them."""
        if idle := self._idle.take():
            return idle
        with self._adding_runners:
            runner = None if self._has_ended else self._idle.take() or self._add_runner()
        if runner is None or self._has_ended:
            raise TrialAbandoned
        return runner

    def _add_spare_runner(self) -> None:
        with self._adding_runners:
            runner = self._add_runner()
        runner.start()  # If that fails, its first trial tries again and says why.
        self._idle.put(runner)

    @property
    def _shares_something_real(self) -> bool:
        return bool(self._case.settings.allow) or self._protection.name == GUARD

    def workers(self) -> int | None:
        """Unless the user says otherwise, trials that share something real run one at a time."""
        backbone = self._case.settings.backbone
        has_local_model = backbone is not None and backbone.is_local
        return self._context.workers or (1 if self._shares_something_real or has_local_model else None)

    def _count_waiting(self) -> int:
        trials = [runner.client.trial for runner in self._runners]
        return sum(trial.count_in_progress() > 0 for trial in trials if trial)

    def _add_runner(self) -> Runner:
        scratch, launcher, client = self._new_sandbox(str(next(self._runner_numbers)))
        variables = environment.trial_variables(self._case, self._inherited(), client.env, scratch.temporary)
        if self._has_private_home():
            variables = scratch.tree.variables(variables)
        worker = Worker(
            launcher=launcher,
            python=self._python(),
            variables=variables,
            settings=self._worker_settings(scratch),
            scratch=scratch,
            secrets=environment.real_keys(self._case),
            limits=self._case.settings.limits,
            tolerated=self._protection.tolerated,
            template=self._template.worker if self._template else None,
        )
        self._stack.callback(worker.stop)
        runner = Runner(self._case, self._context.name, worker, client, self._files)
        self._runners.append(runner)
        return runner

    def _new_sandbox(self, name: str) -> tuple[Scratch, Launcher, GatewayClient]:
        places, shared = state_places(self._case), [self._originals]
        if template := self._template:
            folder = template.worker.scratch.folder
            scratch = Scratch(folder, places, self._snapshot, own=folder / "forks" / name)
            try:
                inside = self._protection.launcher_inside(template.worker.launcher, scratch, shared)
                return scratch, inside, self._gateway.new_client(template.client.token, str(scratch.own))
            except NoSandbox:
                self._template = None  # This system allows no namespaces inside others.
        scratch = Scratch(self._run_folder / name, places, self._snapshot)
        return scratch, self._protection.launcher(scratch, shared), self._gateway.new_client()

    def _run_on(self, runner: Runner, request: TrialRequest) -> TrialResult:
        return runner.run(request, self._clock(request.item), self._origin(request.item))

    def _with_checks(self, result: TrialResult, request: TrialRequest, calls: Sequence[Call]) -> TrialResult:
        checks = checks_of(self._case.settings, request.item)
        return replace(result, outcome=with_checks(result.outcome, checks, calls))

    def _kill(self) -> None:
        self._has_ended = True
        # The template goes last. Its end also ends the others, whose trials would pass for crashed.
        for runner in reversed(self._runners):
            runner.worker.kill()

    def _code_needs(self) -> list[str]:
        return [*needs.missing_checkout(self._case), *needs.missing_environment(self._case)]

    def _python(self) -> Path:
        return environment.find_python(self._case.folder)

    def _inherited(self) -> dict[str, str]:
        """Return the variables of HALO's own environment that trials get."""
        return environment.with_stand_ins(self._case, environment.harmless_variables(self._case))

    def _has_private_home(self) -> bool:
        """Whether $HOME, and each variable with a path of the state, points into the trial's private tree."""
        return self._protection.name in (LANDLOCK, SEATBELT)

    def _check_start_up(self, runner: Runner) -> None:
        """Check whatever the import alone does not show."""

    def _clock(self, item: Item) -> float | None:
        """Return the time that the agent sees, or None for the real time."""
        clock = self._case.settings.clock
        return clock.timestamp() if clock else None

    def _origin(self, item: Item) -> str | None:
        """Return the daily session that the item comes from, if any."""
        return None

    def _worker_settings(self, scratch: Scratch) -> WorkerSettings:
        case, settings = self._case, self._case.settings
        allowed = permissions(case)
        import_path = [case.folder, settings.source.path] if settings.source else [case.folder]
        return WorkerSettings(
            agent=case.name,
            entry=settings.entry,
            sites={name: spec for name, spec in settings.sites.items() if not is_at_edge(spec)},
            builtin=environment.needs_built_in_sites(case),
            in_code_labels=sorted({*case.in_code_labels, *labels_in_prompts(settings.sites)}),
            import_path=[str(folder) for folder in import_path],
            seed=str(settings.seed),
            clock=self._clock(case.items[0]),
            isolation=settings.isolation,
            # In a sandbox, the usual paths of the state already lead to the trial's copy.
            paths=[*allowed.paths, *(scratch.copies if self._protection.redirects_paths else ())],
            hosts=[("127.0.0.1", self._gateway.port), *allowed.hosts],
            folder=str(scratch.folder),
            private=str(scratch.private),
            work=str(scratch.work),
            report=str(scratch.folder / scratch.report.name),
            copies=scratch.copies,
            sandbox=self._protection.sandbox_settings(scratch),
            lacks_sandbox=self._protection.is_missing,
            may_be_template=self._protection.name == NAMESPACES,
            output_limit=int(settings.limits.output),
            imports_in_trial=case.kind == "python"
            and any("reads" in spec for spec in settings.sites.values()),
        )
