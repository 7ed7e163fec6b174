"""Run a command's Python code in this process, as its interpreter would."""

import importlib.util
import os
import sys
from types import CodeType, ModuleType
from typing import Any


def run_main(arguments: list[str], folder: str) -> None:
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
