"""Attach each declared site when its code appears. HALO imports none of the agent's modules itself."""

import contextlib
import functools
import os
import sys
from collections.abc import Mapping, Sequence
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any

from halo_plugin.gate.attach import attach
from halo_plugin.gate.gate import warn
from halo_plugin.gate.patches import Patches
from halo_plugin.language.sites import Site, SiteError, parse_site


def parse_sites(specs: Mapping[str, Any]) -> list[Site]:
    sites = []
    for name, spec in specs.items():
        try:
            sites.append(parse_site(str(name), spec))
        except SiteError as error:
            warn(f'site "{name}": {error}')
    return sites


class Declared:
    """Attaches declared sites as soon as their functions are defined.

    A script never finishes importing, and any module may call its functions while it is imported.
    So the top level of a site's file is traced line by line, until the site's function is defined.
    """

    def __init__(self, sites: Sequence[Site], patches: Patches) -> None:
        self._sites = [site for site in sites if site.at]
        self._patches = patches
        self._attached: set[tuple[str, str]] = set()
        self._found: set[str] = set()
        self._awaited: dict[FrameType, list[Site]] = {}

    def install(self) -> None:
        if not self._sites:
            return
        frame: FrameType | None = sys._getframe()
        running = set()
        while frame:
            if self._follow(frame):
                running.add(frame.f_globals["__name__"])
                frame.f_trace = self._on_line
                sys.settrace(self._on_call)
            frame = frame.f_back
        for site in self._sites:
            if _module(site) not in (*running, "__main__"):
                self._patches.when_imported(_module(site), functools.partial(self._on_imported, site))
        sys.addaudithook(self._on_audit)
        self._patches.on_undo(self._stop_if_idle)
        self._patches.on_undo(self._awaited.clear)

    def warn_of_unmet(self) -> None:
        for site in self._sites:
            if site.name not in self._found:
                warn(f'site "{site.name}": this process never loaded {site.at}.')

    def _on_audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        runs_a_sites_file = event == "exec" and self._sites_in_file(arguments[0])
        if runs_a_sites_file and self._patches.active and self._may_trace():
            sys.settrace(self._on_call)

    def _may_trace(self) -> bool:
        """False under a debugger or a coverage tool. Sites then attach at the end of an import."""
        return sys.gettrace() in (None, self._on_call)

    def _sites_in_file(self, code: Any) -> list[Site]:
        if not isinstance(code, CodeType) or code.co_name != "<module>":
            return []
        path = code.co_filename
        with contextlib.suppress(OSError):  # The working folder may be gone.
            path = os.path.abspath(path)
        path = path.removesuffix(".py").replace(os.sep, ".")
        script = getattr(sys.modules.get("__main__"), "__file__", None) == code.co_filename
        module_path = path.removesuffix(".__init__").removesuffix(".__main__")
        sites = []
        for site in self._sites:
            ending = f".{_module(site)}"
            if path.endswith(ending) or module_path.endswith(ending) or (script and ending == ".__main__"):
                sites.append(site)
        return sites

    def _follow(self, frame: FrameType) -> bool:
        """Start waiting for the sites that the module running in `frame` will define."""
        name = frame.f_globals.get("__name__", ".")
        # A file with the same ending may be a module of some other package.
        sites = [
            site for site in self._sites_in_file(frame.f_code) if "." not in name or name == _module(site)
        ]
        names = {*frame.f_code.co_names, *frame.f_globals}
        for site in sites if self._may_trace() else ():
            if _first_name(site) in names:
                self._awaited.setdefault(frame, []).append(site)
            elif name == "__main__" and not frame.f_code.co_filename.endswith("__main__.py"):
                self._found.add(site.name)
                script = os.path.basename(frame.f_code.co_filename)
                warn(f'site "{site.name}": {script} has no "{_first_name(site)}".')
        return frame in self._awaited

    def _on_call(self, frame: FrameType, event: str, argument: Any) -> Any:
        if frame.f_code.co_name != "<module>":
            return None
        if self._follow(frame):
            return self._on_line
        self._stop_if_idle()
        return None

    def _on_line(self, frame: FrameType, event: str, argument: Any) -> Any:
        awaited = self._awaited.get(frame, [])
        for site in list(awaited) if self._patches.active else ():
            defined = frame.f_globals.get(_first_name(site))
            # `typing.overload` binds the name before the real function does.
            overloaded = type(defined) is FunctionType and defined.__name__ == "_overload_dummy"
            if defined is not None and not overloaded:
                awaited.remove(site)
                module = _module_of(frame.f_globals)
                # After an ordinary import, `_on_imported` tries again. Nothing does so for a script.
                is_script = module.__name__ != _module(site) or _module(site) == "__main__"
                self._attach(site, module, complete=is_script)
        if awaited and event != "return" and self._patches.active:
            return self._on_line
        self._awaited.pop(frame, None)
        frame.f_trace = None
        self._stop_if_idle()
        return None

    def _stop_if_idle(self) -> None:
        if not self._awaited and sys.gettrace() == self._on_call:
            sys.settrace(None)

    def _on_imported(self, site: Site, module: ModuleType) -> None:
        if (site.name, module.__name__) not in self._attached:
            self._attach(site, module, complete=True)

    def _attach(self, site: Site, module: ModuleType, *, complete: bool) -> None:
        """Attach the site. A failure is silent unless `complete`, since a later line may still define it."""
        try:
            self._patches.on_undo(attach(site, module))
            self._attached.add((site.name, module.__name__))
        except Exception as error:
            if complete:
                warn(f'site "{site.name}": {error}')
        self._found.add(site.name)


def _module(site: Site) -> str:
    return site.at.partition(":")[0]


def _first_name(site: Site) -> str:
    return site.at.partition(":")[2].partition(".")[0]


def _module_of(namespace: dict[str, Any]) -> ModuleType:
    """The module with these globals, or a new one if a loader ran the file outside any module."""
    module = sys.modules.get(namespace["__name__"])
    if module is None or vars(module) is not namespace:
        module = ModuleType(namespace["__name__"])
        vars(module).update(namespace)
    return module
