"""The side of the process that starts a run: send out trials, answer their model calls, and save results."""

import contextlib
import itertools
import pickle
import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

from distributed import Client, KilledWorker, Queue, as_completed

from halo_cli.base.errors import BadInput, Stopped
from halo_cli.base.files import file_digest
from halo_cli.base.records import Provenance, TrialRequest, TrialResult
from halo_cli.base.wording import count
from halo_cli.case.model import Case
from halo_cli.run.cluster import worker
from halo_cli.run.cluster.calls import answer_to
from halo_cli.run.cluster.parcel import make_parcel
from halo_cli.subjects.base.models import gateway_for
from halo_cli.subjects.base.subject import Batch, RunContext

_CONNECT_SECONDS = 10
_WAIT_FOR_A_WORKER_SECONDS = 60
# Enough trials wait for each thread of the cluster that none idles between two.
_QUEUED_A_THREAD = 3
_MOST_CALLS_AT_ONCE = 1024


class DaskExecutor:
    """Implements `Executor`. Closing `stack` ends the run on the cluster."""

    def __init__(
        self,
        address: str,
        case: Case,
        context: RunContext,
        provenance: Provenance,
        stack: contextlib.ExitStack,
    ) -> None:
        self._case, self._id = case, f"halo-{uuid.uuid4().hex}"
        parcel, contents = make_parcel(self._id, case, context, provenance)
        self._client = client = stack.enter_context(_connect(address))
        context.say(_describe_sending(address, list(client.nthreads()), contents))
        self._gateway = stack.enter_context(gateway_for(case, context))
        self._answering = ThreadPoolExecutor(_MOST_CALLS_AT_ONCE)
        stack.callback(self._answering.shutdown, wait=False, cancel_futures=True)
        self._questions = Queue(self._id, client=client)
        threading.Thread(target=self._take_questions, daemon=True).start()
        stack.callback(self._end)
        # Dask would search plain values for its own keys, so they are sent as bytes.
        # The parcel is a task's result, so that Dask can make it again if its worker dies.
        self._parcel = client.submit(worker.unsealed, pickle.dumps(parcel), key=self._id)
        self._checked: dict[str, bool] = {}

    @property
    def workers(self) -> int:
        return int(sum(self._client.nthreads().values()))

    @contextlib.contextmanager
    def batch(self, requests: Sequence[TrialRequest]) -> Iterator[Batch]:
        yield Batch(requests=requests, workers=self.workers)

    def run(self, batch: Batch, save: Callable[[TrialResult], None]) -> None:
        waiting, running = list(reversed(batch.requests)), as_completed(loop=self._client.loop)
        sent: dict[Any, TrialRequest] = {}
        threads, turns = self.workers, itertools.count(1)
        while waiting or sent:
            while waiting and len(sent) < _QUEUED_A_THREAD * max(threads, 1):
                request = waiting.pop()
                task = self._client.submit(worker.run_trial, self._parcel, pickle.dumps(request), pure=False)
                sent[task] = request
                running.add(task)
            task = next(running)
            del sent[task]
            if result := self._result_of(task):
                save(result)
            # Workers may join or leave.
            if next(turns) % (10 * max(threads, 1)) == 0:
                threads = self.workers

    def _result_of(self, task: Any) -> TrialResult | None:
        try:
            result = task.result()
        except KilledWorker:
            raise Stopped("One trial has ended several workers in a row. Their logs may say why.") from None
        except (CancelledError, OSError, ImportError, AttributeError) as error:
            raise Stopped(f"The cluster failed: {error!r}. Each worker needs this version of HALO.") from None
        if isinstance(result, worker.Refusal):
            raise Stopped(result.message)
        if result is None:
            return None
        assert isinstance(result, TrialResult)
        outcome = replace(result.outcome, warnings=[*result.outcome.warnings, *self._gateway.warnings])
        # A worker also reports files of its own machine, which a resumed run could not find here.
        files = {name: found for name, found in result.files.items() if self._is_here(name, found)}
        return replace(result, outcome=outcome, files=files)

    def _is_here(self, name: str, found: str) -> bool:
        if name not in self._checked:
            self._checked[name] = file_digest(self._case.folder / name) == found
        return self._checked[name]

    def _take_questions(self) -> None:
        # The queue's closing, or the client's, ends this.
        with contextlib.suppress(Exception):
            while question := self._questions.get():
                self._answering.submit(self._answer, *question)

    def _answer(self, address: str, call_id: str, question: str) -> None:
        answer = answer_to(question, self._gateway)
        # If the worker has died, its trial runs again elsewhere, and finds this reply in the cache.
        self._client.run(worker.deliver, call_id, answer, workers=[address], on_error="ignore")

    def _end(self) -> None:
        with contextlib.suppress(Exception):
            self._questions.put("")
            self._client.run(worker.end_run, self._id, on_error="ignore")
            self._questions.close()


@contextlib.contextmanager
def _connect(address: str) -> Iterator[Any]:
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise BadInput(f"--dask: no scheduler can be used at {address}: {error}") from None
    with contextlib.closing(client):
        try:
            client.wait_for_workers(1, timeout=_WAIT_FOR_A_WORKER_SECONDS)
        except TimeoutError:
            raise Stopped(f"No worker has joined {address} in {_WAIT_FOR_A_WORKER_SECONDS} s.") from None
        yield client


def _describe_sending(address: str, workers: list[str], contents: list[str]) -> str:
    hosts = sorted({urlsplit(each).hostname or each for each in workers})
    present = f"{count(len(workers), 'worker')} on {', '.join(hosts)}"
    lines = [
        f"Sending through {address} to {present}, and to any that join:",
        *(f"  {line}" for line in contents),
        "  each trial's item, and the replies to its model calls. No model key is sent.",
    ]
    if not address.startswith("tls://") and set(hosts) - {"127.0.0.1", "::1", "localhost"}:
        lines.append("Warning: this connection is not encrypted. For TLS, see docs/running.md.")
    return "\n".join(lines)
