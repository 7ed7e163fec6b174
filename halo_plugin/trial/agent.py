"""Import the agent, put the case's sites on it, and see what the import leaves behind."""

import contextlib
import importlib
import inspect
import os
import pkgutil
import stat
import sys
import threading
import traceback
from collections.abc import Callable
from types import ModuleType
from typing import Any

from halo_plugin.gate.attach import attach, find_member
from halo_plugin.language.sites import SiteError, parse_site
from halo_plugin.language.suggest import suggest


class CaseMismatch(Exception):
    """The case does not fit the code. Each mistake has the keys that lead to it in case.yaml."""

    def __init__(self, mistakes: list[tuple[tuple[str, ...], str]]) -> None:
        self.mistakes = mistakes


def load_agent(entry: str, sites: dict[str, Any], *, takes_an_item: bool = True) -> Callable[..., Any]:
    """Attach the sites and return the entry function. Raises CaseMismatch."""
    try:
        # A replay's entry may also be a graph.
        function = load_function(entry) if takes_an_item else getattr(*find_member(_module(entry), entry))
        if takes_an_item:
            _check_takes_an_item(entry, function)
    except LookupError as error:
        raise CaseMismatch([(("entry",), f"entry: {error}")]) from None
    mistakes = []
    for name, spec in sites.items():
        try:
            _attach(name, spec)
        except SiteError as error:
            mistakes.append((("sites", name, *error.keys), f'site "{name}": {error}'))
    if mistakes:
        raise CaseMismatch(mistakes)
    return function


def _check_takes_an_item(entry: str, function: Callable[..., Any]) -> None:
    try:
        # A decorator may supply arguments, so it is the outermost signature that counts.
        signature = inspect.signature(function, follow_wrapped=False)
    except ValueError:
        return
    try:
        signature.bind({})
    except TypeError:
        raise LookupError(
            f"{entry} takes ({', '.join(signature.parameters)}), but an entry takes one item, as a dict. "
            "Write a function run(item) that calls it, and name that."
        ) from None


def _attach(name: str, spec: dict[str, Any]) -> None:
    site = parse_site(name, spec)
    key = "withhold"
    try:
        if site.withhold.how == "with":
            load_function(site.withhold.operand)
        if not site.at:
            return  # It relabels a built-in site.
        key = "at"
        module = _module(site.at)
    except LookupError as error:
        raise SiteError((key,), str(error)) from None
    attach(site, module)


def load_function(reference: str) -> Callable[..., Any]:
    function: Callable[..., Any] = getattr(*find_member(_module(reference), reference))
    if not callable(function):
        raise LookupError(f"{reference} is a {type(function).__name__}, not a function.")
    return function


def _module(reference: str) -> ModuleType:
    name = reference.partition(":")[0]
    try:
        return importlib.import_module(name)
    except BaseException as error:
        if isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}."):
            nearby = _nearby_modules(str(error.name))
            raise LookupError(f'there is no module "{error.name}". {nearby}') from None
        raise LookupError(f"importing {name} failed.\n{agents_traceback(error)}") from None


def _nearby_modules(missing: str) -> str:
    package, _, name = missing.rpartition(".")
    folders = getattr(sys.modules[package], "__path__", []) if package else sys.path[:1]
    known = [module.name for module in pkgutil.iter_modules(folders)]
    return suggest(name, known).replace("It has", f"{package or 'The case folder'} has")


def agents_traceback(error: BaseException) -> str:
    """Format the traceback without the frames of HALO and of the import system."""
    report = traceback.TracebackException.from_exception(error)
    report.stack = agents_frames(report.stack)
    return "".join(report.format()).rstrip()


def agents_frames(stack: traceback.StackSummary) -> traceback.StackSummary:
    hidden = ("halo_plugin", "importlib", "<frozen runpy>")
    frames = [frame for frame in stack if not any(name in frame.filename for name in hidden)]
    return traceback.StackSummary.from_list(frames)


class ImportWatch:
    """Compares the files, descriptors and threads from before the import with those after it."""

    def __init__(self, paths: list[str]) -> None:
        """`paths` are the trial's own files and folders."""
        self._paths = paths
        self._files = self._listing()
        self._descriptors = _open_files()

    def shared(self, databases: list[str]) -> str | None:
        """Say what the import left to be shared, in words that follow "the import", or return None."""
        if databases:
            return f"opens the database {databases[0]}"
        if opened := _open_files().items() - self._descriptors.items():
            return f"leaves {min(opened)[1]} open"
        if written := self._listing().items() - self._files.items():
            return f"leaves {os.path.basename(min(written)[0])} behind"
        if threads := [thread for thread in threading.enumerate() if thread is not threading.main_thread()]:
            return f"leaves the thread {threads[0].name} running"
        return None

    def _listing(self) -> dict[str, tuple[int, int]]:
        listing: dict[str, tuple[int, int]] = {}
        files = list(filter(os.path.isfile, self._paths))
        for path in self._paths:
            for folder, folders, names in os.walk(path):
                listing |= {os.path.join(folder, name): (0, 0) for name in folders}
                files += [os.path.join(folder, name) for name in names]
        for file in files:
            status = os.lstat(file)
            listing[file] = (status.st_size, status.st_mtime_ns)
        return listing


def _open_files() -> dict[int, str]:
    """Name each open file. One that is only read counts too, since forks share its position."""
    found = {}
    for descriptor in map(int, os.listdir("/dev/fd") if os.path.isdir("/dev/fd") else ()):
        with contextlib.suppress(OSError):
            if stat.S_ISREG(os.fstat(descriptor).st_mode):
                found[descriptor] = "a file"
                found[descriptor] = os.path.basename(os.readlink(f"/dev/fd/{descriptor}"))
    return found
