"""Lists sessions by recent activity, in any store.

Times of activity are whole microseconds, so that one that has been a `datetime` still marks the
same place in a listing.
"""

import time
from collections.abc import Iterable, Mapping

from turnkeep.stores.protocol import Listed, ListingStore, Store
from turnkeep.stores.session_keys import SESSIONS_PREFIX, in_scope, scope_entries

_MOST_ROWS = 2**62


def recent_logs(
    store: Store, scope: Mapping[str, str], limit: int | None, before: Listed | None
) -> list[Listed]:
    """`ListingStore.recent`. A store without it lists in the order of the keys, with no times."""
    if isinstance(store, ListingStore):
        return store.recent(scope, limit, before)
    return page_of(map(Listed, keys_in_scope(store, scope)), limit, before)


def keys_in_scope(store: Store, scope: Mapping[str, str]) -> list[str]:
    """The keys of the matching sessions, found by looking at every session's."""
    entries = scope_entries(scope)
    return [key for key in store.keys(SESSIONS_PREFIX) if in_scope(key, entries)]


def page_of(logs: Iterable[Listed], limit: int | None, before: Listed | None) -> list[Listed]:
    """The first `limit` logs that follow `before` in a listing."""
    if before is not None:
        logs = [log for log in logs if _place(log) > _place(before)]
    return sorted(logs, key=_place)[:limit]


def sql_limit(limit: int | None) -> int:
    """The limit as a number that SQL's 64 bits can hold."""
    return _MOST_ROWS if limit is None else min(limit, _MOST_ROWS)


def microseconds_now() -> int:
    """Unix time, as stores keep it."""
    return time.time_ns() // 1000


def listed(key: str, microseconds: int | None) -> Listed:
    """A log, from the time that a store keeps for it."""
    return Listed(key, microseconds / 1_000_000 if microseconds else None)


def microseconds_of(log: Listed) -> int:
    """The time that a store keeps for a log, or 0 if it has none."""
    return round((log.updated_at or 0) * 1_000_000)


def _place(log: Listed) -> tuple[int, str]:
    return -microseconds_of(log), log.key
