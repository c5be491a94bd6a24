"""What `redact` removed from one message, so that it is also removed where others repeat it."""

import re
import string
from collections.abc import Iterator, Mapping
from difflib import SequenceMatcher
from itertools import takewhile

from turnkeep._utils.text import UNSPACED

_SHORTEST_SPAN = 4
_AROUND_A_VALUE = string.whitespace + ".,;:!?()<>\"'"
_LETTER = rf"[^\W\d_{UNSPACED}]"
_WORD = re.compile(rf"[{UNSPACED}]|\d+|{_LETTER}+")
# In words: how far a comparison looks ahead in the original, and in its redacted form.
_REACH, _REDACTED_REACH = 300, 30


def removed_spans(original: str, redacted: str) -> dict[str, str]:
    """Each stretch of the original that the redacted text lacks, with what stands in its place."""
    spans = {}
    for old, new in _differences(original, redacted):
        start = _shared_marks(old, new)
        old, new = old[start:], new[start:]
        end = _shared_marks(old[::-1], new[::-1])
        old, new = old[: len(old) - end], new[: len(new) - end]
        spans[old.strip()] = new.strip()
        spans.setdefault(old.strip(_AROUND_A_VALUE), new.strip())  # `\S+` takes a comma along
        if len(old.split()) == len(stand_ins := new.split()) > len(set(stand_ins)):
            spans.update(zip(old.split(), stand_ins, strict=True))  # several values in a row
    return {old: new for old, new in spans.items() if len(old) >= _SHORTEST_SPAN}


class EchoRemover:
    """A function like `redact`, which replaces these spans wherever they stand as whole words."""

    def __init__(self, spans: Mapping[str, str]) -> None:
        self._stand_ins = {old.casefold(): new for old, new in spans.items()}
        longest_first = sorted(spans, key=len, reverse=True)
        self._pattern = re.compile("|".join(map(_as_whole_words, longest_first)), re.IGNORECASE)
        self.has_replaced = False

    def __call__(self, text: str) -> str:
        text, count = self._pattern.subn(lambda m: self._stand_ins.get(m[0].casefold(), ""), text)
        self.has_replaced |= count > 0
        return text


def _as_whole_words(span: str) -> str:
    """`Mark` is not in `Market`. Digits are taken wherever they stand."""
    before = rf"(?<!(?<!\\){_LETTER})" if re.match(_LETTER, span[0]) else ""
    after = f"(?!{_LETTER})" if re.match(_LETTER, span[-1]) else ""
    return before + re.escape(span) + after


def _shared_marks(one: str, other: str) -> int:
    """How many spaces and punctuation marks both texts begin with."""
    pairs = zip(one, other, strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1] and not pair[0].isalnum(), pairs)))


def _differences(original: str, redacted: str) -> Iterator[tuple[str, str]]:
    """What the two texts have between the words that they share, where that differs."""
    old, new = list(_WORD.finditer(original)), list(_WORD.finditer(redacted))
    old_end = new_end = 0
    for i, j in _shared_words([word[0] for word in old], [word[0] for word in new]):
        between = original[old_end : old[i].start()], redacted[new_end : new[j].start()]
        if between[0] != between[1]:
            yield between
        old_end, new_end = old[i].end(), new[j].end()
    yield original[old_end:], redacted[new_end:]


def _shared_words(old: list[str], new: list[str]) -> Iterator[tuple[int, int]]:
    """The places of the words in common. Comparing a window at a time keeps this linear."""
    i = j = 0
    while i < len(old) and j < len(new):
        if old[i] == new[j]:
            yield i, j
            i, j = i + 1, j + 1
            continue
        windows = old[i : i + _REACH], new[j : j + _REDACTED_REACH]
        match = SequenceMatcher(None, *windows, autojunk=False).get_matching_blocks()[0]
        i, j = i + match.a, j + (match.b if match.size else 0)
