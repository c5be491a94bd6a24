"""Removes messages, or a whole session, for good. Each step can be made again with no harm."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from turnkeep._log.archive_register import remove_archived, remove_orphans
from turnkeep._log.archiving import remove_unlinked
from turnkeep._log.entry import Entry
from turnkeep._log.log import SessionLog
from turnkeep._log.records import (
    Annotation,
    Checkpoint,
    Damaged,
    Erasure,
    Fold,
    Recall,
    Record,
    Remembered,
    Summary,
)
from turnkeep._log.refs import empty_session, positions_of, unknown_ref
from turnkeep._messages.message import Message
from turnkeep._messages.notes import NAMES_IN_FORMAT_2, NOTES
from turnkeep._messages.parts import Reasoning, Text, ToolCall
from turnkeep._search import side_logs
from turnkeep._session import removals
from turnkeep._session.copies import copies_of
from turnkeep._session.folding import fold_if_due
from turnkeep._session.profile import keep_corrections
from turnkeep._session.scope_profile import announce_change, prune_profiles
from turnkeep._session.session import Session, after_storing
from turnkeep.errors import StoreError
from turnkeep.stores.protocol import Head, Store

MARKER_TEXT = "[Erased]"

_ERASED_PREFIX = "erased"
_KEPT_EXTRAS = NOTES, *NAMES_IN_FORMAT_2


def erase(session: Session, ref: str) -> None:
    log = session.log
    messages_named(log, head := log.head(), ref)
    for positions in (positions_of(ref), *copies_of(log, head, positions_of(ref))):
        keep_corrections(log, positions)
        _erase(log, head, positions)
    announce_change(log)
    _remove_replaced_values(log, head)
    remove_unlinked(log, head)
    with after_storing("make the digest again", done="erased"):
        fold_if_due(session, session.policy, session.stored_tail())


def _erase(log: SessionLog, head: Head, positions: range) -> None:
    """Overwrite first and announce afterwards, so that no process caches the old records again."""
    removals.note_erased(log, head.generation, positions)
    changed = _overwrite(log, head, positions, positions.start)
    # What was stored meanwhile is overwritten too. A process may have cached it, so announce again.
    scanned = head
    while changed:
        announced = log.announce(scanned, Erasure(positions.start, positions.stop))
        changed, scanned = _overwrite(log, announced, positions, scanned.length), announced
    side_logs.delete(log)


def messages_named(log: SessionLog, head: Head, ref: str) -> list[int]:
    """The positions of the messages that erasing `ref` removes. An error if there is none."""
    positions = positions_of(ref)
    if positions.stop <= head.length:
        records = log.scan_past_damage(head._replace(length=positions.stop), positions.start)
        numbered = enumerate(records, positions.start)
        if named := [at for at, record in numbered if isinstance(record, Entry | Damaged)]:
            return named
    raise unknown_ref(ref) if head.length else empty_session()


def delete_log(log: SessionLog) -> None:
    generation = ""
    with suppress(StoreError):  # a log of which nothing can be read is deleted all the same
        generation = log.head().generation
    side_logs.delete(log)  # first too, so that a deletion that is cut short leaves no index behind
    removals.note_cleared(log, generation)
    log.delete()
    log.holders.forget(generation)
    announce_change(log)
    side_logs.delete(log)
    remove_archived(log.store, log.key, generation)


def prune(store: Store) -> tuple[int, int]:
    """Delete expired logs, and what ended ones have left behind.

    Returns how many logs went, and how many lost archived files.
    """
    expired = store.prune()
    side_logs.prune(store)
    prune_profiles(store)
    return expired, remove_orphans(store)


def _overwrite(log: SessionLog, head: Head, erased: range, start: int) -> list[Record | Damaged]:
    """Overwrite the records from `start` on that hold erased text. Returns the new ones."""
    changes: dict[int, Record | Damaged] = {}
    for position, record in enumerate(log.scan_past_damage(head, start), start):
        match record:
            case Entry() if position in erased:
                changes[position] = _marker(record)
            case Damaged(role=None):  # it may be a digest that quotes them, so its bytes go
                changes[position] = record
            case Damaged(role=str(role)) if position in erased:
                changes[position] = _marker(_entry_with(role, position))
            case Entry(prefix=str(prefix)) if prefix != _ERASED_PREFIX:
                record.prefix = _ERASED_PREFIX  # a hash of the view could confirm a guess
                changes[position] = record
            case Fold(erased=False) | Summary():  # any later one may have drawn on the messages
                changes[position] = record.emptied()
            case Recall() if (kept := record.without(erased)) != record:
                changes[position] = kept
            case Annotation(target, values) if values and target is not None and target in erased:
                changes[position] = record._replace(values={})
            case Remembered(request=int(at)) if erased.start < position and at < erased.stop:
                changes[position] = record._replace(text="")  # an agent's note of what it had read
    log.replace(head, changes)
    return list(changes.values())


def _remove_replaced_values(log: SessionLog, head: Head) -> None:
    """Overwrite the metadata and notes that later ones have replaced, such as an old title."""
    kinds = Annotation | Checkpoint | Remembered
    records = [
        (position, record)
        for position, record in enumerate(log.scan_past_damage(head))
        if isinstance(record, kinds)
    ]
    latest: dict[tuple[int | None, str], Any] = {}  # by message, or None for the session, and name
    later_keys: set[tuple[str, str]] = set()
    changes: dict[int, Record] = {}

    def current(target: int | None, values: dict[str, Any]) -> dict[str, Any]:
        return {
            name: value
            for name, value in values.items()
            if latest.setdefault((target, name), value) == value
        }

    for position, record in reversed(records):
        match record:
            case Annotation(target, values, hidden=False):
                if (kept := current(target, values)) != values:
                    changes[position] = record._replace(values=kept)
            case Remembered(text=text, source=source, key=str(key)):
                if text and (source, key) in later_keys:
                    changes[position] = record._replace(text="")
                later_keys.add((source, key))
    for position, record in records:
        metadata = record.ledger.metadata if isinstance(record, Checkpoint) else {}
        if isinstance(record, Checkpoint) and (kept := current(None, metadata)) != metadata:
            changes[position] = record._replace(ledger=replace(record.ledger, metadata=kept))
    if changes:
        log.replace(head, changes)


def _entry_with(role: Any, position: int) -> Entry:
    """All that is known of a damaged message."""
    return Entry(Message(role=role, tool_call_id="" if role == "tool" else None), position)


def _marker(entry: Entry) -> Entry:
    """Keeps what makes views valid, and what tells a framework that the message is stored."""
    message = entry.message
    calls = [ToolCall(id=call.id, name=call.name, arguments="{}") for call in entry.calls]
    # DeepSeek refuses a call that has no reasoning beside it.
    reasoning = [
        Reasoning(text=MARKER_TEXT, extra=part.extra)
        for part in message.parts
        if part.extra == {"field": "reasoning_content"}
    ]
    marker = Entry(
        Message(
            role=message.role,
            parts=(*reasoning, Text(text=MARKER_TEXT), *calls),
            id=message.id,
            tool_call_id=message.tool_call_id,
            extra={name: message.extra[name] for name in _KEPT_EXTRAS if name in message.extra},
        ),
        entry.position,
    )
    marker.erased, marker.created_at = True, entry.created_at
    marker.batch_key, marker.redacted = entry.batch_key, entry.redacted
    marker.supersedes = entry.supersedes
    marker.prefix, marker.model = entry.prefix and _ERASED_PREFIX, entry.model
    return marker
