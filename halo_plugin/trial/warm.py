"""Do a model client's first-use work once in the worker, and not again in each forked trial."""

import contextlib
import importlib
import sys

_LAZY_IMPORTS = {
    "openai": ("openai.resources.chat", "openai.resources.embeddings"),
    "anthropic": ("anthropic.resources.messages",),
    "httpx": ("httpcore",),
    "httpx2": ("httpcore2",),
    "urllib.request": ("encodings.idna",),
}


def warm_up() -> None:
    """Only for libraries that the agent has imported."""
    for library, modules in _LAZY_IMPORTS.items():
        for module in modules if library in sys.modules else ():
            with contextlib.suppress(Exception):
                importlib.import_module(module)
