"""All that an adapter for a framework needs beyond a memory's methods. See docs/integration.md."""

from turnkeep._utils.json_data import plain_data
from turnkeep._utils.threads import in_thread
from turnkeep._views.policy import Limits
from turnkeep.integration._calls import ViewItem, add, count_tokens, token_limit, view, with_limits
from turnkeep.integration._copies import Preview
from turnkeep.integration._handle import Handle
from turnkeep.integration._sync import sync
from turnkeep.integration._synced import Synced
from turnkeep.integration._tools import MemoryTools

__all__ = [
    "Handle",
    "Limits",
    "MemoryTools",
    "Preview",
    "Synced",
    "ViewItem",
    "add",
    "count_tokens",
    "in_thread",
    "plain_data",
    "sync",
    "token_limit",
    "view",
    "with_limits",
]
