"""Finds the sessions in a store, and opens one with the kind and settings that its log records."""

from typing import Any

from turnkeep.address import SESSIONS_PREFIX, Address, session_prefix
from turnkeep.archive.register import remove_orphans
from turnkeep.errors import InputError
from turnkeep.log.session import SessionLog
from turnkeep.memories.base import Memory
from turnkeep.memories.buffer import BufferMemory, WindowMemory
from turnkeep.memories.compact import CompactMemory
from turnkeep.memories.turns import TurnMemory
from turnkeep.stores.protocol import Store
from turnkeep.tokens.encodings import DEFAULT_ENCODING
from turnkeep.views.kinds import policy_from

MEMORY_KINDS: dict[str, Any] = {
    kind._kind: kind for kind in (BufferMemory, WindowMemory, TurnMemory, CompactMemory)
}


def addresses(store: Store, session_id: str | None = None) -> list[Address]:
    prefix = SESSIONS_PREFIX if session_id is None else session_prefix(session_id)
    return sorted(map(Address.from_store_key, store.keys(prefix)))


def reopen(store: Store, address: Address) -> Memory:
    """For reading and expanding: a log does not record `ttl` or any function."""
    settings = SessionLog(store, address.store_key).tail(lambda tail: tail.start).ledger.settings
    if settings is None:
        raise InputError(f"there is no session {address.session_id!r} with key {address.key!r}")
    policy = policy_from(settings, DEFAULT_ENCODING)
    memory: Memory = MEMORY_KINDS[settings["memory"]](
        address.session_id, store=store, key=address.key, scope=dict(address.scope)
    )
    memory._policy = policy
    return memory


def prune(store: Store) -> tuple[int, int]:
    """Delete expired logs and their archived files. Returns how many logs lost each."""
    return store.prune(), remove_orphans(store)
