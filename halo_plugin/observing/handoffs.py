"""Follow jobs through queues and process pools, so that a worker's spans go to the job's session.

A worker that has served several sessions may hold the text of each. So from then on it keeps no text and
names no user, and its latest job only says whether it works for a test.
"""

import contextlib
import os
import queue
import weakref
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

from halo_plugin.gate.patches import Patches
from halo_plugin.language.vocabulary import TEST
from halo_plugin.spans.claims import Claim, Work, clock, current_claim, own_claim
from halo_plugin.spans.scope import Scope, with_context
from halo_plugin.spans.sessions import Session

Arguments = tuple[Any, ...]
Keywords = dict[str, Any]

# A pool's process may not be observed. Then this gives it the bare function.
_UNPACK_JOB = f"""(
    __import__("sys").modules["{__name__}"].in_session(function, session)
    if "{__name__}" in __import__("sys").modules else function
)"""


class _Ticket(NamedTuple):
    """Who put an item into a queue, and when."""

    session: Session | None
    work: Work | None
    time: int


# For each queue, the tickets of the items in it, by the item's id.
_tickets: "weakref.WeakKeyDictionary[Any, dict[int, deque[_Ticket | None]]]" = weakref.WeakKeyDictionary()


def follow_handoffs(patches: Patches) -> None:
    wrap = patches.wrap_when_imported
    # A LifoQueue holds connections and the like, and no jobs. These methods run under the queue's lock.
    for place in ("queue:Queue", "queue:PriorityQueue", "asyncio:Queue", "asyncio:PriorityQueue"):
        wrap(place, _put, "_put")
        wrap(place, _get, "_get")
    patches.replace(queue, "SimpleQueue", SimpleQueue)
    wrap("socket:socket", _accept, "accept")
    wrap("multiprocessing.queues:Queue", _get_from_another_process, "get")
    wrap("multiprocessing.queues:SimpleQueue", _get_from_another_process, "get")
    wrap("multiprocessing.pool:Pool", _send_job, "apply_async", "_map_async", "imap", "imap_unordered")
    wrap("concurrent.futures.process:ProcessPoolExecutor", _send_job, "submit")


class SimpleQueue(queue.SimpleQueue):  # type: ignore[type-arg]
    """The standard one is native code, whose methods cannot be wrapped."""

    def put(self, item: Any, block: bool = True, timeout: float | None = None) -> None:
        super().put((item, _ticket_for(self, item)))

    def get(self, block: bool = True, timeout: float | None = None) -> Any:
        item, ticket = super().get(block, timeout)
        _take(self, item, ticket)
        return item

    def put_nowait(self, item: Any) -> None:
        self.put(item)

    def get_nowait(self) -> Any:
        return self.get(block=False)


def _put(put: Callable[..., Any], jobs: Any, args: Arguments, kwargs: Keywords) -> Any:
    result = put(*args, **kwargs)
    with contextlib.suppress(Exception):
        # If it was empty, any tickets are of items that were taken out in some other way.
        if len(jobs.queue if isinstance(jobs, queue.Queue) else jobs._queue) == 1:
            _tickets.pop(jobs, None)
        [item] = args
        _tickets.setdefault(jobs, {}).setdefault(id(item), deque()).append(_ticket_for(jobs, item))
    return result


def _get(get: Callable[..., Any], jobs: Any, args: Arguments, kwargs: Keywords) -> Any:
    item = get(*args, **kwargs)
    with contextlib.suppress(Exception):
        tickets = _tickets[jobs]
        ticket = tickets[id(item)].popleft()
        if not tickets[id(item)]:
            del tickets[id(item)]
        _take(jobs, item, ticket)
    return item


def _ticket_for(jobs: Any, item: Any) -> _Ticket | None:
    """None for an item that is only put back, such as a client from a pool of them."""
    claim = current_claim()
    if claim.holding == (id(jobs), id(item)):
        return None
    return _Ticket(claim.chosen(), claim.work, next(clock))


def _take(jobs: Any, item: Any, ticket: _Ticket | None) -> None:
    worker = own_claim()
    worker.holding = id(jobs), id(item)
    # Code in a block or a call of its own has said whom it works for.
    if ticket is None or worker.started is None or _is_reply(ticket, worker):
        return
    if ticket.session:
        _serve(worker, ticket.session, ticket.work)
    elif worker.session and ticket.time > worker.started:
        # While a turn runs, its own tasks also hear from a library's, which have no session.
        work = worker.work
        turn_is_running = work and work.is_turn and not work.done and not worker.has_moved
        _serve(worker, worker.session if turn_is_running else Session(), work)
        worker.is_shared = True


def _is_reply(ticket: _Ticket, worker: Claim) -> bool:
    """Whether the item comes from work that this same code began."""
    works = ticket.work.and_those_around() if ticket.work else []
    return any(work.begun_by == worker.number for work in works)


def _serve(worker: Claim, session: Session, work: Work | None) -> None:
    if worker.session is None or worker.session.owner != session.owner:
        worker.is_shared = worker.is_shared or worker.session is not None
        worker.session, worker.has_moved = session, True
    worker.is_shared = worker.is_shared or session.is_uncertain
    worker.work, worker.is_lasting, worker.is_inherited = work, False, False
    # The main thread also reads other threads' results, and then goes back to daily work.
    worker.lapses = worker.is_main and session.kind == TEST


def _accept(accept: Callable[..., Any], _: Any, args: Arguments, kwargs: Keywords) -> Any:
    """A server that was started in a session serves whoever calls. After that session, it is daily use."""
    connection = accept(*args, **kwargs)
    server = current_claim()
    if server.session and server.started is not None:
        server.is_shared = True
        if server.work and server.work.has_ended():
            _serve(server, Session(), None)
    return connection


def _get_from_another_process(get: Callable[..., Any], _: Any, args: Arguments, kwargs: Keywords) -> Any:
    """A forked process cannot tell whose job it gets."""
    item = get(*args, **kwargs)
    claim = current_claim()
    is_inherited = claim.work and claim.work.process != os.getpid()
    if claim.session and is_inherited:
        claim.is_shared = True
    return item


def _send_job(send: Callable[..., Any], _: Any, args: Arguments, kwargs: Keywords) -> Any:
    if not args:
        return send(*args, **kwargs)
    return send(_PoolJob(args[0], current_claim().chosen()), *args[1:], **kwargs)


class _PoolJob:
    """A function for a pool, which runs it in the session that sent it."""

    def __init__(self, function: Callable[..., Any], session: Session | None) -> None:
        self._function = function
        self._session = None
        if session:
            self._session = {
                name: getattr(session, name) for name in ("id", "kind", "label", "user", "is_uncertain")
            }

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return in_session(self._function, self._session)(*args, **kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        return eval, (_UNPACK_JOB, {"function": self._function, "session": self._session})


def in_session(function: Callable[..., Any], fields: Keywords | None) -> Callable[..., Any]:
    session = Session(**fields) if fields else None
    return with_context(function, (Scope(), Claim(session)))
