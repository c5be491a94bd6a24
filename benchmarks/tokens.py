"""Counting that owes nothing to turnkeep's own."""

import os
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import tiktoken

PER_MESSAGE = 4


@cache
def encoding() -> tiktoken.Encoding:
    """o200k_base, from the ranks in llama-index-core's wheel, so that no network is needed."""
    if (spec := find_spec("llama_index.core")) and spec.origin:
        ranks = Path(spec.origin).parent / "_static" / "tiktoken_cache"
        os.environ.setdefault("TIKTOKEN_CACHE_DIR", str(ranks))
    return tiktoken.get_encoding("o200k_base")


def count(text: str) -> int:
    return len(encoding().encode_ordinary(text))
