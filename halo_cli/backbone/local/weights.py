"""Read a model's safetensors for conversion, one tensor at a time so that memory stays small."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from gguf import GGMLQuantizationType, dequantize
from gguf.utility import LocalTensor, SafetensorsLocal
from numpy.typing import NDArray

from halo_cli.backbone.local.source import ModelFiles, build_once
from halo_cli.base.errors import BadInput


class Weights:
    """A model's tensors by name. The safetensors package cannot give bfloat16 without a tensor library."""

    def __init__(self, source: ModelFiles) -> None:
        files = [file for file in source.sizes if file.startswith("model") and file.endswith(".safetensors")]
        if not files:
            raise BadInput(f"local:{source.name} has no model.safetensors. Name a model that has.")
        self._tensors: dict[str, LocalTensor] = {}
        for path in map(source.path, sorted(files)):
            self._tensors |= SafetensorsLocal(path).tensors
        self.names = list(self._tensors)

    def __getitem__(self, name: str) -> NDArray[np.float32]:
        tensor = self._tensors[name]
        values = dequantize(np.array(tensor.mmap_bytes()), GGMLQuantizationType[tensor.dtype])
        return np.asarray(values, dtype=np.float32).reshape(tensor.shape)


def convert_once(source: ModelFiles, kind: str, convert: Callable[[ModelFiles, Path], None]) -> Path:
    """Return the folder of the converted model. `convert` runs only once for each revision."""

    def fill(draft: Path) -> None:
        try:
            convert(source, draft)
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise BadInput(
                f"local:{source.name} cannot be converted: its files are damaged or of an unknown "
                f"layout ({error!r}). Get them again, or name another model."
            ) from error

    return build_once(source.cache / f"{kind}-{source.revision[:12]}", fill)
