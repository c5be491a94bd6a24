"""The other sessions of a scope: finding them, and reading a recalled passage from one."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice

from turnkeep._log.address import Address
from turnkeep._log.archiving import restored
from turnkeep._log.branch import merged
from turnkeep._log.entry import Entry
from turnkeep._log.log import SessionLog
from turnkeep._log.records import Passage, Source
from turnkeep._log.tail import Tail
from turnkeep._search import cache
from turnkeep._search.passages import searchable_text, speaker_of
from turnkeep.errors import StoreError
from turnkeep.stores.listing import recent_logs

logger = logging.getLogger("turnkeep")

MOST_SESSIONS = 100
_MOST_LISTED = 400  # a listing also has the scope's other keys, and narrower scopes


def siblings(log: SessionLog, address: Address) -> list[SessionLog]:
    """The other sessions with this key and this whole scope, the most recently active first."""
    found = recent_logs(log.store, dict(address.scope), _MOST_LISTED, None)
    keys = (each.key for each in found if _are_siblings(log.key, each.key))
    return [SessionLog(log.store, key) for key in islice(keys, MOST_SESSIONS)]


def fetched(log: SessionLog, passages: Iterable[Passage]) -> dict[Passage, Passage]:
    """Each passage with its speaker, time and text. One that has gone is left out."""
    by_key, texts = defaultdict(list), dict[Passage, Passage]()
    for passage in passages:
        if passage.source:
            by_key[passage.source.key].append(passage)
    for key, wanted in by_key.items():
        try:
            if _are_siblings(log.key, key):  # a copied log may name another tenant's
                texts.update(_read(SessionLog(log.store, key), wanted))
        except StoreError as error:
            logger.warning("Passages of another session are left out: %s", error)
    return texts


def without_forgotten(passage: Passage, tail: Tail) -> Passage:
    """The passage without the characters that its session, whose tail this is, has forgotten."""
    holes = merged(
        (
            range(max(0, each.start - passage.start), max(0, each.stop - passage.start))
            for each in tail.ledger.forgotten
            if each.position == passage.position and each.start < passage.stop
        ),
        bridged=0,
    )
    if not holes or len(passage.text) != passage.stop - passage.start:  # or cut already
        return passage
    ends = [0, *(end for hole in holes for end in (hole.start, hole.stop)), len(passage.text)]
    kept = (
        passage.text[start:stop].strip() for start, stop in zip(ends[::2], ends[1::2], strict=True)
    )
    return passage._replace(text=" … ".join(filter(None, kept)))


def _are_siblings(own: str, key: str) -> bool:
    # Only the session's id, which has no slash of its own, may differ.
    return key != own and key.split("/", 2)[2:] == own.split("/", 2)[2:]


def _read(log: SessionLog, passages: list[Passage]) -> Iterator[tuple[Passage, Passage]]:
    tail = log.tail()
    cache.index_of(log, tail)  # which drops it after an erasure
    live = [
        passage
        for passage in passages
        if passage.source == Source(log.key, tail.head.generation)
        if passage.position in tail.branch and passage.position >= tail.ledger.start
    ]
    entries = {
        record.position: record
        for span in merged(range(each.position, each.position + 1) for each in live)
        for record in log.read(tail.head, span.start, span.stop)
        if isinstance(record, Entry) and not record.erased
    }
    texts = {
        position: searchable_text(restored(entries[position]).message)
        for position in {each.position for each in live} & entries.keys()
    }
    for passage in live:
        if entry := entries.get(passage.position):
            text = texts[passage.position][passage.start : passage.stop]
            speaker = speaker_of(entry.role, entry.message.name)
            whole = passage._replace(speaker=speaker, created_at=entry.created_at, text=text)
            yield passage, without_forgotten(whole, tail)
