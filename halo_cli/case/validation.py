"""Check a document against a pydantic model, with each error as a sentence at its line."""

import json
import re
from collections.abc import Iterator
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from halo_cli.case.credentials import redacted
from halo_cli.case.document import Document, Keys, dotted
from halo_plugin.language.suggest import nearest, suggest

Model = TypeVar("Model", bound=BaseModel)

# A required key that has a mistake gets one of these, so that the other keys can still be checked.
_DUMMY_VALUES = {"entry": "agent:run", "command": "?", "inputs": "?", "sites": {}}
_DUMMY_VALUES |= {"kind": "boundary", "identity": "?", "controls": {}}
_NOT_A_TEXT = ("string_type", "path_type")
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


def validate(model: type[Model], document: Document) -> tuple[Model, set[str]]:
    """Return the model made from the document's valid keys, and the keys that had mistakes."""
    known = model.model_fields
    # A key with no value counts as left out.
    given = [key for key, value in document.data.items() if value is not None or key not in known]
    # Where a text is expected, a number is taken as it was typed.
    texts = {error["loc"] for error in _errors(model, document, given) if error["type"] in _NOT_A_TEXT}
    document.keep_as_typed(lambda keys: keys in texts)
    errors = _errors(model, document, given)
    unknown = [error["loc"] for error in errors if error["type"] == "extra_forbidden"]
    meant = {(*keys[:-1], nearest(str(keys[-1]), _known_keys(model, keys[:-1]))) for keys in unknown}
    for error in errors:
        # A misspelt key is one mistake, not an unknown key and a missing one.
        if error["type"] != "missing" or error["loc"] not in meant:
            document.add_mistake(error["loc"], _sentence(model, error))
    broken = {str(error["loc"][0]) for error in errors} | {str(keys[0]) for keys in meant}
    dummies = {key: _DUMMY_VALUES[key] for key in known if known[key].is_required()}
    valid = {key: document.data[key] for key in given if key not in broken}
    return model.model_validate(dummies | valid), broken


def described(value: Any) -> str:
    """Describe a value for an error message, briefly and without any API key in it."""
    if isinstance(value, dict | list):
        return "a mapping" if isinstance(value, dict) else "a list"
    if value is None:
        return "empty"
    text = redacted(json.dumps(value, ensure_ascii=False, default=str))
    return text if len(text) <= 60 else text[:57] + "..."


def _errors(model: type[BaseModel], document: Document, keys: list[str]) -> list[ErrorDetails]:
    try:
        model.model_validate({key: document.data[key] for key in keys})
    except ValidationError as error:
        return error.errors(include_url=False)
    return []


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
