"""What a store must do. It keeps append-only logs of opaque records and knows nothing else."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple, Protocol, Self, runtime_checkable

from turnkeep.errors import StoreError

ENCRYPTED = b"\xffenc"
"""Begins each record that an `EncryptedStore` writes, and no other."""


class DamagedLogError(StoreError):
    """The store answered, but this one log can't be read. Trying again will not help."""


class Head(NamedTuple):
    """Where a log stands."""

    generation: str
    """Names this life of the log: the token of the batch that began it. Empty if there is none."""
    length: int
    expires_at: float | None = None
    """Unix time."""


NO_LOG = Head("", 0)


class Batch(NamedTuple):
    """Records that are stored together or not at all."""

    records: Sequence[bytes]
    """At least one."""
    token: str
    """Unique to this batch, and the same when it is sent again."""
    after: Head
    """The log as the writer last saw it. Others may have appended since."""
    ttl: float | None = None
    """Seconds from now until the whole log expires. None: never."""
    renews: bool = True
    """False leaves the log's expiry and its time of activity as they are."""
    durable: bool = True
    """False if the records can be made again, so that the store need not wait for the disk."""


class Page(NamedTuple):
    """Some records, and the head of their log at the same instant."""

    head: Head
    records: Sequence[bytes]


class Listed(NamedTuple):
    """A session's log in a listing."""

    key: str
    updated_at: float | None = None
    """Unix time of the last batch that renewed the log. None if the store has not recorded one."""


@runtime_checkable
class Store(Protocol):
    """Keys are printable ASCII. An expired log behaves exactly like one that never existed.

    Methods may be called from many threads. Each raises `StoreError` when it fails.
    """

    def append(self, key: str, batch: Batch) -> Head | None:
        """Add the batch at the end of the log, and return the head just after it.

        Return None and store nothing unless the log's generation is `batch.after.generation`.
        A batch that is already stored (it would be at `batch.after.length` or later) is not stored
        again, and gives the generation and length that it gave the first time.
        """

    def read(self, key: str, start: int = 0, stop: int | None = None) -> Page:
        """`records[start:stop]`. A negative `start` counts from the end, and has no `stop`."""

    def delete(self, key: str) -> None:
        """Remove the log, if there is one."""

    def keys(self, prefix: str = "") -> Iterable[str]:
        """The keys of the live logs that begin with `prefix`, in any order."""

    def prune(self) -> int:
        """Remove every expired log that is still held, and return how many there were."""


@runtime_checkable
class ReplacingStore(Protocol):
    """A store that can overwrite records. Erasing a message needs one."""

    def replace(self, key: str, generation: str, records: Mapping[int, bytes]) -> bool:
        """Overwrite the records at these positions of the log `key`, all together or not at all.

        Return False and change nothing unless the log is of this `generation` and has every
        position. Its length, expiry, batch tokens and time of activity stay as they are.

        The old bytes must be gone from the store. If they can't be removed yet, raise `StoreError`:
        another call, even with no `records`, then finishes the job.
        """


@runtime_checkable
class ListingStore(Protocol):
    """A store that knows when each session was last active, and finds sessions by scope."""

    def recent(
        self, scope: Mapping[str, str], limit: int | None, before: Listed | None
    ) -> list[Listed]:
        """The live logs under `session/` whose key includes every entry of `scope`.

        The most recently active come first, those with no time last, and ties in the order of
        their keys. Return the first `limit` of them, or with None all, that follow `before`, which
        is an item of an earlier page and may have been deleted since.
        """


class Abilities(NamedTuple):
    """What only some back ends have, each as an attribute of this name. Others get the default."""

    archive_lists: Callable[[Mapping[str, str]], list[str]] | None = None
    """Finds by an index the keys of a scope's lists of archived files, with perhaps some others."""
    check_not_overwritten: Callable[[str], None] | None = None
    """Where no write is atomic: raises `StoreError` if this process's write to a log was lost."""
    stale_for: float = 0
    """For how many seconds a read may miss a write."""
    expires_logs_itself: bool = False
    """Whether expired logs go without `prune`."""


class Closeable:
    """A store that closes at the end of a `with` block."""

    def close(self) -> None:
        """Close the store's own connections, never the application's. A later use reconnects."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def identity_of(store: Store) -> Hashable:
    """A key under which to cache what was read from a store. Its objects may share one."""
    identity: Hashable = getattr(store, "_cache_identity", id(store))
    return identity


def is_encrypted(store: Store) -> bool:
    """Whether it is an `EncryptedStore`, told without importing one."""
    return getattr(store, "_is_encrypted", False)


def expiry_after(batch: Batch, head: Head, now: float) -> float | None:
    """When a log expires once this batch is appended to it."""
    if not batch.renews:
        return head.expires_at
    return None if batch.ttl is None else now + batch.ttl


def can_replace(head: Head, generation: str, positions: Iterable[int]) -> bool:
    """Whether there is a log of this generation, with a record at each position."""
    is_same_log = head != NO_LOG and head.generation == generation
    return is_same_log and all(0 <= position < head.length for position in positions)


def whole_page(head: Head, records: Sequence[bytes], start: int, stop: int | None) -> Page:
    """The page, unless the store has lost some of the records that belong on it."""
    if len(records) != len(range(head.length)[start:stop]):
        raise DamagedLogError("a log is damaged: some of its records are missing")
    return Page(head, records)
