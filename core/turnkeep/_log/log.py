"""Reads and writes one log in a store, at a cost that does not grow with its length."""

import os
import time
import weakref
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from turnkeep._log.address import Address
from turnkeep._log.branch import merged
from turnkeep._log.codec import decode, decode_or_damaged, encode, may_be_message
from turnkeep._log.entry import Entry
from turnkeep._log.holders import holders_of
from turnkeep._log.ledger import Ledger
from turnkeep._log.profile_items import with_items_by_number
from turnkeep._log.records import (
    Checkpoint,
    Damaged,
    Erasure,
    Fold,
    Recall,
    Record,
    Shared,
    Summary,
    ViewSettings,
)
from turnkeep._log.tail import EMPTY_TAIL, Needs, RecordHashes, Tail
from turnkeep._utils.cache import Cache
from turnkeep.errors import StoreError
from turnkeep.stores.protocol import (
    Batch,
    DamagedLogError,
    Head,
    Page,
    ReplacingStore,
    Store,
    identity_of,
)

T = TypeVar("T")

# A new reader goes through all that follows the last checkpoint, so that is kept short and light.
_CHECKPOINT_EVERY = 32
_CHECKPOINT_BYTES = 64 << 10
_FIRST_READ = 12
_LONGEST_CATCH_UP = 256
_PAGE = 1000
_ATTEMPTS = 25
_BLANK = b"[]"  # still damaged, so that no reader takes the log for whole

# Shared by all memory objects, so that a fresh one starts warm. No tail from here is used for a
# view until the store has confirmed it.
tails: Cache[Tail] = Cache(128 << 20, least_size=128 << 10)


class LogEnded(StoreError):
    """The log was cleared, or expired, between two steps of one operation."""

    def __init__(self) -> None:
        super().__init__("the session was cleared or expired while it was in use")


def retrying(operation: Callable[[], T]) -> T:
    """Run an operation of several steps, from the top again if the log ends under it."""
    for _ in range(_ATTEMPTS):
        try:
            return operation()
        except LogEnded:
            continue
    raise LogEnded


class SessionLog:
    def __init__(self, store: Store, key: str) -> None:
        self.store = store
        self.key = key
        self.cache_key = identity_of(store), key
        self.is_temporary = False
        self.holders = holders_of(self.cache_key)

    # Reading

    def head(self) -> Head:
        return self.store.read(self.key, 0, 0).head

    def tail(self, needs: Needs = lambda tail: tail.start) -> Tail:
        """The tail as it is now, reaching back as far as needed."""
        return retrying(lambda: self.completed(self._latest(), needs))

    def known_tail(self) -> Tail:
        """The tail as this process last saw it. Enough to append to: the store checks it."""
        return tails.get(self.cache_key) or self._latest()

    def completed(self, tail: Tail, needs: Needs) -> Tail:
        tail, start = tail.completed(needs, partial(self.read, tail.head))
        is_remembered = start == tail.start and tail is tails.get(self.cache_key)
        return tail if is_remembered else self._remember(tail, start)

    def read(self, head: Head, start: int, stop: int) -> list[Record]:
        """Records of the generation that `head` is of."""
        return self._read(head, start, stop, decode)

    def scan(self, head: Head, start: int = 0) -> Iterator[Record]:
        """Every record from `start` up to `head`, read a page at a time."""
        for position in range(start, head.length, _PAGE):
            yield from self.read(head, position, position + _PAGE)

    def scan_past_damage(self, head: Head, start: int = 0) -> Iterator[Record | Damaged]:
        for position in range(start, head.length, _PAGE):
            yield from self._read(head, position, position + _PAGE, decode_or_damaged)

    def entries(self, head: Head, start: int = 0) -> Iterator[Entry]:
        """Every message from `start` up to `head`, on the branch or not."""
        return (record for record in self.scan(head, start) if isinstance(record, Entry))

    def entries_at(self, head: Head, positions: Iterable[int]) -> dict[int, Entry]:
        """The messages at these positions, but for damaged ones. Neighbours share a read."""
        wanted = {at for at in positions if at >= 0}
        return {
            position: record
            for span in merged(range(at, at + 1) for at in wanted)
            for position, record in self.messages_in(head, span, wanted)
            if isinstance(record, Entry)
        }

    def messages_in(
        self, head: Head, span: range, wanted: Container[int]
    ) -> Iterator[tuple[int, Entry | Damaged]]:
        """The messages and damaged records at the wanted positions of a span."""
        page = self.store.read(self.key, span.start, span.stop)
        if page.head.generation != head.generation:
            raise self._ended(head)
        for position, data in enumerate(page.records, span.start):
            if position in wanted and may_be_message(data):
                record = decode_or_damaged(data, position)
                if isinstance(record, Entry | Damaged):
                    yield position, record

    def branch_before(self, tail: Tail, before: int, page: int = 64) -> Iterator[Entry]:
        """The messages of the branch before a position, newest first, a page at a time."""
        while stop := tail.branch.last_before(before) + 1:
            before = max(0, stop - page)
            for record in reversed(self.read(tail.head, before, stop)):
                if isinstance(record, Entry) and record.position in tail.branch:
                    yield record

    def ledger(self) -> Ledger:
        """The ledger as it is now. Listing many sessions this way leaves the cache alone."""
        return retrying(self._loaded).ledger

    def bare_tail(self) -> Tail:
        """A tail with its branch and notes, but not what a view needs. It is not cached."""
        tail = retrying(self._loaded)
        ledger = tail.ledger
        if ledger.rewinds or ledger.remembered or ledger.agent_notes:
            return tail.completed(lambda tail: tail.start, partial(self.read, tail.head))[0]
        return tail

    def tail_at(self, head: Head, length: int, needs: Needs = lambda tail: tail.start) -> Tail:
        """The tail as it was when the log had `length` records."""
        start = max(0, length - _FIRST_READ)
        tail = self._replayed(head._replace(length=length), self.read(head, start, length))
        return tail.completed(needs, partial(self.read, head))[0]

    def still_holds(self, head: Head, hashes: RecordHashes) -> bool:
        """Whether the store has the records that a tail with this head and these hashes saw."""
        page = self.store.read(self.key, hashes[0][0] if hashes else 0, head.length)
        return page.head.generation == head.generation and _match(hashes, page.records)

    # Writing

    def append(
        self,
        tail: Tail,
        records: Sequence[Record],
        needs: Needs,
        settings: dict[str, Any] | None = None,
        ttl: float | None = None,
        token: str | None = None,
    ) -> tuple[Head, Tail | None]:
        """Append to the generation that `tail` is of, and give the entries their positions.

        With `settings`, these are a memory's messages, and renew the expiry by `ttl`. That is the
        session's own for None, and none for False. Returns the head after them, and the new tail
        unless someone else has written since `tail` was read.
        """
        given, new_ttl = records, None
        if settings is not None:
            new_ttl = self._ttl_of(tail) if ttl is None else ttl or None
            changed_ttl = None if new_ttl == tail.ledger.ttl else new_ttl or 0
            has_changed = settings != tail.ledger.settings or changed_ttl is not None
            if has_changed and not (records and isinstance(records[0], ViewSettings)):
                records = [ViewSettings(settings, ttl=changed_ttl), *records]
        token = token or os.urandom(8).hex()
        # The nonce tells this batch from another that took its place after a restore.
        data = [*map(encode, records[:-1]), encode(records[-1], nonce=token[:6])]
        durable = not all(isinstance(each, Fold | Recall | Shared | Checkpoint) for each in records)
        batch = Batch(data, token, tail.head, new_ttl, settings is not None, durable)
        if (head := self.store.append(self.key, batch)) is None:
            raise self._ended(tail.head)
        if head.length <= tail.head.length:  # the store knows the token from long ago
            return self.append(tail, given, needs, settings, ttl)
        for offset, record in enumerate(records):
            if isinstance(record, Entry):
                record.position = head.length - len(records) + offset
                record.stored_bytes = len(data[offset])
        if head.length != tail.head.length + len(records):
            return head, None
        tail = tail.extended(records, head, (*tail.hashes, _hash_of_last(head, data)))
        return head, self.checkpoint_if_due(self._remember(tail, needs(tail)), needs)

    def _ttl_of(self, tail: Tail) -> float | None:
        """Older formats and imports record no `ttl`, so there the expiry tells it."""
        if tail.ledger.ttl or tail.head.expires_at is None:
            return tail.ledger.ttl
        last = next(self.branch_before(tail, tail.head.length, page=8), None)
        return max(1, round(tail.head.expires_at - ((last and last.created_at) or time.time())))

    def append_derived(
        self, basis: Tail, record: Fold | Summary | Recall, needs: Needs
    ) -> Tail | None:
        """Append a record that quotes the messages of `basis`, unless some of them are gone.

        Returns the tail after it, or None if it was not stored.
        """
        record = record._replace(basis=basis.head.length)
        if isinstance(record, Fold):
            record = with_items_by_number(record, basis)
        tail = self._caught_up(basis, _PAGE)
        if tail is None or tail.ledger.is_outdated_by(record.basis):
            return None
        head, after = self.append(tail, [record], needs)
        if after is None and (after := self.tail(needs)).ledger.erasure >= record.basis:
            self.replace(head, {head.length - 1: record.emptied()})  # the erasure has missed it
            return None
        return after

    def announce(self, head: Head, erasure: Erasure) -> Head:
        """Append an erasure. That needs no tail, which a damaged log may not have."""
        batch = Batch([encode(erasure)], os.urandom(8).hex(), head, renews=False)
        if (after := self.store.append(self.key, batch)) is None:
            raise self._ended(head)
        self.holders.forget(head.generation, after.length - 1)
        return after

    def checkpoint_if_due(self, tail: Tail, needs: Needs) -> Tail:
        """Append a checkpoint if enough has come since the last, and return the tail after it.

        It follows the records that made it due, so refs don't depend on what a writer had cached.
        """
        records = tail.head.length - tail.checkpointed
        if records < _CHECKPOINT_EVERY and tail.bytes_since_checkpoint < _CHECKPOINT_BYTES:
            return tail
        with suppress(StoreError):  # it only saves reading, and the next append tries again
            if not self.still_holds(
                tail.head._replace(length=tail.hashes[0][0] + 1), tail.hashes[:1]
            ):
                return self.tail(needs)
            confirmed = tail._replace(hashes=tail.hashes[-1:])
            return (
                self.append(confirmed, [Checkpoint(tail.head.length, tail.ledger)], needs)[1]
                or tail
            )
        return tail

    def replace(self, head: Head, records: Mapping[int, Record | Damaged]) -> None:
        store = self.store
        data = {at: _BLANK if isinstance(r, Damaged) else encode(r) for at, r in records.items()}
        self.forget()
        if not isinstance(store, ReplacingStore):
            raise StoreError(
                f"this store ({type(store).__name__}) has no `replace` method, so it can't erase"
                " single messages. clear() deletes the whole session."
            )
        if not store.replace(self.key, head.generation, data):
            raise self._ended(head)

    def delete(self) -> None:
        self.forget()
        self.store.delete(self.key)
        self.holders.forget(self.holders.generation)

    def delete_when_unused(self) -> None:
        """Delete the log when this object goes."""
        self.is_temporary = True
        weakref.finalize(self, _abandon, self.store, self.key)

    # The cached tail

    def forget(self) -> None:
        tails.discard(self.cache_key)

    def _ended(self, head: Head) -> LogEnded:
        self.forget()
        self.holders.forget(head.generation)
        return LogEnded()

    def _remember(self, tail: Tail, start: int) -> Tail:
        tail, self.holders.generation = tail.trimmed(start), tail.head.generation
        kept = (*tail.entries, *(each for each in tail.older.values() if isinstance(each, Entry)))
        sizes = [e.stored_bytes + e.archived.chars if e.archived else e.stored_bytes for e in kept]
        tails.put(self.cache_key, tail, sum(sizes))
        return tail

    def _latest(self) -> Tail:
        known = tails.get(self.cache_key)
        if known and (tail := self._caught_up(known, _LONGEST_CATCH_UP)):
            if tail is not known and tail.head == known.head:  # confirmed, with nothing new
                tails.swap(self.cache_key, known, tail)
            return tail
        self.forget()
        seen, tail = known.head.generation if known else self.holders.generation, self._loaded()
        if seen and seen != tail.head.generation:
            self.holders.forget(seen)
        elif tail.ledger.erasure >= 0:
            self.holders.forget(tail.head.generation, tail.ledger.erasure)
        return tail

    def _caught_up(self, known: Tail, most: int) -> Tail | None:
        """With what was added since. None if that is too much, or the known records changed."""
        if not known.hashes:
            return None
        length, first = known.head.length, known.hashes[0][0]
        head, data = self.store.read(self.key, first, length + most)
        if head.generation != known.head.generation or head.length > length + most:
            return None
        if not _match(known.hashes, data):
            return None
        if head == known.head:
            return known if len(known.hashes) == 1 else known._replace(hashes=known.hashes[-1:])
        records = self._decoded(Page(head, data[length - first :]), length, head.length, decode)
        if any(isinstance(record, Erasure) for record in records):
            return None
        return known.extended(records, head, (_hash_of_last(head, data),))

    def _loaded(self) -> Tail:
        head, data = page = self.store.read(self.key, -_FIRST_READ)
        if not head.length:
            return EMPTY_TAIL
        records = self._decoded(page, head.length - len(data), head.length, decode)
        return self._replayed(head, records)._replace(
            hashes=(_hash_of_last(head, data),), origin=object()
        )

    def _replayed(self, head: Head, records: list[Record]) -> Tail:
        """The tail from the records before `head`, read back as far as the last checkpoint."""
        start = head.length - len(records)
        while (covered := _last_checkpoint(records, start)) is None and start:
            stop, start = start, max(0, start - len(records))
            records = self.read(head, start, stop) + records
        length, ledger = covered or (0, Ledger())
        tail = Tail(head._replace(length=length), ledger, length, (), {}, length)
        tail = tail.extended(records[length - start :], head)
        return tail.preceded_by(records[: tail.start - start], start)

    def _read(self, head: Head, start: int, stop: int, read: Callable[[bytes, int], T]) -> list[T]:
        stop = min(stop, head.length)
        if start >= stop:
            return []
        page = self.store.read(self.key, start, stop)
        if page.head.generation != head.generation or page.head.length < stop:
            raise self._ended(head)
        return self._decoded(page, start, stop, read)

    def _decoded(
        self, page: Page, start: int, stop: int, read: Callable[[bytes, int], T]
    ) -> list[T]:
        try:
            if len(page.records) != stop - start:
                raise DamagedLogError(f"it is damaged: records are missing from {start} to {stop}")
            return [read(data, position) for position, data in enumerate(page.records, start)]
        except StoreError as error:
            session = Address.from_store_key(self.key).session_id
            raise type(error)(f"session {session!r}: {error}") from None


def _hash_of_last(head: Head, data: Sequence[bytes]) -> tuple[int, int]:
    return head.length - 1, hash(data[-1])


def _match(hashes: RecordHashes, data: Sequence[bytes]) -> bool:
    """`data` are the records from the first of those positions on."""
    offsets = [(position - hashes[0][0], known) for position, known in hashes]
    return all(offset < len(data) and hash(data[offset]) == known for offset, known in offsets)


def _abandon(store: Store, key: str) -> None:
    store.delete(key)
    tails.discard_soon((identity_of(store), key))


def _last_checkpoint(records: list[Record], start: int) -> Checkpoint | None:
    """The checkpoint that covers most, among those that reach into these records."""
    usable = (
        record
        for position, record in enumerate(records, start)
        if isinstance(record, Checkpoint) and start <= record.length <= position
    )
    return max(usable, key=lambda checkpoint: checkpoint.length, default=None)
