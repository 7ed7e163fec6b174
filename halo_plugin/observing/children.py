"""Mark the programs that a test starts as tests too."""

import contextlib
import os
from collections.abc import Callable
from types import ModuleType
from typing import Any

from halo_plugin.gate.gate import Gate
from halo_plugin.gate.patches import Patches
from halo_plugin.language import vocabulary as v
from halo_plugin.observing.resource import as_test, says_test
from halo_plugin.tracking.intercepted import Call, positional_names


def install(patches: Patches, gate: Gate) -> None:
    """Patch `Popen` to mark the child's environment. `os.environ` is shared with threads in daily use."""

    def patch(module: ModuleType) -> None:
        positional = positional_names(module.Popen.__init__)[1:]

        def start(real: Callable[..., Any], popen: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
            call = Call(real, popen, "__init__", positional, args, kwargs)
            if patches.active and gate.current_session().kind == v.TEST:
                # An `env` that is not a mapping of strings is left for Popen to refuse.
                with contextlib.suppress(Exception):
                    given = os.environ if call.get("env") is None else call.get("env")
                    texts = {os.fsdecode(name): os.fsdecode(value) for name, value in given.items()}
                    if not says_test(texts):
                        call.replace("env", as_test(texts))
            return real(*call.args, **call.kwargs)

        patches.wrap(module.Popen, "__init__", start)

    patches.when_imported("subprocess", patch)
