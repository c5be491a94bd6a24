"""Gives each passage of one log a vector, in a thread that callers wait for only so long."""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterable
from typing import NamedTuple

from turnkeep._log.log import SessionLog
from turnkeep._log.records import Passage
from turnkeep._log.tail import Tail
from turnkeep._search import Embedder
from turnkeep._search.index import Index
from turnkeep._search.segments import fingerprint, text_hash
from turnkeep._search.side_logs import VECTORS, SideLog, read_heading, version_of
from turnkeep._search.vectors import Matrix, Vector, are_alike, quantized, record_of, vectors_in
from turnkeep._utils.threads import call_with_timeout, start_thread
from turnkeep.errors import InputError, TurnkeepError

logger = logging.getLogger("turnkeep")

TURN_SECONDS = 2.0
SEARCH_SECONDS = 5.0

_BATCH = 32
_FEW_TEXTS = 8
_CALL_TIMEOUT_SECONDS = 60
_SECONDS_BETWEEN_WARNINGS = 3600
_MOST_QUERIES = 16
_BYTES_BESIDE_VALUES = 250

# An embedder has no name, so it is known by its vector for this text.
_PROBE = "On 3 May my sister's old dog ate lunch, and we took the train to work. Order A-17?"


class Job(NamedTuple):
    log: SessionLog
    tail: Tail
    index: Index  # type: ignore[assignment]
    passages: Callable[[Iterable[int]], dict[int, Passage]]
    """Reads the passages at some of its rows."""
    embedder: Embedder
    may_write: bool
    probe: Vector | None = None
    """The embedder's vector for the fixed text, if the caller knows it."""


class _Model:
    """What one embedder has made."""

    def __init__(self, probe: Vector) -> None:
        self.probe = probe
        self.side_log = SideLog(VECTORS)
        self.by_fingerprint: dict[int, Vector] = {}
        self.unsaved: dict[bytes, Vector] = {}
        self.queries: dict[str, Vector] = {}
        self.rows: tuple[Index | None, Matrix] = None, Matrix(len(probe))

    def note(self, text: str, vector: Vector) -> None:
        hashed = text_hash(text)
        self.by_fingerprint[fingerprint(hashed)] = self.unsaved[hashed] = vector

    def note_queries(self, made: dict[str, Vector]) -> None:
        self.queries = dict([*self.queries.items(), *made.items()][-_MOST_QUERIES:])

    def read_stored(self, job: Job) -> None:
        for record in self.side_log.unread(job.log)[0]:
            if read_heading(record)[1:3] != version_of(job.tail):
                self.side_log.is_outdated = True
                continue
            for hashed, vector in vectors_in(record, self.probe):
                self.by_fingerprint[fingerprint(hashed)] = vector

    def store(self, job: Job) -> None:
        while hashes := list(self.unsaved)[: 8 * _BATCH]:
            vectors = {hashed: self.unsaved.pop(hashed) for hashed in hashes}
            self.side_log.append(job.log, job.tail, [record_of(job.tail, self.probe, vectors)])

    def next_batch(self, job: Job) -> list[str]:
        """Give the index's rows the vectors that are known, and return the next texts to embed."""
        if self.rows[0] is not job.index:
            self.rows = job.index, Matrix(len(self.probe))
        index, matrix, known = job.index, self.rows[1], self.by_fingerprint
        while len(matrix) < len(index):
            rows = range(len(matrix), min(len(index), len(matrix) + _BATCH))
            lacking = [row for row in rows if index[row].fingerprint not in known]
            texts = dict.fromkeys(each.text for each in job.passages(lacking).values())
            if missing := [t for t in texts if fingerprint(text_hash(t)) not in known]:
                return missing
            for row in rows:  # one that has no text, or none that can be read, matches nothing
                matrix.append(known.get(index[row].fingerprint, 0 * self.probe))
        return []


class Embeddings:
    """Only its thread calls the embedder, one batch at a time."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._job: Job | None = None
        self._queries: list[str] = []
        self._known: tuple[Embedder, _Model] | None = None
        self._working_since: float | None = None
        self._calling_since: float | None = None
        self._last_call_seconds = 0.0
        self._warned_at = -math.inf
        self._is_closed = False

    @property
    def size(self) -> int:
        if not self._known:
            return 0
        model = self._known[1]
        return len(model.by_fingerprint) * (2 * len(model.probe) + _BYTES_BESIDE_VALUES)

    def start(self, job: Job, query: str | None = None) -> None:
        """Embed the query first, and then the passages that have no vector."""
        with self._changed:
            may_write = job.may_write or bool(self._job and self._job.may_write)
            self._job = job._replace(may_write=may_write)
            if query:
                self._queries = [*self._queries, query][-_MOST_QUERIES:]
            if self._working_since is None:
                self._working_since = time.monotonic()
                start_thread(self._work, "embed")

    def wait_in_turn(self, embedder: Embedder, query: str | None = None) -> None:
        """A backlog holds up only the turn that finds it, and a slow embedder only the first."""
        began = time.monotonic()
        with self._changed:
            while self._working_since is not None and not self._is_slow(TURN_SECONDS):
                has_query = not query or self.query_vector(embedder, query) is not None
                left = (
                    (self._working_since if has_query else began) + TURN_SECONDS - time.monotonic()
                )
                if left <= 0:
                    break
                self._changed.wait(left)
            if query and self._working_since and self.query_vector(embedder, query) is None:
                self._warn(f"it took more than {TURN_SECONDS:g} seconds")

    def wait_for_all(self, patience: float = _CALL_TIMEOUT_SECONDS) -> None:
        """Until all is done, unless one call of the embedder takes `patience` seconds."""
        with self._changed:
            while self._working_since is not None:
                if self._is_slow(patience):
                    self._warn(f"it took more than {patience:g} seconds")
                    return
                self._changed.wait(patience / 10)

    def probe(self, embedder: Embedder) -> Vector | None:
        model = self._model_of(embedder)
        return model.probe if model else None

    def query_vector(self, embedder: Embedder, query: str) -> Vector | None:
        model = self._model_of(embedder)
        return model.queries.get(query) if model else None

    def row_vectors(self, probe: Vector, index: Index) -> Matrix | None:
        """The vectors of as many of the index's first rows as have one by this embedder."""
        if not self._known or not are_alike((model := self._known[1]).probe, probe):
            return None
        indexed, matrix = model.rows
        return matrix if indexed is index else None

    def close(self) -> None:
        self._is_closed = True

    def _model_of(self, embedder: Embedder) -> _Model | None:
        known = self._known
        return known[1] if known and known[0] == embedder else None

    def _is_slow(self, seconds: float) -> bool:
        since = self._calling_since
        return max(self._last_call_seconds, time.monotonic() - since if since else 0) >= seconds

    def _work(self) -> None:
        job, is_done = None, False
        while True:
            with self._changed:
                self._changed.notify_all()
                if self._job is None or self._is_closed or (is_done and self._job is job):
                    self._job, self._queries, self._working_since = None, [], None
                    return
                is_new, job = self._job is not job, self._job
                queries, self._queries = self._queries, []
            try:
                is_done = self._step(job, queries, is_new=is_new)
            except Exception as error:
                self._warn(str(error) if isinstance(error, TurnkeepError) else type(error).__name__)
                is_done = True

    def _step(self, job: Job, queries: list[str], *, is_new: bool) -> bool:
        """Embed one batch. True if there was nothing left."""
        model = self._model_of(job.embedder) or self._identified(job, queries)
        if is_new:
            model.read_stored(job)
        missing = model.next_batch(job)
        # A request was embedded as a query before it was indexed, or is so in this batch.
        made = dict(model.queries)
        if texts := [text for text in dict.fromkeys([*queries, *missing]) if text not in made]:
            made |= self._embedded(job.embedder, texts, model.probe)
        model.note_queries({query: made[query] for query in queries})
        for text in missing:
            model.note(text, made[text])
        if job.may_write and not (self._is_closed or job.log.is_temporary):
            model.store(job)
        return not missing

    def _identified(self, job: Job, queries: list[str]) -> _Model:
        """Another function may be the same model, whose vectors then stay."""
        if job.probe is None:
            made = self._embedded(job.embedder, [_PROBE, *queries])
        else:
            made = {_PROBE: job.probe}
        is_same = self._known and are_alike(self._known[1].probe, made[_PROBE])
        model = self._known[1] if self._known and is_same else _Model(made[_PROBE])
        model.note_queries({query: made[query] for query in queries if query in made})
        self._known = job.embedder, model
        return model

    def _embedded(
        self, embedder: Embedder, texts: list[str], like: Vector | None = None
    ) -> dict[str, Vector]:
        began = self._calling_since = time.monotonic()
        try:
            result = call_with_timeout(lambda: embedder(list(texts)), _CALL_TIMEOUT_SECONDS)
        finally:
            self._calling_since = None
            if len(texts) <= _FEW_TEXTS:  # a full batch says little of how long a query takes
                self._last_call_seconds = time.monotonic() - began
        try:
            made = dict(zip(texts, map(quantized, result), strict=True))
        except (TypeError, ValueError):
            raise InputError("it must return one vector of finite numbers for each text") from None
        if len({len(vector) for vector in (like, *made.values()) if vector is not None}) > 1:
            self._known = None
            raise InputError("its vectors differ in length")
        return made

    def _warn(self, cause: str) -> None:
        with self._changed:
            if time.monotonic() - self._warned_at < _SECONDS_BETWEEN_WARNINGS:
                return
            self._warned_at = time.monotonic()
        logger.warning("Search and recall go by words, without the embedder: %s", cause)
