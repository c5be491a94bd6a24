"""Ranks passages by the query's terms that they, or the messages around them, contain."""

import math
from array import array
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import islice
from typing import NamedTuple

from turnkeep._log.branch import Branch
from turnkeep._search.index import Index
from turnkeep._search.passages import USUAL_CHARS
from turnkeep._search.segments import ASSISTANT, USER
from turnkeep._search.terms import CHARACTER, NUMBER, Term, kind_of
from turnkeep._search.traits import ASKS, WRAPPING

# An answer often leaves out the subject, which a message near it names. By offset: the share of a
# term's weight that a passage gets when that message has the term. The largest share comes first.
_NEIGHBOURS = ((-1, 0.7), (0, 0.5), (-2, 0.5), (1, 0.5), (2, 0.4), (-3, 0.3), (3, 0.3), (-4, 0.3))
_HAS_EVERY_TERM = 1.5
_LENGTH_POWER = 0.15
_LONG_MESSAGE_POWER = 0.25
_LONGEST_PENALISED = 16
_LONG_REPLY = 0.8  # it is mostly general knowledge, which the model has anyway
_ASKING = 0.9
_CHARACTER = 0.5  # it is more often a part of a word than a word
_ORDINARY_PLACE = 16
_FEWEST_PASSAGES = 16


class Corpus:
    """One session's passages, as one query sees them."""

    def __init__(self, index: Index, allowed: Branch, closeness: Mapping[int, float] = {}) -> None:
        self.index = index
        self.allowed = allowed
        """The rows that may be results."""
        self.closeness = closeness
        """What each row's meaning adds to its score."""
        self.rows_with = cache(index.rows_with)


class ScoredRow(NamedTuple):
    score: float
    row: int
    own: float
    """The part of the score that does not come from the neighbours, before any prior."""


class Effort(NamedTuple):
    """What a ranking may cost."""

    postings: int
    """How many occurrences of terms to go through. Common terms get only their latest."""
    candidates: int
    """How many of the passages with most of the terms to score with their neighbours."""
    neighbours: int = 0
    """For how many of those the messages around them are candidates too."""
    contrast: float = 0
    """Words match nothing unless the best passage has this many times an ordinary one's weight."""


def term_weights(terms: Sequence[Term], corpora: Sequence[Corpus]) -> dict[Term, float]:
    """BM25's inverse document frequency, over all the corpora together."""
    total, weights = _passages([corpus.index for corpus in corpora]), {}
    for term in terms:
        matching = min(total, passages_with(term, corpora))
        weight = math.log(1 + (total - matching + 0.5) / (matching + 0.5))
        weights[term] = weight * _CHARACTER if kind_of(term) == CHARACTER else weight
    return weights


def passages_with(term: Term, corpora: Sequence[Corpus]) -> int:
    return sum([len(corpus.rows_with(term)) for corpus in corpora])


def rare_weight(indexes: Sequence[Index]) -> float:
    """About the weight of a term that only one passage has."""
    return math.log(2 + _passages(indexes))


def _passages(indexes: Sequence[Index]) -> int:
    """Their number, or more if they are few: a word in two passages of two is not yet common."""
    return max(_FEWEST_PASSAGES, sum(map(len, indexes)))


def highest_score(corpus: Corpus, weights: dict[Term, float]) -> float:
    """What no passage's score can exceed."""
    return _HAS_EVERY_TERM * sum(weights.values()) + max(corpus.closeness.values(), default=0)


def rank(corpus: Corpus, weights: dict[Term, float], effort: Effort) -> list[ScoredRow]:
    """Score the passages that match: the best first, and the later of two equals."""
    index, allowed, closeness = corpus.index, corpus.allowed, corpus.closeness
    message_of = index.message_of
    terms = sorted(weights, key=weights.__getitem__, reverse=True)
    # A set of terms is an integer with a bit for each.
    weight_of, every_term = _Weights([weights[term] for term in terms]), (1 << len(terms)) - 1
    held, unread = _terms_by_row(list(map(corpus.rows_with, terms)), allowed, effort)
    by_weight = sorted(zip(map(weight_of.__getitem__, held.values()), held, strict=True))
    best = (row for _, row in reversed(by_weight) if row in allowed)
    candidates = list(islice(best, effort.candidates))
    if (
        len(by_weight) >= _ORDINARY_PLACE
        and by_weight[-1][0] < effort.contrast * by_weight[-_ORDINARY_PLACE][0]
    ):
        candidates.clear()
    others = (*_rows_around(index, candidates[: effort.neighbours]), *closeness)
    candidates += [row for row in others if row in allowed]

    if not candidates:
        return []

    # An id says nothing about the neighbours.
    topical = sum(1 << at for at, term in enumerate(terms) if kind_of(term) < NUMBER)
    nearby: dict[int, int] = defaultdict(int)
    for row, bits in held.items():
        nearby[message_of[row]] |= bits

    matches = []
    for row in set(candidates):
        number, bits = message_of[row], held.get(row, 0)
        for bit, rows in unread:
            if row <= rows[-1] and rows[bisect_left(rows, row)] == row:
                bits |= bit
        score = own = weight_of[bits]
        factor, missing = _HAS_EVERY_TERM if bits == every_term else 1, topical & ~bits
        for step, share in _NEIGHBOURS:
            if more := nearby.get(number + step, 0) & missing:
                score, missing = score + share * weight_of[more], missing ^ more
        meaning = closeness.get(row, 0)
        if score := (score * factor + meaning) * _prior(index, row):
            matches.append(ScoredRow(score, row, own + meaning))
    return sorted(matches, reverse=True)


def _terms_by_row(
    postings: list["array[int]"], allowed: Branch, effort: Effort
) -> tuple[dict[int, int], list[tuple[int, "array[int]"]]]:
    """The terms of each passage, and the terms that were too common to go through to the end."""
    held: dict[int, int] = {}
    unread, left = [], effort.postings
    widest_gap = max(allowed.abandoned, key=len, default=range(0))
    for at, rows in enumerate(postings):
        bit, most = 1 << at, max(1, left // min(2, len(postings) - at))
        first, last = bisect_left(rows, widest_gap.start), bisect_left(rows, widest_gap.stop)
        latest = (rows[max(0, first - most) : first] + rows[last:])[-most:]
        if len(latest) < len(rows) - (last - first):
            unread.append((bit, rows))
        left -= len(latest)
        for row in latest:
            held[row] = held.get(row, 0) | bit
    return held, unread


def _rows_around(index: Index, rows: Iterable[int]) -> Iterator[int]:
    """What was said just before and after, which may hold the answer without any of the terms."""
    for row in rows:
        number = index.message_of[row]
        for step in -1, 1, 2:
            yield from index.rows_of(number + step)[:1]
        if row + 1 in index.rows_of(number):
            yield row + 1


class _Weights(dict[int, float]):
    """The weight of each set of terms, added up when it is first asked for."""

    def __init__(self, weights: list[float]) -> None:
        super().__init__({0: 0.0})
        self._weights = weights

    def __missing__(self, bits: int) -> float:
        last = bits.bit_length() - 1
        total = self[bits] = self._weights[last] + self[bits ^ (1 << last)]
        return total


def _prior(index: Index, row: int) -> float:
    """Remarks and questions seldom hold an answer, and a huge output holds any word by chance."""
    passage, rows = index[row], index.rows_of(index.message_of[row])[:_LONGEST_PENALISED]
    prior: float = min(passage.length / USUAL_CHARS, 1) ** _LENGTH_POWER
    if (length := len(rows)) > 1:
        if passage.role == USER and not passage.traits & WRAPPING:  # whatever it is wrapped in
            length = sum([not index.has(each, WRAPPING) for each in rows]) or 1
        prior *= length**-_LONG_MESSAGE_POWER * (_LONG_REPLY if passage.role == ASSISTANT else 1)
    return prior * _ASKING if passage.traits & ASKS else prior
