"""The logs beside a session's, which hold what was derived from it: its index and its vectors.

Each record begins with a line of JSON: its format, the session's generation, the position of the
session's latest erasure, and one number of its own. A side log expires with its session or a little
sooner, and whatever is missing from it is made again.
"""

import json
import math
import os
import time
from collections.abc import Sequence
from contextlib import suppress

from turnkeep._log.log import SessionLog
from turnkeep._log.tail import Tail
from turnkeep._utils.json_data import parsed_if_json
from turnkeep.stores.protocol import NO_LOG, Batch, DamagedLogError, Head, Store
from turnkeep.stores.session_keys import SESSIONS_PREFIX

INDEX, VECTORS = _PREFIXES = "index/", "vectors/"

_RENEWAL = b"-"  # a batch that only sets the expiry must still have a record
_RENEWALS_PER_TTL = 8
_MANY_MESSAGES, _MANY_CHARS = 16, 6000


def version_of(tail: Tail) -> tuple[str, int]:
    """Whatever was derived from a log's messages is good for as long as this stays the same."""
    return tail.head.generation, tail.ledger.erasure


def has_much_new(tail: Tail, length: int = 0, messages: int = 0) -> bool:
    """Whether an index of this many records and messages lacks more than a moment's work."""
    if tail.ledger.messages - messages >= _MANY_MESSAGES or length < tail.folded_to:
        return True
    new = tail.since(length)
    return sum([e.archived.chars if e.archived else e.stored_bytes for e in new]) >= _MANY_CHARS


def heading(form: int, tail: Tail, number: int) -> bytes:
    return json.dumps([form, *version_of(tail), number]).encode() + b"\n"


def read_heading(record: bytes) -> tuple[int, str | None, int, int]:
    """The fields of a record's first line. A damaged one is of no generation."""
    match parsed_if_json(record.partition(b"\n")[0].decode("latin-1")):
        case [int(form), str(generation), int(erasure), int(number), *_]:
            return form, generation, erasure, number
    return 0, None, 0, 0


class SideLog:
    """One side log, and how far this process has read it."""

    def __init__(self, prefix: str) -> None:
        self._prefix, self._read = prefix, NO_LOG
        self.is_outdated = False
        """Whether it has records that must go. The next `append` then begins it anew."""

    def unread(self, log: SessionLog) -> tuple[list[bytes], bool]:
        """The records that are new since the last call, and whether those are all that it has."""
        key, start = _key(self._prefix, log.key), self._read.length
        try:
            head, records = log.store.read(key, start)
        except DamagedLogError:
            self._read, self.is_outdated = NO_LOG, True
            return [], True
        if start and (head.generation != self._read.generation or head.length < start):
            self._read, self.is_outdated = NO_LOG, False
            return self.unread(log)
        self._read = head
        return [record for record in records if record != _RENEWAL], not start

    def append(self, log: SessionLog, tail: Tail, records: Sequence[bytes]) -> None:
        """Store records that were derived from `tail`. They go again if that is out of date."""
        store, key = log.store, _key(self._prefix, log.key)
        if self.is_outdated:
            store.delete(key)
            self._read, self.is_outdated = NO_LOG, False
        if not records:
            return
        if not _append(store, key, records, self._read, tail.head):  # another writer began it
            _append(store, key, records, store.read(key, 0, 0).head, tail.head)
        now = log.tail()
        if version_of(now) != version_of(tail):  # a clearing or an erasure has missed these
            store.delete(key)
        elif now.head.expires_at != tail.head.expires_at:
            _renew(store, key, now.head)


def follow_expiry(log: SessionLog, before: Head | None, after: Head) -> None:
    """Give the side logs the session's new expiry, if that is earlier or much later than it was.

    `before` is None if the session's former head is not known.
    """
    old, new = before and before.expires_at, after.expires_at
    if old == new or before == NO_LOG:
        return
    if old and new and old < new:
        step = 2 ** math.floor(math.log2(max(1, (new - time.time()) / _RENEWALS_PER_TTL)))
        if old // step == new // step:
            return
    for prefix in _PREFIXES:
        _renew(log.store, _key(prefix, log.key), after)


def delete(log: SessionLog) -> None:
    for key in (_key(prefix, log.key) for prefix in _PREFIXES):
        with suppress(DamagedLogError):  # one that can't be read is deleted too
            if log.store.read(key, 0, 0).head == NO_LOG:
                continue
        log.store.delete(key)


def prune(store: Store) -> None:
    """Delete what a killed writer, or an earlier release, left of sessions that have ended."""
    for prefix in _PREFIXES:
        for key in list(store.keys(prefix)):
            try:
                session = store.read(SESSIONS_PREFIX + key.removeprefix(prefix), 0, 0).head
                first = store.read(key, 0, 1).records
                is_of_use = all(read_heading(each)[1] == session.generation for each in first)
            except DamagedLogError:
                is_of_use = False
            if not is_of_use:
                store.delete(key)


def _renew(store: Store, key: str, session: Head) -> None:
    if (head := store.read(key, 0, 0).head) != NO_LOG:
        _append(store, key, [_RENEWAL], head, session)


def _append(store: Store, key: str, records: Sequence[bytes], after: Head, session: Head) -> bool:
    ttl = None if session.expires_at is None else session.expires_at - time.time()
    if ttl is not None and ttl <= 0:
        return True
    batch = Batch(records, os.urandom(8).hex(), after, ttl, durable=False)
    return store.append(key, batch) is not None


def _key(prefix: str, session_key: str) -> str:
    return prefix + session_key.removeprefix(SESSIONS_PREFIX)
