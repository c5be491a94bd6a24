"""The passages without which a match could mislead: its question, and what may have changed it.

No rule finds every correction in a few passages, so several signs are used together: where a
message stands, the words and the topic that it shares with the match, and how it is worded.
"""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from heapq import nlargest
from itertools import islice, takewhile
from typing import NamedTuple

from turnkeep._log.branch import Branch
from turnkeep._search.index import Index
from turnkeep._search.ranking import Corpus, ScoredRow
from turnkeep._search.segments import ASSISTANT, TOOL, USER, Row
from turnkeep._search.terms import CHARACTER, ID, NUMBER, Term, kind_of
from turnkeep._search.traits import (
    ASKS,
    CHANGES,
    CURT,
    LASTS,
    LISTS,
    OPENS,
    REVISES,
    SHORT,
    SHORT_CHARS,
)

# Of the best match's weight, what a later passage needs to count as saying the same thing anew.
_RESTATES = 0.5
_FEW, _SEVERAL = 2, 3
"""How many passages one sign may bring."""
_RARE, _UNCOMMON = 4, 32
"""In passages that have the term."""
_REVISION_REACH = 12
"""In the user's messages: how far "that" or "it" refers back."""
_QUESTION_REACH = 16
_MOST_LOOKED_AT = 64


class Pick(NamedTuple):
    """A passage: which of the corpora it is in, and where."""

    corpus: int
    row: int


Matches = list[tuple[ScoredRow, Pick]]
"""The best first."""


class Companions:
    """Finds them for one request, among the corpora of all the sessions in reach."""

    def __init__(self, corpora: Sequence[Corpus]) -> None:
        self._corpora = corpora
        self._changes = self._latest(CHANGES)

    def group(self, pick: Pick) -> list[Pick]:
        """A passage among those that must come with it.

        Corrections stand first, so that a list which is cut short never has the original alone.
        """
        if (said := self._users_side(pick)) is None:
            return [pick]
        return [*self._changes_of(said), *self._revisions(said), pick, said]

    def whole_list(self, pick: Pick, matches: Matches, looking_back: bool) -> list[Pick]:
        """The list in the pick's message, or in the reply to it, with the matches beside it.

        A longer message of the user's may be the answer itself, unless they are `looking_back`.
        """
        index, allowed = self._session_of(pick)
        is_request = index[pick.row].role == USER
        rows = index.rows_of(index.message_of[pick.row] + is_request)
        if len(rows) < 2 or (is_request and not (looking_back or self._has(pick, SHORT))):
            return []
        items = [row for row in rows if index[row].traits & LISTS and row in allowed]
        if not items or (not is_request and pick.row > items[-1] + 1):
            return []
        beside = [each for _, each in matches if each.corpus == pick.corpus and each.row in rows]
        return [*(Pick(pick.corpus, row) for row in range(items[0], items[-1] + 1)), *beside]

    def loose_ends(self, pick: Pick) -> list[Pick]:
        """What may take the best match back, although nothing ties it to that."""
        if (said := self._users_side(pick)) is None:
            return []
        # In any language, a short message soon after may.
        following = [
            later
            for nth, later in enumerate(self._next_requests(said))
            if self._has(later, SHORT if nth < _SEVERAL else CURT)
        ]
        found = following[: 2 * _SEVERAL]
        if not self._has(said, SHORT):  # in long talk, these would crowd out the other matches
            return found
        topics = self._row(said).topics
        lasting = self._latest(LASTS)
        stated = (each for each in lasting if self._row(each).topics & topics)
        on_any_topic = (each for each in lasting if self._has(each, CURT))
        changes = (each for each in self._changes if self._has(each, SHORT))
        revisions = (each for each in self._latest(REVISES) if self._has(each, CURT))
        return [
            *self._after(pick, islice(stated, 1)),
            *self._after(pick, islice(changes, _SEVERAL)),
            *found,
            *self._after(pick, islice(revisions, _SEVERAL)),
            *self._after(pick, islice(on_any_topic, _FEW if topics else 0)),
        ]

    def updates(self, matches: Matches) -> Iterator[Pick]:
        """What was said later about the same thing as the best match, in any of the sessions."""
        best = matches[0][1]
        yield from self._restatements(matches)
        for _ in range(_SEVERAL):
            if (later := self._taken_up(best)) is None or not self._is_pointed(later):
                return
            yield (best := later)

    def _is_pointed(self, pick: Pick) -> bool:
        """Whether a word in common means something. Long talk has one by chance."""
        row = self._row(pick)
        return row.role == TOOL or row.length <= SHORT_CHARS or bool(row.traits & (SHORT | REVISES))

    def _changes_of(self, said: Pick) -> list[Pick]:
        """The latest changes on a topic on which this passage says something lasting."""
        if not (topics := self._row(said).topics):
            return []
        on_topic = (each for each in self._changes if self._row(each).topics & topics)
        return self._after(said, islice(on_topic, _FEW))

    def _revisions(self, said: Pick) -> list[Pick]:
        """The user's later passages that seem to withdraw or change this one, the latest first."""
        # A correction that does not name its subject follows soon, and is short.
        soon = [
            later
            for nth, later in enumerate(self._next_requests(said))
            if self._has(later, REVISES if nth else REVISES | CURT) and self._has(later, SHORT)
        ]
        named = nlargest(_FEW, self._on_the_same_thing(said))
        return sorted({*soon[:_SEVERAL], *named}, reverse=True)

    def _next_requests(self, said: Pick) -> list[Pick]:
        index, allowed = self._session_of(said)
        requests = index.having[OPENS]
        first = bisect_left(requests, index.rows_of(index.message_of[said.row]).stop)
        rows = (row for row in requests[first : first + _UNCOMMON] if row in allowed)
        return [Pick(said.corpus, row) for row in islice(rows, _REVISION_REACH)]

    def _on_the_same_thing(self, said: Pick) -> list[Pick]:
        """Later passages of the user's that name the same id, or that revise and share words."""
        index, allowed = self._session_of(said)
        found = set[int]()
        shared: dict[int, list[bool]] = {}  # for each word in common, whether it is rare
        stop = index.rows_of(index.message_of[said.row]).stop
        for term in self._words_of(said):
            if len(rows := self._corpora[said.corpus].rows_with(term)) > _UNCOMMON:
                continue
            is_id = len(rows) <= _RARE and kind_of(term) == ID
            for later in rows[bisect_left(rows, stop) :]:
                if is_id and index[later].role == USER:
                    found.add(later)
                elif index.has(later, REVISES):
                    shared.setdefault(later, []).append(len(rows) <= _RARE)
        for later, are_rare in shared.items():
            # A long passage shares a word or two with any other by chance.
            is_short = index[later].traits & SHORT
            if (any(are_rare) or len(are_rare) > 1) if is_short else sum(are_rare) > 2:
                found.add(later)
        return [Pick(said.corpus, later) for later in found if later in allowed]

    def _restatements(self, matches: Matches) -> list[Pick]:
        """The latest of the passages that have much of what the best one has, or that revise."""
        best, least = matches[0][1], _RESTATES * matches[0][0].own
        revising = [pick for _, pick in matches if self._has(pick, REVISES)]
        close = [pick for match, pick in matches if match.own >= least]
        latest = *nlargest(1, revising, self._said_at), *nlargest(_FEW, close, self._said_at)
        return [pick for pick in latest if self._said_at(pick) > self._said_at(best)]

    def _taken_up(self, pick: Pick) -> Pick | None:
        """A later passage that has rare words of this one, as "Thursday, not Tuesday" does."""
        # Short numbers, such as those of a time stamp, come again by chance.
        said, terms = self._row(pick), [t for t in self._words_of(pick) if kind_of(t) != NUMBER]
        shared: dict[Pick, float] = {}
        for number, corpus in enumerate(self._corpora):
            index, allowed = corpus.index, corpus.allowed
            if not index or index[len(index) - 1].created_at < said.created_at:
                continue
            for rows in (rows for rows in map(corpus.rows_with, terms) if len(rows) <= _RARE):
                for row in rows:
                    later, other = Pick(number, row), index[row]
                    is_same = number == pick.corpus and other.position == said.position
                    is_later = not is_same and self._said_at(later) > self._said_at(pick)
                    if is_later and row in allowed and other.role in (USER, said.role):
                        shared[later] = shared.get(later, 0) + 1 / len(rows)
        return max(shared, key=lambda each: (shared[each], self._said_at(each)), default=None)

    def _users_side(self, pick: Pick) -> Pick | None:
        """The passage itself if it is the user's. For a reply, the passage that asked for it."""
        index, allowed = self._session_of(pick)
        if (role := index[pick.row].role) != ASSISTANT:
            return pick if role == USER else None
        requests, number = index.having[OPENS], index.message_of[pick.row]
        before = bisect_left(requests, pick.row)
        for row in reversed(requests[max(0, before - _QUESTION_REACH) : before]):
            if row in allowed and number - index.message_of[row] <= _QUESTION_REACH:
                last = index.rows_of(index.message_of[row])[-1]
                return Pick(pick.corpus, last if index[last].traits & ASKS else row)
        return None

    def _latest(self, trait: int) -> list[Pick]:
        """Of each session's latest passages with the trait, those allowed, latest first."""
        picks = [
            Pick(number, row)
            for number, corpus in enumerate(self._corpora)
            for row in reversed(corpus.index.having[trait][-_MOST_LOOKED_AT:])
            if row in corpus.allowed
        ]
        return sorted(picks, key=self._said_at, reverse=True) if self._corpora[1:] else picks

    def _after(self, pick: Pick, latest_first: Iterable[Pick]) -> list[Pick]:
        then = self._said_at(pick)
        return list(takewhile(lambda each: self._said_at(each) > then, latest_first))

    def _words_of(self, pick: Pick) -> list[Term]:
        terms = self._corpora[pick.corpus].index.terms_of(pick.row)
        return [term for term in terms if kind_of(term) != CHARACTER]

    def _session_of(self, pick: Pick) -> tuple[Index, Branch]:
        corpus = self._corpora[pick.corpus]
        return corpus.index, corpus.allowed

    def _said_at(self, pick: Pick) -> tuple[float, int, int]:
        """Within one session the log gives the order. Of equal times, the later active is later."""
        return self._row(pick).created_at if self._corpora[1:] else 0, -pick.corpus, pick.row

    def _has(self, pick: Pick, traits: int) -> bool:
        return self._corpora[pick.corpus].index.has(pick.row, traits)

    def _row(self, pick: Pick) -> Row:
        return self._corpora[pick.corpus].index[pick.row]
