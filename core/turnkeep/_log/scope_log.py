"""The log through which the sessions of one scope share a profile.

It holds no text, only where each item was said and what it replaces, so an item can't outlive its
session. Its records are `items`, which adds or updates some; `changed`, which names a session whose
items may have gone; and `snapshot`, which sums up the records before it.
"""

import json
import os
import zlib
from collections.abc import Sequence
from typing import Any, NamedTuple

from turnkeep._log.codec.current import check_seal, item_body, read_item, sealed
from turnkeep._profile import Item
from turnkeep.stores.protocol import NO_LOG, Batch, DamagedLogError, Head, Store

PREFIX = "profile/"

_SNAPSHOT_EVERY = 32


class ScopeState(NamedTuple):
    head: Head = NO_LOG
    items: tuple[Item, ...] = ()
    snapshot: int = 0
    """How many records the latest snapshot covers."""
    last_record: bytes = b""
    """Tells if the store has gone back to a backup."""

    @property
    def is_snapshot_due(self) -> bool:
        return self.head.length - self.snapshot >= _SNAPSHOT_EVERY


class ScopeLog:
    def __init__(self, store: Store, session_key: str) -> None:
        self.store = store
        self.key = scope_key(session_key)

    def read(self) -> ScopeState:
        """The state now. Raises `DamagedLogError` if a record that it needs can't be read."""
        reach = _SNAPSHOT_EVERY + 8
        while True:
            head, data = self.store.read(self.key, -reach)
            first, records = head.length - len(data), list(map(_decoded, data))
            snapshots = [b for kind, b in records if kind == "snapshot" and b["length"] >= first]
            if snapshots or not first:
                break
            reach *= 4
        empty: dict[str, Any] = {"length": 0, "items": []}
        start = max(snapshots, key=lambda body: body["length"], default=empty)
        state = ScopeState(head, tuple(map(read_item, start["items"])), start["length"])
        return _applied(state, records[state.snapshot - first :], data)

    def caught_up(self, known: ScopeState) -> tuple[ScopeState, set[str]] | None:
        """The state now, and the sessions that have changed. None if `known` is of no use."""
        start = known.head.length - 1
        head, data = self.store.read(self.key, max(0, start), start + 4 * _SNAPSHOT_EVERY)
        if head.generation != known.head.generation or list(data[:1]) != [known.last_record]:
            return None
        records = list(map(_decoded, data[1:]))
        if start + len(data) < head.length or any(kind == "snapshot" for kind, _ in records):
            return None
        changed = {body["session"] for kind, body in records if kind == "changed"}
        return _applied(known._replace(head=head), records, data), changed

    def add(self, head: Head, items: Sequence[Item]) -> bool:
        """False if the log is no longer of the generation that `head` is of."""
        return self._append(head, "items", {"items": _pointers(items)})

    def add_snapshot(self, head: Head, items: Sequence[Item]) -> bool:
        return self._append(head, "snapshot", {"length": head.length, "items": _pointers(items)})

    def note_change(self, session_key: str) -> None:
        """Tell every process to look at this session's items again, if the scope shares any."""
        head = self.store.read(self.key, 0, 0).head
        if head.length:
            self._append(head, "changed", {"session": session_key})

    def _append(self, head: Head, kind: str, body: dict[str, Any]) -> bool:
        token = os.urandom(8).hex()
        batch = Batch([zlib.compress(sealed([kind, body], token[:6]))], token, head)
        return self.store.append(self.key, batch) is not None


def scope_key(session_key: str) -> str:
    """The key of the log that a session shares: its own key without the session's id."""
    return PREFIX + "".join(session_key.split("/", 2)[2:])


def pointer_to(item: Item) -> Item:
    """The item without anything that tells what was said, or by whom."""
    return item._replace(text="", about_text="", speaker="", topic="")


def _pointers(items: Sequence[Item]) -> list[dict[str, Any]]:
    return [item_body(pointer_to(item)) for item in items]


def _decoded(data: bytes) -> tuple[str, dict[str, Any]]:
    try:
        check_seal(text := zlib.decompress(data))
        _, _, kind, body = json.loads(text)
    except (ValueError, zlib.error):
        raise DamagedLogError("the profile of this scope is damaged") from None
    return kind, body


def _applied(
    state: ScopeState, records: Sequence[tuple[str, dict[str, Any]]], data: Sequence[bytes]
) -> ScopeState:
    added = [read_item(item) for kind, body in records if kind == "items" for item in body["items"]]
    if added:
        state = state._replace(
            items=(*{item.id: item for item in (*state.items, *added)}.values(),)
        )
    return state._replace(last_record=data[-1] if data else b"")
