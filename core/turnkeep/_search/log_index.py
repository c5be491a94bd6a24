"""The index of one session: read from the store, brought up to date from the log, and stored.

The stored segments only save work. Whatever they lack is made in memory from the log, by the same
rules, so every process has the same index whatever it found.
"""

import logging
import threading
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

from turnkeep._log.archiving import restored
from turnkeep._log.branch import merged
from turnkeep._log.entry import Entry
from turnkeep._log.log import SessionLog
from turnkeep._log.records import Damaged, Passage
from turnkeep._log.tail import RecordHashes, Tail
from turnkeep._messages.memory_tools import is_memory_result
from turnkeep._search import side_logs
from turnkeep._search.embeddings import Embeddings
from turnkeep._search.index import Index
from turnkeep._search.passages import searchable_text, speaker_of
from turnkeep._search.segments import (
    ASSISTANT,
    FORMAT,
    TOOL,
    Said,
    Segment,
    chained,
    fingerprint,
    rules,
    segment_of,
    text_hash,
)
from turnkeep._search.side_logs import SideLog, has_much_new, version_of
from turnkeep._utils.cache import Cache
from turnkeep._utils.forking import PerProcess
from turnkeep.errors import StoreError
from turnkeep.stores.protocol import DamagedLogError, Head

logger = logging.getLogger("turnkeep")

_ROWS_PER_SEGMENT = 32
"""A new process reads and indexes fewer passages than this from the log itself."""

_PAGE = 1000
_BYTES_BESIDE_A_TEXT = 250
_LEAST_BYTES = 16 << 10

# A forked child begins anew, as it has none of the threads that may hold their locks.
_indexes: "PerProcess[Cache[LogIndex]]" = PerProcess(lambda: Cache(256 << 20, _LEAST_BYTES))


class _Seen(NamedTuple):
    """The latest tail that was indexed, by which a store that went back to a backup is noticed."""

    head: Head
    hashes: RecordHashes
    origin: object


class LogIndex:
    """All that this process knows of one log for searching it, until it is cleared or erased."""

    def __init__(self, log: SessionLog, tail: Tail) -> None:
        self.version = version_of(tail)
        self.index = Index()
        self.embeddings = Embeddings()
        self.failures: dict[int, StoreError] = {}
        """The positions whose text could not be read. They are tried again at the next use."""
        self._heading = side_logs.heading(FORMAT, tail, rules())
        self._side_log = SideLog(side_logs.INDEX)
        self._stored: list[range] = []
        """The positions that the stored index covers."""
        self._said: dict[int, Said] = {}
        self._text_bytes = 0
        self._seen: _Seen | None = None
        self._lock = threading.Lock()
        self._cache_key, self._holders = log.cache_key, log.holders
        self._holders.add(self)

    @classmethod
    def of(cls, log: SessionLog, tail: Tail) -> "LogIndex":
        """The one that all threads share. It has yet to be brought up to date."""
        known = _indexes.get().get(log.cache_key)
        if known is None or known.version != version_of(tail):
            _indexes.get().put(log.cache_key, known := cls(log, tail))
        return known

    def forget(self, generation: str, before: float) -> None:
        """Leave the cache, if the log was cleared or has an erasure that this does not know."""
        own_generation, erasure = self.version
        if generation == own_generation and before > erasure:
            self.embeddings.close()
            if _indexes.get().get(self._cache_key) is self:
                _indexes.get().discard(self._cache_key)

    def lags_behind(self, tail: Tail) -> bool:
        """Whether it has much of this tail yet to index, or of its own to store."""
        return has_much_new(tail, self.index.length, self.index.messages) or self._is_due()

    def update(self, log: SessionLog, tail: Tail) -> Index:
        """The index of the whole log, as far as `tail` at least. Nothing is written."""
        with self._lock:
            seen, self._seen = self._seen, None  # so that it begins anew if this fails
            if seen is None or self.failures or not _goes_on_from(log, tail, seen):
                self._load(log, tail)
                seen = None
            if self.index.messages < tail.ledger.messages:
                self._index_from_log(log, tail, tail.head.length)
            is_older = seen and seen.head.length > tail.head.length
            self._seen = seen if is_older else _Seen(tail.head, tail.hashes, tail.origin)
            index = self.index
        self._note_size(log)
        return index

    def store_if_due(self, log: SessionLog, tail: Tail) -> None:
        """Store what the stored index lacks of this one, once that is worth a record."""
        with self._lock:
            if not self._seen or not self._is_due():
                return
            head, hashes, _ = self._seen
            if len(hashes) > 1 and not log.still_holds(head, hashes):
                return  # it was made from a cached tail, of a store that has gone back to a backup
            self._read_stored(log)
            if self._side_log.is_outdated:
                self._stored = []
            if self._is_due():  # unless another worker has seen to it
                segments = [self.index.segment(gap) for gap in self._gaps()]
                self._side_log.append(log, tail, [self._heading + s.encoded() for s in segments])
                self._note_stored(segments)

    def passages(self, log: SessionLog, tail: Tail, rows: Iterable[int]) -> dict[int, Passage]:
        """The passage at each row. One that can't be read now, or has just gone, is left out."""
        index = self.index
        wanted = {row: index[row] for row in rows}
        if missing := {
            row: each for row, each in wanted.items() if each.position not in self._said
        }:
            callers = {
                each.position: self._caller_before(index.message_of[row])
                for row, each in missing.items()
                if each.role == TOOL
            }
            positions = {each.position for each in missing.values()}
            entries = log.entries_at(tail.head, [*positions, *callers.values()])
            for position in positions & entries.keys():
                try:
                    self._read_message(entries[position], entries.get(callers.get(position, -1)))
                except StoreError as error:
                    logger.warning("An archived output is passed over: %s", error)
            self._note_size(log)
        passages = {}
        for row, (position, start, length, *_) in wanted.items():
            if (said := self._said.get(position)) and (text := said.text[start : start + length]):
                speaker = speaker_of(said.role, said.name)
                passages[row] = Passage(
                    position, start, start + length, speaker, said.created_at, text
                )
        return passages

    def _load(self, log: SessionLog, tail: Tail) -> None:
        self._side_log = SideLog(side_logs.INDEX)
        self._assemble(log, tail, self._read_stored(log))
        if not self._agrees_with(log, tail):
            self._side_log.is_outdated = True
            self._assemble(log, tail, [])

    def _assemble(self, log: SessionLog, tail: Tail, segments: list[Segment]) -> None:
        """Begin anew with these segments, and fill the holes between them from the log."""
        self.index, self.failures, self._said, self._text_bytes = Index(), {}, {}, 0
        run: list[Segment] = []
        for segment in chained(segments):
            if segment.start > (run[-1].stop if run else self.index.length):
                if run:
                    self.index.extend(run)
                if segment.start > tail.head.length:
                    return
                self._index_from_log(log, tail, segment.start)
                run = []
            run.append(segment)
        if run:
            self.index.extend(run)

    def _read_stored(self, log: SessionLog) -> list[Segment]:
        """The segments that were stored since the last call, by any process."""
        records, is_all = self._side_log.unread(log)
        own = [each[len(self._heading) :] for each in records if each.startswith(self._heading)]
        if len(own) < len(records):
            self._side_log.is_outdated = True
        segments = list(filter(None, map(Segment.decoded, own)))
        if is_all:
            self._stored = []
        self._note_stored(segments)
        return segments

    def _note_stored(self, segments: list[Segment]) -> None:
        spans = [range(each.start, each.stop) for each in segments]
        self._stored = merged([*self._stored, *spans], bridged=0)

    def _gaps(self) -> list[range]:
        """The positions that this index covers, and the stored one does not."""
        end, failed = self.index.length, [range(at, at + 1) for at in self.failures]
        covered = [range(0), *merged([*self._stored, *failed], bridged=0), range(end, end)]
        gaps = (range(one.stop, min(end, other.start)) for one, other in pairwise(covered))
        return list(filter(None, gaps))

    def _is_due(self) -> bool:
        """Whether the stored index must be mended, or lacks enough for a record."""
        unstored = sum([len(self.index.rows_at(gap)) for gap in self._gaps()])
        return self._side_log.is_outdated or unstored >= _ROWS_PER_SEGMENT

    def _agrees_with(self, log: SessionLog, tail: Tail) -> bool:
        """Whether the last indexed message is in the log, which a restored backup may lack."""
        if not self.index or (last := self.index[len(self.index) - 1]).position in self.failures:
            return True
        entry = tail.entry(last.position)
        if entry is None or entry.source:
            entry = log.entries_at(tail.head, [last.position]).get(last.position)
        if entry is None or (entry.created_at or 0) != last.created_at:
            return False
        if entry.archived or not last.length:
            return True
        text = searchable_text(entry.message)[last.start : last.start + last.length]
        return fingerprint(text_hash(text)) == last.fingerprint

    def _index_from_log(self, log: SessionLog, tail: Tail, stop: int) -> None:
        start = self.index.length
        held = tail.since(start)
        records: Iterable[tuple[int, Entry | Damaged]]
        # A tail lacks system and abandoned messages, and may show live text for stored.
        is_all = len(held) == tail.ledger.messages - self.index.messages
        if is_all and stop == tail.head.length and not any(entry.source for entry in held):
            records = [(entry.position, entry) for entry in held]
        else:
            pages = (range(at, min(stop, at + _PAGE)) for at in range(start, stop, _PAGE))
            records = (each for page in pages for each in log.messages_in(tail.head, page, page))
        if messages := list(self._messages_in(log, tail, records)):
            stop = messages[-1].position + 1 if stop == tail.head.length else stop
            self.index.extend([segment_of(range(start, stop), messages)])

    def _messages_in(
        self, log: SessionLog, tail: Tail, records: Iterable[tuple[int, Entry | Damaged]]
    ) -> Iterator[Said]:
        caller, is_caller_known = None, False
        for position, record in records:
            if isinstance(record, Damaged):
                self.failures[position] = DamagedLogError(f"record {position} is damaged")
                if record.role:
                    yield Said(position, record.role, None, None, "")
            else:
                if record.role == "assistant":
                    caller, is_caller_known = record, True
                elif record.role == "tool" and not is_caller_known:
                    at, is_caller_known = self._caller_before(self.index.messages), True
                    caller = tail.entry(at) or log.entries_at(tail.head, [at]).get(at)
                try:
                    yield self._read_message(record, caller)
                except StoreError as error:
                    self.failures[position] = error
                    yield Said(position, record.role, None, record.created_at, "")

    def _caller_before(self, message: int) -> int:
        """The position of the last assistant's message before this one, or -1."""
        rows = (self.index[self.index.rows_of(each).start] for each in reversed(range(message)))
        return next((row.position for row in rows if row.role == ASSISTANT), -1)

    def _read_message(self, entry: Entry, caller: Entry | None) -> Said:
        """The memory tools' results only repeat the transcript, and would outrank it."""
        message = restored(entry).message
        name, text = message.name, "" if entry.erased else searchable_text(message)
        for call in caller.calls if caller and entry.role == "tool" else ():
            if call.id == message.tool_call_id:
                name, text = call.name, "" if is_memory_result(call, message.text) else text
        said = Said(entry.position, entry.role, name, entry.created_at, text)
        self._said[entry.position] = said
        self._text_bytes += len(text) + _BYTES_BESIDE_A_TEXT
        return said

    def _note_size(self, log: SessionLog) -> None:
        if (indexes := _indexes.get()).get(log.cache_key) is self:
            size = self.index.size + self._text_bytes + self.embeddings.size
            indexes.put(log.cache_key, self, size)


def resize_cache(capacity: int) -> None:
    _indexes.get().resize(capacity, _LEAST_BYTES)


def wait_for_vectors(log: SessionLog) -> None:
    if known := _indexes.get().get(log.cache_key):
        known.embeddings.wait_for_all()


def _goes_on_from(log: SessionLog, tail: Tail, seen: _Seen) -> bool:
    return tail.origin is seen.origin or log.still_holds(seen.head, seen.hashes)
