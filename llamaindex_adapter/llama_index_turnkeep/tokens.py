"""LlamaIndex's tokenizers give a list of tokens, and turnkeep's give a count."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from turnkeep import InputError, Memory
from turnkeep.integration import count_tokens

TokenizerFn = Callable[[str], list[Any]]


@dataclass(frozen=True, repr=False)
class CountOf:
    tokenize: TokenizerFn

    def __post_init__(self) -> None:
        if not callable(self.tokenize):
            raise InputError(f"tokenizer_fn must be a function, not {type(self.tokenize).__name__}")

    def __call__(self, text: str) -> int:
        return len(self.tokenize(text))


@dataclass(frozen=True)
class TokensOf:
    """Chat engines measure their prompt by this list's length, so it is the memory's own count."""

    memory: Memory

    def __call__(self, text: str) -> list[int]:
        return [0] * count_tokens(self.memory, text)


def whole_number(name: str, value: Any, minimum: int = 1) -> int:
    """`value`, if it is a number of tokens. Otherwise an `InputError` that names the argument."""
    if isinstance(value, bool) or not isinstance(value, int) or value < minimum:
        raise InputError(f"{name} must be a whole number, at least {minimum}")
    return value
