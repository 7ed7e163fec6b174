"""Progress, on standard error."""

import contextlib
import functools
import time
from collections.abc import Callable, Iterator

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from halo_cli.base.wording import printable

_LOG_EVERY_SECONDS = 15


@functools.cache
def _console() -> Console:
    return Console(stderr=True, highlight=False, markup=False, emoji=False, soft_wrap=True)


def say(text: str) -> None:
    _console().print("\n".join(map(printable, text.splitlines())))


@contextlib.contextmanager
def progress_bar(title: str, *, live: bool = True) -> Iterator[Callable[[int, int], None]]:
    """Yields a function that takes what is done and the total. A log gets a line now and then."""
    if not (live and _console().is_terminal):
        yield _logger(title)
        return
    columns = (
        TextColumn(f"{title:8}"),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(elapsed_when_finished=True),
    )
    with Progress(*columns, console=_console(), redirect_stdout=False) as bar:
        task = bar.add_task(title, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def _logger(title: str) -> Callable[[int, int], None]:
    due = 0.0

    def log(done: int, total: int) -> None:
        nonlocal due
        if total and (done == total or time.monotonic() >= due):
            due = time.monotonic() + _LOG_EVERY_SECONDS
            say(f"{title}: {done}/{total}")

    return log
