"""The sizes of the caches that all memories in a process share."""

from turnkeep._log.log import tails
from turnkeep._session.scope_profile import scopes
from turnkeep._utils.checks import whole_number


def set_cache_sizes(
    *, sessions: int = 1024, megabytes: int = 128, index_megabytes: int = 256
) -> None:
    """Set how much this process keeps of recently used sessions, and empty what it has kept.

    A session that is not in the cache costs a read of what its view shows.

    Args:
        sessions: The most sessions whose latest messages are kept.
        megabytes: The most that those messages take together, by their size in the store.
        index_megabytes: About the most memory that the indexes for search and recall take.
    """
    from turnkeep._search.log_index import resize_cache

    resize_cache(whole_number("index_megabytes", index_megabytes) << 20)
    capacity = whole_number("megabytes", megabytes) << 20
    tails.resize(capacity, max(1, capacity // whole_number("sessions", sessions)))
    scopes.resize(capacity // 4, max(1, capacity // 4 // sessions))
