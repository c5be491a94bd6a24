"""The things in use: what the agent is likely to pass to its tools next.

Pieces are taken by what each adds, for its length, to those shown before it: a greedy set cover.
A fresh identifier is worth 1. The best guide is what the agent has passed to tools so far.
"""

import heapq
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from turnkeep._digest.notes import Digest, Note, Piece, Use, freshness
from turnkeep._digest.render import piece_tokens
from turnkeep._digest.terms import (
    DETAIL,
    IDENTIFIER,
    NAME,
    identifiers_in,
    runs_in,
    without_digits,
    worth_of,
)

_TEXT = 0.125
"""The worth of each token of a file that was just read or written."""
_TEXT_FADING = 4
"""The power of its freshness by which that worth fades."""
_SIGN_OF_USE = 8
"""Multiplies a worth, for each sign of use: a field's key is a parameter, its record was just
spoken of, or a command was run again."""
_SAID_BY_THE_AGENT = 0.6
"""How much of a sign that is. An agent lists all that it found; the user names what matters."""
_AGAIN = 0.25
"""The share left to a value that is in the view already."""
_LEAST_WORTH_PER_TOKEN = 0.004

_LEAST_STEPS = 2
_LIST_MARKER = re.compile(r"[-*•|]|\d{1,3}[.)]")
_SAYS_NOTHING = "null", '""', "[]", "{}"

Terms = dict[str, float]
"""Values and texts with their worths. Each counts only where it is first shown."""


class Step(NamedTuple):
    """Some pieces of a note. With none, just the line of its call."""

    note: int
    pieces: list[Piece]


def with_uses_in(notes: Sequence[Note], before: Mapping[str, Use]) -> dict[str, Use]:
    """Count each short argument, each value in any argument, and each parameter as `name=`."""
    uses = dict(before)
    for note in notes:
        if note.is_call and note.kind != "plan":
            sent = [*note.arguments, *((each.key, each.text) for each in note.pieces[: note.sent])]
            runs = dict.fromkeys(runs_in("\n".join([text for _, text in sent])))
            used = [value for _, value in note.arguments] + [f"{key}=" for key, _ in sent if key]
            used += [run for run in runs if run in uses or worth_of(run) >= NAME]
            for value in dict.fromkeys(used):
                times, position = uses.get(value, (0, 0))
                uses[value] = Use(times + 1, max(position, note.first))
    return uses


def most_used(uses: Mapping[str, Use], count: int) -> dict[str, Use]:
    now = max((use.position for use in uses.values()), default=0)
    return dict(sorted(uses.items(), key=lambda item: -_attention(item[1], now))[:count])


def _attention(use: Use, now: int) -> float:
    return use.times * freshness(now - use.position)


def pending_in(note: Note, uses: Mapping[str, Use]) -> Iterator[tuple[list[Piece], list[Piece]]]:
    """Yield each list in this result from which later calls took items, in two parts.

    They are the items taken last, which mark the place for the next fold, and those still to do.
    """
    lists: dict[tuple[str, int], list[tuple[Piece, int]]] = {}
    for piece in note.result:
        if piece.form == "line" or (piece.form == "field" and piece.path):
            use = uses.get(piece.text) if piece.form == "field" else _use_of_line(piece, uses)
            used_at = use.position if use and use.position > note.last else 0
            lists.setdefault((piece.key, len(piece.path)), []).append((piece, used_at))
    for items in lists.values():
        used = [at for at, (_, used_at) in enumerate(items) if used_at]
        if len(used) < _LEAST_STEPS or len({piece.text for piece, _ in items}) < len(items):
            continue
        # Items that were picked out here and there, as from a search, are no list of work.
        if used[-1] - used[0] < 2 * len(used):
            marks = [items[at][0] for at in used[-_LEAST_STEPS:]]
            if to_do := [piece for piece, used_at in items[used[0] :] if not used_at]:
                yield marks, to_do


def _use_of_line(piece: Piece, uses: Mapping[str, Use]) -> Use | None:
    """Of an identifier near its start, or else of the whole line without its marker."""
    words = piece.text.split(maxsplit=4)
    if words and _LIST_MARKER.fullmatch(words[0]):
        del words[0]
    used = [word for each in words[:3] if (word := each.strip(",:;|")) in uses]
    return uses.get(next(filter(identifiers_in, used), None) or " ".join(words))


class ThingsInUse:
    """Values the pieces of one digest, in the light of the notes that stay in the view."""

    def __init__(self, digest: Digest, in_view: Sequence[Note]) -> None:
        self.uses = with_uses_in(in_view, digest.uses)
        self._notes, everything = digest.notes, [*digest.notes, *in_view]
        self._now = max((note.last for note in everything), default=0)
        self._attention = {value: _attention(use, self._now) for value, use in self.uses.items()}
        self._worth_of = cache(worth_of)
        self._spoken_of: Terms = {}
        for note in (each for each in everything if not each.is_call):
            sign = self._freshness(note.last) ** 2 * (
                1 if note.kind == "user" else _SAID_BY_THE_AGENT
            )
            for run in _runs_of(note):
                if self._worth_of(run) == IDENTIFIER:
                    self._spoken_of[run] = max(sign, self._spoken_of.get(run, 0))
        self._share_left = {run: _AGAIN for note in in_view for run in _runs_of(note)}
        self._heap = [
            (-per_token, -number, step, terms)
            for number, (step, terms) in enumerate(self._candidates())
            if (per_token := sum(terms.values()) / (sum(map(piece_tokens, step.pieces)) or 1))
            >= _LEAST_WORTH_PER_TOKEN
        ]
        heapq.heapify(self._heap)

    def now_shown(self, texts: list[str]) -> None:
        """Take note that these texts, and the values in them, need no repeating."""
        self._share_left.update(dict.fromkeys([*texts, *runs_in("\n".join(texts))], 0))

    def steps(self, cost_of: Callable[[Step], int]) -> Iterator[Step]:
        """Yield the best step, given all that is shown by then. Later pieces win ties.

        Args:
            cost_of: Gives 0 for a step that is shown already, or may not be.
        """
        heap, left = self._heap, self._share_left
        while heap and -heap[0][0] >= _LEAST_WORTH_PER_TOKEN:
            queued, number, step, terms = heap[0]
            worth = sum([weight * left.get(term, 1) for term, weight in terms.items()])
            if not worth or not (cost := cost_of(step)):
                heapq.heappop(heap)
            elif worth / cost < -0.8 * queued:  # it has fallen since it was queued
                heapq.heapreplace(heap, (-worth / cost, number, step, terms))
            else:
                yield step
                left.update(dict.fromkeys(terms, 0))
                heapq.heappop(heap)

    def _candidates(self) -> Iterator[tuple[Step, Terms]]:
        for at, note in enumerate(self._notes):
            fresh = self._freshness(note.last)
            if note.is_call:
                yield Step(at, []), self._of_call(note, fresh)
                valued: Iterable[tuple[Piece, Terms]] = (
                    *self._of_fields(note, fresh),
                    *self._of_text(note, fresh),
                )
            else:
                valued = ((each, self._terms(each.text, fresh, IDENTIFIER)) for each in note.pieces)
            for piece, terms in valued:
                if piece.form == "attachment" or (piece.stands_out and piece.form == "field"):
                    terms[f"{at} {piece.order}"] = _SIGN_OF_USE * fresh
                yield Step(at, [piece]), terms

    def _of_call(self, note: Note, fresh: float) -> Terms:
        """A call's line is worth its outcome, its path or address, and a command in use."""
        terms = self._terms(
            note.outcome, fresh * _SIGN_OF_USE ** self._spoken_of.get(note.target, 0)
        )
        if note.failed or (note.outcome and not note.returned):
            terms[note.outcome] = IDENTIFIER * fresh
        for _, value in note.arguments:
            if "/" in value or "." in value:
                terms |= self._terms(value, fresh)
            if " " in value and (use := self.uses.get(value)) and use.times > 1:
                terms[value] = _SIGN_OF_USE * self._attention[value]
        return terms

    def _of_fields(self, note: Note, fresh: float) -> Iterator[tuple[Piece, Terms]]:
        """A short text in JSON is a value whatever it looks like. One of many alike says less."""
        fields = [piece for piece in note.pieces if piece.form == "field"]
        alike = Counter([piece.key for piece in fields if piece.key])
        asked = {value for _, value in note.arguments}
        interest: dict[int | None, float] = {None: self._spoken_of.get(note.target, 0)}
        for piece in fields:
            signs = max(self._spoken_of.get(piece.text, 0), interest.get(piece.parent, 0))
            interest[piece.order] = signs
            signs += not piece.key or f"{piece.key}=" in self.uses
            weight = fresh * _SIGN_OF_USE**signs / alike.get(piece.key, 1) ** _AGAIN
            if piece.text not in asked and piece.text not in _SAYS_NOTHING:
                terms = self._terms(piece.text, weight) or {piece.text: DETAIL * weight}
                # That a common value is true of this record too is still news.
                terms[f"{note.last} {piece.order}"] = _AGAIN * DETAIL * weight
                yield piece, terms

    def _of_text(self, note: Note, fresh: float) -> Iterator[tuple[Piece, Terms]]:
        """The text of a file stays fresh for as long as the agent works on that file."""
        use = self.uses.get(note.target)
        in_use = (fresh + self._freshness(max(note.last, use.position if use else 0))) / 2
        per_token = _TEXT * in_use**_TEXT_FADING
        weight = fresh / (note.sent + note.returned or 1) ** 0.5
        for piece in note.pieces:
            if piece.form == "code":
                terms = self._terms(piece.text, weight, NAME)
                terms[piece.text] = (
                    per_token * piece_tokens(piece) + NAME * fresh * piece.stands_out
                )
                yield piece, terms
            elif piece.form != "field":
                terms = self._terms(piece.text, weight, NAME)
                # A few words are a label or a button, and say nothing alone.
                if len(piece.text.split(maxsplit=3)) > 3 or not piece.text.isascii():
                    # The lines of a log that differ only in their numbers say the same.
                    pattern = without_digits(piece.text)
                    text = per_token * piece_tokens(piece) * (1 if use else _AGAIN)
                    terms[pattern] = text + NAME * weight * (pattern != piece.text)
                yield piece, terms

    def _terms(self, text: str, weight: float, least: float = DETAIL) -> Terms:
        used, worth_of = self._attention, self._worth_of
        return {
            run: worth * weight + used.get(run, 0)
            for run in runs_in(text)
            if (worth := worth_of(run)) >= least
        }

    def _freshness(self, position: int) -> float:
        return freshness(self._now - position)


def _runs_of(note: Note) -> list[str]:
    texts = [value for _, value in note.arguments] + [piece.text for piece in note.pieces]
    return runs_in("\n".join([*texts, note.outcome]))
