"""Check a document against a pydantic model, with each error as a sentence at its line."""

import copy
import json
import re
from collections.abc import Iterator
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from halo_cli.case.credentials import redacted
from halo_cli.case.document import Document, Keys
from halo_cli.case.mistakes import Mistakes
from halo_plugin.language.suggest import nearest, suggest

Model = TypeVar("Model", bound=BaseModel)

_EXPECTED = {
    "string_type": "a text",
    "path_type": "a path",
    "list_type": "a list",
    "dict_type": 'a mapping ("key: value")',
    "model_type": 'a mapping ("key: value")',
    **dict.fromkeys(("int_type", "int_parsing", "int_from_float"), "a whole number"),
    **dict.fromkeys(("float_type", "float_parsing", "finite_number"), "a number"),
    **dict.fromkeys(("bool_type", "bool_parsing"), "true or false"),
}


def validate(
    model: type[Model], document: Document, mistakes: Mistakes, stand_ins: dict[str, Any]
) -> tuple[Model, set[str]]:
    """Return the model made from the document's valid keys, and the keys that had mistakes.

    `stand_ins` fill in for required keys that were left out, so that the caller can check the rest.
    """
    known = model.model_fields
    data = {key: value for key, value in document.data.items() if value is not None or key not in known}
    # Where a text is expected, a number is taken as it was typed.
    for error in _errors(model, data):
        if error["type"] in ("string_type", "path_type") and isinstance(error["input"], int | float):
            data = _replaced(data, error["loc"], document.as_typed(*error["loc"]))
    errors = _errors(model, data)
    unknown = [error["loc"] for error in errors if error["type"] == "extra_forbidden"]
    meant = {(*keys[:-1], nearest(str(keys[-1]), _known_keys(model, keys[:-1]))) for keys in unknown}
    for error in errors:
        # A misspelt key is one mistake, not an unknown key and a missing one.
        if error["type"] != "missing" or error["loc"] not in meant:
            mistakes.add(document.where(*error["loc"]), _sentence(model, error))
    broken = {str(error["loc"][0]) for error in errors} | {str(keys[0]) for keys in meant}
    return model.model_validate(stand_ins | {key: data[key] for key in data if key not in broken}), broken


def dotted(keys: Keys) -> str:
    """Write keys as a path, such as `judge.context[0]`."""
    return "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in keys).removeprefix(".")


def described(value: Any) -> str:
    """Describe a value for an error message, briefly and without any API key in it."""
    if isinstance(value, dict | list):
        return "a mapping" if isinstance(value, dict) else "a list"
    if value is None:
        return "empty"
    text = redacted(json.dumps(value, ensure_ascii=False, default=str))
    return text if len(text) <= 60 else text[:57] + "..."


def _errors(model: type[BaseModel], data: dict[str, Any]) -> list[ErrorDetails]:
    try:
        model.model_validate(data)
    except ValidationError as error:
        return error.errors(include_url=False)
    return []


def _replaced(data: Any, keys: Keys, value: Any) -> Any:
    """Return a copy with `value` at `keys`. An alias may share the original with another place."""
    if not keys or not isinstance(data, dict | list):
        return value
    changed: Any = copy.copy(data)
    changed[keys[0]] = _replaced(changed[keys[0]], keys[1:], value)
    return changed


def _sentence(model: type[BaseModel], error: ErrorDetails) -> str:
    keys, kind = error["loc"], error["type"]
    within = f"{dotted(keys[:-1])}: " if keys[:-1] else ""
    if kind == "extra_forbidden":
        return f'{within}unknown key "{keys[-1]}". {suggest(str(keys[-1]), _known_keys(model, keys[:-1]))}'
    if kind == "missing":
        return f'{within}"{keys[-1]}" is missing. Add it.'
    if kind == "string_too_short":
        return f"{dotted(keys)} is empty. Give it a value."
    if kind == "value_error":
        return f"{dotted(keys)}: {error['ctx']['error']}"
    expected = _EXPECTED.get(kind) or error["msg"].removeprefix("Input should be ")
    sentence = f"{dotted(keys)} must be {expected}, but is {described(error['input'])}."
    if kind == "literal_error" and isinstance(error["input"], str):
        meant = nearest(error["input"], re.findall(r"'(.*?)'", expected))
        sentence += f' Did you mean "{meant}"?' if meant else ""
    return sentence


def _known_keys(model: type[BaseModel], keys: Keys) -> list[str]:
    """List the keys allowed in the mapping at `keys`. List indexes and free names lead to no other model."""
    for key in keys:
        if key in model.model_fields:
            model = next(_models_in(model.model_fields[str(key)].annotation), model)
    return list(model.model_fields)


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _models_in(argument)
