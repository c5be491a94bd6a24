"""Logs in a SQLite file, shared safely by threads and processes."""

from turnkeep.stores.sqlite.store import SQLiteStore

__all__ = ["SQLiteStore"]
