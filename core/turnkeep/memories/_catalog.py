"""Finds the sessions in a store, and opens one with the kind and settings that its log records."""

import os
from collections.abc import Iterable, Sequence
from inspect import signature
from typing import Any

from turnkeep._log.address import Address, Scope, session_prefix
from turnkeep._log.log import SessionLog, retrying
from turnkeep._log.tail import Tail
from turnkeep._tokens.encodings import DEFAULT_ENCODING
from turnkeep._utils.times import in_utc
from turnkeep._views.kinds import policy_from
from turnkeep.errors import InputError, StoreError
from turnkeep.memories.base import Memory, session_of, with_session
from turnkeep.memories.buffer import BufferMemory, WindowMemory
from turnkeep.memories.compact import CompactMemory
from turnkeep.memories.turns import TurnMemory
from turnkeep.stores.listing import recent_logs
from turnkeep.stores.protocol import NO_LOG, Batch, DamagedLogError, Store
from turnkeep.stores.session_keys import SESSIONS_PREFIX

MEMORY_KINDS: dict[str, Any] = {
    kind._kind: kind for kind in (BufferMemory, WindowMemory, TurnMemory, CompactMemory)
}

_MOST_CHOICES_NAMED = 10


def default_key(kind: str) -> str:
    return str(signature(MEMORY_KINDS[kind]).parameters["key"].default)


def addresses(
    store: Store,
    session_id: str | None = None,
    key: str | None = None,
    scope: Scope | None = None,
    *,
    whole_scope: bool = False,
) -> list[Address]:
    """The logs that match. `scope` may be part of theirs, unless `whole_scope` is true."""
    wanted = dict(scope or {})
    keys: Iterable[str]
    if session_id is None and wanted:
        keys = [each.key for each in recent_logs(store, wanted, None, None)]
    else:
        keys = store.keys(SESSIONS_PREFIX if session_id is None else session_prefix(session_id))
    return sorted(
        address
        for address in map(Address.from_store_key, keys)
        if key in (None, address.key)
        and wanted.items() <= set(address.scope)
        and not (whole_scope and 0 < len(wanted) < len(address.scope))
    )


def logs_of(
    store: Store,
    session_id: str,
    key: str | None,
    scope: Scope | None,
    *,
    whole_scope: bool = False,
) -> list[Address]:
    """One session's logs, never of two scopes. Part of the scope will do if there is no doubt."""
    found = addresses(store, session_id, key, scope, whole_scope=whole_scope)
    if not found:
        if others := addresses(store, session_id):
            raise InputError(f"session {session_id!r} has no such key or scope. {_choices(others)}")
        raise InputError(f"there is no session {session_id!r} in this store")
    found = [address for address in found if dict(address.scope) == (scope or {})] or found
    if len({address.scope for address in found}) > 1:
        raise InputError(
            f"session {session_id!r} is in several scopes; name one. {_choices(found)}"
        )
    return found


def locate(
    store: Store,
    session_id: str,
    key: str | None,
    scope: Scope | None,
    *,
    whole_scope: bool = False,
) -> Address:
    """The one log that is meant."""
    found = logs_of(store, session_id, key, scope, whole_scope=whole_scope)
    if len(found) > 1:
        raise InputError(f"session {session_id!r} has several keys; name one. {_choices(found)}")
    return found[0]


def describe(store: Store, address: Address) -> dict[str, Any] | None:
    """A session as the command line prints it, in JSON data. None if it has just gone.

    Unlike `list_sessions`, it counts abandoned messages, and dates an import by its messages.
    """
    log = SessionLog(store, address.store_key)

    def described() -> dict[str, Any] | None:
        tail = log.tail()
        if (settings := settings_in(tail)) is None:
            return None
        last = next(log.branch_before(tail, tail.head.length, page=8), None)
        return {
            **identify(address),
            "memory": settings["memory"],
            "messages": tail.ledger.messages,
            "folds": tail.ledger.folds,
            "updated_at": iso_time(last.created_at if last else None),
            "expires_at": iso_time(tail.head.expires_at),
            "title": tail.ledger.metadata.get("title"),
            "metadata": tail.ledger.metadata,
        }

    return retrying(described)


def iso_time(seconds: float | None) -> str | None:
    return time.isoformat(timespec="seconds") if (time := in_utc(seconds)) else None


def settings_in(tail: Tail) -> dict[str, Any] | None:
    """None for a log that does not exist."""
    settings = tail.ledger.settings
    if tail.head.length and (not settings or settings.get("memory") not in MEMORY_KINDS):
        raise DamagedLogError("its settings are damaged, or are those of a newer turnkeep")
    return settings


def explain(error: StoreError, address: Address) -> str:
    """The cause of an error, after all that it takes to name the session."""
    session = f"session {address.session_id!r}"
    return f"{session} ({_key_and_scope(address)}): {str(error).removeprefix(f'{session}: ')}"


def identify(address: Address) -> dict[str, Any]:
    return {"session": address.session_id, "key": address.key, "scope": dict(address.scope)}


def reopen(store: Store, address: Address) -> Memory:
    """For reading and expanding: a log does not record `ttl` or any function."""
    settings = settings_in(SessionLog(store, address.store_key).tail())
    if settings is None:
        raise InputError(f"there is no session {address.session_id!r} with key {address.key!r}")
    if settings["memory"] == "compact":  # as a memory of today would open an older session
        settings = {"profile": True} | settings
    return with_settings(store, address, settings)


def with_settings(store: Store, address: Address, settings: dict[str, Any]) -> Memory:
    """The memory that settings describe, in the form in which a log records them."""
    policy = policy_from(settings, DEFAULT_ENCODING)
    memory: Memory = MEMORY_KINDS[settings["memory"]](
        address.session_id, store=store, key=address.key, scope=dict(address.scope)
    )
    return with_session(memory, session_of(memory).with_settings(policy=policy))


def copy_into(store: Store, memory: Memory, ttl: float | None) -> bool:
    """Copy a whole log that archived nothing, all or none. False if the store has one already."""
    log = session_of(memory).log
    batch = Batch(log.store.read(log.key).records, os.urandom(8).hex(), NO_LOG, ttl)
    return store.append(log.key, batch) is not None


def _choices(found: Sequence[Address]) -> str:
    named = "; ".join(map(_key_and_scope, found[:_MOST_CHOICES_NAMED]))
    return f"It has: {named}; …" if len(found) > _MOST_CHOICES_NAMED else f"It has: {named}"


def _key_and_scope(address: Address) -> str:
    entries = (f"scope {f'{name}={value}'!r}" for name, value in address.scope)
    return ", ".join([f"key {address.key!r}", *entries])
