"""A replay's trial: start the agent, and once it has built the recorded graph, invoke that and end."""

import asyncio
import contextlib
import contextvars
import dataclasses
import importlib.util
import inspect
import os
import sys
import threading
from types import CodeType, ModuleType
from typing import Any, NoReturn

from halo_plugin.gate.declared import Declared, parse_sites
from halo_plugin.gate.gate import Cuts, activate, active_gate
from halo_plugin.isolation.policies import Mirror
from halo_plugin.language.span_names import PROBE, PROMPTS, RECORDING
from halo_plugin.language.vocabulary import TEST
from halo_plugin.replay import graphs
from halo_plugin.replay.answers import Answers, is_harmless_at_start
from halo_plugin.replay.prompts import RecordedPrompts
from halo_plugin.replay.replies import reply_in
from halo_plugin.replay.waiting import Waiting
from halo_plugin.spans.scope import Scope, switch
from halo_plugin.spans.sessions import Session
from halo_plugin.spans.tracing import Recorder
from halo_plugin.tracking.intercepted import InterceptedCall
from halo_plugin.tracking.observer import Observer
from halo_plugin.tracking.recording import NotRecorded, revive
from halo_plugin.tracking.turns import TurnCall
from halo_plugin.trial.agent import CaseMismatch, agents_traceback, load_agent
from halo_plugin.trial.checks import begin_checks
from halo_plugin.trial.execute import Report
from halo_plugin.trial.messages import WorkerSettings

_USE_ENTRY = "Name it, or a function that returns it: --entry module:function, or `entry:` in a case."
_NEEDS_A_CASE = " That takes a case: halo case init DIR --from-session ID"


class Replay:
    """The worker imports only libraries. Each trial runs the agent's own code from its first line."""

    def __init__(self, settings: WorkerSettings, observer: Observer, report: Report) -> None:
        assert settings.replay
        self._settings, self._replay = settings, settings.replay
        self._observer, self._report = observer, report
        self._mirror = Mirror(
            root=os.path.join(settings.private, "files"),
            folder=self._replay.folder,
            originals=self._replay.originals,
            untouched=[settings.folder, self._replay.originals, *settings.paths],
            sandboxed=settings.sandbox is not None,
        )
        self._waiting = Waiting(self._take_over_if_built, self._give_up_on_server)
        self._lock = threading.RLock()
        # False before the agent starts, while HALO looks for the graph, and once it has taken over.
        self._starting = False
        self._answers: Answers | None = None

    def import_libraries(self) -> None:
        for name in self._replay.libraries:
            with contextlib.suppress(Exception):
                importlib.import_module(name)

    def blocked(self, message: str) -> NoReturn:
        """Handle a stop by the guard. If the graph is already built, run the turn instead of failing."""
        self._take_over_if_built()
        if self._settings.agent == "replay":
            message += _NEEDS_A_CASE
        self._report.blocked(message)

    def __call__(self, item: dict[str, Any]) -> NoReturn:
        self._item, self._recording = item, item[RECORDING]
        gate = active_gate()
        assert gate
        self._gate = gate
        # What crosses while the agent starts is not recorded, counted or cut.
        unrecorded = Recorder(lambda row: None, agent="")
        idle = dataclasses.replace(gate, recorder=unrecorded, session=Session(kind=TEST), cuts=Cuts([], item))
        activate(idle)
        self._observer.on_enter = self._on_enter
        self._observer.patches.when_imported("langgraph.pregel", self._keep_graphs)
        self._mirror.install()
        os.chdir(self._replay.folder)
        begin_checks(self._replay.folder)
        Declared(parse_sites(self._settings.sites), self._observer.patches).install()
        self._waiting.install()
        ending = ""
        try:
            self._start()
        except CaseMismatch as wrong:
            self._take_over_if_built()
            self._report.end("mistaken", mistakes=wrong.mistakes)
        except BaseException as error:
            if not (isinstance(error, SystemExit) and not error.code):
                ending = f"\n{agents_traceback(error)}"
            # The error's frames may be all that holds the graph.
            self._take_over_if_built()
        self._take_over_if_built()
        # A thread of the agent's may be at work on it, as it would be until Python exits.
        for thread in threading.enumerate():
            if not thread.daemon and thread is not threading.current_thread():
                thread.join(timeout=5)
        self._take_over_if_built()
        self._mistaken(f"ended before it had built {self._wanted()}. {_USE_ENTRY}{ending}")

    def _keep_graphs(self, module: Any) -> None:
        """Hold on to the recorded graph, since a function may build it and return without using it."""

        def validated(validate: Any, graph: Any, args: Any, kwargs: Any) -> Any:
            if graphs.is_recorded(graph, self._recording):
                self._last_built = graph
            return validate(*args, **kwargs)

        self._observer.patches.wrap(module.Pregel, "validate", validated)

    def _start(self) -> None:
        if not self._settings.entry:
            self._starting = True
            _run_main(self._replay.arguments, self._replay.folder)
            return
        sys.path.insert(1, self._replay.folder)
        sys.path.append(os.path.join(self._replay.folder, "src"))
        made: Any = load_agent(self._settings.entry, {}, takes_an_item=False)
        if graphs.is_runnable(made):
            self._take_over(made)
        if not callable(made):
            self._mistaken(f"is a {type(made).__name__}, and neither a graph nor a function.")
        parameters = inspect.signature(made).parameters.values()
        needs_item = any(parameter.default is parameter.empty for parameter in parameters)
        try:
            made = made(self._entry_item()) if needs_item else made()
            made = asyncio.run(made) if inspect.iscoroutine(made) else made
        finally:
            self._starting = True
        if graphs.is_runnable(made):
            self._take_over(made)

    def _entry_item(self) -> dict[str, Any]:
        fields = {name: held for name, held in self._item.items() if name != RECORDING}
        with contextlib.suppress(NotRecorded):
            fields["input"] = revive(self._recording["request"])["input"]
        return fields

    def _on_enter(self, intercepted: InterceptedCall) -> None:
        invoked = intercepted.call.instance
        if self._answers:
            self._answers.answer(intercepted)
        elif isinstance(intercepted, TurnCall) and graphs.is_recorded(invoked, self._recording):
            self._take_over_if_built(invoked)
            self._take_over(invoked)
        elif not is_harmless_at_start(intercepted):
            Answers([]).answer(intercepted)

    def _take_over_if_built(self, invoked: Any = None) -> None:
        if not self._starting:
            return
        with self._lock:
            self._starting = False
            found = graphs.find_built(self._recording)
            if len(found) > 1:
                self._mistaken(f"built {len(found)} graphs like {self._wanted()}. {_USE_ENTRY}")
            if found:
                self._take_over(found[0] if invoked is None else invoked)
            self._starting = True

    def _give_up_on_server(self) -> None:
        if self._starting:
            self._mistaken(f"began to serve without having built {self._wanted()}. {_USE_ENTRY}")

    def _take_over(self, runnable: Any) -> NoReturn:
        with self._lock:
            self._starting = self._mirror.copies_any_file = False
            self._waiting.stop()
            if self._item.get(PROBE):
                self._report.end("ok", output="")
            self._answers = Answers(self._recording["answers"], parse_sites(self._settings.sites))
            self._gate.session.occurrences.update(self._answers.counters())
            activate(self._gate)
            self._report.end(**contextvars.copy_context().run(self._turn, runnable, self._answers))

    def _turn(self, runnable: Any, answers: Answers) -> dict[str, Any]:
        switch((Scope(), None))
        prompts = self._check_prompts()
        try:
            given, result = graphs.invoke(runnable, self._recording)
            if prompts:
                prompts.finish()
            reply = reply_in(result, given, self._observer.lately_said())
            return {"status": "ok", **reply._asdict(), "metrics": answers.unrecorded}
        except NotRecorded as error:
            return {"status": "crashed", "error": f"The recorded input or history cannot be used. {error}"}
        except BaseException as error:
            return {"status": "crashed", "error": agents_traceback(error), "metrics": answers.unrecorded}

    def _check_prompts(self) -> RecordedPrompts | None:
        """An uncut trial ends at the first prompt that is not the recorded one."""
        cuts = self._gate.cuts
        if not cuts or cuts.selectors or not self._recording.get(PROMPTS):
            return None

        def differs(difference: str) -> NoReturn:
            self._report.end("unfaithful", error=difference)

        prompts = RecordedPrompts(self._recording[PROMPTS], differs)
        self._observer.on_prompt = prompts.sent
        return prompts

    def _wanted(self) -> str:
        parts = ", ".join(self._recording["parts"])
        return f'the recorded graph, "{self._recording["name"]}"' + (f" ({parts})" if parts else "")

    def _mistaken(self, what: str) -> NoReturn:
        key = "entry" if self._settings.entry else "command"
        with self._lock:  # Another thread may have taken over.
            self._report.end("mistaken", mistakes=[((key,), f"the {key} {what}")])


def _run_main(arguments: list[str], folder: str) -> None:
    """Run the script, `-m` module or `-c` code that `arguments` name, as if started in `folder`.

    `runpy` would remove `__main__` at the end, and recorded values may be instances of its classes.
    """
    main = sys.modules["__main__"] = ModuleType("__main__")
    first, rest = arguments[0], arguments[1:]
    if first == "-c":
        sys.path.insert(0, folder)
        sys.argv[:], code = [first, *rest[1:]], compile(rest[0], "<string>", "exec", dont_inherit=True)
    elif first == "-m":
        sys.path.insert(0, folder)
        code = _module_code(rest[0], main)
        sys.argv[:] = [code.co_filename, *rest[1:]]
    else:
        path = main.__file__ = os.path.join(folder, first)
        sys.path.insert(0, os.path.dirname(os.path.realpath(path)))
        # Servers put "." on the path, and here that is a folder of the mirror.
        sys.path.insert(1, folder)
        with open(path, "rb") as file:
            sys.argv[:], code = arguments, compile(file.read(), path, "exec", dont_inherit=True)
    exec(code, vars(main))


def _module_code(name: str, main: ModuleType) -> CodeType:
    spec: Any = importlib.util.find_spec(name)
    if spec and spec.submodule_search_locations is not None:
        spec = importlib.util.find_spec(f"{name}.__main__")
    if spec is None:
        raise ModuleNotFoundError(f"No module named {name}")
    main.__spec__, main.__file__, main.__package__ = spec, spec.origin, spec.parent
    code: CodeType = spec.loader.get_code(spec.name)
    return code
