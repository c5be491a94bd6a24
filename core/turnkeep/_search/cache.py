"""What this process keeps for searching. It changes speed, and never an answer."""

from typing import TYPE_CHECKING

from turnkeep._log.log import SessionLog
from turnkeep._log.tail import Tail
from turnkeep._search.side_logs import version_of
from turnkeep._utils.cache import Cache
from turnkeep._utils.forking import PerProcess

if TYPE_CHECKING:
    from turnkeep._search.log_index import LogIndex

_LEAST_BYTES = 16 << 10

# A forked child begins anew, as it has none of the threads that may hold their locks.
indexes: "PerProcess[Cache[LogIndex]]" = PerProcess(lambda: Cache(256 << 20, _LEAST_BYTES))

terms_by_word: dict[str, tuple[int, ...]] = {}


def index_of(log: SessionLog, tail: Tail) -> "LogIndex | None":
    """The log's index, if there is one. One from before a clearing or an erasure is dropped."""
    known = indexes.get().get(log.cache_key)
    if known and known.version != version_of(tail):
        forget(log)
        return None
    return known


def forget(log: SessionLog) -> None:
    """Drop the log's index, and all words, since some may be its own."""
    if known := indexes.get().get(log.cache_key):
        indexes.get().discard(log.cache_key)
        known.embeddings.close()
    terms_by_word.clear()


def resize(capacity: int) -> None:
    indexes.get().resize(capacity, _LEAST_BYTES)
    terms_by_word.clear()
