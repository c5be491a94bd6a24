"""Search and recall from end to end: brings indexes and vectors up to date, and ranks."""

import logging
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from turnkeep._log.address import Address
from turnkeep._log.branch import Branch
from turnkeep._log.log import LogEnded, SessionLog
from turnkeep._log.records import OtherSession, Passage
from turnkeep._log.refs import ref_to
from turnkeep._log.tail import Tail
from turnkeep._search import Embedder, Hit
from turnkeep._search.companions import Pick
from turnkeep._search.embeddings import SEARCH_SECONDS, Job
from turnkeep._search.index import Index
from turnkeep._search.log_index import LogIndex
from turnkeep._search.ranking import Corpus, Effort, passages_with, rank, rare_weight, term_weights
from turnkeep._search.segments import ROLE_NAMES, fingerprint, text_hash
from turnkeep._search.selection import groups_for, picks_that_fit
from turnkeep._search.sources import without_forgotten
from turnkeep._search.terms import Term, key_terms, terms_in, words_in
from turnkeep._search.vectors import closeness
from turnkeep.stores.protocol import DamagedLogError

logger = logging.getLogger("turnkeep")

_MOST_EMBEDDED_CHARS = 1000
_MOST_QUERY_CHARS = 4000
_MOST_QUERY_TERMS = 64
_LATEST_USES = 4
_CANDIDATES = 2000
_PAGE = 256
_END = 1 << 62
_SNIPPET_CHARS = 240
_STRETCH = re.compile(r"\S{1,40}")


class IndexedLog(NamedTuple):
    """A log with its index, as of one tail."""

    log: SessionLog
    tail: Tail
    known: LogIndex
    index: Index  # type: ignore[assignment]

    @classmethod
    def of(cls, log: SessionLog, tail: Tail) -> "IndexedLog":
        known = LogIndex.of(log, tail)
        return cls(log, tail, known, known.update(log, tail))

    def allowed(self, *hidden: range) -> Branch:
        """The rows of the current branch, but for those at the `hidden` positions."""
        index, later = self.index, range(self.tail.head.length, _END)
        abandoned = index.abandoned_rows(self.tail.branch)
        return Branch([*abandoned, *map(index.rows_at, (*hidden, later))])

    def passages(self, rows: Iterable[int]) -> dict[int, Passage]:
        return self.known.passages(self.log, self.tail, rows)

    def store_index(self) -> None:
        if not self.log.is_temporary:
            self.known.store_if_due(self.log, self.tail)

    def job(self, embedder: Embedder, *, may_write: bool) -> Job:
        return Job(self.log, self.tail, self.index, self.passages, embedder, may_write)

    def embed(self, embedder: Embedder, query: str | None = None, *, may_write: bool) -> None:
        """Make the vectors that are lacking, and wait for them as long as a turn may."""
        self.known.embeddings.start(self.job(embedder, may_write=may_write), query)
        self.known.embeddings.wait_in_turn(embedder, query)


class Request(NamedTuple):
    """What to recall for, and what the view has already."""

    text: str
    positions: range
    """Where it is in the log. Empty if it is not stored."""
    sentences: Sequence[str]
    """Those that the user typed."""
    room: int
    size_of: Callable[[str], int]
    """What a passage takes of the room."""
    hidden: Sequence[range]
    """The positions of the messages that are in view."""
    is_shown: Callable[[str], bool]


def indexed_logs(logs: Iterable[SessionLog]) -> Iterator[IndexedLog]:
    """Other sessions, each as it stands now. One that is damaged is passed over."""
    for log in logs:
        try:
            session = IndexedLog.of(log, log.tail())
        except LogEnded:
            continue
        except DamagedLogError as error:
            logger.warning("A damaged session is passed over: %s", error)
            continue
        _warn_of_failures(session)
        yield session


def recall(
    own: IndexedLog,
    others: Sequence[IndexedLog],
    request: Request,
    embedder: Embedder | None,
    *,
    may_write: bool,
) -> list[Passage]:
    """The passages for a request, best first."""
    _warn_of_failures(own)
    sessions, query = [own, *others], _embedded_part(" ".join(request.sentences))
    if embedder:
        own.embed(embedder, query, may_write=may_write)
        _embed_others(own, others, embedder, may_write=may_write)
    corpora = []
    for session, meanings in zip(sessions, _meanings(sessions, embedder, query), strict=True):
        hidden = [range(session.tail.ledger.start), *(request.hidden if session is own else ())]
        corpora.append(Corpus(session.index, session.allowed(*hidden), meanings))
    is_topical = _topical(own, corpora[0], request)
    groups = groups_for(request.sentences, corpora, request.room, is_topical)

    passages = _passages(sessions, {pick for group in groups for pick in group.picks})
    texts = {
        pick: without_forgotten(passage, sessions[pick.corpus].tail).text
        for pick, passage in passages.items()
    }
    found = []
    # What the view shows has taken its room too, or asking again would bring only worse.
    for pick in picks_that_fit(groups, texts, request.size_of, request.text):
        if not request.is_shown(texts[pick]):
            passage, (log, tail, *_) = passages[pick], sessions[pick.corpus]
            if pick.corpus:  # nothing of another session is stored in this one
                passage = Passage(*passage[:3], source=OtherSession(log.key, tail.head.generation))
            found.append(passage)
    return found


def search(log: SessionLog, query: str, limit: int, embedder: Embedder | None) -> list[Hit]:
    """The best messages of one session. Raises `StoreError` if some of it can't be read."""
    own = IndexedLog.of(log, log.tail())
    for error in own.known.failures.values():
        raise error
    if embedder and query.strip() and own.index:
        own.known.embeddings.start(own.job(embedder, may_write=False), _embedded_part(query))
        own.known.embeddings.wait_for_all(SEARCH_SECONDS)
    return [hit for _, hit in best_hits([own], query, limit, embedder)]


def best_hits(
    sessions: Sequence[IndexedLog], query: str, limit: int, embedder: Embedder | None = None
) -> list[tuple[IndexedLog, Hit]]:
    """Each message once, by its best passage, and with its session."""
    query, corpora = query[:_MOST_QUERY_CHARS], []
    meanings = _meanings(sessions, embedder, _embedded_part(query))
    for session, meaning in zip(sessions, meanings, strict=True):
        corpora.append(Corpus(session.index, session.allowed(), meaning))
    every = term_weights(key_terms(query) or sorted(terms_in(query)), corpora)
    known = [term for term in every if passages_with(term, corpora)]
    rarest = sorted(known, key=every.__getitem__, reverse=True)[:_MOST_QUERY_TERMS]
    weights = {term: every[term] for term in rarest}
    scored = []
    for number, (session, corpus) in enumerate(zip(sessions, corpora, strict=True)):
        matches = _best_rows(corpus, weights) if every else _rows_with_words(session, query)
        scored += [(score, Pick(number, row)) for score, row in islice(matches, min(limit, _END))]
    picks = [pick for _, pick in sorted(scored, key=lambda each: -each[0])[:limit]]
    passages = _passages(sessions, picks)
    hits = []
    for pick in filter(passages.__contains__, picks):
        session = sessions[pick.corpus]
        hits.append((session, _hit(session.index, pick.row, passages[pick].text, weights)))
    return hits


def _best_rows(corpus: Corpus, weights: dict[Term, float]) -> Iterator[tuple[float, int]]:
    """The score and the row of each message's best passage, the best first."""
    seen, candidates = set(), _CANDIDATES
    while True:
        matches = rank(corpus, weights, Effort(_END, candidates))
        for score, row, _ in matches:
            if (message := corpus.index.message_of[row]) not in seen:
                seen.add(message)
                yield score, row
        if len(matches) < candidates:
            return
        candidates *= 8  # one long message may hold all the candidates


def _rows_with_words(session: IndexedLog, query: str) -> Iterator[tuple[float, int]]:
    """For a query of words too common to be indexed: the latest messages that have them all."""
    words, allowed, seen = set(words_in(query)), session.allowed(), set()
    for stop in range(len(session.index), 0, -_PAGE) if words else ():
        rows = (row for row in reversed(range(max(0, stop - _PAGE), stop)) if row in allowed)
        for row, passage in session.passages(rows).items():
            if passage.position not in seen and words.issubset(words_in(passage.text)):
                seen.add(passage.position)
                yield 0, row


def _hit(index: Index, row: int, text: str, weights: dict[Term, float]) -> Hit:
    def weight(stretch: re.Match[str]) -> float:
        return sum(weights.get(term, 0) for term in terms_in(stretch[0]))

    best = max(_STRETCH.finditer(text), key=weight)
    start = max(0, min(best.start() - _SNIPPET_CHARS // 3, len(text) - _SNIPPET_CHARS))
    stop, rows = start + _SNIPPET_CHARS, index.rows_of(number := index.message_of[row])
    before = "…" if start or row > rows[0] else ""
    after = "…" if stop < len(text) or row < rows[-1] else ""
    snippet = before + " ".join(text[start:stop].split()) + after
    return Hit(number, ref_to(index[row].position), ROLE_NAMES[index[row].role], snippet)


def _passages(sessions: Sequence[IndexedLog], picks: Iterable[Pick]) -> dict[Pick, Passage]:
    rows: dict[int, list[int]] = {}
    for number, row in picks:
        rows.setdefault(number, []).append(row)
    found: dict[Pick, Passage] = {}
    for number in rows:
        try:
            passages = sessions[number].passages(rows[number])
        except (LogEnded, DamagedLogError) as error:
            if len(sessions) == 1:
                raise
            logger.warning("A session is passed over: %s", error)
        else:
            found |= {Pick(number, row): passage for row, passage in passages.items()}
    return found


def _topical(own: IndexedLog, corpus: Corpus, request: Request) -> Callable[[Term], bool]:
    """Tells whether the messages in view, other than the request, are among a term's last uses."""
    index, on_branch = own.index, own.allowed(range(own.tail.ledger.start), request.positions)
    repeated = fingerprint(text_hash(request.text.strip()))

    def is_topical(term: Term) -> bool:
        latest = (r for r in corpus.rows_with(term)[-_LATEST_USES:] if r not in corpus.allowed)
        return any(row in on_branch and index[row].fingerprint != repeated for row in latest)

    return is_topical


def _warn_of_failures(session: IndexedLog) -> None:
    for error in islice(session.known.failures.values(), 1):
        name = Address.from_store_key(session.log.key).session_id
        logger.warning("A message of session %r is passed over: %s", name, error)


def _embed_others(
    own: IndexedLog, others: Sequence[IndexedLog], embedder: Embedder, *, may_write: bool
) -> None:
    if (probe := own.known.embeddings.probe(embedder)) is None:
        return
    behind = [
        other
        for other in others
        if len(other.known.embeddings.row_vectors(probe, other.index) or ()) < len(other.index)
    ]
    for other in behind:
        other.known.embeddings.start(other.job(embedder, may_write=may_write)._replace(probe=probe))
    for other in behind:
        other.known.embeddings.wait_in_turn(embedder)


def _meanings(
    sessions: Sequence[IndexedLog], embedder: Embedder | None, query: str
) -> list[dict[int, float]]:
    """For each session, what their meaning adds to the scores of its rows."""
    if embedder:
        embeddings = sessions[0].known.embeddings
        vector, probe = embeddings.query_vector(embedder, query), embeddings.probe(embedder)
        if vector is not None and probe is not None:
            matrices = [each.known.embeddings.row_vectors(probe, each.index) for each in sessions]
            rare = rare_weight([each.index for each in sessions])
            close = closeness(vector, matrices)
            return [{row: rare * worth for row, worth in each.items()} for each in close]
    return [{} for _ in sessions]


def _embedded_part(query: str) -> str:
    return query.strip()[:_MOST_EMBEDDED_CHARS]
