"""From what a user gives as `store` to a store."""

import os
import weakref
from collections import deque
from pathlib import Path

from turnkeep.errors import InputError
from turnkeep.limits import show
from turnkeep.stores.in_memory import InMemoryStore
from turnkeep.stores.protocol import Store

StoreLike = Store | str | os.PathLike[str]

PROCESS_STORE = InMemoryStore()

_open: "weakref.WeakValueDictionary[str, Store]" = weakref.WeakValueDictionary()
# Keeps connections open between short-lived memories, for a bounded number of stores.
_recent: deque[Store] = deque(maxlen=32)


def open_store(store: StoreLike | None) -> Store:
    """The store for a path, URL or object. Nothing connects until it is used."""
    if store is None:
        store = os.environ.get("TURNKEEP_STORE") or PROCESS_STORE
    if isinstance(store, str | os.PathLike):
        return _shared(canonical_url(os.fspath(store)))
    if isinstance(store, InMemoryStore | Store):
        return store
    raise InputError(f"store must be a path, a URL or a store object, not {show(store)}")


def canonical_url(location: str) -> str:
    """The URL itself, or for a SQLite file `sqlite:///` and its absolute path."""
    scheme, separator, rest = location.partition("://")
    if separator and scheme != "sqlite":
        return location
    if separator and not rest.startswith("/"):
        raise InputError("store: write sqlite:///relative.db or sqlite:////absolute/path.db")
    path = rest[1:] if separator else location
    if path in ("", ":memory:") or "\0" in path:
        raise InputError("store must name a file; leave it out to keep the session in memory")
    return f"sqlite:///{Path(path).expanduser().absolute()}"


def _shared(url: str) -> Store:
    store = _open.get(url)
    if store is None:
        store = _open.setdefault(url, _create(url))
        _recent.append(store)
    return store


def _create(url: str) -> Store:
    scheme, _, rest = url.partition("://")
    if scheme == "sqlite":
        from turnkeep.stores.sqlite import SQLiteStore

        return SQLiteStore(rest[1:])
    raise InputError(f"store: unknown URL scheme {scheme[:20]!r}; use a path or sqlite:///")
