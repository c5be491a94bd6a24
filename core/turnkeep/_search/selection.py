"""Decides whether a request calls for recall, and chooses the passages that come back with it."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import NamedTuple

from turnkeep._search.companions import Companions, Matches, Pick
from turnkeep._search.ranking import (
    Corpus,
    Effort,
    highest_score,
    passages_with,
    rank,
    rare_weight,
    term_weights,
)
from turnkeep._search.terms import CHARACTER, Term, is_small_talk, key_terms, kind_of
from turnkeep._search.vocabulary import ASKING, FRAMING, LOOKING_BACK

_ASKS = re.compile(ASKING, re.IGNORECASE | re.VERBOSE)
_LOOKS_BACK = re.compile(LOOKING_BACK, re.IGNORECASE | re.VERBOSE)
_FRAMING = frozenset(key_terms(FRAMING))
_MOST_CHARS_PER_TOKEN, _LEAST_TOKENS_BESIDE = 5, 6  # of a passage, and its ref and speaker
_MOST_TERMS = 12
_LITTLE_EFFORT = Effort(postings=300, candidates=10, neighbours=2)
_CORPORA_IN_DEPTH = 4

# A request is taken to say at least, and at most, as much as this many words that occur once.
_LEAST_WORDS, _MOST_WORDS = 1.5, 5
_RARE_IN_PASSAGES = 8
_ON_THE_SUBJECT = 0.15  # what a match counts for a request that brings up nothing new
_BESIDE_THE_QUESTION = 0.25  # what a term counts in the rest of a request


class _Allowance(NamedTuple):
    """How much a kind of request recalls."""

    effort: Effort
    rooms: tuple[tuple[float, float], ...]
    """Levels of how much of the request its best match covers, each with the room that it earns."""
    cutoff: float
    """The share of the best score that other passages need."""


# "Which books did I like?" has many equal matches and needs them all. For a statement, many equal
# matches show that it is about nothing in particular.
_QUESTION = _Allowance(
    Effort(postings=1500, candidates=56, neighbours=8),
    rooms=((0.2, 1), (0.1, 0.2)),
    cutoff=0.25,
)
_SHORT_STATEMENT = _Allowance(
    Effort(postings=400, candidates=16, contrast=1.75),
    rooms=((0.8, 0.5), (0.12, 0.12)),
    cutoff=0.6,
)
_LONG_STATEMENT = _Allowance(
    Effort(postings=200, candidates=8, contrast=2.1),
    rooms=((0.8, 0.5), (0.45, 0.12)),
    cutoff=0.6,
)
_MOST_TERMS_OF_A_SHORT_STATEMENT = 7


class Group(NamedTuple):
    """Passages that come together or not at all."""

    picks: list[Pick]
    room: float
    """They come if all that is chosen then takes no more than this."""
    is_optional: bool = False
    """Whether later groups may come if this one does not fit."""


def groups_for(
    sentences: Sequence[str],
    corpora: Sequence[Corpus],
    room: int,
    is_topical: Callable[[Term], bool],
) -> list[Group]:
    """The passages for a request in order of need, and as many as could fit. It needs no text.

    A term `is_topical` if the latest messages have it.
    """
    asking = list(filter(_ASKS.search, sentences))
    looking_back = any(map(_LOOKS_BACK.search, asking))
    weights = _weights(sentences, asking, corpora)
    rarest = _rarest(weights, corpora)
    allowance = _QUESTION if asking else _for_statement(weights)
    covered = 1 / _amount_said(weights, corpora)
    if not looking_back and not all(is_small_talk(s) for s in sentences if s not in asking):
        covered *= _novelty(rarest, is_topical)
    if covered * max(highest_score(each, rarest) for each in corpora) < allowance.rooms[-1][0]:
        return []
    if not (matches := _matches(corpora, rarest, allowance.effort)):
        return []
    best = matches[0][0].score
    share = next((share for level, share in allowance.rooms if covered * best >= level), 0)
    if not share:
        return []
    good = [(match, pick) for match, pick in matches if match.score >= allowance.cutoff * best]
    companions = Companions(corpora)
    updates = companions.updates(matches)
    groups = _in_order_of_need(companions, good, updates, room, share, looking_back)
    return list(_while_they_may_fit(groups, corpora))


def picks_that_fit(
    groups: Sequence[Group],
    texts: Mapping[Pick, str],
    size_of: Callable[[str], int],
    request: str,
) -> list[Pick]:
    """The passages of the groups that fit, with each text once."""
    picks: list[Pick] = []
    seen, spent = {request, ""}, 0
    for group in groups:
        unseen = {text: pick for pick in group.picks if (text := texts.get(pick, "")) not in seen}
        size = sum(map(size_of, unseen))
        if unseen and spent + size > group.room:
            if group.is_optional:
                continue
            break
        seen.update(unseen)
        picks += unseen.values()
        spent += size
    return picks


def _weights(
    sentences: Sequence[str], asking: Sequence[str], corpora: Sequence[Corpus]
) -> dict[Term, float]:
    """A question that names something rare outweighs the talk around it."""
    weights = term_weights(key_terms(" ".join(sentences)), corpora)
    for term in _FRAMING.intersection(weights):
        weights[term] *= _BESIDE_THE_QUESTION
    asked = key_terms(" ".join(asking))
    rare = (term for term in asked if passages_with(term, corpora) <= _RARE_IN_PASSAGES)
    if any(_is_known(term, corpora) for term in rare):
        for term in weights.keys() - asked:
            weights[term] *= _BESIDE_THE_QUESTION
    return weights


def _novelty(weights: dict[Term, float], is_topical: Callable[[Term], bool]) -> float:
    """Below 1 for talk that goes on with the subject in view, which has most of what it needs."""
    new = sum([weight for term, weight in weights.items() if not is_topical(term)])
    return max(_ON_THE_SUBJECT, (new / sum(weights.values())) ** 3) if weights else 1


def _for_statement(weights: dict[Term, float]) -> _Allowance:
    terms = sum([kind_of(term) != CHARACTER for term in weights])
    return _SHORT_STATEMENT if terms <= _MOST_TERMS_OF_A_SHORT_STATEMENT else _LONG_STATEMENT


def _rarest(weights: dict[Term, float], corpora: Sequence[Corpus]) -> dict[Term, float]:
    by_rarity = sorted(weights, key=weights.__getitem__, reverse=True)
    known = (term for term in by_rarity if _is_known(term, corpora))
    return {term: weights[term] for term in islice(known, _MOST_TERMS)}


def _is_known(term: Term, corpora: Sequence[Corpus]) -> bool:
    """Whether a passage to pick may have the term. The request itself has all of its own."""
    for corpus in corpora:
        rows = corpus.rows_with(term)
        if len(rows) > _RARE_IN_PASSAGES or any(row in corpus.allowed for row in rows):
            return True
    return False


def _matches(corpora: Sequence[Corpus], weights: dict[Term, float], effort: Effort) -> Matches:
    matches = [
        (match, Pick(number, match.row))
        for number, corpus in enumerate(corpora)
        for match in rank(corpus, weights, effort if number < _CORPORA_IN_DEPTH else _LITTLE_EFFORT)
    ]
    return sorted(matches, key=lambda each: -each[0].score)


def _amount_said(weights: dict[Term, float], corpora: Sequence[Corpus]) -> float:
    rare = rare_weight([corpus.index for corpus in corpora])
    return min(max(sum(weights.values()), _LEAST_WORDS * rare), _MOST_WORDS * rare)


def _in_order_of_need(
    companions: Companions,
    good: Matches,
    updates: Iterator[Pick],
    room: int,
    share: float,
    looking_back: bool,
) -> Iterator[Group]:
    """The best match and what may outdate it may take all the room, and the rest a share."""
    best, *others = (pick for _, pick in good)
    yield Group(companions.group(best), room)
    for pick in islice(updates, 1):
        yield Group(companions.group(pick), room)
    # A request may ask two things, and guesses at a correction of one must not crowd out the other.
    _, closest = max(good, key=lambda each: each[0].own)  # by its own words, not its neighbours'
    if closest != best:
        yield Group(companions.group(closest), share * room, is_optional=True)
    for pick in companions.loose_ends(best):
        yield Group([pick], room)
    yield Group(companions.whole_list(closest, good, looking_back), share * room, is_optional=True)
    for pick in chain(updates, others):
        yield Group(companions.group(pick), share * room)


def _while_they_may_fit(groups: Iterator[Group], corpora: Sequence[Corpus]) -> Iterator[Group]:
    """Judged by their lengths, so that few texts are read in vain."""
    seen, least = set[int](), 0.0
    for group in groups:
        rows = (corpora[number].index[row] for number, row in group.picks)
        lengths = {row.fingerprint: row.length for row in rows if row.fingerprint not in seen}
        size = sum(lengths.values()) / _MOST_CHARS_PER_TOKEN + _LEAST_TOKENS_BESIDE * len(lengths)
        if not lengths or least + size <= group.room:
            yield group
            if not group.is_optional:
                seen.update(lengths)
                least += size
        elif not group.is_optional:
            return
