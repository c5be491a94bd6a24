"""The things in use: what the agent is likely to pass to its tools next.

Pieces are taken by what each adds, for its length, to those shown before it: a greedy set cover.
The best guide is what the agent has passed to tools so far.
"""

import heapq
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from turnkeep._digest.notes import Digest, Note, Piece, Use, freshness
from turnkeep._digest.render import piece_tokens
from turnkeep._digest.terms import (
    DETAIL,
    IDENTIFIER,
    NAME,
    identifiers_in,
    long_words_in,
    runs_in,
    worth_of,
)

TEXT = 0.125
"""The worth of each token of code that was just read or written. It fades fast."""
TEXT_FADING = 6
PARAMETER = 8
"""Multiplies the worth of a field whose key tools take as a parameter."""
SPOKEN_OF = 6
"""Multiplies that of the fields of a record whose id was just said."""
AGAIN = 0.25
"""The share left to a value that is in the view already, or that another record has too."""
REPEATED = 6
STANDS_OUT = 0.3
WORD = 0.05
ONCE = 1
OUT = 1
LISTED = 4
LONG = 12
ALIKE = 0.25
FATT = 1
ARGS = 0
OWN = 1
NAMES = 0.8
FREQ = 0.7

_LEAST_WORTH_PER_TOKEN = 0.004
_LEAST_STEPS = 2
_LIST_MARKER = re.compile(r"^\s*(?:[-*•]|\d{1,3}[.)]) +")

Terms = dict[str, float]


class Step(NamedTuple):
    """Some pieces of a note. With none, just the line of its call."""

    note: int
    pieces: list[Piece]


def with_uses_in(notes: Sequence[Note], before: Mapping[str, Use]) -> dict[str, Use]:
    """Count each short argument, each value in any argument, and each parameter as `name=`."""
    uses = dict(before)
    for note in notes:
        if note.is_call and note.kind != "plan":
            whole = [value for _, value in note.arguments]
            sent = [piece.text for piece in note.pieces[: note.sent]]
            runs = dict.fromkeys(runs_in("\n".join(whole + sent)))
            values = [run for run in runs if run in uses or worth_of(run) >= NAME]
            keys = [key for key, _ in note.arguments] + [
                each.key for each in note.pieces[: note.sent]
            ]
            for value in dict.fromkeys([*whole, *values, *(f"{key}=" for key in keys if key)]):
                times, position = uses.get(value, (0, 0))
                uses[value] = Use(times + 1, max(position, note.first))
    return uses


def most_used(uses: Mapping[str, Use], count: int) -> dict[str, Use]:
    now = max((use.position for use in uses.values()), default=0)
    return dict(heapq.nlargest(count, uses.items(), key=lambda item: _attention(item[1], now)))


def _attention(use: Use, now: int) -> float:
    times: float = use.times**FREQ
    return times * freshness(now - use.position)


def pending_in(note: Note, uses: Mapping[str, Use]) -> Iterator[list[Piece]]:
    """If later calls took items from a list in this result, yield the others, the next one first.

    The items that were taken last come with it, to mark the place for the next fold.
    """
    lists: dict[tuple[str, int], list[tuple[Piece, int]]] = {}
    for piece in note.result:
        if piece.form == "line" or (piece.form == "field" and piece.path):
            use = uses.get(piece.text) or (piece.form == "line" and _use_of_line(piece, uses))
            used_at = use.position if use and use.position > note.last else 0
            lists.setdefault((piece.key, len(piece.path)), []).append((piece, used_at))
    for items in lists.values():
        used = [at for at, (_, used_at) in enumerate(items) if used_at]
        steps = [items[at][1] for at in used]
        is_distinct = len({piece.text for piece, _ in items}) == len(items)
        # Items that were picked out here and there, as from a search, are no list of work.
        is_in_order = bool(used) and used[-1] - used[0] < 2 * len(used) and steps == sorted(steps)
        if len(used) >= _LEAST_STEPS and is_distinct and is_in_order:
            marks = [items[at][0] for at in used[-_LEAST_STEPS:]]
            for piece, _ in items[used[-1] + 1 :]:
                yield [*marks, piece]
                marks = []


def _use_of_line(piece: Piece, uses: Mapping[str, Use]) -> Use | None:
    item = _LIST_MARKER.sub("", piece.text).strip()
    return uses.get(item) or next((uses.get(each) for each in identifiers_in(item)), None)


class ThingsInUse:
    """Values the pieces of one digest, in the light of the notes that stay in the view."""

    def __init__(
        self,
        digest: Digest,
        in_view: Sequence[Note],
        cost: Callable[[Step], int],
        may_show: Callable[[Step], bool],
    ) -> None:
        self._notes, self._cost, self._may_show = digest.notes, cost, may_show
        self.uses = with_uses_in(in_view, digest.uses)
        everything = [*digest.notes, *in_view]
        self._now = max((note.last for note in everything), default=0)
        self._attention = {value: _attention(use, self._now) for value, use in self.uses.items()}
        self._worth_of = cache(worth_of)
        self._by_order = cache(lambda at: {each.order: each for each in digest.notes[at].pieces})
        self._share_left: Terms = {}
        self._heap: list[tuple[float, int, Step, float, Terms]] | None = None
        self.has_values = any(note.is_call for note in digest.notes)
        self._spoken_of: Terms = {}
        self._topic: set[str] = set()
        if self.has_values:
            for note in everything:
                if not note.is_call:
                    runs = runs_in(_text_of(note))
                    said = (run for run in runs if self._worth_of(run) == IDENTIFIER)
                    self._spoken_of |= dict.fromkeys(said, self._freshness(note.last) ** 2)
            for note in in_view:
                self._share_left |= dict.fromkeys(runs_in(_text_of(note)), AGAIN)
                sent = [value for _, value in note.arguments] + [
                    each.text for each in note.pieces[: note.sent]
                ]
                self._topic.update(long_words_in(" ".join(sent)))

    def piece(self, note: int, order: int) -> Piece | None:
        return self._by_order(note).get(order)

    def now_shown(self, step: Step, *, is_first: bool) -> None:
        """Take note that the values in these pieces need no repeating."""
        if self.has_values:
            note, texts = self._notes[step.note], [piece.text for piece in step.pieces]
            if is_first:
                texts += [note.outcome, *(value for _, value in note.arguments)]
            is_name = len(step.pieces) == 1 and step.pieces[0].form == "name"
            shown = [*texts, *runs_in("\n".join(texts))]
            self._share_left.update(dict.fromkeys(shown, AGAIN if is_name else 0))

    def steps(self) -> Iterator[Step]:
        """Yield the best step, given all that is shown by then. Later pieces win ties."""
        if self._heap is None:
            candidates = enumerate(self._candidates() if self.has_values else ())
            self._heap = [
                (
                    -(own + sum(terms.values())) / (sum(map(piece_tokens, step.pieces)) or 1),
                    -number,
                    step,
                    own,
                    terms,
                )
                for number, (step, own, terms) in candidates
                if own or terms
            ]
            heapq.heapify(self._heap)
        heap, left = self._heap, self._share_left
        while heap and -heap[0][0] >= _LEAST_WORTH_PER_TOKEN:
            queued, number, step, own, terms = heap[0]
            worth = own + sum([weight * left.get(term, 1) for term, weight in terms.items()])
            if not worth or not (cost := self._cost(step)) or not self._may_show(step):
                heapq.heappop(heap)
            elif worth / cost < -0.9 * queued:  # it has fallen since it was queued
                heapq.heapreplace(heap, (-worth / cost, number, step, own, terms))
            else:
                yield step
                heapq.heappop(heap)

    def _candidates(self) -> Iterator[tuple[Step, float, Terms]]:
        """Each step with its own worth, and with terms that count only where first shown."""
        for at, note in enumerate(self._notes):
            fresh = self._freshness(note.last)
            if not note.is_call:
                for piece in note.pieces:
                    terms = self._terms(piece.text, fresh, least=IDENTIFIER)
                    yield Step(at, [piece]), fresh * (piece.form == "attachment") * 10, terms
                continue
            yield Step(at, []), 0, self._of_call(note, fresh)
            for piece, own, terms in (*self._of_fields(note, fresh), *self._of_text(note, fresh)):
                yield Step(at, [piece]), own, terms

    def _of_call(self, note: Note, fresh: float) -> Terms:
        terms = self._terms(note.outcome, fresh)
        if note.outcome and not note.returned:
            terms[note.outcome] = OUT * fresh
        for _, value in note.arguments:
            terms |= self._terms(value, fresh) if ARGS or len(value) > 12 else {}
            if (use := self.uses.get(value)) and " " in value:
                terms[value] = self._attention[value] * (REPEATED if use.times > 1 else ONCE)
        return terms

    def _of_fields(self, note: Note, fresh: float) -> Iterator[tuple[Piece, float, Terms]]:
        """A short text in JSON is a value whatever it looks like."""
        fields = [piece for piece in note.pieces if piece.form == "field"]
        alike = Counter([piece.key or piece.order for piece in fields])
        asked = {value for _, value in note.arguments}
        interest: dict[int | None, float] = {None: self._spoken_of.get(note.target, 0)}
        for piece in fields:
            about = max(self._spoken_of.get(piece.text, 0), interest.get(piece.parent, 0))
            interest[piece.order] = about
            weight = fresh * SPOKEN_OF**about * (PARAMETER if f"{piece.key}=" in self.uses else 1)
            weight *= LISTED if not piece.key else 1
            weight /= len(fields) ** DILUTE * alike[piece.key or piece.order] ** ALIKE
            if piece.text not in asked and piece.text not in ("null", '""', "[]", "{}"):
                terms = self._terms(piece.text, weight) or {piece.text: DETAIL * weight}
                # That a common value is true of this record too is still news.
                own = OWN * AGAIN * DETAIL * weight + IDENTIFIER * fresh * piece.stands_out
                yield piece, own, terms

    def _of_text(self, note: Note, fresh: float) -> Iterator[tuple[Piece, float, Terms]]:
        """Its passages, and then the names in them, which can be kept where those are too long."""
        # The text of a file stays fresh for as long as the agent works on that file.
        use = self.uses.get(note.target)
        in_use = (fresh + self._freshness(max(note.last, use.position if use else 0))) / 2
        per_token = TEXT * in_use**TEXT_FADING
        share = (note.sent + note.returned or 1) ** -0.5
        names = dict.fromkeys(piece.text for piece in note.pieces if piece.form == "name")
        for piece in note.pieces:
            if piece.form in ("field", "name"):
                continue
            terms = self._terms(
                piece.text, fresh * share, least=NAME if piece.form == "code" else DETAIL
            )
            own = fresh * piece.stands_out * (10 if piece.form == "attachment" else STANDS_OUT)
            if piece.form == "code":
                names.update(dict.fromkeys(terms))
                terms[piece.text] = per_token * piece_tokens(piece)
            elif terms or " " in piece.text:  # a word alone is a button, or an item of a menu
                topical = self._topic.intersection(long_words_in(piece.text))
                terms |= dict.fromkeys(topical, WORD * in_use)
                terms[piece.text] = terms.get(piece.text, 0) + per_token * piece_tokens(piece) * (
                    1 if use else AGAIN
                )
            yield piece, own, terms
        for order, name in enumerate(names if NAMES else (), note.sent + note.returned):
            worth = self._attention.get(name, 0) + NAME * fresh
            yield Piece(order, "name", name), 0, {name: NAMES * worth}

    def _terms(self, text: str, weight: float, least: float = DETAIL) -> Terms:
        used, worth_of = self._attention, self._worth_of
        return {
            run: worth * weight * (min(3, max(1, len(run) / LONG)) if worth == 1 else 1)
            + used.get(run, 0)
            for run in runs_in(text)
            if (worth := worth_of(run)) >= least
        }

    def _freshness(self, position: int) -> float:
        return freshness(self._now - position)


DILUTE = 0


def _text_of(note: Note) -> str:
    texts = [value for _, value in note.arguments] + [piece.text for piece in note.pieces]
    return "\n".join([*texts, note.outcome])
