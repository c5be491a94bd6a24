"""Plain JSON data, from Python objects and from text."""

import dataclasses
import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from enum import Enum
from typing import Any, NoReturn

from pydantic import BaseModel

from turnkeep._utils.checks import MAX_NESTING
from turnkeep.errors import InputError

Convert = Callable[[Any, Callable[[Any], Any]], Any]


def _refuse(problem: str) -> NoReturn:
    raise InputError(problem)


def plain_data(
    value: Any,
    field: str = "message",
    convert: Convert | None = None,
    on_error: Callable[[str], Any] | None = None,
    _depth: int = 0,
) -> Any:
    """A deep copy of `value` made of JSON types alone. Models and dataclasses become their data.

    Args:
        value: Any object.
        field: What to call it in an error.
        convert: Tried first on each value that is no string, number or None. It gets the value and
            a function that converts what is inside it, and returns data or `NotImplemented`.
        on_error: Is told of a value that can't be converted. It raises, or returns a substitute.
    """
    if isinstance(value, Enum):
        value = value.value
    if value is None or isinstance(value, str | int | float):
        return value
    if _depth > MAX_NESTING:
        raise InputError(f"{field} is nested more than {MAX_NESTING} levels deep")

    def inner(item: Any, name: str = field) -> Any:
        return plain_data(item, name, convert, on_error, _depth + 1)

    on_error = on_error or _refuse
    if convert and (data := convert(value, inner)) is not NotImplemented:
        return data
    if isinstance(value, BaseModel):
        return inner(value.model_dump(mode="json", exclude_unset=True, by_alias=True))
    if isinstance(value, Mapping):
        if not all(isinstance(name, str) for name in value):
            return on_error(f"{field} has a key that is not a string")
        return {name: inner(item, name) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [inner(item) for item in value]
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return inner({each.name: getattr(value, each.name) for each in dataclasses.fields(value)})
    return on_error(f"{field} holds a value of type {type(value).__name__}, which is not JSON")


def parsed_if_json(value: object) -> Any:
    """The data that a JSON text spells. Any other value is returned as it is."""
    if isinstance(value, str):
        with suppress(ValueError, RecursionError):
            return json.loads(value)
    return value


def json_object(text: str) -> dict[str, Any] | None:
    """The object that `text` spells, which is an empty one for no text. None if it spells none."""
    value = parsed_if_json(text or "{}")
    return value if isinstance(value, dict) else None
