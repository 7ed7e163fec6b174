"""What every local model needs: the `local` extra, no telemetry, and a share of the processor."""

import os
from importlib.util import find_spec

from halo_cli.base.errors import BadInput
from halo_cli.base.machine import cores

_PACKAGES = ("ctranslate2", "gguf", "huggingface_hub", "onnxruntime", "tokenizers", "xllamacpp")


def thread_count() -> int:
    """Use half of the cores, because these runtimes slow down sharply when they compete with trials."""
    return min(max(cores() // 2, 1), 8)


def missing() -> str | None:
    """Return a message that says what to install for local models, or None if nothing is missing."""
    absent = [name for name in _PACKAGES if find_spec(name) is None]
    if not absent:
        return None
    return (
        f"Local models need HALO's `local` extra (not installed: {', '.join(absent)}). "
        "In HALO's folder, run: pip install '.[local]'"
    )


def prepare() -> None:
    """Check the install and switch telemetry off. Runtimes read that switch on import, so call it first."""
    if problem := missing():
        raise BadInput(problem)
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
