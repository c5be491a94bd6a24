"""The log that an in-memory session's snapshot holds."""

import time
from base64 import b64decode, b64encode
from contextlib import suppress
from typing import Any

from turnkeep._log.archive_register import register
from turnkeep._log.codec import decode
from turnkeep._log.entry import Entry
from turnkeep._log.records import Erasure, Record
from turnkeep._log.refs import ref_to
from turnkeep._session import removals
from turnkeep._session.erasing import erase
from turnkeep._session.session import Session
from turnkeep.errors import InputError, StoreError
from turnkeep.stores.protocol import Batch
from turnkeep.stores.urls import PROCESS_STORE


def log_data(session: Session) -> dict[str, Any]:
    head, records = session.log.store.read(session.log.key)
    if head.generation:
        removals.note_held(head.generation)
    return {
        "generation": head.generation,
        "expires_at": head.expires_at,
        "transient": session.log.is_temporary,
        "records": list(map(_record_data, records)),
    }


def take_over(session: Session, log: dict[str, Any]) -> None:
    """A generated session that went with its object goes with this one next."""
    if (
        log["transient"]
        and session.log.store is PROCESS_STORE
        and not session.log.head().generation
    ):
        session.log.delete_when_unused()
        removals.note_held(log["generation"], False)


def load(session: Session, log: dict[str, Any], *, is_new_store: bool) -> None:
    """Add what the store lacks of a snapshot's log. One that went another way is left alone."""
    store, key, generation = session.log.store, session.log.key, log["generation"]
    head = session.log.head()
    ttl = log["expires_at"] and log["expires_at"] - time.time()
    fate = removals.fate_of(generation)
    is_gone = head.generation or fate.cleared or (fate.held and not is_new_store)
    ended = head.generation != generation and is_gone
    if ended or head.length >= len(log["records"]) or (ttl is not None and ttl <= 0):
        return
    data = [
        each.encode() if isinstance(each, str) else b64decode(each["base64"])
        for each in log["records"]
    ]
    held = store.read(key).records
    try:
        new = [decode(data[at], at) for at in range(head.length, len(data))]
    except StoreError as error:
        raise InputError(f"this serialised memory can't be read: {error}") from None
    saved_erasures = [range(each.start, each.stop) for each in new if isinstance(each, Erasure)]
    own_erasures = fate.erased
    # An erasure on either side has overwritten records from its first message on.
    first = min((each.start for each in (*saved_erasures, *own_erasures)), default=head.length)
    if not all(
        own == saved or (at >= first and _differ_by_erasure(decode(own, at), decode(saved, at)))
        for at, (own, saved) in enumerate(zip(held, data, strict=False))
    ):
        return
    # A log takes its generation from its first token. The same token again stores nothing.
    token = f"{generation}+{head.length}" if head.generation else generation
    store.append(key, Batch(data[head.length :], token, head, ttl))
    removals.note_held(generation)
    if archive := session.settings.archive:
        register(store, key, generation, archive)
    for positions in own_erasures:
        if positions.start < len(data) and positions not in saved_erasures:
            _erase(session, range(positions.start, min(positions.stop, len(data))))
    for positions in saved_erasures:
        if positions.start < head.length:
            _erase(session, positions)


def _differ_by_erasure(own: Record, saved: Record) -> bool:
    if isinstance(own, Entry) and isinstance(saved, Entry):
        return own.erased or saved.erased
    return type(own) is type(saved)


def _erase(session: Session, positions: range) -> None:
    with suppress(InputError):  # the snapshot is from before those messages
        erase(session, ref_to(positions.start, positions.stop - 1))


def _record_data(record: bytes) -> str | dict[str, str]:
    try:
        return record.decode()
    except UnicodeDecodeError:
        return {"base64": b64encode(record).decode()}
