"""The side of a Dask worker: unpack the case once, run its trials, and remove it again."""

import asyncio
import contextlib
import io
import os
import pickle
import subprocess
import sys
import tempfile
import threading
import time
import uuid
import zipfile
from collections.abc import Iterator
from concurrent.futures import Future, wait
from dataclasses import dataclass, replace
from pathlib import Path

from distributed import Queue, get_client, get_worker

from halo_cli.backbone.cache import ReplyCache
from halo_cli.backbone.client import CallAttempt
from halo_cli.backbone.meter import Meter
from halo_cli.backbone.model import ModelAnswer
from halo_cli.base.errors import BadInput, Stopped
from halo_cli.base.records import TrialResult
from halo_cli.base.wording import first_listed
from halo_cli.case.model import Case
from halo_cli.run.cluster.calls import question_of, reply_in
from halo_cli.run.cluster.parcel import Parcel, below, versions
from halo_cli.run.subjects import make_code_subject
from halo_cli.subjects.base.subject import Remote, RunContext, Subject, TrialAbandoned
from halo_cli.subjects.code.environment import find_python, installed_packages

# It names the environment in which a worker runs a case that has a `.venv` of its own.
ENVIRONMENT_VARIABLE = "HALO_CASE_VENV"
# This process removes the folder once its input closes, which also happens if the worker is killed.
_REMOVER = "import shutil, sys; sys.stdin.read(); shutil.rmtree(sys.argv[1], ignore_errors=True)"
_SHOWN_PACKAGES = 5
_CHECK_SECONDS = 1

_lock = threading.Lock()
# By the run's id and the worker's address, since several workers may share a process.
_hosts: dict[tuple[str, str], "_Host"] = {}
_ended: set[str] = set()
_waiting: dict[str, Future[str]] = {}


@dataclass(frozen=True)
class Refusal:
    """An error that stops the run. If it were raised, Dask would write the item into the worker's log."""

    message: str


def unsealed(data: bytes) -> Parcel:
    parcel: Parcel = pickle.loads(data)
    return parcel


def run_trial(parcel: Parcel, request: bytes) -> TrialResult | Refusal | None:
    """The task. None means that the trial has no result, and must be run again."""
    try:
        with _host_for(parcel) as host:
            return host.subject.run(pickle.loads(request))
    except TrialAbandoned:
        return None
    except (Stopped, BadInput) as error:
        return Refusal(str(error))
    except Exception as error:
        return Refusal(f"The worker {get_worker().address} failed: {error!r}")


def deliver(call_id: str, answer: str) -> None:
    if waiting := _waiting.pop(call_id, None):
        waiting.set_result(answer)


async def end_run(run_id: str) -> None:
    """Stop the run's trials here, and remove its files. Dask calls this in its event loop."""
    await asyncio.to_thread(_end_run, run_id)


def _end_run(run_id: str) -> None:
    with _lock:
        _ended.add(run_id)
        hosts = [_hosts.pop(key) for key in list(_hosts) if key[0] == run_id]
    for host in hosts:
        host.close()


@contextlib.contextmanager
def _host_for(parcel: Parcel) -> Iterator["_Host"]:
    """Yield the run's host on this worker. It stays open while the calling task uses it."""
    key, task = (parcel.run_id, get_worker().address), get_worker().get_current_task()
    with _lock:
        if parcel.run_id in _ended:
            raise TrialAbandoned
        if key not in _hosts:
            _hosts[key] = _Host(parcel)
            threading.Thread(target=_close_when_left, args=[key], daemon=True).start()
        host = _hosts[key]
        host.tasks.add(task)
    try:
        yield host
    finally:
        host.tasks.discard(task)


def _close_when_left(key: tuple[str, str]) -> None:
    """Dask drops the parcel when the starter is gone, however that ended."""
    while True:
        time.sleep(_CHECK_SECONDS)
        with _lock:
            if (host := _hosts.get(key)) is None:
                return
            if not host.tasks and not host.has_parcel():
                del _hosts[key]
                break
    host.close()


class _Host:
    """One run on one worker."""

    def __init__(self, parcel: Parcel) -> None:
        worker = get_worker()
        self._run_id = parcel.run_id
        self._worker, self._address = worker, worker.address
        # The keys of the tasks that run here, and the ids of the model calls that they wait for.
        self.tasks, self._calls = set[str](), set[str]()
        self._questions = Queue(parcel.run_id, client=get_client())
        with contextlib.ExitStack() as stack:
            root = stack.enter_context(_folder_that_goes())
            case = _unpack(parcel, root)
            if problem := _environment_problem(parcel, case):
                raise Stopped(f"The worker {worker.address} {problem}")
            state = {entry: below(root, path) for entry, path in parcel.state.items()}
            context = RunContext(
                name=parcel.run_name,
                traces=root,
                runs=root,
                workers=worker.state.nthreads,
                cache=ReplyCache(root),
                meter=Meter(),
                say=lambda text: None,
                remote=Remote(answer=self._ask_starter, state=state),
            )
            self.subject: Subject = make_code_subject(case, context)
            try:
                stack.enter_context(self.subject)
            except (Stopped, BadInput) as error:
                raise Stopped(f"The worker {worker.address} cannot run the case. {error}") from None
            self._batch = stack.enter_context(self.subject.batch([]))
            self._stack = stack.pop_all()

    def has_parcel(self) -> bool:
        return self._run_id in self._worker.data

    def _starter_is_gone(self) -> bool:
        """Dask cancels the tasks of a client that it has lost."""
        tasks = [self._worker.state.tasks.get(key) for key in list(self.tasks)]
        return all(task is None or task.state == "cancelled" for task in tasks)

    def close(self) -> None:
        if kill := self._batch.policy.kill:
            kill()
        for call_id in list(self._calls):
            deliver(call_id, '{"stopped": "The run has ended."}')
        self._stack.close()

    def _ask_starter(self, attempt: CallAttempt) -> ModelAnswer:
        call_id = uuid.uuid4().hex
        _waiting[call_id] = answer = Future[str]()
        self._calls.add(call_id)
        try:
            self._questions.put((self._address, call_id, question_of(attempt)))
            while not wait([answer], timeout=_CHECK_SECONDS).done:
                if self._starter_is_gone():
                    raise Stopped("The run has ended.")
            return reply_in(answer.result())
        finally:
            _waiting.pop(call_id, None)
            self._calls.discard(call_id)


@contextlib.contextmanager
def _folder_that_goes() -> Iterator[Path]:
    folder = tempfile.mkdtemp(prefix="halo-case-")
    with subprocess.Popen(
        [sys.executable, "-I", "-S", "-c", _REMOVER, folder], stdin=subprocess.PIPE, start_new_session=True
    ):
        yield Path(folder).resolve()


def _unpack(parcel: Parcel, root: Path) -> Case:
    """Return the case as it lies on this machine."""
    with zipfile.ZipFile(io.BytesIO(parcel.archive)) as archive:
        for entry in archive.infolist():
            os.chmod(archive.extract(entry, root), (entry.external_attr >> 16) & 0o777 | 0o600)
    case, settings = parcel.case, parcel.case.settings
    folder = below(root, case.folder)
    folder.mkdir(parents=True, exist_ok=True)
    if parcel.has_own_environment and (environment := os.environ.get(ENVIRONMENT_VARIABLE)):
        (folder / ".venv").symlink_to(os.path.abspath(environment))
    changes: dict[str, object] = {"sandbox": "off" if settings.sandbox == "off" else "required"}
    if settings.source:
        changes["source"] = settings.source.model_copy(update={"path": below(root, settings.source.path)})
    if settings.workdir and os.path.isabs(settings.workdir):
        changes["workdir"] = str(below(root, Path(settings.workdir)))
    return replace(case, folder=folder, settings=settings.model_copy(update=changes))


def _environment_problem(parcel: Parcel, case: Case) -> str | None:
    """Say how this machine differs from the manifest, in words that follow "The worker"."""
    for name, wanted in parcel.versions.items():
        if versions()[name] != wanted:
            return f"has {name} {versions()[name]}, and the run began with {wanted}. Install the same."
    here = dict(name.rpartition("-")[::2] for name in installed_packages(find_python(case.folder)))
    wanted_packages = dict(name.rpartition("-")[::2] for name in parcel.packages)
    # HALO's own environment may have more on the starter, such as a notebook's packages.
    differing = [
        f"{name} {here.get(name, 'not at all')} in place of {version}"
        for name, version in wanted_packages.items()
        if here.get(name) != version and (name in here or parcel.has_own_environment)
    ]
    if not differing:
        return None
    advice = f", or name the case's environment there in {ENVIRONMENT_VARIABLE}" * parcel.has_own_environment
    return f"has {first_listed(differing, _SHOWN_PACKAGES)}. Install the manifest's versions{advice}."
