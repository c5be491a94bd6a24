"""Turns a sentence into hashed n-grams of its words and characters. All of it is integer work."""

import re
import unicodedata
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from turnkeep._sentences.splitting import QUOTATION
from turnkeep._utils.text import UNSPACED

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

SLOT_BITS = 21
LONGEST = 500
"""Characters of a sentence that are read."""

_BASE = 0x9E3779B97F4A7C15
_MIX = 0xD6E8FEB86659FD93
_CODE_NAME = re.compile(r"(?<![\w/.])[\w/.]*?(?:_|[a-z][A-Z]|[a-z]\.[a-z]{2}|[a-z]/)[\w/.]*", re.A)
_SPEAKER = re.compile(r"^[A-Z][a-z]+: ")
_NUMBER = re.compile(r"\d+")
_TOKEN = re.compile(rf"[{UNSPACED}]|[^\W{UNSPACED}]+|[?:,¤§]")


class Features(NamedTuple):
    slots: "NDArray[np.intp]"
    """First one for each token, then those for runs of tokens, then those for characters."""
    tokens: int
    of_words: int
    """How many of the slots are for tokens and runs of them."""


def features(sentence: str) -> Features:
    """The n-grams of `sentence`. Quotations, names from code and numbers count only as such."""
    import numpy as np

    text = unicodedata.normalize("NFKC", sentence[:LONGEST])[:LONGEST]
    text = _SPEAKER.sub("", text)
    text = _NUMBER.sub("0", _CODE_NAME.sub(" § ", QUOTATION.sub(" ¤ ", text)))
    tokens = _TOKEN.findall(text.lower().replace("'", "").replace("’", "").replace("ё", "е"))
    spaced = f" ^ {' '.join(tokens)} $ "
    codes = np.frombuffer(spaced.encode("utf-32-le"), np.uint32)

    # With these sums, the hash of spaced[a + 1 : b + 1] is (sums[b] - sums[a]) * inverses[a].
    powers, inverses = _powers()
    sums = (codes * powers[: len(codes)]).cumsum()
    inverses = inverses[: len(codes)]
    spaces = (codes == ord(" ")).nonzero()[0]
    at_spaces = sums[spaces]
    words = (at_spaces[1:] - at_spaces[:-1]) * inverses[spaces[:-1]] + np.uint64(1)
    shifted = words * np.uint64(_MIX)
    pairs = shifted[:-1] ^ words[1:]
    of_words = [words[1:-1], pairs, pairs[:-1] + shifted[2:], shifted[:-2] - words[2:]]
    of_characters = [(sums[size:] - sums[:-size]) * inverses[:-size] for size in (4, 5)]
    hashes = np.concatenate(of_words + of_characters) * np.uint64(_MIX)
    slots = (hashes >> np.uint64(64 - SLOT_BITS)).astype(np.intp)
    return Features(slots, len(tokens), sum(map(len, of_words)))


@cache
def _powers() -> "tuple[NDArray[np.uint64], NDArray[np.uint64]]":
    """The powers of the base, and of its inverse modulo 2**64."""
    import numpy as np

    length = 6 * LONGEST  # lower case, placeholders and spaces make a text longer
    base, inverse = (np.full(length, each, np.uint64) for each in (_BASE, pow(_BASE, -1, 2**64)))
    return base.cumprod(), inverse.cumprod()
