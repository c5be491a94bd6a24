"""The current branch as a chat product needs it: its pages, its pins, and what a ref stands for."""

from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from typing import Any

from turnkeep._log.archiving import restored
from turnkeep._log.entry import Entry
from turnkeep._log.log import retrying
from turnkeep._log.records import Pin, Unpin
from turnkeep._log.refs import positions_of, unknown_ref
from turnkeep._log.tail import Tail
from turnkeep._messages.message import Message
from turnkeep._session.lookup import entries_around, entry_named
from turnkeep._session.metadata import metadata_of
from turnkeep._session.session import Session
from turnkeep._utils.checks import MAX_PINS, whole_number
from turnkeep._utils.times import in_utc
from turnkeep._views.groups import group_entries
from turnkeep.errors import InputError


@dataclass(frozen=True)
class HistoryItem:
    """One message of `history`.

    Attributes:
        ref: Names it to `pin`, `rewind`, `erase` and the other methods.
        message: The message, as it was stored.
        created_at: When it was added, in UTC. None if a release before 0.2 stored it.
        metadata: What `annotate` has given it.
        pinned: Whether it is pinned.
        erased: Whether it was erased, in which case `message` is only a marker.
    """

    ref: str
    message: Message
    created_at: datetime | None
    metadata: dict[str, Any]
    pinned: bool
    erased: bool = False


def history(session: Session, limit: int, before: str | None) -> list[HistoryItem]:
    whole_number("limit", limit)
    tail = session.log.tail()
    stop = (
        tail.head.length
        if before is None
        else entry_named(session, tail, before, erased=True).position
    )
    page = session.log.branch_before(tail, stop, page=min(1000, limit + limit // 4 + 8))
    entries = list(islice(page, limit))[::-1]
    metadata = metadata_of(session.log, tail, [entry.position for entry in entries])
    pinned = {pin.position for pin in tail.ledger.pins}
    return [
        HistoryItem(
            entry.ref,
            restored(entry).message,
            in_utc(entry.created_at),
            metadata[entry.position],
            entry.position in pinned,
            entry.erased,
        )
        for entry in entries
    ]


def pin(session: Session, ref: str) -> None:
    tail = session.log.tail()
    position = entry_named(session, tail, ref).position
    if position in (each.position for each in tail.ledger.pins):
        return
    check_room_for_pins(tail, 1)
    nearby = entries_around(session, tail, range(position, position + 1))
    groups = group_entries(entry for entry in nearby if entry.role != "system")
    group = next((each for each in groups if position in (e.position for e in each)), [])
    span = [position, *(entry.position for entry in group if entry.position >= 0)]
    session.append(tail, Pin(position, min(span), max(span) + 1))


def unpin(session: Session, ref: str) -> None:
    tail = session.log.tail()
    position = entry_named(session, tail, ref).position
    if position in (each.position for each in tail.ledger.pins):
        session.append(tail, Unpin(position))


def expand(session: Session, ref: str, turns: int) -> list[Entry]:
    """The named messages, whole. A compact view holds them for the next `turns` requests."""
    whole_number("turns", turns, minimum=0)
    positions = positions_of(ref)

    def attempt() -> list[Entry]:
        tail = session.stored_tail()
        if positions.stop > tail.head.length:
            raise unknown_ref(ref)
        if len(positions) == 1:
            entry_named(session, tail, ref)  # says so if it is erased or abandoned
        nearby = entries_around(session, tail, positions)
        found = [restored(entry) for entry in nearby if entry.position in positions]
        if not found:
            raise unknown_ref(ref)
        if turns and (expansion := session.policy.expansion(found, nearby, turns)):
            session.append(tail, expansion)
        return found

    return retrying(attempt)


def check_room_for_pins(tail: Tail, count: int) -> None:
    if len(tail.ledger.pins) + count > MAX_PINS:
        raise InputError(f"a session can have at most {MAX_PINS} pinned messages")
