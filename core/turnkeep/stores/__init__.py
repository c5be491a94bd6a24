"""Where logs are kept. See docs/stores.md and docs/writing-a-store.md."""

from typing import TYPE_CHECKING

from turnkeep.stores.in_memory import InMemoryStore
from turnkeep.stores.protocol import (
    NO_LOG,
    Batch,
    DamagedLogError,
    Head,
    Listed,
    ListingStore,
    Page,
    ReplacingStore,
    Store,
)
from turnkeep.stores.urls import LAZY_MODULES, close_stores, open_store, store_class

# The others need an extra, so they stay out of `import *`.
__all__ = [
    "NO_LOG",
    "Batch",
    "DamagedLogError",
    "Head",
    "InMemoryStore",
    "Listed",
    "ListingStore",
    "Page",
    "ReplacingStore",
    "SQLiteStore",
    "Store",
    "close_stores",
    "open_store",
]

if TYPE_CHECKING:
    from turnkeep.stores.cloudflare import CloudflareKVStore as CloudflareKVStore
    from turnkeep.stores.encrypted import EncryptedStore as EncryptedStore
    from turnkeep.stores.postgres import PostgresStore as PostgresStore
    from turnkeep.stores.redis import RedisStore as RedisStore
    from turnkeep.stores.sqlite import SQLiteStore
else:

    def __getattr__(name: str) -> type:
        if name not in LAZY_MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return store_class(name)
