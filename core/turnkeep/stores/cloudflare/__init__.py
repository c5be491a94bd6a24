"""Logs in Cloudflare Workers KV."""

from turnkeep.errors import needs_extra

with needs_extra("cloudflare"):
    from turnkeep.stores.cloudflare.store import CloudflareKVStore

__all__ = ["CloudflareKVStore"]
