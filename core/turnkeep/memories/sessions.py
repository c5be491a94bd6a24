"""Listing and deleting the sessions in a store."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from turnkeep._log.address import Address, Scope, checked_scope
from turnkeep._log.archive_register import remove_orphans
from turnkeep._log.ledger import Ledger
from turnkeep._log.log import SessionLog
from turnkeep._session.erasing import delete_log
from turnkeep._session.scope_profile import delete_profiles
from turnkeep._session.session import logger
from turnkeep._utils.checks import show, whole_number
from turnkeep._utils.json_data import plain_data
from turnkeep._utils.threads import in_thread
from turnkeep._utils.times import in_utc
from turnkeep.errors import InputError, StoreError
from turnkeep.stores.listing import recent_logs
from turnkeep.stores.protocol import DamagedLogError, Listed, Store
from turnkeep.stores.urls import StoreLike, abilities_of, open_existing, open_store


@dataclass(frozen=True)
class SessionInfo:
    """One item of `list_sessions`.

    Attributes:
        session_id: With `key` and `scope`, what opens the session as a memory.
        key: Its slot within the session.
        scope: Its whole scope.
        updated_at: When a message was last added, in UTC. None if the store does not know.
        messages: How many messages its current branch has.
        metadata: What `annotate` has given the session, such as a `title`.
        unreadable: Whether it is damaged or from a newer turnkeep, so that its messages and
            metadata are not known. It can still be deleted.
    """

    session_id: str
    key: str
    scope: dict[str, str]
    updated_at: datetime | None
    messages: int
    metadata: dict[str, Any]
    unreadable: bool = False


def list_sessions(
    store: StoreLike | None = None,
    *,
    scope: Scope | None = None,
    limit: int = 50,
    before: SessionInfo | None = None,
) -> list[SessionInfo]:
    """A page of sessions, the most recently active first.

    Args:
        store: As for a memory.
        scope: Matches every session whose scope includes these entries.
        limit: The most sessions to return.
        before: The last item of the previous page, to get the next page.
    """
    opened, entries, cursor = open_store(store), checked_scope(scope), _cursor(before)
    whole_number("limit", limit)
    page: list[SessionInfo] = []
    while listed := recent_logs(opened, entries, wanted := limit - len(page), cursor):
        page += filter(None, (_described(opened, each) for each in listed))
        if len(page) == limit or len(listed) < wanted:
            break
        cursor = listed[-1]
    return page


def delete_sessions(store: StoreLike | None = None, *, scope: Scope) -> int:
    """Delete sessions with all that they archived, and return how many there were.

    If it fails, call it again to finish.

    Args:
        store: As for a memory. A SQLite file that turnkeep has never written to is an error.
        scope: Matches every session whose scope includes these entries. It must not be empty.
    """
    if not (entries := checked_scope(scope)):
        raise InputError("scope must not be empty, as that would match every session")
    opened = open_existing(store)
    keys = [log.key for log in recent_logs(opened, entries, None, None)]
    delete_in_scope(opened, entries, keys)
    return len(keys)


def delete_in_scope(store: Store, scope: dict[str, str], keys: list[str]) -> None:
    """Delete these logs of a scope with their profiles, and what its ended sessions have left."""
    failures = []
    for key in keys:
        try:
            delete_log(SessionLog(store, key))
        except StoreError as error:  # one archive that is down must not spare the other sessions
            failures.append(error)
    delete_profiles(store, keys)
    if failures:
        raise failures[0]
    # No listing has the sessions that have expired, or whose deletion was cut short.
    if not abilities_of(store).expires_logs_itself:
        store.prune()
    remove_orphans(store, scope)


async def alist_sessions(
    store: StoreLike | None = None,
    *,
    scope: Scope | None = None,
    limit: int = 50,
    before: SessionInfo | None = None,
) -> list[SessionInfo]:
    """The async twin of `list_sessions`, with the same `store`, `scope`, `limit` and `before`."""
    return await in_thread(list_sessions, store, scope=scope, limit=limit, before=before)


async def adelete_sessions(store: StoreLike | None = None, *, scope: Scope) -> int:
    """The async twin of `delete_sessions`, with the same `store` and `scope`."""
    return await in_thread(delete_sessions, store, scope=scope)


def _described(store: Store, log: Listed) -> SessionInfo | None:
    """None if it has gone since it was listed."""
    address, ledger, unreadable = Address.from_store_key(log.key), Ledger(), False
    try:
        ledger = SessionLog(store, log.key).ledger()
    except DamagedLogError as error:
        logger.warning("Session %r is listed as unreadable: %s", address.session_id, error)
        unreadable = True
    if not ledger.settings and not unreadable:
        return None
    return SessionInfo(
        address.session_id,
        address.key,
        dict(address.scope),
        in_utc(log.updated_at),
        ledger.messages - ledger.abandoned,
        plain_data(ledger.metadata),
        unreadable,
    )


def _cursor(before: SessionInfo | None) -> Listed | None:
    if before is None:
        return None
    if not isinstance(before, SessionInfo):
        raise InputError(f"before must be an item that list_sessions gave, not {show(before)}")
    key = Address.of(before.session_id, before.key, before.scope).store_key
    return Listed(key, before.updated_at.timestamp() if before.updated_at else None)
