"""Searching all the sessions of a scope at once."""

from dataclasses import asdict

from turnkeep._log.address import Address, Scope, checked_scope
from turnkeep._log.log import SessionLog, retrying
from turnkeep._search import SessionHit
from turnkeep._utils.checks import show, whole_number
from turnkeep._utils.threads import in_thread
from turnkeep.errors import InputError
from turnkeep.stores.listing import recent_logs
from turnkeep.stores.urls import StoreLike, open_store


def search_sessions(
    store: StoreLike | None, query: str, *, scope: Scope | None, limit: int = 10
) -> list[SessionHit]:
    """The messages that match best, among the sessions that `list_sessions` gives for a scope.

    A damaged session is passed over, with a warning. Nothing is written.

    Args:
        store: As for a memory.
        query: Plain text: a few words, a question or an exact id.
        scope: Matches every session whose scope includes these entries.
        limit: The most hits to return.
    """
    from turnkeep._search.retrieval import best_hits, indexed_logs

    if not isinstance(query, str):
        raise InputError(f"query must be text, not {show(query)}")
    whole_number("limit", limit)
    opened, entries = open_store(store), checked_scope(scope)
    logs = [SessionLog(opened, each.key) for each in recent_logs(opened, entries, None, None)]
    hits = []
    for session, hit in retrying(lambda: best_hits(list(indexed_logs(logs)), query, limit)):
        session_id, key, whole = Address.from_store_key(session.log.key)
        hits.append(SessionHit(**asdict(hit), session_id=session_id, key=key, scope=dict(whole)))
    return hits


async def asearch_sessions(
    store: StoreLike | None, query: str, *, scope: Scope | None, limit: int = 10
) -> list[SessionHit]:
    """The async twin of `search_sessions`, with the same `store`, `query`, `scope` and `limit`."""
    return await in_thread(search_sessions, store, query, scope=scope, limit=limit)
