"""The index of one session: read from the store, brought up to date from the log, and stored.

The stored segments only save work. Whatever they lack is made in memory from the log, by the same
rules, so every process has the same index whatever it found.
"""

import logging
import threading
from collections.abc import Container, Iterable, Iterator, Sequence
from itertools import pairwise

from turnkeep._log.archiving import restored
from turnkeep._log.branch import merged
from turnkeep._log.codec import decode_or_damaged
from turnkeep._log.entry import Entry
from turnkeep._log.log import LogEnded, SessionLog
from turnkeep._log.records import Damaged, Passage, Record
from turnkeep._log.tail import Marks, Tail
from turnkeep._messages.memory_tools import is_memory_result
from turnkeep._search import cache, side_logs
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
from turnkeep._search.side_logs import SideLog, version_of
from turnkeep.errors import StoreError
from turnkeep.stores.protocol import DamagedLogError, Head

logger = logging.getLogger("turnkeep")

ROWS_PER_SEGMENT = 32
"""A new process reads and indexes fewer passages than this from the log itself."""

_PAGE = 1000
_COMPRESSED = b"x"  # how zlib begins a fold or a recall, which are slow to decode; never a message
_BYTES_BESIDE_A_TEXT = 250


class LogIndex:
    """All that this process knows of one log for searching it, until it is cleared or erased."""

    def __init__(self, tail: Tail) -> None:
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
        self._seen: tuple[Head, Marks] | None = None  # of the latest tail that was indexed
        self._lock = threading.Lock()

    @classmethod
    def of(cls, log: SessionLog, tail: Tail) -> "LogIndex":
        """The one that all threads share. It has yet to be brought up to date."""
        if (known := cache.index_of(log, tail)) is None:
            if tail.ledger.erasure >= 0:  # the words of an index that was pushed out may be left
                cache.terms_by_word.clear()
            cache.indexes.get().put(log.cache_key, known := cls(tail))
        return known

    def update(self, log: SessionLog, tail: Tail) -> Index:
        """The index of the whole log, as far as `tail` at least. Nothing is written."""
        with self._lock:
            seen, self._seen = self._seen, None  # so that it begins anew if this fails
            if seen is None or self.failures or not _goes_on_from(log, tail, *seen):
                self._load(log, tail)
                seen = None
            if self.index.messages < tail.ledger.messages:
                self._index_from_log(log, tail, tail.head.length)
            is_older = seen and seen[0].length > tail.head.length
            self._seen, index = seen if is_older else (tail.head, tail.marks), self.index
        self._note_size(log)
        return index

    def store_if_due(self, log: SessionLog, tail: Tail) -> None:
        """Store what the stored index lacks of this one, once that is worth a record."""
        with self._lock:
            if not self._seen or not self.is_due():
                return
            if len(self._seen[1]) > 1 and not log.still_holds(*self._seen):
                return  # it was made from a cached tail, of a store that has gone back to a backup
            self._read_stored(log)
            if self._side_log.is_outdated:
                self._stored = []
            if self.is_due():  # unless another worker has seen to it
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
            entries = _entries_at(log, tail, [*positions, *callers.values()])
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

    def is_due(self) -> bool:
        """Whether the stored index must be mended, or lacks enough for a record."""
        unstored = sum([len(self.index.rows_at(gap)) for gap in self._gaps()])
        return self._side_log.is_outdated or unstored >= ROWS_PER_SEGMENT

    def _agrees_with(self, log: SessionLog, tail: Tail) -> bool:
        """Whether the last indexed message is in the log, which a restored backup may lack."""
        if not self.index or (last := self.index[len(self.index) - 1]).position in self.failures:
            return True
        entry = tail.entry(last.position)
        if entry is None or entry.source:
            entry = _entries_at(log, tail, [last.position]).get(last.position)
        if entry is None or (entry.created_at or 0) != last.created_at:
            return False
        if entry.archived or not last.length:
            return True
        text = searchable_text(entry.message)[last.start : last.start + last.length]
        return fingerprint(text_hash(text)) == last.fingerprint

    def _index_from_log(self, log: SessionLog, tail: Tail, stop: int) -> None:
        start = self.index.length
        held = tail.since(start)
        records: Iterable[tuple[int, Record | Damaged]]
        # A tail lacks system and abandoned messages, and may show live text for stored.
        is_all = len(held) == tail.ledger.messages - self.index.messages
        if is_all and stop == tail.head.length and not any(entry.source for entry in held):
            records = [(entry.position, entry) for entry in held]
        else:
            pages = (range(at, min(stop, at + _PAGE)) for at in range(start, stop, _PAGE))
            records = (each for page in pages for each in _records_in(log, tail, page, page))
        if messages := list(self._messages_in(log, tail, records)):
            stop = messages[-1].position + 1 if stop == tail.head.length else stop
            self.index.extend([segment_of(range(start, stop), messages)])

    def _messages_in(
        self, log: SessionLog, tail: Tail, records: Iterable[tuple[int, Record | Damaged]]
    ) -> Iterator[Said]:
        caller, is_caller_known = None, False
        for position, record in records:
            if isinstance(record, Damaged):
                self.failures[position] = DamagedLogError(f"record {position} is damaged")
                if record.role:
                    yield Said(position, record.role, None, None, "")
            elif isinstance(record, Entry):
                if record.role == "assistant":
                    caller, is_caller_known = record, True
                elif record.role == "tool" and not is_caller_known:
                    at, is_caller_known = self._caller_before(self.index.messages), True
                    caller = tail.entry(at) or _entries_at(log, tail, [at]).get(at)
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
        if (indexes := cache.indexes.get()).get(log.cache_key) is self:
            size = self.index.size + self._text_bytes + self.embeddings.size
            indexes.put(log.cache_key, self, size)


def _goes_on_from(log: SessionLog, tail: Tail, head: Head, marks: Marks) -> bool:
    """Whether the tail continues the one that had this head and these marks."""
    return tail.marks[: len(marks)] == marks or log.still_holds(head, marks)


def _entries_at(log: SessionLog, tail: Tail, positions: Sequence[int]) -> dict[int, Entry]:
    """The messages at these positions. Those near each other share a read."""
    wanted = {at for at in positions if at >= 0}
    return {
        position: record
        for span in merged(range(at, at + 1) for at in wanted)
        for position, record in _records_in(log, tail, span, wanted)
        if isinstance(record, Entry)
    }


def _records_in(
    log: SessionLog, tail: Tail, span: range, wanted: Container[int]
) -> Iterator[tuple[int, Record | Damaged]]:
    """The wanted records in a span that may be messages, with their positions."""
    head, records = log.store.read(log.key, span.start, span.stop)
    if head.generation != tail.head.generation:
        raise LogEnded
    for position, data in enumerate(records, span.start):
        if position in wanted and not data.startswith(_COMPRESSED):
            yield position, decode_or_damaged(data, position)
