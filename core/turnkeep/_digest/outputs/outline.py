"""An output as lines of unequal worth, which can be written at any length."""

from collections.abc import Iterable
from typing import NamedTuple

ESSENTIAL = 100.0
"""The worth of a line that says what the others are: a header, a count."""

_BRIEF_CHARS = 160
_LONGEST_LINE = 1000
_MOST_MISSES = 20
_MOST_ERRORS = 10


class Line(NamedTuple):
    worth: float
    text: str
    is_error: bool = False


def edge_worth(at: int, count: int, *, end: float = 0.5) -> float:
    """Between 0 and 1: highest at the start and, by the share `end`, at the end."""
    return max(1 / (1 + at / 2), end / (1 + (count - 1 - at) / 2))


class Outline:
    def __init__(self, lines: Iterable[Line]) -> None:
        self.lines = list(lines)
        self.ranking = sorted(range(len(self.lines)), key=lambda at: -self.lines[at].worth)

    def write(self, chars: int) -> str:
        """The best lines in their own order, in at most `chars` characters, with gaps marked."""
        gap_chars = len(_gap(len(self.lines))) + 1
        chosen: dict[int, str] = {}
        room, misses = chars + 1 - gap_chars, 0
        for at in self.ranking:
            before = at == 0 or at - 1 in chosen
            after = at == len(self.lines) - 1 or at + 1 in chosen
            gaps_added = 1 - before - after
            longest = _LONGEST_LINE if self.lines[at].worth >= ESSENTIAL else _BRIEF_CHARS
            text = abridge(self.lines[at].text, min(longest, max(20, chars // 2)))
            cost = len(text) + 1 + gaps_added * gap_chars
            if cost <= room:
                chosen[at], room = text, room - cost
            elif (misses := misses + 1) > _MOST_MISSES:
                break
        for at, brief in chosen.items():  # what room is left goes to writing lines in full
            chosen[at] = abridge(self.lines[at].text, min(_LONGEST_LINE, len(brief) + room))
            room -= len(chosen[at]) - len(brief)
        return self._joined(chosen) if chosen else ""

    def errors(self, chars: int) -> list[str]:
        """The best lines that report an error, in their own order, within `chars` characters."""
        chosen: dict[int, str] = {}
        for at in self.ranking:
            if self.lines[at].is_error:
                text = abridge(self.lines[at].text, _BRIEF_CHARS)
                if (chars := chars - len(text) - 1) < 0 or len(chosen) == _MOST_ERRORS:
                    break
                chosen[at] = text
        return [chosen[at] for at in sorted(chosen)]

    def _joined(self, chosen: dict[int, str]) -> str:
        written, expected = [], 0
        for at in (*sorted(chosen), len(self.lines)):
            if at > expected:
                written.append(_gap(at - expected))
            if at in chosen:
                written.append(chosen[at])
            expected = at + 1
        return "\n".join(written)


def abridge(text: str, chars: int) -> str:
    """Cut at a space where there is one, so that half a value is not taken for a whole one."""
    if len(text) <= chars:
        return text
    space = text.rfind(" ", chars // 2, chars - 1)
    return text[: space + 1 if space > 0 else chars - 1] + "…"


def _gap(lines: int) -> str:
    return f"… {lines:,} more"
