"""Idempotency keys: finding what an earlier `add` stored under one."""

from collections.abc import Iterator, Sequence
from hashlib import sha256

from turnkeep._log.archiving import restored
from turnkeep._log.entry import Entry
from turnkeep._log.ledger import KeyedAdd
from turnkeep._log.log import SessionLog
from turnkeep._log.records import Checkpoint
from turnkeep._log.tail import Tail
from turnkeep._messages.message import Message
from turnkeep.errors import InputError


def hashed_key(tail: Tail, idempotency_key: str) -> str:
    return sha256(ascii((tail.head.generation, idempotency_key)).encode()).hexdigest()[:16]


def stored_under(log: SessionLog, tail: Tail, key: str, entries: Sequence[Entry]) -> range | None:
    """The positions of these messages, if they were stored under this hashed key.

    Raises `InputError` if other messages were.
    """
    found = next((each for each in _keyed_adds(log, tail) if each.key == key), None)
    if found is None:
        return None
    stored = list(log.entries(tail.head._replace(length=found.stop), found.start))
    if len(stored) != len(entries) or not all(map(_says_the_same, stored, entries)):
        raise InputError(
            "this idempotency_key was used for other messages, so these were not stored."
            " Give each add a key of its own."
        )
    return range(found.start, found.stop)


def _keyed_adds(log: SessionLog, tail: Tail) -> Iterator[KeyedAdd]:
    yield from tail.ledger.keys
    for position in reversed(tail.ledger.key_pages):
        (page,) = log.read(tail.head, position, position + 1)
        assert isinstance(page, Checkpoint)
        yield from page.ledger.keys


def _says_the_same(stored: Entry, new: Entry) -> bool:
    if stored.erased:  # a late retry must not bring it back
        return stored.role == new.role
    return _content(restored(stored).message) == _content(new.message)


def _content(message: Message) -> list[object]:
    """All but what a framework makes anew when it builds a message again, such as its id."""
    parts = [
        part if part.type == "opaque" else part.model_copy(update={"extra": {}})
        for part in message.parts
    ]
    return [message.role, message.name, message.tool_call_id, parts]
