"""The stated limits on input, and the checks that settings share."""

import math
from typing import NamedTuple

from turnkeep.errors import InputError

MAX_MESSAGE_BYTES = 64 * 1024 * 1024
MAX_NESTING = 100
MAX_ID_CHARS = 1024
MAX_SCOPE_ENTRIES = 32
MAX_METADATA_BYTES = 16 * 1024
MAX_NOTE_CHARS = 1000
MAX_NOTE_KEY_CHARS = 200
MAX_PINS = 200
MAX_TTL_SECONDS = 100 * 365 * 24 * 3600


class Framework(NamedTuple):
    """What an error says to someone who has passed one of a framework's objects."""

    name: str
    adapter: str
    add_message: str


_FRAMEWORKS = {
    "langchain_core": Framework(
        "LangChain", "langchain_turnkeep", "TurnkeepChatMessageHistory(memory).add_message(message)"
    ),
    "llama_index": Framework(
        "LlamaIndex", "llama_index_turnkeep", "TurnkeepChatMemoryBuffer(memory).put(message)"
    ),
}


def framework_of(value: object) -> Framework | None:
    packages = (base.__module__.partition(".")[0] for base in type(value).__mro__)
    return next(filter(None, map(_FRAMEWORKS.get, packages)), None)


def whole_number(field: str, value: object, minimum: int = 1) -> int:
    """Returns `value` if it is an integer of at least `minimum`. The error names `field`."""
    if isinstance(value, bool) or not isinstance(value, int) or value < minimum:
        raise InputError(f"{field} must be a whole number of at least {minimum}, not {show(value)}")
    return value


def positive_number(field: str, value: object, maximum: float = math.inf) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 < value <= maximum:
        bound = "" if maximum == math.inf else f" and at most {maximum:,}"
        raise InputError(f"{field} must be a number above 0{bound}, not {show(value)}")
    return value


def optional_function(field: str, value: object) -> None:
    if value is not None and not callable(value):
        raise InputError(f"{field} must be a function, not {show(value)}")


def optional_model_function(field: str, value: object) -> None:
    """For `summarizer` and `embedder`: each adapter has a function of that name to make one."""
    # Some models can be called, but not with what a memory would give them.
    if value is not None and (framework := framework_of(value)):
        raise InputError(
            f"{field} must be a function, not a {framework.name} {type(value).__name__};"
            f" write {field}={framework.adapter}.{field}(model)"
        )
    optional_function(field, value)


def show(value: object) -> str:
    """A value for an error message. Only numbers are quoted: text could be a misplaced secret."""
    if value is None or isinstance(value, int | float):
        return repr(value)
    return f"a value of type {type(value).__name__}"
