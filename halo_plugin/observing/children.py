"""Mark each program that a test starts. `os.environ` changes only if no thread is in daily use."""

import contextlib
import os
import shlex
import subprocess
from collections.abc import Callable
from types import ModuleType
from typing import Any

from halo_plugin.gate.driver import FunctionCall, positional_names
from halo_plugin.gate.gate import Gate
from halo_plugin.gate.patches import Patches
from halo_plugin.language import vocabulary as v
from halo_plugin.observing.settings import RESOURCE_VARIABLE, as_test, says_test

# A child of `multiprocessing` runs this before it has the agent's import path, so it cannot import HALO.
_BECOME_A_TEST = """
import os, sys
os.environ[name] = value
if "halo_plugin.observing.start" in sys.modules:
    sys.modules["halo_plugin.observing.start"].start_again()
"""


def mark_children_of_tests(patches: Patches, gate: Gate) -> None:
    def watch(owner: Any, name: str, positional: list[str], mark: Callable[[FunctionCall], None]) -> None:
        def wrapper(real: Any, _: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
            call = FunctionCall(real, args, kwargs, positional=positional)
            if patches.active and gate.current_session().kind == v.TEST:
                # A bad argument is left for the real function to refuse.
                with contextlib.suppress(Exception):
                    mark(call)
            return call.run()

        patches.wrap(owner, name, wrapper)

    if gate.session.kind == v.TEST and not says_test(os.environ):
        _mark_this_process(patches)

    def watch_multiprocessing(spawn: ModuleType) -> None:
        watch(spawn, "get_preparation_data", ["name"], _mark_preparation)

    watch(subprocess.Popen, "__init__", positional_names(subprocess.Popen.__init__)[1:], _mark_environment)
    # The other `os.exec*` and `os.spawn*` functions call these two.
    watch(os, "execve", ["path", "argv", "env"], _mark_environment)
    watch(os, "execv", ["path", "argv"], _mark_exec)
    if os.name == "posix":
        watch(os, "system", ["command"], _mark_shell_command)
        watch(os, "posix_spawn", ["path", "argv", "env"], _mark_environment)
        watch(os, "posix_spawnp", ["path", "argv", "env"], _mark_environment)
    patches.when_imported("multiprocessing.spawn", watch_multiprocessing)


def _mark_this_process(patches: Patches) -> None:
    """This also reaches the programs that native code starts."""
    before = os.environ.get(RESOURCE_VARIABLE)

    def undo() -> None:
        del os.environ[RESOURCE_VARIABLE]
        if before is not None:
            os.environ[RESOURCE_VARIABLE] = before

    os.environ[RESOURCE_VARIABLE] = as_test(os.environ)[RESOURCE_VARIABLE]
    patches.on_undo(undo)


def _mark_environment(call: FunctionCall) -> None:
    given = os.environ if call.get("env") is None else call.get("env")
    texts = {os.fsdecode(name): os.fsdecode(value) for name, value in given.items()}
    if not says_test(texts):
        call.replace("env", as_test(texts))


def _mark_exec(call: FunctionCall) -> None:
    if not says_test(os.environ):
        call.function = os.execve
        call.args = (*call.args, as_test(os.environ))


def _mark_shell_command(call: FunctionCall) -> None:
    if not says_test(os.environ):
        value = shlex.quote(as_test(os.environ)[RESOURCE_VARIABLE])
        command = os.fsdecode(call.get("command"))
        call.replace("command", f"export {RESOURCE_VARIABLE}={value}; {command}")


def _mark_preparation(call: FunctionCall) -> None:
    """`spawn` and `forkserver` take no environment. They send the child this data, before anything else."""
    prepare = call.function
    call.function = lambda *args, **kwargs: {**prepare(*args, **kwargs), "halo": _TestMark()}


class _TestMark:
    """Makes a test of the process that unpickles it."""

    def __reduce__(self) -> tuple[Any, ...]:
        names = {"name": RESOURCE_VARIABLE, "value": as_test(os.environ)[RESOURCE_VARIABLE]}
        return exec, (_BECOME_A_TEST, names)
