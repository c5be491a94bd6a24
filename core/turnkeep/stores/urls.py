"""From what a user gives as `store` to a store."""

import base64
import hashlib
import os
import re
import weakref
from collections import deque
from collections.abc import Hashable
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, Union, cast

from turnkeep._utils.checks import show
from turnkeep.errors import InputError, StoreError
from turnkeep.stores.in_memory import InMemoryStore
from turnkeep.stores.network import NetworkStore, split_secrets
from turnkeep.stores.protocol import Abilities, Closeable, Store, identity_of, is_encrypted

if TYPE_CHECKING:
    from psycopg_pool import ConnectionPool
    from redis import Redis, RedisCluster

    from turnkeep.stores.sqlite import SQLiteStore

StoreLike: TypeAlias = Union[
    Store, str, os.PathLike[str], "Redis", "RedisCluster", "ConnectionPool[Any]"
]

PROCESS_STORE = InMemoryStore()
KEYS_VARIABLE = "TURNKEEP_ENCRYPTION_KEYS"
KEY_BYTES = 32
_EMPTY_VARIABLE = (
    "TURNKEEP_STORE is set, but empty: give it a path or a URL,"
    " or unset it to keep sessions only in this process's memory"
)

LAZY_MODULES = {
    "SQLiteStore": "sqlite",
    "EncryptedStore": "encrypted",
    "RedisStore": "redis",
    "PostgresStore": "postgres",
    "CloudflareKVStore": "cloudflare",
}
_BY_SCHEME = {
    "redis": "RedisStore",
    "rediss": "RedisStore",
    "valkey": "RedisStore",
    "valkeys": "RedisStore",
    "postgresql": "PostgresStore",
    "postgres": "PostgresStore",
    "cloudflare-kv": "CloudflareKVStore",
}
_BY_CLIENT_PACKAGE = {
    "redis": "RedisStore",
    "psycopg": "PostgresStore",
    "psycopg_pool": "PostgresStore",
}
_CHOICES = "use a file's path, sqlite:///, redis://, valkey://, postgresql:// or cloudflare-kv://"
# SQLAlchemy's URLs name a driver, as in postgresql+psycopg.
_DRIVER = re.compile(r"(?<=postgresql)\+\w+|(?<=sqlite)\+(?:aio|py)sqlite$")
# Taken for a path, one of these would put its password in a file name or an error.
_MISTYPED_URL = re.compile(r"(?!/[^/]|[a-zA-Z]:[\\/])(\s*[\w+-]+:/|.*:.*@|.*password\s*=)")

_open: "weakref.WeakValueDictionary[Hashable, Store]" = weakref.WeakValueDictionary()
# The store that was last given the secrets for each URL that has none.
_authorised: "weakref.WeakValueDictionary[str, Store]" = weakref.WeakValueDictionary()
# Keeps connections open between short-lived memories, for a bounded number of stores.
_recent: deque[Store] = deque(maxlen=32)


def open_store(store: StoreLike | None) -> Store:
    """The store for a path, a URL, a client or a store object. Nothing connects until it is used.

    Equal URLs share connections. `None` means `TURNKEEP_STORE`, encrypted if
    `TURNKEEP_ENCRYPTION_KEYS` is set, or else this process's memory.
    """
    if store is None:
        return _default_store()
    if isinstance(store, str | os.PathLike):
        return _open_location(os.fspath(store))
    if isinstance(store, InMemoryStore):
        return store
    # Before the protocol, because a Redis client has `append`, `delete` and `keys` of its own.
    for base in type(store).__mro__:
        if kind := _BY_CLIENT_PACKAGE.get(base.__module__.partition(".")[0]):
            return _shared(id(store), kind, store)
    if not isinstance(store, Store):
        raise InputError(f"store must be a path, a URL or a store object, not {show(store)}")
    return _authorise(store)


def open_existing(store: StoreLike | None) -> Store:
    """The same, for work on which a mistyped path would seem to succeed."""
    opened = open_store(store)
    if isinstance(file := back_end_of(opened), store_class("SQLiteStore")) and not file.exists():
        raise StoreError(f"there is no store at {file.path}: no session was ever stored there")
    return opened


def back_end_of(store: Store) -> Store:
    """The store that an `EncryptedStore` writes to. Any other is its own."""
    return back_end_of(cast(Any, store).store) if is_encrypted(store) else store


def abilities_of(store: Store) -> Abilities:
    back_end, defaults = back_end_of(store), Abilities._field_defaults
    return Abilities._make(getattr(back_end, name, default) for name, default in defaults.items())


def check_not_overwritten(store: Store, key: str) -> None:
    """Raise `StoreError` if a store with no atomic write has seen this process's write lost.

    Its reads don't, since one may be a part of work whose errors are passed over.
    """
    if check := abilities_of(store).check_not_overwritten:
        check(key)


def with_keys_from_environment(store: Store) -> Store:
    """The store, encrypted if `TURNKEEP_ENCRYPTION_KEYS` is set."""
    if (text := os.environ.get(KEYS_VARIABLE)) is None:
        return store
    encrypted = store_class("EncryptedStore")(store, keys=_parse_keys(text))
    # Equal calls share what is cached.
    encrypted._cache_identity = identity_of(store), hashlib.sha256(text.encode()).digest()
    return cast(Store, encrypted)


def _parse_keys(text: str) -> list[bytes]:
    keys = []
    for number, each in enumerate(map(str.strip, text.split(",")), 1):
        key = b""
        with suppress(ValueError):
            is_hex = len(each) == 2 * KEY_BYTES
            key = bytes.fromhex(each) if is_hex else base64.urlsafe_b64decode(each + "=")
        if len(key) != KEY_BYTES:
            raise InputError(
                f"{KEYS_VARIABLE}: key {number} is not {KEY_BYTES} bytes in hex or base64;"
                f" `openssl rand -hex {KEY_BYTES}` makes one"
            )
        keys.append(key)
    return keys


def store_class(name: str) -> Any:
    """Load one of the stores, which is not done before it is used."""
    return getattr(import_module(f"turnkeep.stores.{LAZY_MODULES[name]}"), name)


def close_stores() -> None:
    """Close the connections of every store that was opened from a path or a URL."""
    for store in list(_open.values()):
        if isinstance(store, Closeable):
            store.close()


def _default_store() -> Store:
    location = os.environ.get("TURNKEEP_STORE")
    if location is None:
        return PROCESS_STORE
    if not location.strip():
        raise InputError(_EMPTY_VARIABLE)
    return with_keys_from_environment(_open_location(location))


def _open_location(location: str) -> Store:
    scheme, separator, rest = location.partition("://")
    if separator and _DRIVER.sub("", scheme) != "sqlite":
        return _open_url(location)
    if separator and not rest.startswith("/"):
        raise InputError("store: write sqlite:///relative.db or sqlite:////absolute/path.db")
    if not separator and _MISTYPED_URL.match(location):
        raise InputError(f"store looks like a mistyped URL; {_CHOICES}")
    path = rest[1:] if separator else location
    if path in ("", ":memory:") or "\0" in path:
        raise InputError("store must name a file; leave it out to keep the session in memory")
    from turnkeep.stores.sqlite import RelativeStore

    return (
        _shared_file(Path(path)) if Path(path).is_absolute() else RelativeStore(path, _shared_file)
    )


def _shared_file(path: Path) -> "SQLiteStore":
    return cast("SQLiteStore", _shared(path, "SQLiteStore", path))


def _open_url(url: str) -> Store:
    scheme = url.partition("://")[0]
    kind = _BY_SCHEME.get(_DRIVER.sub("", scheme.strip().lower()))
    if kind is None:
        name = f" {scheme!r}" if re.fullmatch(r"[\w+-]{1,30}", scheme) else ""
        raise InputError(f"store: unknown URL scheme{name}; {_CHOICES}")
    public, secrets = split_secrets(url)
    if secrets:
        return _authorise(_shared(url, kind, url))
    if store := _authorised.get(public):
        return store
    if kind == "CloudflareKVStore":  # its token and server are in the environment, not the URL
        settings = map(os.environ.get, ["CLOUDFLARE_API_TOKEN", "CLOUDFLARE_BASE_URL"])
        return _shared((url, *settings), kind, url)
    configured = os.environ.get("TURNKEEP_STORE", "")
    with suppress(InputError):
        if split_secrets(configured)[0] == public:
            url = configured
    return _shared(url, kind, url)


def _shared(identity: Hashable, kind: str, source: object) -> Store:
    store = _open.get(identity)
    if store is None:
        store = _open.setdefault(identity, store_class(kind)(source))
        _recent.append(store)
    return store


def _authorise(store: Store) -> Store:
    """Let the store's secret-free URL lead back to it, as when a serialised memory is restored."""
    if isinstance(store, NetworkStore) and store.url:
        _authorised[store.url] = store
        if store not in list(_recent):
            _recent.append(store)
    return store
