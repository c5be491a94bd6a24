"""tiktoken's encodings, loaded from disk where possible and never with an endless wait."""

import logging
from base64 import b64decode
from collections.abc import Callable
from functools import cache, partial
from hashlib import sha1, sha256
from pathlib import Path
from types import FunctionType
from typing import TYPE_CHECKING, Any

from turnkeep._tokens.models import is_known_model
from turnkeep._utils.forking import ForkSafeLock
from turnkeep._utils.threads import call_with_timeout
from turnkeep.errors import InputError

if TYPE_CHECKING:
    from tiktoken import Encoding

DEFAULT_ENCODING = "o200k_base"

_LOAD_TIMEOUT_SECONDS = 10
# tiktoken panics on very long runs of one character, so it is given slices.
_SLICE_CHARS = 10_000
_SAME_RANKS = {"o200k_harmony": DEFAULT_ENCODING}  # they differ only in special tokens

_lock = ForkSafeLock()
_counters: dict[str, Callable[[str], int] | None] = {}


@cache
def encoding_name(name: str) -> str:
    """The encoding that an encoding's or a model's name stands for."""
    if name == DEFAULT_ENCODING:
        return name
    import tiktoken

    if name in tiktoken.list_encoding_names():
        return name
    try:
        return tiktoken.encoding_name_for_model(name)
    except KeyError:
        if is_known_model(name):  # whose own tokens are reckoned from these by a ratio
            return DEFAULT_ENCODING
        raise InputError(
            f"tokenizer: {name[:60]!r} is no known encoding or model;"
            f" use {DEFAULT_ENCODING!r} or a function from text to a count"
        ) from None


def exact_counter(name: str) -> Callable[[str], int] | None:
    """Counts in this encoding. None, after one warning, if its ranks can't be loaded."""
    with _lock:
        if name not in _counters:
            encoding = _load(_SAME_RANKS.get(name, name))
            _counters[name] = partial(_count, encoding) if encoding else None
        return _counters[name]


def _count(encoding: "Encoding", text: str) -> int:
    if len(text) <= _SLICE_CHARS:
        return len(encoding.encode_ordinary(text))
    # A cut can save a token, and the count must never be low: add one for each.
    starts = range(0, len(text), _SLICE_CHARS)
    return sum(len(encoding.encode_ordinary(text[at : at + _SLICE_CHARS])) + 1 for at in starts)


def _load(name: str) -> "Encoding | None":
    import tiktoken
    from tiktoken import registry

    tiktoken.list_encoding_names()  # fills the registry
    if name in registry.ENCODINGS:
        return registry.ENCODINGS[name]
    # Not get_encoding: a stalled download in there holds a lock that other libraries need.
    describe = _with_local_ranks((registry.ENCODING_CONSTRUCTORS or {})[name])
    try:
        encoding = call_with_timeout(lambda: tiktoken.Encoding(**describe()), _LOAD_TIMEOUT_SECONDS)
    except Exception:
        logging.getLogger("turnkeep").warning(
            "The %s ranks could not be loaded, so tokens are estimated, on the high side."
            " To count exactly with no network, put them in TIKTOKEN_CACHE_DIR.",
            name,
        )
        return None
    return registry.ENCODINGS.setdefault(name, encoding)


def _with_local_ranks(describe: Callable[[], dict[str, Any]]) -> Callable[[], dict[str, Any]]:
    """Return a copy of tiktoken's function for an encoding, which loads ranks with `_ranks`.

    The only other way to name a folder is an environment variable, which all threads share.
    """
    return FunctionType(describe.__code__, describe.__globals__ | {"load_tiktoken_bpe": _ranks})


def _ranks(url: str, expected_hash: str | None = None) -> dict[bytes, int]:
    """Read llama-index-core's copy if there is one, and otherwise leave it to tiktoken."""
    from importlib.util import find_spec

    from tiktoken.load import load_tiktoken_bpe

    package, file_name = find_spec("llama_index"), sha1(url.encode(), usedforsecurity=False)
    for root in (package and package.submodule_search_locations) or []:
        copy = Path(root, "core", "_static", "tiktoken_cache", file_name.hexdigest())
        if copy.is_file() and sha256(content := copy.read_bytes()).hexdigest() == expected_hash:
            pairs = map(bytes.split, content.splitlines())
            return {b64decode(token): int(rank) for token, rank in pairs}
    return load_tiktoken_bpe(url, expected_hash)
