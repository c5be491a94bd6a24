"""Small operations on text."""

import re
from collections.abc import Callable, Iterable, Iterator

# Scripts written without spaces between words: Thai, Lao, Myanmar, Khmer, kana, Han. Hangul is
# here too, because its particles join the word before them.
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"

_SENTENCE_END = re.compile(r"(?<=[.!?؟।])\s+(?![a-z])|(?<=[。！？])")
_LONGEST_SENTENCE = 280
_HEAD_KEPT = 40


def one_line(text: str) -> str:
    """Every kind of line break becomes a space, so the text can't start a line of its own."""
    return " ".join(text.splitlines())


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def shorten(text: str, chars: int) -> str:
    return text if len(text) <= chars else text[: max(0, chars - 1)] + "…"[:chars]


def clip(text: str, chars: int, ref: str) -> str:
    """At most `chars` characters: the start and the end, with a mark that names the ref."""
    if len(text) <= chars:
        return text
    mark = f" […{len(text):,} characters in all, ref {ref}…] "
    if chars < len(mark) + 2 * _HEAD_KEPT:
        mark = f"…[{ref}]"
        roomy = chars >= len(mark) + _HEAD_KEPT
        return text[: chars - len(mark)] + mark if roomy else shorten(text, chars)
    end = (chars - len(mark)) // 3
    return text[: chars - len(mark) - end] + mark + text[-end:]


def sentences(line: str) -> Iterator[str]:
    """The sentences of one line, with single spaces. Very long ones come in several pieces."""
    for sentence in _SENTENCE_END.split(" ".join(line.split())):
        start = 0
        while len(sentence) - start > _LONGEST_SENTENCE:
            space = sentence.rfind(" ", start + 1, start + _LONGEST_SENTENCE)
            stop = space if space > 0 else start + _LONGEST_SENTENCE
            yield sentence[start:stop].strip()
            start = stop
        if rest := sentence[start:].strip():
            yield rest


def largest(low: int, high: int, fits: Callable[[int], bool]) -> int | None:
    """By bisection, a number in `low..high` that fits, as large as can be found."""
    if fits(high):
        return high
    best, high = None, high - 1
    while low <= high:
        middle = (low + high) // 2
        if fits(middle):
            best, low = middle, middle + 1
        else:
            high = middle - 1
    return best


def cut_out(text: str, spans: Iterable[tuple[int, int]]) -> str:
    """The text without these `(start, stop)` spans, and with an ellipsis between what is left."""
    kept, at = [], 0
    for start, stop in sorted(spans):
        kept.append(text[at : max(at, start)].strip())
        at = max(at, stop)
    return " … ".join(filter(None, [*kept, text[at:].strip()]))
