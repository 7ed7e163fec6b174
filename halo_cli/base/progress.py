"""Tell the user how the work is going."""

import contextlib
import functools
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from halo_cli.base.pool import alongside
from halo_cli.base.wording import printable
from halo_plugin.language.secrets import without_secrets

if TYPE_CHECKING:
    from rich.console import Console

_LOG_EVERY_SECONDS = 15
_SECONDS_OF_SILENCE = 6


@dataclass(frozen=True)
class Progress:
    """Where a run reports to. The functions work like this module's `say` and `progress_bar`."""

    say: Callable[[str], None]
    bar: Callable[[str, bool], contextlib.AbstractContextManager[Callable[[int, int], None]]]


@functools.cache
def _console() -> "Console":
    from rich.console import Console  # It would slow the start of each command under `halo observe`.

    return Console(stderr=True, highlight=False, markup=False, emoji=False, soft_wrap=True)


def say(text: str) -> None:
    _console().print("\n".join(map(printable, without_secrets(text).splitlines())))


@contextlib.contextmanager
def never_silent() -> Iterator[Callable[[str], None]]:
    """Yield a function like `say`. While nothing is said with it, a line at times shows that work goes on."""
    began = last_said = time.monotonic()
    done = threading.Event()

    def say_now(text: str) -> None:
        nonlocal last_said
        last_said = time.monotonic()
        say(text)

    def watch() -> None:
        while not done.wait(0.5):
            if time.monotonic() - last_said >= _SECONDS_OF_SILENCE:
                say_now(f"  Still working ({time.monotonic() - began:.0f} s so far).")

    with alongside(watch, done):
        yield say_now


@contextlib.contextmanager
def progress_bar(title: str, live: bool = True) -> Iterator[Callable[[int, int], None]]:
    """Yield a function of the count done and the total. Without a live terminal, it logs a line at times."""
    if not (live and _console().is_terminal):
        yield _logger(title)
        return
    from rich.progress import BarColumn, MofNCompleteColumn, TextColumn, TimeRemainingColumn
    from rich.progress import Progress as LiveBars

    columns = (
        TextColumn(f"{title:8}"),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(elapsed_when_finished=True),
    )
    with LiveBars(*columns, console=_console(), redirect_stdout=False) as bar:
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


ON_STDERR = Progress(say, progress_bar)
