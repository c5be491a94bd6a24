"""Orders pieces by what each adds, for its length, to those before it.

A piece is worth the exact values and the words in it that nothing better has covered. That drops
repetition and small talk in any language. Who said it and how long ago scale the worth.
"""

import heapq
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from turnkeep.digest.notes import Note, Piece
from turnkeep.text import UNSPACED
from turnkeep.tokens.estimate import estimate_tokens
from turnkeep.values import exact_values


class _Weights(NamedTuple):
    value: float
    """Of an identifier. Less exact values get their share of it."""
    word: float
    piece: float
    """Of being said at all, new or not."""


_WEIGHTS = {
    "user": _Weights(value=12, word=1.5, piece=1.5),
    "assistant": _Weights(value=7, word=0.12, piece=0.1),
    "argument": _Weights(value=10, word=0.2, piece=1.5),
    "result": _Weights(value=7, word=0.15, piece=0.15),
}
_LASTING_WORTH = 10.0  # of the opening request, a condition or an attachment
_ERROR_WORTH = 6.0
_OUTCOME_WORTH = 2.0
_FIELD_EXACTNESS = 0.3  # a short string in JSON is a value whatever it looks like
_HALF_LIFE = 25  # in messages
_USER_FLOOR = 0.5  # what the user stated exactly, or insisted on, never fades below this
_SHOWN_DISCOUNT = 0.15
_NOTE_COST = 8

_WORD = re.compile(
    rf"[{UNSPACED}]{{2}}|[^\x00-@\[-`{{-\xbf\u2000-\u206f\u3000-\u303f{UNSPACED}]{{4,}}"
)
# Cues of insistence. In a language not listed, a condition ranks as the user's other words do.
_CONDITION = re.compile(
    r"\b(?:must|never|always|only|do not|don['’]t|cannot|important|remember|make sure|at most"
    r"|no more than|allergic|nunca|siempre|sempre|jamais|toujours|niemals|immer|unbedingt|никогда"
    r"|всегда|обязательно)\b|必须|不要|不能|一定|务必|记住|必ず|絶対|ないで|반드시|절대|ห้าม|ต้อง(?!การ)",
    re.IGNORECASE,
)


class _Content(NamedTuple):
    values: dict[str, float]
    words: frozenset[str]
    is_condition: bool
    cost: int


@lru_cache(maxsize=4096)
def _content(text: str, name: str) -> _Content:
    values = dict(exact_values(text))
    if name and len(text) < 40 and len(values) < 2 and any(map(str.isalpha, text)):
        key, exactness = next(iter(values.items()), (text, 0.0))
        if text not in ("true", "false", "null") and not text[0].isdigit():
            values = {key: max(exactness, _FIELD_EXACTNESS)}
    words = frozenset(_WORD.findall(text.lower()))
    cost = 1 + estimate_tokens(name + text) * 2 // 3
    return _Content(values, words, bool(_CONDITION.search(text)), cost)


class _Candidate:
    __slots__ = ("base", "children", "cost", "note", "parent", "piece", "taken", "terms")

    def __init__(self, note: int, piece: Piece, cost: int) -> None:
        self.note, self.piece, self.cost = note, piece, cost
        self.base = 0.0
        self.terms: dict[str, float] = {}
        self.parent: _Candidate | None = None
        self.children: list[_Candidate] = []
        self.taken = False

    def with_what_it_needs(self) -> list["_Candidate"]:
        chain, link = [], self
        while not link.taken:
            chain.append(link)
            if link.parent is None:
                break
            link = link.parent
        return chain


def ranked(notes: Sequence[Note], shown: Sequence[Note], tokens: int) -> tuple[Note, ...]:
    """The notes with their best pieces, ranked, up to about `tokens`.

    `shown` are of messages that stay in the view: the digest need not repeat their values.
    """
    covered = {value: _SHOWN_DISCOUNT for _, piece in _pieces(shown) for value in _values(piece)}
    now = max((note.last for note in (*notes, *shown)), default=0)
    candidates = list(_candidates(notes, _attention([*notes, *shown], now), now))
    kept: dict[int, list[Piece]] = {}
    for rank, step in enumerate(_greedy(candidates, covered)):
        for candidate in step:
            kept.setdefault(candidate.note, []).append(candidate.piece._replace(rank=rank))
            tokens -= candidate.cost
        if tokens <= 0:
            break
    return tuple(notes[at]._replace(pieces=tuple(sorted(kept[at]))) for at in sorted(kept))


def _greedy(candidates: list[_Candidate], covered: dict[str, float]) -> Iterator[list[_Candidate]]:
    """Steps of a weighted set cover. `covered` is the share of its worth that a term has left."""
    begun: set[int] = set()
    by_note: dict[int, list[_Candidate]] = {}
    for candidate in candidates:
        by_note.setdefault(candidate.note, []).append(candidate)
    numbers = {candidate: at for at, candidate in enumerate(candidates)}

    def priority(candidate: _Candidate) -> tuple[float, int]:
        worth, cost = 0.0, 0 if candidate.note in begun else _NOTE_COST
        for link in candidate.with_what_it_needs():
            cost += link.cost
            worth += link.base
            for term, weight in link.terms.items():
                worth += weight * covered.get(term, 1)
        return -worth / cost, -numbers[candidate]

    heap = [priority(candidate) for candidate in candidates]
    heapq.heapify(heap)
    while heap:
        best = candidates[-heapq.heappop(heap)[1]]
        if best.taken:
            continue
        if heap and (current := priority(best)) > heap[0]:
            heapq.heappush(heap, current)  # its worth has fallen since it was queued
            continue
        step = best.with_what_it_needs()
        for link in step:
            link.taken = True
            covered.update(dict.fromkeys(link.terms, 0))
        if best.note in begun:
            cheaper = [child for link in step for child in link.children]
        else:
            begun.add(best.note)
            cheaper = by_note[best.note]
        for candidate in cheaper:
            if not candidate.taken:
                heapq.heappush(heap, priority(candidate))
        yield step


def _candidates(
    notes: Sequence[Note], attention: dict[str, float], now: int
) -> Iterator[_Candidate]:
    opening = next((note for note in notes if note.speaker == "user"), None)
    for at, note in enumerate(notes):
        freshness = _freshness(note, now)
        lasting = max(freshness, _USER_FLOOR) if note.speaker == "user" else freshness
        by_order: dict[int | None, _Candidate] = {}
        interest: dict[int | None, float] = {}
        outcome = next((piece for piece in note.pieces if piece.kind != "argument"), None)
        for piece in note.pieces:
            content = _content(piece.text, piece.name)
            source = note.speaker if note.speaker != "tool" else "result"
            weights = _WEIGHTS["argument" if piece.kind == "argument" else source]
            candidate = by_order[piece.order] = _Candidate(at, piece, content.cost)
            candidate.parent = by_order.get(piece.parent)
            if candidate.parent:
                candidate.parent.children.append(candidate)
            # A record that the conversation talks about makes all of its fields matter more.
            mentioned = max((attention.get(value, 0) for value in content.values), default=0)
            interest[piece.order] = max(mentioned, interest.get(piece.parent, 0))
            scale = freshness * (1 + interest[piece.order])
            candidate.terms = dict.fromkeys(content.words, weights.word * freshness)
            for value, exactness in content.values.items():
                fading = max(scale, lasting) if exactness >= 0.5 else scale
                candidate.terms["=" + value] = weights.value * exactness * fading
            candidate.base = weights.piece * freshness
            if piece.kind == "attachment":
                candidate.base += _LASTING_WORTH * max(freshness, _USER_FLOOR)
            elif piece.kind == "error":
                candidate.terms["!" + piece.text] = _ERROR_WORTH * freshness
            elif note.speaker == "user":
                if content.is_condition or (note is opening and piece.order < 3):
                    candidate.terms["!" + piece.text] = _LASTING_WORTH * lasting
            elif note.speaker == "tool" and piece is outcome:
                candidate.base += _OUTCOME_WORTH * freshness
            yield candidate


def _attention(notes: Sequence[Note], now: int) -> dict[str, float]:
    """For each identifier that was spoken of or passed to a tool, how lately that was."""
    return {
        value: _freshness(note, now)
        for note, piece in _pieces(notes)
        if note.speaker != "tool" or piece.kind == "argument"
        for value, exactness in _content(piece.text, piece.name).values.items()
        if exactness > 0.5
    }


def _freshness(note: Note, now: int) -> float:
    return 1 / (1 + ((now - note.last) / _HALF_LIFE) ** 2)


def _pieces(notes: Sequence[Note]) -> Iterator[tuple[Note, Piece]]:
    return ((note, piece) for note in notes for piece in note.pieces)


def _values(piece: Piece) -> Iterator[str]:
    return ("=" + value for value in _content(piece.text, piece.name).values)
