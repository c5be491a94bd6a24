"""Token limits and tokenizers. LlamaIndex's give a list of tokens, and turnkeep's a count."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from turnkeep import CompactMemory, InputError, Memory
from turnkeep.integration import Limits, count_tokens, token_limit, with_limits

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


def default_memory(
    session_id: str | None, limit: int, tokenizer_fn: TokenizerFn | None, store: Any = None
) -> Memory:
    """The memory for a caller who gave none. The limit is not its own, so that it can be raised."""
    counting: Any = {} if tokenizer_fn is None else {"tokenizer": CountOf(tokenizer_fn)}
    limits = Limits(whole_number("token_limit", limit))
    return with_limits(CompactMemory(session_id, store=store, **counting), limits)


def limit_for(memory: Memory, limit: int | None) -> int:
    """The limit that holds for `memory` with this `token_limit`."""
    if limit is not None:
        if not isinstance(memory, CompactMemory):
            raise InputError(f"token_limit: a {type(memory).__name__} counts no tokens")
        whole_number("token_limit", limit)
    return token_limit(memory, Limits(limit), stated=True) or sys.maxsize
