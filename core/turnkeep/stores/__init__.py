"""Where logs are kept. See docs/stores.md for how to choose or write a store."""

from turnkeep.stores.in_memory import InMemoryStore
from turnkeep.stores.protocol import NO_LOG, Batch, Head, Page, Store

__all__ = ["NO_LOG", "Batch", "Head", "InMemoryStore", "Page", "Store"]
