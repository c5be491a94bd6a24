"""Logs in PostgreSQL."""

from turnkeep.errors import needs_extra

with needs_extra("postgres"):
    from turnkeep.stores.postgres.store import PostgresStore

__all__ = ["PostgresStore"]
