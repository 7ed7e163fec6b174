"""How the values of well-known libraries are taken apart for a recording, and put together again."""

import base64
import functools
import importlib
from collections.abc import Callable
from typing import Any, NamedTuple

# A larger array is not kept, so that it cannot crowd the rest of a value out of its recording.
_MOST_ARRAY_BYTES = 400_000
_MOST_CELLS = 20_000
_FACTORIES = {kind.__name__: kind for kind in (list, dict, set, int, float, str)}


class Codec(NamedTuple):
    # Gives the parts of a value, which are frozen in their turn. It raises if it cannot keep the value.
    write: Callable[[Any], Any]
    # Takes the value's class and those parts.
    read: Callable[[Any, Any], Any]


@functools.lru_cache(maxsize=1024)
def form_of(kind: Any) -> Codec | None:
    """The form of a library's own class. A subclass from elsewhere has none: it may be made differently."""
    library = _library(kind.__module__)
    bases = (base for base in kind.__mro__ if _library(base.__module__) == library)
    names = (f"{library}.{base.__name__}" for base in bases)
    return next((_FORMS[name] for name in names if name in _FORMS), None)


def load_library(module: str) -> None:
    """Import the library of `module` if it is one of these. The agent may import it only inside a tool."""
    library = _library(module)
    if any(name.startswith(f"{library}.") for name in _FORMS):
        importlib.import_module("scipy.sparse" if library == "scipy" else library)
        if library == "pydantic":
            importlib.import_module("pydantic.networks")


def _library(module: str) -> str:
    return str(module).partition(".")[0]


def _arguments(*names: str) -> Codec:
    """For a class that is made from these attributes, in this order."""
    return Codec(lambda value: [getattr(value, name) for name in names], lambda kind, parts: kind(*parts))


def _made_from(write: Callable[[Any], Any]) -> Codec:
    return Codec(write, lambda kind, part: kind(part))


def _write_array(array: Any) -> list[Any]:
    if array.nbytes > _MOST_ARRAY_BYTES or array.dtype.names:
        raise ValueError("The array is too large, or holds records.")
    # Text is kept as text, so that the store can find a secret in it.
    is_numeric = array.dtype.kind in "biufcmM"
    data = base64.b64encode(array.tobytes()).decode() if is_numeric else array.ravel().tolist()
    return [array.dtype.str, list(array.shape), data]


def _read_array(kind: Any, parts: list[Any]) -> Any:
    numpy = importlib.import_module("numpy")
    dtype, shape, data = parts
    if isinstance(data, str):
        flat = numpy.frombuffer(base64.b64decode(data), dtype).copy()
    else:
        flat = numpy.fromiter(data, dtype, len(data))
    return flat.reshape(shape)


def _write_column(column: Any) -> dict[str, Any]:
    if column.size > _MOST_CELLS:
        raise ValueError("The column is too long.")
    return {"data": column.tolist(), "dtype": str(column.dtype)}


def _write_index(index: Any) -> dict[str, Any]:
    return {**_write_column(index), "names": list(index.names)}


def _read_index(kind: Any, parts: dict[str, Any]) -> Any:
    index = importlib.import_module("pandas").Index(parts["data"], dtype=parts["dtype"])
    return index.set_names(parts["names"])


def _write_frame(frame: Any) -> list[Any]:
    if frame.size > _MOST_CELLS or not frame.columns.is_unique:
        raise ValueError("The table is too large, or repeats a column.")
    # In a mapping, a column that is named like a secret is hidden.
    return [{label: _write_column(column) for label, column in frame.items()}, frame.index, frame.columns]


def _read_frame(kind: Any, parts: list[Any]) -> Any:
    series = importlib.import_module("pandas").Series
    columns, index, labels = parts
    data = {label: series(**held) if isinstance(held, dict) else held for label, held in columns.items()}
    return kind(data, index=range(len(index))).set_axis(index).set_axis(labels, axis=1)


def _write_tensor(tensor: Any) -> list[Any]:
    if tensor.numel() > _MOST_CELLS:
        raise ValueError("The tensor is too large.")
    return [tensor.tolist(), str(tensor.dtype).removeprefix("torch."), list(tensor.shape)]


def _read_tensor(kind: Any, parts: list[Any]) -> Any:
    torch = importlib.import_module("torch")
    data, dtype, shape = parts
    return torch.tensor(data, dtype=getattr(torch, dtype)).reshape(shape)


def _write_sparse(matrix: Any) -> list[Any]:
    cells = matrix.tocoo()
    return [(cells.data, (cells.row, cells.col)), matrix.shape]


_AS_TEXT = _made_from(str)
_FORMS = {
    "builtins.complex": _arguments("real", "imag"),
    "builtins.range": _arguments("start", "stop", "step"),
    "builtins.slice": _arguments("start", "stop", "step"),
    "builtins.bytearray": _made_from(bytes),
    "array.array": Codec(lambda value: [value.typecode, value.tolist()], lambda kind, parts: kind(*parts)),
    "collections.Counter": _made_from(dict),
    "collections.OrderedDict": _made_from(dict),
    "collections.ChainMap": _made_from(dict),
    "collections.UserDict": _made_from(dict),
    "collections.UserList": _made_from(list),
    "collections.defaultdict": Codec(
        lambda value: [getattr(value.default_factory, "__name__", None), dict(value)],
        lambda kind, parts: kind(_FACTORIES.get(parts[0]), parts[1]),
    ),
    "collections.deque": Codec(lambda value: [list(value), value.maxlen], lambda kind, parts: kind(*parts)),
    "datetime.timedelta": _arguments("days", "seconds", "microseconds"),
    "datetime.timezone": Codec(lambda zone: list(zone.__getinitargs__()), lambda kind, parts: kind(*parts)),
    "zoneinfo.ZoneInfo": _arguments("key"),
    "fractions.Fraction": _AS_TEXT,
    "ipaddress._IPAddressBase": _AS_TEXT,
    "pathlib.PurePath": _AS_TEXT,
    "re.Pattern": Codec(
        lambda pattern: [pattern.pattern, pattern.flags],
        lambda kind, parts: importlib.import_module("re").compile(*parts),
    ),
    "time.struct_time": _made_from(tuple),
    "types.SimpleNamespace": Codec(vars, lambda kind, fields: kind(**fields)),
    "pydantic._BaseUrl": _AS_TEXT,
    "numpy.ndarray": Codec(_write_array, _read_array),
    "numpy.generic": Codec(lambda scalar: scalar.__array__(), lambda kind, array: array[()]),
    "pandas.DataFrame": Codec(_write_frame, _read_frame),
    "pandas.Series": Codec(
        lambda series: {**_write_column(series), "index": series.index, "name": series.name},
        lambda kind, fields: kind(**fields),
    ),
    "pandas.RangeIndex": _arguments("start", "stop", "step"),
    "pandas.Index": Codec(_write_index, _read_index),
    "pandas.Timestamp": Codec(
        lambda moment: [moment.isoformat(), moment.tz and str(moment.tz)],
        lambda kind, parts: kind(parts[0]).tz_convert(parts[1]) if parts[1] else kind(parts[0]),
    ),
    "pandas.Timedelta": _arguments("value"),
    "pandas.NaTType": Codec(lambda value: None, lambda kind, part: importlib.import_module("pandas").NaT),
    "pandas.NAType": Codec(lambda value: None, lambda kind, part: kind()),
    "scipy._spbase": Codec(_write_sparse, lambda kind, parts: kind(parts[0], shape=parts[1])),
    "torch.Tensor": Codec(_write_tensor, _read_tensor),
}
